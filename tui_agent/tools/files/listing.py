"""The files under a folder, without the untracked ones that .gitignore names. It follows no link."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tui_agent.system import generated
from tui_agent.system.git import Git, GitError
from tui_agent.system.gitignore import HISTORY_FOLDERS, Ignores

MAX_FILES = 200_000
MAX_SECONDS = 10


class Listing(NamedTuple):
    files: list[str]  # relative and sorted
    links: set[str]  # those of them that are symbolic links
    ignored: list[str]  # wanted files, and folders with their slash, that were left out
    complete: bool

    @property
    def note(self) -> str:
        return "" if self.complete else "[The folder is too large to list in full. Give a narrower path.]"


class _Repository:
    """Git is asked only once something in it turns out to be ignored."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def tracks(self, path: str) -> bool:
        """For an ignored file, or a folder that holds one."""
        return path.removeprefix(self._folder) in self._ignored_but_tracked

    @cached_property
    def _ignored_but_tracked(self) -> set[str]:
        names: set[str] = set()
        with contextlib.suppress(GitError):
            listed = Git(self._folder, timeout=MAX_SECONDS).run("ls-files", "-zci", "--exclude-standard").stdout
            for name in os.fsdecode(listed).split("\0"):
                while name and name not in names:
                    names.add(name)
                    name = name.rpartition("/")[0]
        return names


def _walk(root: Path, depth: int | None, wanted: Callable[[str], bool], stop: threading.Event) -> Listing:
    top = os.path.join(root, "")
    deadline = time.monotonic() + MAX_SECONDS
    files: list[str] = []
    links: set[str] = set()
    left_out: list[str] = []
    pending = deque([(top, 1, Ignores.above(root), _Repository(top), False)])
    while pending:
        folder, level, outer, repository, in_ignored = pending.popleft()
        try:
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError:
            continue
        ignores = outer.enter(folder, entries)
        repository = _Repository(folder) if ".git" in entries else repository
        prefix = folder[len(top) :]
        for name, entry in entries.items():
            if len(files) >= MAX_FILES or stop.is_set() or time.monotonic() > deadline:
                return Listing(sorted(files), links, left_out, False)
            is_folder = entry.is_dir(follow_symlinks=False)
            if name in HISTORY_FOLDERS or (level == depth if is_folder else not wanted(prefix + name)):
                continue
            ignored = in_ignored or ignores.covers(folder, name, is_folder)
            if ignored and not repository.tracks(folder + name):
                if not generated.is_cache(name):
                    left_out.append(prefix + name + ("/" if is_folder else ""))
            elif is_folder:
                pending.append((f"{folder}{name}/", level + 1, ignores, repository, ignored))
            elif entry.is_file(follow_symlinks=False):
                files.append(prefix + name)
            elif os.path.isfile(entry):
                files.append(prefix + name)
                links.add(prefix + name)
    return Listing(sorted(files), links, left_out, True)


async def walk(root: Path, wanted: Callable[[str], bool] = bool, depth: int | None = None) -> Listing:
    """Goes breadth first, so a listing that is cut short has the files nearest the top."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(_walk, root.absolute(), depth, wanted, stop)
    finally:
        stop.set()


async def list_files(root: Path) -> list[str]:
    return (await walk(root)).files
