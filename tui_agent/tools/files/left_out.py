"""What glob and grep say of the files that they do not look at."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tui_agent.system import generated
from tui_agent.system.text import counted
from tui_agent.tools.files.workspace import Workspace

_NAMED = 4
_CHECKED = 1000  # ignored paths, for being secret too


def left_out_note(workspace: Workspace, hidden: int, ignored: Sequence[Path]) -> str:
    """`hidden` counts files whether they match or not: a count of matches would give away what a secret holds."""
    shown = [path for path in ignored[:_CHECKED] if not workspace.hidden(path)]
    secret = len(ignored[:_CHECKED]) - len(shown)
    shown.sort(key=lambda path: (generated.is_generated_folder(path.name, ignored=True), path))
    parts = []
    if count := len(ignored) - secret:
        names = ", ".join(workspace.name(path) + ("/" if path.is_dir() else "") for path in shown[:_NAMED])
        more = ", …" if count > _NAMED else ""
        parts.append(f"{counted(count, 'git-ignored path')} ({names}{more}): give one as `path` to look in it")
    if count := hidden + secret:
        parts.append(f"{counted(count, 'secret or denied file')}: read_file on one asks the user, unless it is denied")
    return f"[Left out: {'; '.join(parts)}.]" if parts else ""
