"""What git would destroy without a word when a worktree is merged or removed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from tui_agent.system.git import Git

_SUBMODULE = "160000"


def _entries(folder: Path, *arguments: str) -> list[str]:
    return [os.fsdecode(entry) for entry in Git(folder).run(*arguments).stdout.split(b"\0") if entry]


def _nested_repositories(root: Path, *options: str) -> list[Path]:
    return [root / name for name in _entries(root, "ls-files", "-z", "--others", *options) if name[-1] == "/"]


def unlisted_work(root: Path, merge: bool) -> Iterator[str]:
    """Describes the work that neither `git status` shows nor a merge carries."""
    if merge:
        new = _nested_repositories(root, "--exclude-standard")
        yield from (f"{folder} is a repository of its own, which a merge cannot carry" for folder in new)
    submodules = []
    for entry in _entries(root, "ls-files", "-z", "-v", "--stage"):
        facts, name = entry.split("\t", 1)
        tag, mode, blob, _ = facts.split()
        path = root / name
        if mode == _SUBMODULE and (path / ".git").exists():
            submodules.append(path)
        is_overlooked = tag not in "HM" and path.is_file() and not path.is_symlink()
        if is_overlooked and _entries(root, "hash-object", "--", name)[0].strip() != blob:
            yield f"{path} has changes that git was told to overlook"
    for folder in (*_nested_repositories(root), *submodules):
        own = ("rev-list", "-n1", "--ignore-missing", "HEAD", "refs/stash", "--branches", "--not", "--remotes")
        if _entries(folder, *own):
            yield f"{folder} has commits that are on no remote"
        elif _entries(folder, "status", "-z", "-unormal"):
            yield f"{folder} has changes that are not committed"
        yield from unlisted_work(folder, merge)


def in_the_way(main_root: Path, branch: str) -> list[str]:
    """The untracked and ignored files that a merge would write over. Git spares ignored ones only in a fast-forward."""
    diff = ("diff", "-z", "--name-only", "--no-renames")
    lacking = set(_entries(main_root, *diff, "--diff-filter=A", "HEAD", branch, "--"))
    taken = set()
    for name in lacking.intersection(_entries(main_root, *diff, f"HEAD...{branch}", "--")):
        taken |= {name} if os.path.lexists(main_root / name) else set()
        taken |= {str(up) for up in Path(name).parents if (main_root / up).is_file() or (main_root / up).is_symlink()}
    paths = [f":(literal){name}" for name in sorted(taken)]
    return _entries(main_root, "ls-files", "-z", "--others", "--", *paths) if paths else []
