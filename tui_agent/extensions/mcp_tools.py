"""An MCP server's tools and results, reshaped so that the Messages API accepts them."""

from __future__ import annotations

import asyncio
import json
import re
import zlib
from collections.abc import Awaitable, Callable, Container

from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Action, Call, Tool, ToolResult
from tui_agent.errors import UserError
from tui_agent.protocol.values import ToolSpec
from tui_agent.system.images import from_base64
from tui_agent.system.text import Json, clip, counted

CALL_TIMEOUT = 600.0
MAX_NAME_CHARACTERS = 64
MAX_DESCRIPTION_CHARACTERS = 4_000
MAX_IMAGES = 10


class McpTool(Tool):
    def __init__(self, name: str, server: str, definition: Json, send: Callable[[str, Json], Awaitable[Json]]) -> None:
        self._full_name = f"mcp__{server}__{definition['name']}"
        self.spec = ToolSpec(name)
        self.description = clip(definition.get("description") or definition["name"], MAX_DESCRIPTION_CHARACTERS)
        self.schema = definition["inputSchema"]
        self._name_on_server = definition["name"]
        self._send = send

    def action(self, call: Call) -> Action:
        own_name = "" if self._full_name == self.name else self._full_name
        return Action(self.name, "external", json.dumps(call.arguments, ensure_ascii=False), own_name=own_name)

    async def run(self, call: Call) -> ToolResult:
        try:
            async with asyncio.timeout(CALL_TIMEOUT):
                return await asyncio.to_thread(tool_result, await self._send(self._name_on_server, call.arguments))
        except TimeoutError:
            text = f"The MCP server did not answer within {CALL_TIMEOUT:g} s. The call may have taken effect."
            return ToolResult(text, "timeout", "timed out")


def tool_name(server: str, tool: str, taken: Container[str]) -> str:
    raw = f"mcp__{server}__{tool}"
    name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", raw)
    checksum = 0
    while len(name) > MAX_NAME_CHARACTERS or name in taken:
        checksum = zlib.crc32(raw.encode(errors="replace"), checksum + 1)
        name = f"{stem[: MAX_NAME_CHARACTERS - 9]}_{checksum:08x}"
    return name


def tool_result(result: Json) -> ToolResult:
    failed = result.get("isError", False)
    texts: list[str] = []
    images: list[Json] = []
    for block in result.get("content", ()):
        item = block.get("resource", block)
        if "text" in item:
            texts.append(item["text"])
        elif block["type"] == "resource_link":
            texts.append(f"[{item.get('name', 'resource')}]({item['uri']})")
        elif not failed and len(images) < MAX_IMAGES and (image := _image(item.get("data") or item.get("blob", ""))):
            images.append(image)
        else:
            texts.append(f"[Left out: {item.get('mimeType', block['type'])} content that cannot be passed on.]")
    if (data := result.get("structuredContent")) is not None and not _says(texts, data):
        texts.append(json.dumps(data, ensure_ascii=False))
    text = clip("\n".join(texts).strip(), MAX_RESULT_CHARACTERS)
    summary = "error" if failed else counted(len(images), "image") if images else counted(len(text), "character")
    return ToolResult(text or f"[{summary}]", "error" if failed else "ok", summary, images=images)


def _says(texts: list[str], data: object) -> bool:
    """Most servers put the same in both, and the Python SDK's wrap a plain value as `result`."""

    def parsed(text: str) -> object:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text

    values = list(map(parsed, texts))
    return data in [*values, *({"result": each} for each in (*texts, *values, texts, values))]


def _image(encoded: str) -> Json | None:
    try:
        return from_base64(encoded, "An image").block
    except UserError:
        return None
