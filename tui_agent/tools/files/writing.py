"""What write_file and edit_file share: prepare a change, show it, and apply it only to the file it was made for."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.tool import Action, Call, ToolError, ToolResult
from tui_agent.system.text import Json, clean_json
from tui_agent.tools.files import disk
from tui_agent.tools.files.codec import Codec
from tui_agent.tools.files.document import Document
from tui_agent.tools.files.workspace import UNREAD, FileTool, Seen


class Original(NamedTuple):
    """The file before the change."""

    path: Path
    name: str
    exists: bool
    stale: bool  # it has changed since the model saw it, or since the user saw the diff
    codec: Codec
    document: Document | None  # None if the file is absent or binary


class Revision(NamedTuple):
    document: Document
    verb: str  # begins the result: "Edited"
    remark: str = ""
    shown: tuple[str, str] | None = None  # the texts to compare in the diff, if not the file's own


class _Prepared(NamedTuple):
    old_digest: str
    seen: Seen
    data: bytes
    result: ToolResult


class WritingTool(FileTool):
    replaces_whole_file = False

    @abstractmethod
    def revise(self, arguments: Json, original: Original) -> Revision:
        """The file as the call wants it."""

    def action(self, call: Call) -> Action:
        if call.arguments["path"].endswith("/") or not call.arguments["path"]:
            raise ToolError("path must name a file, not a folder.")
        return Action(self.name, "write", str(self._target(call)))

    def _target(self, call: Call) -> Path:
        return self.workspace.target(call, creating=self.replaces_whole_file)

    async def preview(self, call: Call) -> str:
        path = self._target(call)
        call.notes["prepared"] = prepared = await asyncio.to_thread(self._prepare, path, call)
        return prepared.result.diff

    async def run(self, call: Call) -> ToolResult:
        prepared: _Prepared = call.notes["prepared"]
        path = self._target(call)
        name = self.workspace.name(path)
        current = await asyncio.to_thread(disk.load, path, name)
        if current.digest != prepared.old_digest:
            prepared = await asyncio.to_thread(self._prepare, path, call, changed=True)
        if current.digest != prepared.old_digest:
            raise disk.stale_error(name)
        if prepared.seen.digest != prepared.old_digest:
            await disk.save(path, name, current, prepared.data)
        self.workspace.mark_seen(call, path, prepared.seen)
        if self.workspace.from_host(path) != path:
            self.workspace.on_temp_write()
        return prepared.result

    def _prepare(self, path: Path, call: Call, changed: bool = False) -> _Prepared:
        from tui_agent.tools.files.checks import syntax_warning
        from tui_agent.tools.files.diffs import unified_diff

        name = self.workspace.name(path)
        old = disk.load(path, name)
        exists, old_digest = old.status is not None, old.digest
        # A file that was deleted since it was read has no content to lose, so it may be written.
        seen = self.workspace.last_seen(call, path) or Seen(old_digest, UNREAD)
        stale = changed or (exists and seen.digest != old_digest)
        codec = Codec.for_file(old.data, call.arguments.get("encoding"))
        before = Document.parse(old.data, codec) if exists else None
        original = Original(path=path, name=name, exists=exists, stale=stale, codec=codec, document=before)
        after, verb, remark, shown = self.revise(clean_json(call.arguments), original)
        if before and not self.replaces_whole_file and not codec.assumed and before.to_bytes() != old.data:
            raise ToolError(
                f"Saving {name} as {codec.name} would change bytes outside the match, so nothing was written. "
                "Name a more exact encoding, or leave it out and change only ASCII text."
            )
        data = after.to_bytes()
        if before and not self.replaces_whole_file and not codec.assumed and _mixes_encodings(old.data, data):
            raise ToolError(f"{name} is UTF-8, and this would mix {codec.name} into it. Leave `encoding` out.")
        unread = UNREAD if stale else seen.unread if old.data else ()
        if self.replaces_whole_file and unread and data != old.data:
            raise _unread_error(name, unread)
        binary = f"(binary content, {len(old.data):,} bytes)\n" if exists else None
        diff, size = unified_diff(name, *(shown or (before.text if before else binary, after.text)))
        warning = syntax_warning(name, before.text if before else "", after.text)
        notes = [remark, warning, after.note]
        if stale:
            notes.append(
                "Something else has changed the file since you saw it; read it again before you rely on the rest."
            )
        if old.status and not old.status.st_mode & 0o200:
            notes.append("The file is marked read-only, and stays so.")
        if self.workspace.from_host(path) != path:
            notes.append("This /tmp is the sandbox's own: neither the user nor a command outside the sandbox sees it.")
        text = " ".join(filter(None, [f"{verb} {name} ({size}).", *notes]))
        size += ", syntax error" if warning else ""
        # An edit moves lines, so which of them are unread is no longer known.
        now_seen = Seen(disk.digest(data), UNREAD if unread and not self.replaces_whole_file else ())
        return _Prepared(old_digest, now_seen, data, ToolResult(text, summary=size, diff=diff))


def _mixes_encodings(old: bytes, new: bytes) -> bool:
    was_utf8, is_utf8 = (data.decode(errors="replace").encode() == data for data in (old, new))
    return was_utf8 and not is_utf8 and not old.isascii()


def _unread_error(name: str, unread: tuple[range, ...]) -> ToolError:
    if unread == UNREAD:
        problem, advice = f"{name} exists, and you have not read all of it", "Read it first"
    else:
        problem = f"You have not seen line {unread[0].start} of {name} in full"
        advice = f"Read the rest first, from offset={unread[0].start}"
    return ToolError(f"{problem}, so nothing was written. {advice}, or change a part with edit_file.")
