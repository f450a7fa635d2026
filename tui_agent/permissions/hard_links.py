"""Finds out whether a file of the project has another name outside it, as files from a package cache do."""

from __future__ import annotations

import contextlib
import functools
import os
import stat

MAX_ENTRIES = 200_000  # looked at; a link that is not found by then counts as outside


def has_links_outside(path: str, project: str) -> bool:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return False
    if status.st_nlink == 1 or not stat.S_ISREG(status.st_mode):
        return False
    return not _all_inside(project, status.st_dev, status.st_ino, status.st_nlink, status.st_ctime_ns)


@functools.lru_cache(64)
def _all_inside(project: str, device: int, inode: int, links: int, changed: int) -> bool:
    """`changed` only renews the cache."""
    folders, budget = [project], MAX_ENTRIES
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.inode() == inode and entry.stat(follow_symlinks=False).st_dev == device:
                    links -= 1
                if not links or not (budget := budget - 1):
                    return not links
    return False
