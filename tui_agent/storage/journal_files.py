"""Where the journals are. Attaching to a live session needs this, and none of the engine."""

from __future__ import annotations

import contextlib
from pathlib import Path

from tui_agent.settings.files import repository_root
from tui_agent.system.paths import project_key, state_dirs, worktrees_dir


def with_worktrees(project: Path) -> list[Path]:
    """The project, and the same folder in each worktree that a session has made of it."""
    root = repository_root(project)
    return [project, *(tree / project.relative_to(root) for tree in worktrees_dir(root).glob("*"))]


def journals(project: Path | None) -> list[Path]:
    """The project's, or every project's, latest first."""
    pattern = f"sessions/{project_key(project) if project else '*'}/*.jsonl"
    changed = {}
    for path in {path.name: path for folder in reversed(state_dirs()) for path in folder.glob(pattern)}.values():
        with contextlib.suppress(OSError):  # deleted meanwhile
            changed[path] = path.stat().st_mtime_ns
    return sorted(changed, key=changed.__getitem__, reverse=True)
