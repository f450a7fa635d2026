"""Attributes each change to the agent or the user, or marks it as doubtful, by the time at which it happened."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from tui_agent.engine.ports import Interval, WorkTimes
from tui_agent.storage.checkpoints.layout import clock_tick
from tui_agent.system.gitignore import is_ignored


def changed_at(path: Path) -> int | None:
    try:
        return path.lstat().st_ctime_ns
    except OSError:
        return None


def during(moment: int, intervals: Iterable[Interval]) -> bool:
    """Whether a file time falls in one of the intervals. File times lag the clock by up to a tick."""
    return any(start - clock_tick(moment) <= moment <= end for start, end in intervals)


def blame(
    project: Path, paths: Collection[str], arrived: Collection[str], times: WorkTimes
) -> tuple[list[str], list[str]]:
    """The paths that are the user's, and those in doubt. The rest are the agent's."""
    span = [(times.opened, time.time_ns())]
    moments = {path: changed_at(project / path) for path in paths}
    busy_folders = {  # someone else changed these too, so their time does not date a deletion
        os.path.dirname(path)
        for path, moment in moments.items()
        if moment and not during(moment, times.agent) and during(moment, span)
    }
    yours, doubtful, beside_tasks = [], [], set()
    for path, own in moments.items():
        # What was deleted, or came with a renamed folder, is dated by a parent folder.
        around = (changed_at(folder) for folder in (project / path).parents if folder.is_relative_to(project))
        moment = own if own and during(own, span) else next((t for t in around if t and during(t, span)), None)
        written = str(project / path) in times.written
        if moment is None:  # the file system's clock is not ours
            if not times.agent:
                doubtful.append(path)
        elif during(moment, times.agent):
            shared = during(moment, times.user) or (path in arrived and _predates(project / path, times))
            if shared and not written:
                doubtful.append(path)
            elif during(moment, times.tasks) and not written:
                beside_tasks.add(path)
        elif own is None and times.agent and _nearest_folder(project, path) in busy_folders:
            continue
        elif during(moment, times.user) and not written:
            yours.append(path)
        elif written or during(moment, times.tasks) or (own is None and times.agent):
            doubtful.append(path)
        else:
            yours.append(path)
    classified = {*yours, *doubtful}
    rest = [path for path in paths if path not in classified]
    return yours, [*doubtful, *files_in_use(project, rest, beside_tasks)]


def _predates(path: Path, times: WorkTimes) -> bool:
    """A file that is older than the agent's first call may have been moved here, and be the only copy."""
    with contextlib.suppress(OSError):
        return (written := path.lstat().st_mtime_ns) < times.agent[0][0] - clock_tick(written)
    return False


def _nearest_folder(project: Path, path: str) -> str:
    while (path := os.path.dirname(path)) and not (project / path).is_dir():
        pass
    return path


def files_in_use(project: Path, paths: Iterable[str], beside_tasks: Collection[str] = ()) -> list[str]:
    """Those that a process holds open, and that git ignores or a task may have written: a database, say, or a log."""
    wanted = {str(project / path): path for path in paths}
    if not wanted:
        return []
    held = ((wanted[name], writes) for name, writes in _open_files(wanted))
    return list({path for path, writes in held if (writes and path in beside_tasks) or is_ignored(project, path)})


def _open_files(wanted: Collection[str]) -> set[tuple[str, bool]]:
    """Each with whether it may be open for writing."""
    found: set[tuple[str, bool]] = set()
    if os.path.isdir("/proc/self/fd"):  # ten times as quick as psutil, which looks at each file
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
                for descriptor in descriptors:
                    with contextlib.suppress(OSError):
                        if (name := os.readlink(descriptor)) in wanted:
                            found.add((name, bool(os.lstat(descriptor).st_mode & stat.S_IWUSR)))
        return found
    import psutil

    for process in psutil.process_iter(["open_files"]):
        found.update((file.path, True) for file in process.info["open_files"] or () if file.path in wanted)
    return found
