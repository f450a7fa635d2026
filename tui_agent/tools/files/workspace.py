"""The project as the file tools see it: where paths lead, and what the model knows of each file."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.events import FileSeen
from tui_agent.engine.tool import Action, Call, Tool, ToolError
from tui_agent.system.text import clean

MAX_PATH_CHARACTERS = 4096


class Seen(NamedTuple):
    """A file as an agent last read or wrote it."""

    digest: str
    unread: tuple[range, ...] = ()  # line numbers


UNREAD = (range(1, sys.maxsize),)


class Workspace:
    def __init__(self, project: Path, hidden: Callable[[Path], bool]) -> None:
        self.project = Path(os.path.realpath(project))
        self.hidden = hidden
        self.seen: dict[tuple[str, str], Seen] = {}  # by subagent, if any, and real path
        self.known: Callable[[str], FileSeen | None] | None = None  # asks the conversation, which undo can rewind
        self.on_seen: Callable[[str, str, bool], None] = lambda path, digest, whole: None

    def resolve(self, path: str) -> Path:
        if "\0" in path or len(path) > MAX_PATH_CHARACTERS:
            raise ToolError(f"A path has no NUL character and at most {MAX_PATH_CHARACTERS:,} characters.")
        try:
            return Path(os.path.realpath(self.project / os.path.expanduser(path)))
        except (OSError, ValueError, RecursionError) as error:
            raise ToolError(f"The path {clean(path)} cannot be followed: {error}") from None

    def target(self, call: Call) -> Path:
        """The real path that a call's `path` argument names."""
        return self.pin(call, self.resolve(call.arguments.get("path") or "."))

    def pin(self, call: Call, real: Path) -> Path:
        """Raises if a symlink changed after the permission check, so that the call now leads elsewhere."""
        if call.notes.setdefault("real_path", real) != real:
            raise ToolError("The path now leads somewhere else, so nothing was done. Read it again, then retry.")
        return real

    def name(self, path: Path) -> str:
        """A path as the model should write it."""
        return clean(str(path.relative_to(self.project) if path.is_relative_to(self.project) else path))

    def last_seen(self, call: Call, path: Path) -> Seen | None:
        seen = self.seen.get((call.asker, str(path)))
        if call.asker or not self.known:
            return seen
        if not (known := self.known(str(path))):
            return None
        current = seen and (seen.digest, not seen.unread) == (known.digest, known.whole)
        return seen if current else Seen(known.digest, () if known.whole else UNREAD)

    def mark_seen(self, call: Call, path: Path, seen: Seen) -> None:
        self.seen[call.asker, str(path)] = seen
        if not call.asker:
            self.on_seen(str(path), seen.digest, not seen.unread)


class FileTool(Tool):
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def action(self, call: Call) -> Action:
        return Action(self.name, "read", str(self.workspace.target(call)))
