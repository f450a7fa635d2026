"""Which paths of a project a snapshot takes, within limits that hold for any folder."""

from __future__ import annotations

import contextlib
import heapq
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tui_agent.permissions.files import CREDENTIAL_STORES, secret_name
from tui_agent.storage.checkpoints.layout import (
    GENERATED,
    IGNORED,
    INODE,
    LARGE,
    LEFT_OUT,
    SECRET,
    UNREADABLE,
    clock_tick,
    kind_of,
    tree_path,
)
from tui_agent.system import generated
from tui_agent.system.gitignore import HISTORY_FOLDERS, Ignores
from tui_agent.system.paths import config_dir, state_dir

PROJECT_LIMITS = 100_000, 500_000_000  # entries and bytes
IGNORED_LIMITS = 10_000, 200_000_000  # on top of those, so that ignored data crowds out no source
FOLDER_LIMITS = 10_000, 100_000_000  # directly inside one subfolder
HOME_LIMITS = 5_000, 50_000_000  # a home folder is mostly not the work at hand
MAX_SECONDS = 10
ALWAYS_READ = -1  # the fingerprint of a file that changed too recently to trust its times

_Names = dict[str, os.DirEntry[str]]


class _Folder(NamedTuple):
    path: str
    kind: str
    ignores: Ignores  # the rules of its parent folder
    ignored: bool = False
    only_tracked: str = ""  # if set, untracked entries are left out as this kind


class Scan:
    def __init__(self, project: Path, tracks: Callable[[str], bool], check_cancelled: Callable[[], None]) -> None:
        self._project, self._tracks, self._check_cancelled = project, tracks, check_cancelled
        self._top = os.path.join(project, "")
        self._own_state = os.path.realpath(state_dir())
        self._is_home = Path(os.path.realpath(Path.home())).is_relative_to(project)
        home = os.path.expanduser("~")
        places = (str(config_dir()), *(os.path.join(home, name) for name in CREDENTIAL_STORES))
        stores = map(os.path.realpath, places if self._is_home else filter(os.path.exists, places))
        self._credential_stores = {path.removeprefix(self._top) for path in stores if path.startswith(self._top)}
        self._count_left, self._bytes_left = HOME_LIMITS if self._is_home else PROJECT_LIMITS
        self._overflow_kind = LARGE  # the kind given to what exceeds the limits
        self._started = time.time_ns()
        self._deadline = time.monotonic() + MAX_SECONDS
        self._entries: dict[str, int] = {}
        self._deferred: list[tuple[_Folder, _Names]] = []  # ignored entries, by the folder that they are in

    def run(self, pinned: Iterable[str] = ()) -> dict[str, int]:
        """Maps each tree path to a fingerprint that changes with its content. `pinned` files are always included."""
        with os.scandir(self._top) as listing:
            names = {entry.name: entry for entry in listing}
        top = _Folder("", "", Ignores.above(self._project).enter(self._top, names))
        self._scan_fairly(self._record(top, names, all_or_nothing=False) or [])
        self._count_left, self._bytes_left = HOME_LIMITS if self._is_home else IGNORED_LIMITS
        self._overflow_kind = IGNORED
        self._scan_fairly(
            [sub for folder, rest in self._deferred for sub in self._record(folder, rest, all_or_nothing=False) or []]
        )
        for path in pinned:
            with contextlib.suppress(OSError):
                if stat.S_ISREG((status := os.lstat(self._project / path)).st_mode):
                    for kind in LEFT_OUT:
                        self._entries.pop(tree_path(kind, path), None)
                    self._entries[tree_path(kind_of(status), path)] = self._fingerprint(kind_of(status), status)
                    if status.st_nlink > 1:
                        self._entries[tree_path(INODE, path)] = status.st_ino
        return self._entries

    def _scan_fairly(self, folders: list[_Folder]) -> None:
        """The folder that has used least goes next, so that a huge one cannot crowd out the others."""
        queue = [(0.0, order, deque([folder])) for order, folder in enumerate(folders)]
        while queue:
            used, order, pending = heapq.heappop(queue)
            before = self._budget_left()
            pending += self._visit(pending.popleft())
            if pending:
                heapq.heappush(queue, (used + before - self._budget_left(), order, pending))

    def _budget_left(self) -> float:
        return self._count_left / PROJECT_LIMITS[0] + self._bytes_left / PROJECT_LIMITS[1]

    def _visit(self, folder: _Folder) -> list[_Folder]:
        self._check_cancelled()
        place, tracked = f"{self._top}{folder.path}/", self._tracks(folder.path)
        limit = self._count_left if tracked else min(FOLDER_LIMITS[0], self._count_left)
        subfolders = None
        try:
            if limit > 0 and time.monotonic() < self._deadline:
                with os.scandir(place) as listing:
                    names = {entry.name: entry for entry in islice(listing, limit + 1)}
                if not generated.MARKS.isdisjoint(names):
                    folder = folder._replace(only_tracked=GENERATED)
                    if not tracked:
                        self._entries[tree_path(GENERATED, folder.path)] = 0
                        return []
                if len(names) <= limit:
                    inside = folder if folder.ignored else folder._replace(ignores=folder.ignores.enter(place, names))
                    subfolders = self._record(inside, names, all_or_nothing=not tracked)
        except OSError:
            self._entries[tree_path(UNREADABLE, folder.path)] = 0
            return []
        self._entries[tree_path(self._overflow_kind if subfolders is None else folder.kind, folder.path)] = 0
        return subfolders or []

    def _record(self, folder: _Folder, names: _Names, *, all_or_nothing: bool) -> list[_Folder] | None:
        """Records a folder's files and returns its subfolders. With `all_or_nothing`, None if they do not all fit."""
        prefix = f"{folder.path}/" if folder.path else ""
        place = self._top + prefix
        room = min(self._bytes_left, FOLDER_LIMITS[1]) if all_or_nothing else self._bytes_left
        found: dict[str, int] = {}
        subfolders: list[_Folder] = []
        deferred: _Names = {}
        size = 0
        for name in sorted(names.keys() - HISTORY_FOLDERS):
            entry, path = names[name], prefix + name
            if path in self._credential_stores or (self._is_home and secret_name(name)):
                found[f"{SECRET}/{path}"] = 0
                continue
            try:
                is_folder = entry.is_dir(follow_symlinks=False)
                ignored = folder.ignored or folder.ignores.covers(place, name, is_folder)
                left_out = folder.only_tracked or (self._generated_kind(entry, ignored) if is_folder or ignored else "")
                if (left_out or ignored) and not self._tracks(path):
                    if left_out:
                        found[f"{left_out}/{path}"] = 0
                        continue
                    if self._overflow_kind != IGNORED:
                        deferred[name] = entry
                        continue
                status = entry.stat(follow_symlinks=False)
            except OSError:
                found[f"{UNREADABLE}/{path}"] = 0
                continue
            kind = kind_of(status)
            if is_folder:
                subfolders.append(_Folder(path, kind, folder.ignores, ignored=ignored, only_tracked=left_out))
                continue
            if kind not in LEFT_OUT:
                if size + status.st_size <= room and len(found) < self._count_left:
                    size += status.st_size
                    if status.st_nlink > 1:
                        found[f"{INODE}/{path}"] = status.st_ino
                elif all_or_nothing:
                    return None
                else:
                    kind = self._overflow_kind
            found[f"{kind}/{path}"] = self._fingerprint(kind, status)
        self._entries.update(found)
        if deferred:
            self._deferred.append((folder, deferred))
        self._count_left -= len(names)
        self._bytes_left -= size
        return subfolders

    def _generated_kind(self, entry: os.DirEntry[str], ignored: bool) -> str:
        if entry.is_dir(follow_symlinks=False):
            is_generated = generated.is_generated_folder(entry.name, ignored) or entry.path == self._own_state
        else:
            is_generated = generated.is_generated_file(entry.name, ignored)
        return GENERATED if is_generated else ""

    def _fingerprint(self, kind: str, status: os.stat_result) -> int:
        if kind in LEFT_OUT:  # it is stored in place of the content, so that a change can at least be named
            return 0 if kind == UNREADABLE else hash((status.st_size, status.st_mtime_ns))
        # A second write within one tick of the file system's clock would leave the same times behind.
        if status.st_ctime_ns > self._started - clock_tick(status.st_ctime_ns) - 10_000_000:
            return ALWAYS_READ
        return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
