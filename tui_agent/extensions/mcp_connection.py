"""One MCP server, through the official SDK. Slow to import, and needs the `mcp` extra."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import re
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import httpx2
from mcp import Client
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import Implementation

from tui_agent import __version__
from tui_agent.engine.tool import ToolError
from tui_agent.extensions.mcp_entry import McpEntry
from tui_agent.extensions.mcp_process import GRACE_SECONDS, MAX_MESSAGE_BYTES, ServerProcess
from tui_agent.extensions.mcp_schemas import tool_schema
from tui_agent.extensions.mcp_sign_in import auth_for
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.network import check_network_environment
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clean_json, one_line

CONNECT_TIMEOUT = 30.0
MAX_TOOLS = 10_000
_REFUSAL_SECONDS = 5
_NO_SESSION = r"(?i)(?:valid|unknown|missing|expired) session|session(?: id)? (?:not found|(?:has )?expired)"

for _name in ("mcp", "client"):  # without a handler, the SDK's warnings would be printed over the screen
    logging.getLogger(_name).addHandler(logging.NullHandler())


class SessionExpired(ToolError):
    """The server did not take the call, so it may be sent again."""


class _Refusal(NamedTuple):
    status: int
    words: str
    params: object  # of the request that it answers, if that belonged to a session

    @property
    def ends_session(self) -> bool:
        """The protocol says 404, but its reference server and others answer 400."""
        return self.status == 404 or (
            self.status == 400 and (not self.words or bool(re.search(_NO_SESSION, self.words)))
        )


class McpConnection:
    """The SDK's contexts must be left by the task that entered them, so one task holds them from start to end."""

    def __init__(self, name: str, entry: McpEntry, log: Path) -> None:
        self.tool_definitions: list[Json] = []
        self.left_out: list[str] = []  # tools, each with the reason
        self.instructions = ""
        self.failure = ""
        self.ready = asyncio.Event()  # it has connected or failed
        self._name, self._entry, self._log = name, entry, log
        self._client: Client | None = None
        self._refusal: _Refusal | None = None  # the last HTTP response, if it was an error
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
            refusal = self._refusal
            expired = refusal and refusal.ends_session and refusal.params == [tool, arguments or None]
            if expired or isinstance(error, ConnectionClosedError):
                self._fail(error)
                self._stop()
                kind = SessionExpired if expired else ToolError
                raise kind(f"The MCP server went away during the call. {self.failure}") from None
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
        """The older handshake comes first: some servers exit on the newer one, and others never answer it."""
        try:
            try:
                await self._hold("legacy")
            except Exception as error:
                cause, status = _root(error), self._refusal.status if self._refusal else 400
                if self._client or type(cause) is not MCPError or status != 400:
                    raise
                self._process = ServerProcess(self._log, self._stop)
                await self._hold("auto")
        except Exception as error:
            self._fail(error)

    async def _hold(self, mode: Literal["legacy", "auto"]) -> None:
        async with asyncio.timeout(CONNECT_TIMEOUT) as deadline, AsyncExitStack() as stack:
            client = Client(
                await self._transport(stack),
                client_info=Implementation(name="tui-agent", version=__version__),
                mode=mode,
                middleware=[self._keep_sound_tools],
                validate_tool_results=False,
                cache=None,
            )
            await stack.enter_async_context(client)
            await self._list_tools(client)
            deadline.reschedule(None)
            self._client, self.instructions = client, client.instructions or ""
            self.ready.set()
            await self._stopping.wait()

    async def _list_tools(self, client: Client) -> None:
        tools: list[Json] = []
        cursor = None
        while client.server_capabilities.tools is not None and len(tools) <= MAX_TOOLS:
            page = await client.list_tools(cursor=cursor)
            tools += map(_as_json, page.tools)
            if not page.next_cursor or page.next_cursor == cursor:
                break
            cursor = page.next_cursor
        self.left_out += [f"all after the first {MAX_TOOLS:,}"] if len(tools) > MAX_TOOLS else []
        self.tool_definitions = tools[:MAX_TOOLS]

    async def _keep_sound_tools(self, message: Any, call_next: Any) -> Any:
        """Before the SDK checks a list, which it would refuse whole for one tool."""
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            sound = map(self._sound, result["tools"])
            result = {**result, "tools": await asyncio.to_thread(lambda: list(filter(None, sound)))}
        return result

    def _sound(self, tool: object) -> Json | None:
        fields = tool if isinstance(tool, dict) else {}
        name = fields.get("name")
        try:
            if not (name and isinstance(name, str)):
                raise ValueError("it has no name")
            schema = tool_schema(fields.get("inputSchema"))
        except ValueError as error:
            self.left_out.append(f"{name or 'one'} ({error})")
            return None
        return {"name": name, "description": str(fields.get("description") or ""), "inputSchema": schema}

    def _on_task_done(self, task: object) -> None:
        self._client = None
        self.failure = self.failure or "It was closed."
        self.ready.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        entry = self._entry
        if entry.kind == "stdio":
            return self._process.run(*entry.program())
        url, headers = entry.url(), entry.headers()
        http = await asyncio.to_thread(self._http_client, url, headers)
        if "authorization" not in map(str.lower, headers):
            http.auth = await auth_for(url, entry.oauth)
        if entry.kind == "sse":
            return sse_client(url, httpx_client_factory=lambda **_: http, max_sse_event_size=MAX_MESSAGE_BYTES)  # type: ignore[arg-type]
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)

    def _http_client(self, url: str, headers: dict[str, str]) -> httpx2.AsyncClient:
        async def record_refusal(response: httpx2.Response) -> None:
            if response.request.method == "POST" or (self._entry.kind == "sse" and not self.ready.is_set()):
                self._refusal = await _refusal_in(response) if response.is_error else None

        if remote := not is_loopback(url):
            check_network_environment(os.environ)
        timeout = httpx2.Timeout(CONNECT_TIMEOUT, read=None)
        return httpx2.AsyncClient(
            headers=headers, timeout=timeout, trust_env=remote, event_hooks={"response": [record_refusal]}
        )

    def _describe_error(self, error: BaseException) -> str:
        error, status = _root(error), self._refusal.status if self._refusal else 0
        said = f"HTTP {status}{self._refusal.words and f': {self._refusal.words}'}." if self._refusal else ""
        if isinstance(error.__cause__, OAuthError) or isinstance(error, OAuthError) or status in (401, 403):
            ways = f"/mcp login {self._name} or `tui-agent mcp login {self._name}`"
            return f"{said} Sign in with {ways}, or give it a token in its headers.".strip()
        if said:
            return said if self.ready.is_set() else f"{said} Check its url and type."
        if isinstance(error, TimeoutError):
            return f"It did not answer within {CONNECT_TIMEOUT:g} s."
        if isinstance(error, httpx2.TransportError):
            return f"Cannot reach it ({one_line(str(error)) or type(error).__name__}). Check its url."
        return one_line(str(error), 2_000) or type(error).__name__


def _root(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def _refusal_in(response: httpx2.Response) -> _Refusal:
    words, params = "", None
    with suppress(TimeoutError, httpx2.HTTPError, ValueError, LookupError, TypeError):
        async with asyncio.timeout(_REFUSAL_SECONDS):
            await response.aread()
        words = "" if "html" in response.headers.get("content-type", "") else response.text
        words = str(response.json()["error"]["message"])
    with suppress(httpx2.StreamError, ValueError, LookupError, TypeError):
        sent = json.loads(response.request.content)["params"]
        params = [sent["name"], sent.get("arguments") or None] if "mcp-session-id" in response.request.headers else None
    return _Refusal(response.status_code, one_line(words, 1000).rstrip("."), params)


def _as_json(model: Any) -> Json:
    return clean_json(model.model_dump(by_alias=True, exclude_none=True, mode="json"))  # type: ignore[no-any-return]
