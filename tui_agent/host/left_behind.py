"""What the next start in a project should hear of: kept tasks, and turns that ended with nobody there."""

from __future__ import annotations

import contextlib
from pathlib import Path

from tui_agent.storage.journal_files import journals, with_worktrees
from tui_agent.tasks.records import live_task_folders

_LATEST_SESSIONS = 50


def _mark(journal: Path) -> Path:
    return journal.with_suffix(".unseen")


def set_unseen(journal: Path, is_unseen: bool) -> None:
    with contextlib.suppress(OSError):
        if is_unseen:
            _mark(journal).touch(0o600)
        else:
            _mark(journal).unlink()


def left_behind(project: Path) -> dict[str, tuple[str, str]]:
    """An unseen turn is told of once."""
    found = {}
    for path in (path for folder in with_worktrees(project) for path in journals(folder)[:_LATEST_SESSIONS]):
        if tasks := [folder.name for folder in live_task_folders(path.stem)]:
            found[path.stem] = _label(path), f"has tasks still running: {', '.join(tasks)}"
        elif _mark(path).exists():
            found[path.stem] = _label(path), "ended its turn while you were away."
        set_unseen(path, False)
    return found


def _label(journal: Path) -> str:
    from tui_agent.storage.summaries import describe

    return describe(journal).label
