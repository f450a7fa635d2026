"""The nested repositories that an index records. `git status` enters each, whether or not `.gitmodules` names it."""

from __future__ import annotations

import glob
import os
from functools import lru_cache

from tui_agent.system.git import Git, GitError

MAX_INDEX_BYTES = 256_000_000
_SECONDS = 5
_GITLINK_MODE = (0o160000).to_bytes(4)


def gitlinks(git_folder: str) -> list[str] | None:
    """Their paths in the work tree; None if they cannot be told. Check the repository's own settings first."""
    indexes = [f"{git_folder}/index", *glob.glob(f"{glob.escape(git_folder)}/sharedindex.*")]
    try:
        found = {index: os.stat(index) for index in indexes if os.path.isfile(index)}
        if any(each.st_size > MAX_INDEX_BYTES for each in found.values()):
            return None
        versions = tuple((index, each.st_ino, each.st_size, each.st_ctime_ns) for index, each in found.items())
        return list(_listed(git_folder, versions))
    except (OSError, GitError):
        return None


@lru_cache(maxsize=256)  # a large index is slow to list, and each git command of a chain asks
def _listed(git_folder: str, versions: tuple[tuple[str, int, int, int], ...]) -> tuple[str, ...]:
    if not any(_may_hold_one(index) for index, *_ in versions):
        return ()
    git = Git(git_folder, timeout=_SECONDS, isolated=True)
    listing = git.run("--git-dir=.", "--work-tree=.", "ls-files", "--stage", "-z").stdout
    return tuple(os.fsdecode(row.partition(b"\t")[2]) for row in listing.split(b"\0") if row.startswith(b"160000 "))


def _may_hold_one(index: str) -> bool:
    """Spares most repositories a process."""
    with open(index, "rb") as file:
        return _GITLINK_MODE in file.read()
