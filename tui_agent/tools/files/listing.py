"""The files under a folder, without those that .gitignore names. It runs no program and follows no link."""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tui_agent.system.gitignore import HISTORY_FOLDERS, Ignores

MAX_FILES = 200_000
MAX_SECONDS = 10


class Listing(NamedTuple):
    files: list[str]  # relative and sorted
    links: set[str]  # those of them that are symbolic links
    complete: bool

    @property
    def note(self) -> str:
        return "" if self.complete else "[The folder is too large to list in full. Give a narrower path.]"


def _walk(root: Path, depth: int | None, wanted: Callable[[str], bool], stop: threading.Event) -> Listing:
    top = os.path.join(root, "")
    deadline = time.monotonic() + MAX_SECONDS
    files: list[str] = []
    links: set[str] = set()
    pending = deque([(top, 1, Ignores.above(root))])
    while pending:
        folder, level, outer = pending.popleft()
        try:
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError:
            continue
        ignores = outer.enter(folder, entries)
        prefix = folder[len(top) :]
        for name, entry in entries.items():
            if len(files) >= MAX_FILES or stop.is_set() or time.monotonic() > deadline:
                return Listing(sorted(files), links, False)
            is_folder = entry.is_dir(follow_symlinks=False)
            if name in HISTORY_FOLDERS or ignores.covers(folder, name, is_folder):
                continue
            if is_folder:
                if level != depth:
                    pending.append((f"{folder}{name}/", level + 1, ignores))
            elif wanted(path := prefix + name):
                if entry.is_file(follow_symlinks=False):
                    files.append(path)
                elif os.path.isfile(entry):
                    files.append(path)
                    links.add(path)
    return Listing(sorted(files), links, True)


async def walk(root: Path, wanted: Callable[[str], bool] = bool, depth: int | None = None) -> Listing:
    """Goes breadth first, so a listing that is cut short has the files nearest the top."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(_walk, root.absolute(), depth, wanted, stop)
    finally:
        stop.set()


async def list_files(root: Path) -> list[str]:
    return (await walk(root)).files
