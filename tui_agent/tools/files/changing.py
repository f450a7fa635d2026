"""What write_file and edit_file share: prepare a change, show it, and apply it only to the file it was made for."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.tool import Action, Call, ToolError, ToolResult
from tui_agent.system.text import Json, clean_json
from tui_agent.tools.files import disk
from tui_agent.tools.files.document import Document
from tui_agent.tools.files.workspace import UNREAD, FileTool, Seen


class Revision(NamedTuple):
    document: Document
    done: str  # for the model: "Edited"


class _Prepared(NamedTuple):
    old_digest: str
    seen: Seen
    data: bytes
    result: ToolResult


class ChangingTool(FileTool):
    replaces_all = False

    @abstractmethod
    def revise(self, arguments: Json, name: str, exists: bool, document: Document | None) -> Revision:
        """The file as the call wants it. `document` is None if the file is absent or binary."""

    def action(self, call: Call) -> Action:
        if call.arguments["path"].endswith("/") or not call.arguments["path"]:
            raise ToolError("path must name a file, not a folder.")
        return Action(self.name, "write", str(self.workspace.target(call)))

    async def preview(self, call: Call) -> str:
        path = self.workspace.target(call)
        call.notes["prepared"] = prepared = await asyncio.to_thread(self._prepare, path, call)
        return prepared.result.diff

    async def run(self, call: Call) -> ToolResult:
        prepared: _Prepared = call.notes["prepared"]
        path = self.workspace.target(call)
        name = self.workspace.name(path)
        current = await asyncio.to_thread(disk.load, path, name)
        if current.digest != prepared.old_digest:
            raise disk.stale(name)
        if prepared.seen.digest != prepared.old_digest:
            await disk.save(path, name, current, prepared.data)
        self.workspace.remember(call, path, prepared.seen)
        return prepared.result

    def _prepare(self, path: Path, call: Call) -> _Prepared:
        from tui_agent.tools.files.diffs import unified

        name = self.workspace.name(path)
        old = disk.load(path, name)
        exists, old_digest = old.status is not None, old.digest
        # A file that has gone holds nobody's work, so it may be written afresh.
        seen = self.workspace.recall(call, path) or Seen(old_digest, UNREAD)
        if exists and seen.digest != old_digest:
            raise disk.stale(name)
        before = Document.parse(old.data) if exists else None
        after, done = self.revise(clean_json(call.arguments), name, exists, before)
        data = after.to_bytes()
        unread = seen.unread if old.data else ()
        if self.replaces_all and unread and data != old.data:
            raise _unseen(name, unread)
        binary = f"(binary content, {len(old.data):,} bytes)\n" if exists else None
        diff, size = unified(name, before.text if before else binary, after.text)
        text = f"{done} {name} ({size})."
        if old.status and not old.status.st_mode & 0o200:
            text += " The file is marked read-only, and stays so."
        if after.encoding.guessed:
            text += f" {after.note}"
        now_seen = Seen(disk.digest(data), UNREAD if unread and not self.replaces_all else ())  # lines have moved
        return _Prepared(old_digest, now_seen, data, ToolResult(text, summary=size, diff=diff))


def _unseen(name: str, unread: tuple[range, ...]) -> ToolError:
    if unread == UNREAD:
        problem, cure = f"{name} exists, and you have not read all of it", "Read it first"
    else:
        problem = f"You have not seen line {unread[0].start} of {name} in full"
        cure = f"Read the rest first, from offset={unread[0].start}"
    return ToolError(f"{problem}, so nothing was written. {cure}, or change a part with edit_file.")
