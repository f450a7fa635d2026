"""The read_file tool."""

from __future__ import annotations

import asyncio
import contextlib
from pathlib import Path

from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Call, ToolError, ToolResult, object_schema
from tui_agent.system import images
from tui_agent.system.text import counted
from tui_agent.tools import specs
from tui_agent.tools.files import disk
from tui_agent.tools.files.codec import ENCODING_SCHEMA, Codec
from tui_agent.tools.files.document import Document
from tui_agent.tools.files.workspace import FileTool, Seen, Workspace

DEFAULT_LINES = 2000
MAX_LINE_CHARACTERS = 10_000
MAX_IMAGE_BYTES = 64_000_000
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_PAGE_CHARACTERS = MAX_RESULT_CHARACTERS - 1000  # the rest is for the closing notes


class ReadFile(FileTool):
    spec = specs.READ_FILE
    description = (
        "Read a text file or notebook, as numbered lines, or see an image (PNG, JPEG, GIF, WebP). "
        "Paths are relative to the project, or absolute."
    )
    schema = object_schema(
        {"path": {"type": "string"}},
        {
            "offset": {"type": "integer", "description": "First line, from 1"},
            "limit": {"type": "integer", "description": f"How many lines; default {DEFAULT_LINES}"},
            "encoding": ENCODING_SCHEMA,
        },
    )
    side_by_side = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._image_lock = asyncio.Lock()  # so that only one large file is in memory at a time

    async def run(self, call: Call) -> ToolResult:
        offset, limit = int(call.arguments.get("offset") or 1), int(call.arguments.get("limit") or DEFAULT_LINES)
        if offset < 1 or limit < 1:
            raise ToolError("offset and limit must be 1 or more.")
        path = self.workspace.target(call)
        async with self._image_lock if _has_image_suffix(path) else contextlib.nullcontext():
            seen, result = await asyncio.to_thread(self._read, path, offset, limit, call.arguments.get("encoding"))
        if (earlier := self.workspace.last_seen(call, path)) and earlier.digest == seen.digest:
            both = (range(max(a.start, b.start), min(a.stop, b.stop)) for a in earlier.unread for b in seen.unread)
            seen = Seen(seen.digest, tuple(filter(None, both)))
        self.workspace.mark_seen(call, path, seen)
        if self.workspace.to_host(path) != path:
            return result._replace(
                text=f"{result.text}\n[This is in the user's /tmp, which confined commands do not see.]"
            )
        return result

    def _read(self, path: Path, offset: int, limit: int, encoding: str | None) -> tuple[Seen, ToolResult]:
        from tui_agent.tools.files.notebook import HOW_TO_EDIT, Notebook

        unread: list[range] = []
        name = self.workspace.name(path)
        stored = disk.load(path, name, MAX_IMAGE_BYTES if _has_image_suffix(path) else disk.MAX_FILE_BYTES)
        if not stored.status:
            raise ToolError(self.workspace.describe_missing(path))
        document = Document.parse(stored.data, Codec.for_file(stored.data, encoding))
        if document and (notebook := Notebook.parse(name, document.text)):
            result, unread = _page(Document.from_text(notebook.text(with_outputs=True), Codec()), offset, limit)
            result = result._replace(text=f"{result.text}\n{HOW_TO_EDIT}")
        elif document:
            result, unread = _page(document, offset, limit)
        elif images.image_format(stored.data):
            block, size = images.prepare(stored.data, f"The image {name}")
            result = ToolResult(f"{name}: an image, {size}", summary=f"image, {size}", images=[block])
        else:
            advice = "Inspect it with a command, or pass `encoding` if it is text."
            size = counted(len(stored.data), "byte")
            result = ToolResult(f"{name} is a binary file of {size}. {advice}", summary="binary")
        return Seen(stored.digest, tuple(filter(None, unread))), result


def _has_image_suffix(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def _page(document: Document, offset: int, limit: int) -> tuple[ToolResult, list[range]]:
    """One page of numbered lines, and the ranges of lines that it does not show in full."""
    if not document.text:
        return ToolResult("[The file is empty.]", summary="empty"), []
    lines = document.text.removesuffix("\n").split("\n")
    if offset > len(lines):
        raise ToolError(
            f"offset {offset} is past the end: the file has {counted(len(lines), 'line')}. Give a lower one."
        )
    shown: list[str] = []
    cut = []
    room = _PAGE_CHARACTERS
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
    more = f"[Lines {offset}-{last} of {len(lines)}. Continue with offset={last + 1}.]" if last < len(lines) else ""
    result = ToolResult("\n".join(filter(None, [*shown, more, document.note])), summary=summary)
    return result, [range(1, offset), *cut, range(last + 1, len(lines) + 1)]
