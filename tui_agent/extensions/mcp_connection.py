"""One MCP server, through the official SDK. Slow to import, and needs the `mcp` extra."""

from __future__ import annotations

import asyncio
import logging
import os
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import Implementation

from tui_agent import __version__
from tui_agent.engine.tool import ToolError
from tui_agent.errors import UserError
from tui_agent.extensions.mcp_process import GRACE_SECONDS, MAX_MESSAGE_BYTES, ServerProcess
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.network import check_network_environment
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clean_json, one_line

CONNECT_TIMEOUT = 30.0
MAX_TOOLS = 500
_UNKNOWN_SESSION = (400, 404)  # the protocol says 404, but its reference server and others answer 400
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")

for _name in ("mcp", "client"):  # without a handler, the SDK's warnings would be printed over the screen
    logging.getLogger(_name).addHandler(logging.NullHandler())


class McpConnection:
    """The SDK's contexts must be left by the task that entered them, so one task holds them from start to end."""

    def __init__(self, entry: Json, project: Path, env: Mapping[str, str], log: Path) -> None:
        self.tool_definitions: list[Json] = []
        self.failure = ""
        self.ready = asyncio.Event()  # it has connected or failed
        self._entry, self._project = entry, project
        self._env = {**env, "CLAUDE_PROJECT_DIR": str(project)}
        self._client: Client | None = None
        self._error_status = 0  # the last HTTP status, if it was an error
        self._process = ServerProcess(log, self._stop)
        self._stopping = asyncio.Event()
        self._task = spawn(self._run())
        self._task.add_done_callback(self._on_task_done)  # also if it is cancelled before it begins

    async def call(self, tool: str, arguments: Json) -> Json:
        if not self._client:
            raise ToolError(f"The MCP server is not connected. {self.failure}")
        try:
            return _as_json(await self._client.call_tool(tool, arguments))
        except Exception as error:
            if (status := self._error_status) in _UNKNOWN_SESSION:
                self.failure = self.failure or f"HTTP {status}, as after a restart. The next call reconnects."
            if isinstance(error, ConnectionClosedError) or status in _UNKNOWN_SESSION:
                self._fail(error)
                self._stop()
                raise ToolError(f"The MCP server went away during the call. {self.failure}") from None
            raise ToolError(f"The MCP server refused the call: {self._describe_error(error)}") from None

    async def close(self) -> None:
        self._stop()
        try:
            await asyncio.wait([self._task], timeout=5 * GRACE_SECONDS)
        finally:
            self._task.cancel()
        await asyncio.wait([self._task], timeout=5 * GRACE_SECONDS)

    def _stop(self) -> None:
        if self._stopping.is_set():
            return
        self._stopping.set()
        self.failure = self.failure or self._process.exit_reason
        if not self.ready.is_set():
            self._task.cancel()

    def _fail(self, error: BaseException) -> None:
        self.failure = self.failure or self._describe_error(error)
        self.ready.set()

    async def _run(self) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT) as deadline, AsyncExitStack() as stack:
                identity = Implementation(name="tui-agent", version=__version__)
                transport = await self._transport(stack)
                client = Client(transport, client_info=identity, validate_tool_results=False, cache=None)
                await stack.enter_async_context(client)
                self.tool_definitions = await _list_tools(client)
                deadline.reschedule(None)
                self._client = client
                self.ready.set()
                await self._stopping.wait()
        except Exception as error:
            self._fail(error)

    def _on_task_done(self, task: object) -> None:
        self._client = None
        self.failure = self.failure or "It was closed."
        self.ready.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        entry, expand = self._entry, self._expand
        kind = entry.get("type", "http" if "url" in entry else "stdio")
        if kind == "stdio":
            command = [os.path.expanduser(expand(entry["command"])), *map(expand, entry.get("args", ()))]
            env = self._env | {name: expand(value) for name, value in entry.get("env", {}).items()}
            return self._process.run(command, self._project / os.path.expanduser(expand(entry.get("cwd", "."))), env)
        url = expand(entry["url"])
        if not url.lower().startswith(("http://", "https://")):
            raise UserError("Its url must begin with http:// or https://.")
        headers = {name: expand(value).strip() for name, value in entry.get("headers", {}).items()}
        if invalid := [name for name, value in headers.items() if not (value.isascii() and value.isprintable())]:
            raise UserError(
                f"Its header {invalid[0]} has a character that is not printable ASCII. Paste the value again."
            )
        http = await asyncio.to_thread(self._http_client, url, headers)
        if kind == "sse":
            return sse_client(url, httpx_client_factory=lambda **_: http, max_sse_event_size=MAX_MESSAGE_BYTES)  # type: ignore[arg-type]
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)

    def _http_client(self, url: str, headers: dict[str, str]) -> httpx2.AsyncClient:
        async def record_status(response: httpx2.Response) -> None:
            if response.request.method == "POST" or not self.ready.is_set():
                self._error_status = response.status_code if response.is_error else 0

        if remote := not is_loopback(url):
            check_network_environment(os.environ)
        timeout = httpx2.Timeout(CONNECT_TIMEOUT, read=None)
        return httpx2.AsyncClient(
            headers=headers, timeout=timeout, trust_env=remote, event_hooks={"response": [record_status]}
        )

    def _expand(self, raw: object) -> str:
        def replace(found: re.Match[str]) -> str:
            name, default = found.groups()
            if name not in self._env and default is None:
                raise UserError(f"It needs the variable {name}. Export it, or write a default: ${{{name}:-value}}.")
            return self._env.get(name) or default or ""

        return _VARIABLE.sub(replace, str(raw))

    def _describe_error(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._error_status in (401, 403):
            return f"HTTP {self._error_status}. Give it a token in its headers; signing in by browser is not supported."
        if self._error_status:
            return f"HTTP {self._error_status}. Check its url and type."
        if isinstance(error, TimeoutError):
            return f"It did not answer within {CONNECT_TIMEOUT:g} s."
        if isinstance(error, httpx2.TransportError):
            return f"Cannot reach it ({one_line(str(error)) or type(error).__name__}). Check its url."
        return one_line(str(error), 2_000) or type(error).__name__


def _as_json(model: Any) -> Json:
    return clean_json(model.model_dump(by_alias=True, exclude_none=True, mode="json"))  # type: ignore[no-any-return]


async def _list_tools(client: Client) -> list[Json]:
    tools: list[Json] = []
    cursor = None
    while client.server_capabilities.tools is not None and len(tools) < MAX_TOOLS:
        page = await client.list_tools(cursor=cursor)
        tools += map(_as_json, page.tools)
        if not page.next_cursor or page.next_cursor == cursor:
            break
        cursor = page.next_cursor
    return tools[:MAX_TOOLS]
