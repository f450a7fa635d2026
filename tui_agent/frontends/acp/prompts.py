"""What an editor sends, in the session's terms: a prompt's blocks, and its MCP servers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from tui_agent.errors import UserError
from tui_agent.protocol.requests import Attachment, SendPrompt
from tui_agent.system.text import Json

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def prompt_of(blocks: Sequence[object], project: Path) -> SendPrompt:
    words: list[str] = []
    attachments: list[Attachment] = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                words.append(_link(block, project))
            case schema.ImageContentBlock():
                attachments.append(Attachment(image=block.data))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                words.append(resource.uri)
                attachments.append(Attachment(resource.uri, resource.text))
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
                is_image = resource.mime_type in IMAGE_TYPES
                words.append(resource.uri + ("" if is_image else " (binary, so not attached)"))
                attachments += [Attachment(image=resource.blob)] if is_image else []
            case _:
                raise UserError("The model takes no audio. Send text, images or files.")
    text = ""
    for word in filter(None, words):
        text += f" {word}" if text and not text[-1].isspace() and not word[0].isspace() else word
    return SendPrompt(text if text.strip() or not attachments else "See the attachment.", tuple(attachments))


def _link(link: schema.ResourceContentBlock, project: Path) -> str:
    """A file becomes a mention, so that reading it passes the gate like any other."""
    if link.uri.startswith(("file:///", "file://localhost/")):
        parts = urlsplit(link.uri)
        path = Path(unquote(parts.path))
        name = str(path.relative_to(project) if path.is_relative_to(project) else path)
        if os.path.isfile(path) and not {'"', "\n"} & set(name):
            return f'@"{name}"' + (f" ({parts.fragment})" if parts.fragment else "")
    return f"[{link.name}]({link.uri})"


def servers_of(servers: Sequence[object]) -> dict[str, Json]:
    """As entries of a .mcp.json."""
    entries: dict[str, Json] = {}
    for server in servers:
        match server:
            case schema.McpServerStdio():
                env = {variable.name: variable.value for variable in server.env}
                entries[server.name] = {"command": server.command, "args": server.args, "env": env}
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {header.name: header.value for header in server.headers}
                entries[server.name] = {"type": server.type, "url": server.url, "headers": headers}
            case _:
                raise UserError("An MCP server has a transport that is not offered. Use stdio, http or sse.")
    return entries
