"""When each session in a folder was at work, so that no undo takes another's changes for its own.

A session's file has its project on the first line, then `START` as a call begins and `START END` as it ends. It is
locked while a call runs, which tells a long call from one whose process died.
"""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from tui_agent.engine.ports import Interval
from tui_agent.settings.files import repository_root
from tui_agent.system.paths import project_key, state_dir

_KEEP_SECONDS = 2 * 86400  # longer than any call


class Activity:
    def __init__(self, project: Path) -> None:
        self._project = Path(os.path.realpath(project))
        self._stores = state_dir() / "checkpoints"
        self._own = self._stores / project_key(self._project) / "activity" / os.urandom(8).hex()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        began, file = time.time_ns(), None
        with contextlib.suppress(OSError):  # as with no store or a full disk, when there are no checkpoints either
            if not self._own.exists():
                self._own.parent.mkdir(exist_ok=True)
                self._own.write_text(f"{os.fsencode(self._project).hex()}\n")
            file = self._own.open("ab", buffering=0)
            file.write(b"%d\n" % began)
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        try:
            yield
        finally:
            if file:
                with contextlib.suppress(OSError), file:
                    file.write(b"%d %d\n" % (began, time.time_ns()))

    def of_others(self, since: int) -> list[Interval]:
        found: list[Interval] = []
        for path in self._stores.glob("*/activity/*"):  # a session in a subfolder has another store
            if path != self._own:
                with contextlib.suppress(OSError, ValueError):
                    found += self._read(path, since)
        return found

    def _read(self, path: Path, since: int) -> list[Interval]:
        with path.open("rb") as file:
            is_working, written = _is_locked(file.fileno()), os.fstat(file.fileno()).st_mtime
            if not is_working and written < since / 1e9 - 1:
                if written < time.time() - _KEEP_SECONDS:
                    path.unlink()
                return []
            header, *lines, _unfinished = file.read().split(b"\n")
        theirs = Path(os.fsdecode(bytes.fromhex(header.decode())))
        is_nested = theirs.is_relative_to(self._project) or self._project.is_relative_to(theirs)
        if not (is_nested and repository_root(theirs) == repository_root(self._project)):
            return []
        ends: dict[float, float] = {}
        for line in lines:
            start, *end = map(int, line.split())
            # When a process died is not known, so its last call counts only in the span in which it began.
            ends[start] = end[0] if end else math.inf if is_working or start >= since else start
        return [(start, end) for start, end in ends.items() if end >= since]


def _is_locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False
