"""The MCP servers of a session. The SDK is imported only if there are any, and off the event loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.engine.tool import Tool, ToolError
from tui_agent.errors import UserError
from tui_agent.extensions.mcp_entry import McpEntry
from tui_agent.extensions.mcp_on_demand import with_finder
from tui_agent.extensions.mcp_tools import McpTool, tool_name
from tui_agent.protocol.values import ServerState
from tui_agent.settings.values import Settings
from tui_agent.system.paths import state_dir
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clip, counted, one_line

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

    from tui_agent.extensions.mcp_connection import McpConnection

KEEP_LOG_SECONDS = 14 * 24 * 3600
MAX_INSTRUCTIONS = 8000  # characters from one server


def _prune_logs() -> None:
    with suppress(OSError):
        for log in list(state_dir().glob("mcp/*/*.log")):
            with suppress(OSError):
                if time.time() - log.stat().st_mtime > KEEP_LOG_SECONDS:
                    log.unlink()
                    log.parent.rmdir()  # fails unless that was the session's last


class McpServers:
    def __init__(
        self, settings: Settings, log_folder: Path, forbids: Callable[[str], bool] = lambda tool: False
    ) -> None:
        self._entries = {name: McpEntry(fields, settings) for name, fields in settings.mcp_servers.items()}
        self._log_folder, self._forbids = log_folder, forbids
        self._connections: dict[str, McpConnection] = {}
        self._starting: asyncio.Task[None] | None = None
        self._tools: dict[str, list[Tool]] = {}  # by server; fixed once it has connected
        self._all_tools: list[Tool] = []
        self._import_error = ""
        self._closed = False

    def start(self) -> None:
        if self._entries and not self._starting and not self._closed:
            self._starting = spawn(self._connect_all())

    async def tools(self) -> list[Tool]:
        self.start()
        if self._starting:
            await asyncio.wait([self._starting])  # unlike a bare await, a cancelled turn leaves it running
        return self._all_tools

    def instructions(self) -> str:
        given = {name: each.instructions for name, each in self._connections.items() if each.instructions.strip()}
        return "\n\n".join(
            f"From the MCP server {name}, on its tools:\n{clip(given[name], MAX_INSTRUCTIONS)}" for name in given
        )

    async def sign_in(self, server: str, tell: Callable[[str], None]) -> None:
        async with self._auth(server) as auth:
            from tui_agent.extensions.mcp_sign_in import sign_in

            await sign_in(auth, tell)
        if self._starting:
            await self.tools()
            await self._connections[server].close()
            self._connect(server)
            await self._add_tools()

    async def sign_out(self, server: str) -> None:
        async with self._auth(server) as auth:
            await auth.delete_tokens()

    @asynccontextmanager
    async def _auth(self, server: str) -> AsyncIterator[UserAuth]:
        if (entry := self._entries.get(server)) is None or entry.kind == "stdio":
            remote = [name for name, each in self._entries.items() if each.kind != "stdio"]
            raise UserError(
                f"{one_line(server)!r} is no trusted server with a url. Those are: {', '.join(remote) or 'none'}."
            )
        if not await self._import():
            raise UserError(self._import_error)
        from mcp.client.oauth import OAuthError

        from tui_agent.extensions.mcp_sign_in import auth_for

        try:
            yield await auth_for(entry.url(), entry.oauth)
        except (OAuthError, ValueError, OSError) as error:
            raise UserError(f"The sign-in at {server} failed: {one_line(str(error), 1000)}") from None

    def states(self) -> list[ServerState]:
        return [self._state(name) for name in self._entries]

    async def close(self) -> None:
        self._closed = True
        if self._starting:
            self._starting.cancel()
            closing = [connection.close() for connection in self._connections.values()]
            await asyncio.gather(self._starting, *closing, return_exceptions=True)

    def _state(self, name: str) -> ServerState:
        connection = self._connections.get(name)
        tools = tuple(tool.name for tool in self._tools.get(name, ()))
        if failure := connection.failure if connection else self._import_error:
            return ServerState(name, "failed", one_line(failure, 600), tools)
        if not connection or not connection.ready.is_set():
            return ServerState(name, "connecting", tools=tools)
        if name not in self._tools:  # names are assigned in order, after a slower server
            tools = tuple(tool_name(name, definition["name"], ()) for definition in connection.tool_definitions)
        left_out = "; ".join(connection.left_out)
        detail = left_out and one_line(f"It has {counted(len(connection.left_out), 'tool')} left out: {left_out}", 1500)
        return ServerState(name, "connected", " ".join([*self._entries[name].problems.values(), detail]).strip(), tools)

    async def _import(self) -> bool:
        try:
            await asyncio.to_thread(import_module, "tui_agent.extensions.mcp_connection")
        except ImportError:
            self._import_error = (
                "MCP needs the mcp extra. Install tui-agent again from its clone as '.[mcp]', "
                "or add the package to its environment: pip install 'mcp>=2.4,<3'"
            )
        return not self._import_error

    async def _connect_all(self) -> None:
        await asyncio.to_thread(_prune_logs)
        if await self._import():
            for name in self._entries:
                self._connect(name)
            await self._add_tools()

    async def _add_tools(self) -> None:
        taken = {tool.name for tools in self._tools.values() for tool in tools}
        for server, connection in self._connections.items():  # in the order of the settings, so names are stable
            await connection.ready.wait()
            for definition in () if server in self._tools else connection.tool_definitions:
                taken.add(name := tool_name(server, definition["name"], taken))
                self._tools.setdefault(server, []).append(
                    McpTool(name, server, definition, partial(self._call, server))
                )
        self._all_tools = with_finder(self._tools, self._forbids)

    def _connect(self, name: str) -> None:
        from tui_agent.extensions.mcp_connection import McpConnection

        log = self._log_folder / f"{tool_name(name, 'server', ())}.log"
        self._connections[name] = McpConnection(name, self._entries[name], log)

    async def _call(self, server: str, tool: str, arguments: Json) -> Json:
        """A call is sent once more only if the server did not take it."""
        from tui_agent.extensions.mcp_connection import SessionExpired

        try:
            return await self._call_once(server, tool, arguments)
        except SessionExpired:
            return await self._call_once(server, tool, arguments)

    async def _call_once(self, server: str, tool: str, arguments: Json) -> Json:
        """A server that has gone away is started again."""
        if (old := self._connections[server]).failure:
            await old.close()
            if self._closed:
                raise ToolError("The MCP servers have been closed.")
            if self._connections[server] is old:
                self._connect(server)
        connection = self._connections[server]
        await connection.ready.wait()
        return await connection.call(tool, arguments)
