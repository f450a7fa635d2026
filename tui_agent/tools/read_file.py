"""The read_file tool."""

from __future__ import annotations

import asyncio
from pathlib import Path

from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Call, ToolError, ToolResult, object_schema
from tui_agent.system import images
from tui_agent.system.text import counted
from tui_agent.tools import specs
from tui_agent.tools.files import disk
from tui_agent.tools.files.document import Document
from tui_agent.tools.files.workspace import FileTool, Seen

DEFAULT_LINES = 2000
MAX_LINE_CHARACTERS = 10_000
MAX_IMAGE_BYTES = 64_000_000
_ROOM = MAX_RESULT_CHARACTERS - 500  # the rest is for the closing notes


class ReadFile(FileTool):
    spec = specs.READ_FILE
    description = (
        "Read a text file, as numbered lines, or see an image (PNG, JPEG, GIF, WebP). "
        "Paths are relative to the project, or absolute."
    )
    schema = object_schema(
        {"path": {"type": "string"}},
        {
            "offset": {"type": "integer", "description": "First line, from 1"},
            "limit": {"type": "integer", "description": f"Lines; default {DEFAULT_LINES}"},
        },
    )
    side_by_side = True

    async def run(self, call: Call) -> ToolResult:
        offset, limit = int(call.arguments.get("offset") or 1), int(call.arguments.get("limit") or DEFAULT_LINES)
        if offset < 1 or limit < 1:
            raise ToolError("offset and limit must be 1 or more.")
        path = self.workspace.target(call)
        seen, result = await asyncio.to_thread(self._read, path, offset, limit)
        if (earlier := self.workspace.recall(call, path)) and earlier.digest == seen.digest:
            both = (range(max(a.start, b.start), min(a.stop, b.stop)) for a in earlier.unread for b in seen.unread)
            seen = Seen(seen.digest, tuple(filter(None, both)))
        self.workspace.remember(call, path, seen)
        return result

    def _read(self, path: Path, offset: int, limit: int) -> tuple[Seen, ToolResult]:
        unread: list[range] = []
        name = self.workspace.name(path)
        image = path.suffix.lower() in (".png", ".jpg", ".jpeg", ".gif", ".webp")
        stored = disk.load(path, name, MAX_IMAGE_BYTES if image else disk.MAX_FILE_BYTES)
        if not stored.status:
            raise ToolError(f"{name} does not exist. Find the file with glob.")
        if images.kind_of(stored.data):
            block, size = images.picture(stored.data, f"The image {name}")
            result = ToolResult(f"{name}: an image, {size}", summary=f"image, {size}", images=[block])
        elif document := Document.parse(stored.data):
            result, unread = _page(document, offset, limit)
        else:
            size = counted(len(stored.data), "byte")
            result = ToolResult(f"{name} is a binary file of {size}. Inspect it with a command.", summary="binary")
        return Seen(stored.digest, tuple(filter(None, unread))), result


def _page(document: Document, offset: int, limit: int) -> tuple[ToolResult, list[range]]:
    """With the lines that it does not show whole."""
    if not document.text:
        return ToolResult("[The file is empty.]", summary="empty"), []
    lines = document.text.removesuffix("\n").split("\n")
    if offset > len(lines):
        raise ToolError(f"offset {offset} is past the end: the file has {counted(len(lines), 'line')}.")
    shown: list[str] = []
    cut = []
    room = _ROOM
    for number, line in enumerate(lines[offset - 1 : offset - 1 + limit], offset):
        if (excess := len(line) - MAX_LINE_CHARACTERS) > 0:
            line = f"{line[:MAX_LINE_CHARACTERS]}[… {excess:,} more characters on this line]"
            cut.append(range(number, number + 1))
        entry = f"{number}\t{line}"
        if (room := room - len(entry) - 1) < 0:
            break
        shown.append(entry)
    last = offset + len(shown) - 1
    summary = counted(len(lines), "line") if len(shown) == len(lines) else f"lines {offset}-{last} of {len(lines):,}"
    more = f"[Lines {offset}-{last} of {len(lines)}. Go on with offset={last + 1}.]" if last < len(lines) else ""
    result = ToolResult("\n".join(filter(None, [*shown, more, document.note])), summary=summary)
    return result, [range(1, offset), *cut, range(last + 1, len(lines) + 1)]
