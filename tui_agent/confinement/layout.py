"""What a confined command may write, may only read, and may not see. Worked out anew for every command."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.permissions.files import CREDENTIAL_STORES, SETTINGS
from tui_agent.system.paths import config_dir, make_private, state_dir

MAX_HIDDEN_PATHS = 500
RESERVED_NAMES = (".git", ".tui-agent", ".mcp.json")
_IN_GIT = ("config.worktree", "worktrees", "modules/*/config", "modules/*/hooks")


class SandboxLayout(NamedTuple):
    project: Path
    writable: list[Path]
    reserved: list[Path]  # read-only, and not to be created if they are missing
    read_only: list[Path]
    hidden: list[Path]
    git: Path  # the folder of the repository's history


def real_paths(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def build_layout(
    project: Path,
    writable: Sequence[Path],
    hidden_files: Sequence[Path],
    scripts: Sequence[Path] = (),
    shown: Sequence[Path] = (),
) -> SandboxLayout:
    """`shown` are folders that may be read, although they lie in a hidden one."""
    roots = [path for path in real_paths([project, *writable]) if os.path.exists(path)]
    if not os.path.isdir(project):
        raise UserError(f"The sandbox cannot find the project, {project}. Restore the folder.")
    reserved = [project / name for name in RESERVED_NAMES]
    read_only = [project / name for name in SETTINGS] + [project / ".tui-agent/config.toml"]
    read_only += [path for path in scripts if any(path.is_relative_to(root) for root in roots)]
    for path in reserved:
        if path.is_symlink():
            raise UserError(f"The sandbox cannot protect {path}, which is a link. Put the real thing in its place.")
    git = project / ".git"
    if os.path.isfile(git):
        own, common = _worktree_folders(git)
        if _is_linked_worktree(git, own, common) and _can_be_guarded(common):
            git = common
            roots += [common, own]
            reserved += [common / "hooks", common / "config"]
            read_only += [path for pattern in (*_IN_GIT, "HEAD", "index") for path in common.glob(pattern)]
            read_only += [own / name for name in ("commondir", "gitdir", "config.worktree")]
        else:
            read_only += [folder for folder in (common, own) if (folder / "HEAD").is_file()]
    elif _can_be_guarded(git):
        reserved = [git / "hooks", git / "config", *reserved[1:]]
        read_only += [path for pattern in _IN_GIT for path in git.glob(pattern)]
    else:
        read_only += [git / "hooks", git / "config"]
    for folder in real_paths([config_dir(), state_dir()]):
        if any(folder.is_relative_to(root) for root in roots):
            make_private(folder)  # or a command could create it, with settings of its own
    hidden = [
        *_within_limit(real_paths(hidden_files), project),
        *(config_dir(), config_dir() / ".env", state_dir()),
        *(Path.home() / store for store in CREDENTIAL_STORES),
        *(Path("/run/secrets"), Path(f"/run/user/{os.getuid()}")),
    ]
    return SandboxLayout(
        project,
        roots,
        reserved,
        [path for path in real_paths([*read_only, *shown]) if os.path.exists(path) and path not in reserved],
        [path for path in real_paths(hidden) if (os.path.isfile(path) or os.path.isdir(path)) and path not in roots],
        git,
    )


def _within_limit(hidden: list[Path], project: Path) -> list[Path]:
    """Each path takes a mount. Where there are too many, the folders that hold the most are hidden whole."""
    while (excess := len(hidden) - MAX_HIDDEN_PATHS) > 0:
        whole = set()
        for folder, count in Counter(path.parent for path in hidden).most_common():
            if excess > 0 and not project.is_relative_to(folder):
                whole.add(folder)
                excess -= count - 1
        if not whole:
            raise UserError(f"The sandbox cannot hide {len(hidden):,} files. Move the denied ones into a folder.")
        hidden = list(dict.fromkeys(path.parent if path.parent in whole else path for path in hidden))
    return hidden


def _can_be_guarded(git: Path) -> bool:
    """Otherwise all of it stays read-only, since a link cannot be held in place by itself."""
    return os.path.isfile(git / "config") and not (os.path.islink(git / "config") or os.path.islink(git / "hooks"))


def _pointed_to(pointer: Path) -> Path:
    with suppress(OSError, ValueError):
        return Path(os.path.realpath(pointer.parent / pointer.read_text()[:4096].removeprefix("gitdir:").strip()))
    return pointer.parent


def _worktree_folders(pointer: Path) -> tuple[Path, Path]:
    """Where a worktree keeps its own state, and the history that it shares."""
    own = _pointed_to(pointer)
    return own, _pointed_to(own / "commondir")


def _is_linked_worktree(pointer: Path, own: Path, common: Path) -> bool:
    """The repository must name this worktree too, or a project could point at any repository to write in it."""
    return own.parent == common / "worktrees" and _pointed_to(own / "gitdir") == pointer
