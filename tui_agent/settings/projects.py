"""The folders whose settings apply to a project: from the root of its repository down to it."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from tui_agent.settings.files import repository_root


def from_root(project: Path) -> list[Path]:
    root = repository_root(project)
    if Path.home().resolve().is_relative_to(root):  # a dotfiles repository is no project
        return [project]
    return [folder for folder in (*reversed(project.parents), project) if folder.is_relative_to(root)]


def in_main_checkout(folder: Path) -> Path | None:
    """The same folder in the checkout that a linked worktree belongs to."""
    root = repository_root(folder)
    with contextlib.suppress(OSError, ValueError):
        own = root / (root / ".git").read_text()[:4096].removeprefix("gitdir:").strip()
        shared = Path(os.path.realpath(own)).parent.parent
        # The main checkout must name this worktree too, or any folder could borrow its trust.
        if shared.name == ".git" and os.path.samefile(own / (own / "gitdir").read_text().strip(), root / ".git"):
            return shared.parent / folder.relative_to(root)
    return None


def local_file(folder: Path, name: str) -> Path:
    """A worktree that lacks a settings file shares its main checkout's."""
    main = None if os.path.lexists(folder / name) else in_main_checkout(folder)
    return main / name if main and os.path.lexists(main / name) else folder / name
