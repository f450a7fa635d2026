"""The project as the file tools see it: where paths lead, and what the model knows of each file."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.events import FileSeen
from tui_agent.engine.tool import Action, Call, Tool, ToolError
from tui_agent.system.regex import regex
from tui_agent.system.text import clean

MAX_PATH_CHARACTERS = 4096
PATH_ALIASES = dict.fromkeys(("file_path", "filePath", "absolute_path", "dir_path"), "path")
# A name with these would not reach the model whole: bytes that are not UTF-8, and control characters.
_UNWRITABLE = regex("[\udc80-\udcff\x01-\x1f]")
_ESCAPES = regex(r"(?:\\x(?:[89a-f][0-9a-f]|0[1-9a-f]|1[0-9a-f]))+")


class Seen(NamedTuple):
    """A file as an agent last read or wrote it."""

    digest: str
    unread: tuple[range, ...] = ()  # line numbers


UNREAD = (range(1, sys.maxsize),)


def unescaped(name: str) -> str:
    """Undoes what `Workspace.name` escapes, and nothing else: a hook must see any other name as it is."""

    def decoded(found: re.Match[str]) -> str:
        text = os.fsdecode(bytes.fromhex(found[0].replace("\\x", "")))
        return found[0] if _UNWRITABLE.sub("", text) else text

    return _ESCAPES.sub(decoded, name)


class Workspace:
    def __init__(self, project: Path, hidden: Callable[[Path], bool]) -> None:
        self.project = Path(os.path.realpath(project))
        self.hidden = hidden
        self.count_hidden: Callable[[Iterable[str]], int] = lambda paths: sum(map(hidden, map(Path, paths)))
        # Between a path as commands see it, and where it is: the sandbox has a /tmp of its own.
        self.to_host: Callable[[Path], Path] = lambda path: path
        self.from_host: Callable[[Path], Path] = lambda path: path
        self.on_temp_write: Callable[[], None] = lambda: None
        self.seen: dict[tuple[str, str], Seen] = {}  # by subagent, if any, and real path
        self.known: Callable[[str], FileSeen | None] | None = None  # asks the conversation, which undo can rewind
        self.on_seen: Callable[[str, str, bool], None] = lambda path, digest, whole: None

    def resolve(self, path: str, creating: bool = False) -> Path:
        if "\0" in path or len(path) > MAX_PATH_CHARACTERS:
            raise ToolError(f"A path has no NUL character and at most {MAX_PATH_CHARACTERS:,} characters.")
        try:
            given = self.project / os.path.expanduser(path)
            named = given if os.path.lexists(given) else Path(unescaped(str(given)))
            moved = self.to_host(named)
            only_on_host = moved != named and not creating and os.path.lexists(named) and not os.path.lexists(moved)
            return Path(os.path.realpath(named if only_on_host else moved))
        except (OSError, ValueError, RecursionError) as error:
            raise ToolError(f"The path {clean(path)} cannot be followed: {error}") from None

    def target(self, call: Call, creating: bool = False) -> Path:
        """The real path that a call's `path` argument names."""
        return self.pin(call, self.resolve(call.arguments.get("path") or ".", creating))

    def pin(self, call: Call, real: Path) -> Path:
        """Raises if a symlink changed after the permission check, so that the call now leads elsewhere."""
        if call.notes.setdefault("real_path", real) != real:
            raise ToolError("The path now leads somewhere else, so nothing was done. Read it again, then retry.")
        return real

    def name(self, path: Path) -> str:
        """A path as the model should write it."""
        name = str(path.relative_to(self.project) if path.is_relative_to(self.project) else self.from_host(path))
        name = _UNWRITABLE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", name)
        return f"./{name}" if name.startswith("~") else name

    def describe_missing(self, path: Path) -> str:
        """Says that it does not exist, and names what may have been meant."""
        missing = next(each for each in (*reversed(path.parents), path) if each == path or not os.path.lexists(each))
        meant = [missing.with_name(name) / path.relative_to(missing) for name in self._names_like(missing)]
        names = [self.name(each) for each in meant if os.path.lexists(each) and not self.hidden(each)]
        odd = sorted({f"U+{ord(each):04X}" for name in names for each in name if not each.isprintable()})
        remark = f" (its name has {', '.join(odd)})" if odd else ""
        advice = f"Did you mean {' or '.join(names)}{remark}?" if names else "Find the name with glob."
        return f"{self.name(path)} does not exist. {advice}"

    def _names_like(self, path: Path) -> list[str]:
        """Outside the project, only those that look the same, since that folder may not be listed unasked."""
        from difflib import get_close_matches

        names: list[str] = []
        with contextlib.suppress(OSError):
            names = os.listdir(path.parent)
        same = [name for name in names if _folded(name) == _folded(path.name)]
        return same or get_close_matches(path.name, names[:2000] if path.is_relative_to(self.project) else [], 3, 0.8)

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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("\u2019", "'")


class FileTool(Tool):
    argument_aliases = PATH_ALIASES

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def action(self, call: Call) -> Action:
        return Action(self.name, "read", str(self.workspace.target(call)))
