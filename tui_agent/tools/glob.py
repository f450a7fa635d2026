"""The glob tool."""

from __future__ import annotations

import asyncio
import os
import re
from pathlib import Path

from tui_agent.engine.tool import Action, Call, ToolError, ToolResult, object_schema
from tui_agent.system.gitignore import PathPattern
from tui_agent.system.text import Json, counted
from tui_agent.tools import specs
from tui_agent.tools.files.left_out import left_out_note
from tui_agent.tools.files.listing import Listing, walk
from tui_agent.tools.files.patterns import expand_braces, with_plain_brackets
from tui_agent.tools.files.workspace import MAX_PATH_CHARACTERS, FileTool, unescaped

MAX_RESULTS = 500


class Glob(FileTool):
    spec = specs.GLOB
    description = "Find files by name. `**/*.py` looks in all folders; `src/*.{ts,tsx}` directly in src."
    schema = object_schema(
        {"pattern": {"type": "string"}},
        {"path": {"type": "string", "description": "A folder. Omit it to start at the top"}},
    )
    side_by_side = True

    def adapt(self, arguments: Json, called_as: str) -> Json:
        return {"pattern": "**/*", **arguments} if called_as.upper() == "LS" else arguments

    def action(self, call: Call) -> Action:
        return Action(self.name, "read", os.path.commonpath(list(self._searches(call))))

    async def run(self, call: Call) -> ToolResult:
        folder = self.workspace.resolve(call.arguments.get("path") or ".")
        if not os.path.isdir(folder):
            exists = os.path.lexists(folder)
            problem = (
                f"{self.workspace.name(folder)} is not a folder." if exists else self.workspace.describe_missing(folder)
            )
            raise ToolError(f"{problem} Omit `path` to search the whole project.")
        names: set[str] = set()
        ignored: list[Path] = []
        hidden, note = 0, ""
        for root, patterns in self._searches(call).items():
            listing = await _matching(root, patterns)
            visible, count = await asyncio.to_thread(self._visible, root, listing)
            names.update(visible)
            ignored += [root / path for path in listing.ignored]
            hidden, note = hidden + count, note or listing.note
        summary = counted(len(names), "file") if names else "no files"
        if len(names) > MAX_RESULTS:
            summary, note = f"over {MAX_RESULTS} files", f"[Only the first {MAX_RESULTS} files. Narrow the pattern.]"
        hint = "" if "**" in call.arguments["pattern"] else " To look in subfolders too, begin with **/."
        lines = sorted(names)[:MAX_RESULTS] or [f"No files match.{hint}"]
        lines += [note, await asyncio.to_thread(left_out_note, self.workspace, hidden, ignored)]
        return ToolResult("\n".join(filter(None, lines)), summary=summary)

    def _searches(self, call: Call) -> dict[Path, list[str]]:
        """The patterns by the real folder that each starts in. Nothing outside these folders is looked at."""
        if not 0 < len(call.arguments["pattern"]) <= MAX_PATH_CHARACTERS:
            raise ToolError(f"pattern must have 1 to {MAX_PATH_CHARACTERS:,} characters, such as **/*.py.")
        searches: dict[Path, list[str]] = {}
        for pattern in expand_braces(call.arguments["pattern"]):
            root = self.workspace.resolve(call.arguments.get("path") or ".")
            pattern = os.path.expanduser(unescaped(pattern).replace("\0", "?"))
            *folders, last = pattern.split("/")
            if pattern.startswith("/"):
                root = Path("/")
            # A folder that exists is meant literally, even if it is called [id].
            while folders and (not re.search(r"[*?[\\]", folders[0]) or _is_bracketed(root, folders[0])):
                root /= folders.pop(0)
            if ".." in (*folders, last):
                raise ToolError("In a pattern, .. can only come before the wildcards, as in ../lib/*.py.")
            searches.setdefault(self.workspace.resolve(str(root)), []).append("/".join([*folders, last]))
        self.workspace.pin(call, Path(os.path.commonpath(list(searches))))
        return searches

    def _visible(self, root: Path, listing: Listing) -> tuple[list[str], int]:
        """The names to show, and how many files are hidden."""
        names, hidden = [], 0
        for file in listing.files:
            real = Path(os.path.realpath(root / file)) if file in listing.links else root / file
            if self.workspace.hidden(real):
                hidden += 1
            elif real.is_relative_to(root):
                names.append(self.workspace.name(root / file))
                if len(names) > MAX_RESULTS:
                    break
        return names, hidden


def _is_bracketed(parent: Path, name: str) -> bool:
    return "[" in name and os.path.isdir(parent / name)


async def _matching(root: Path, texts: list[str]) -> Listing:
    patterns = [PathPattern(text) for text in with_plain_brackets(texts)]
    depths = [pattern.depth or 0 for pattern in patterns]
    return await walk(
        root, lambda path: any(pattern.matches(path) for pattern in patterns), max(depths) if all(depths) else None
    )
