"""The glob tool."""

from __future__ import annotations

import asyncio
import os
import re
from pathlib import Path

from tui_agent.engine.tool import Action, Call, ToolError, ToolResult, object_schema
from tui_agent.system.gitignore import PathPattern
from tui_agent.system.text import counted
from tui_agent.tools import specs
from tui_agent.tools.files.listing import Listing, walk
from tui_agent.tools.files.patterns import expand_braces
from tui_agent.tools.files.workspace import MAX_PATH_CHARACTERS, FileTool

MAX_RESULTS = 500


class Glob(FileTool):
    spec = specs.GLOB
    description = "List the files that match a pattern such as **/*.py or src/*.{ts,tsx}. Honours .gitignore."
    schema = object_schema(
        {"pattern": {"type": "string"}}, {"path": {"type": "string", "description": "Folder; default the project"}}
    )
    side_by_side = True

    def action(self, call: Call) -> Action:
        return Action(self.name, "read", os.path.commonpath(list(self._searches(call))))

    async def run(self, call: Call) -> ToolResult:
        names: set[str] = set()
        note = ""
        for root, patterns in self._searches(call).items():
            listing = await _matching(root, patterns)
            names.update(await asyncio.to_thread(self._visible, root, listing))
            note = note or listing.note
        if not names:
            if not os.path.isdir(folder := self.workspace.resolve(call.arguments.get("path") or ".")):
                raise ToolError(f"{self.workspace.name(folder)} is not a folder.")
            hint = "" if "**" in call.arguments["pattern"] else " To look in subfolders too, begin with **/."
            return ToolResult(f"No files match; ignored files are not listed.{hint} {note}".strip(), summary="no files")
        summary = counted(len(names), "file")
        if len(names) > MAX_RESULTS:
            summary, note = f"over {MAX_RESULTS} files", f"[Only the first {MAX_RESULTS} files. Narrow the pattern.]"
        return ToolResult("\n".join([*sorted(names)[:MAX_RESULTS], note]).rstrip("\n"), summary=summary)

    def _searches(self, call: Call) -> dict[Path, list[str]]:
        """The patterns by the real folder that each starts in. Nothing outside these folders is looked at."""
        if not 0 < len(call.arguments["pattern"]) <= MAX_PATH_CHARACTERS:
            raise ToolError(f"pattern must have 1 to {MAX_PATH_CHARACTERS:,} characters, such as **/*.py.")
        searches: dict[Path, list[str]] = {}
        for pattern in expand_braces(call.arguments["pattern"]):
            root = self.workspace.resolve(call.arguments.get("path") or ".")
            pattern = os.path.expanduser(pattern.replace("\0", "?"))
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

    def _visible(self, root: Path, listing: Listing) -> list[str]:
        names = []
        for file in listing.files:
            real = Path(os.path.realpath(root / file)) if file in listing.links else root / file
            if real.is_relative_to(root) and not self.workspace.hidden(real):
                names.append(self.workspace.name(root / file))
                if len(names) > MAX_RESULTS:
                    break
        return names


def _is_bracketed(parent: Path, name: str) -> bool:
    return "[" in name and os.path.isdir(parent / name)


async def _matching(root: Path, texts: list[str]) -> Listing:
    patterns = [PathPattern(text) for text in texts]
    depths = [pattern.depth or 0 for pattern in patterns]
    return await walk(
        root, lambda path: any(pattern.matches(path) for pattern in patterns), max(depths) if all(depths) else None
    )
