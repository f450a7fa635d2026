"""The MCP servers of a session. The SDK is imported only if there are any, and off the event loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.engine.tool import Tool, ToolError
from tui_agent.extensions.mcp_tools import McpTool, tool_name, tool_schema
from tui_agent.protocol.values import ServerState
from tui_agent.system.paths import state_dir
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, one_line

if TYPE_CHECKING:
    from tui_agent.extensions.mcp_connection import McpConnection

KEEP_LOG_SECONDS = 14 * 24 * 3600


def _prune_logs() -> None:
    with suppress(OSError):
        for log in list(state_dir().glob("mcp/*/*.log")):
            with suppress(OSError):
                if time.time() - log.stat().st_mtime > KEEP_LOG_SECONDS:
                    log.unlink()
                    log.parent.rmdir()  # fails unless that was the session's last


class McpServers:
    def __init__(self, servers: Mapping[str, Json], project: Path, env: Mapping[str, str], log_folder: Path) -> None:
        self._entries = servers
        self._project, self._env, self._log_folder = project, env, log_folder
        self._connections: dict[str, McpConnection] = {}
        self._starting: asyncio.Task[None] | None = None
        self._tools: dict[str, list[Tool]] = {}  # by server; fixed once every server has connected or failed
        self._skipped_tools: dict[str, list[str]] = {}
        self._import_error = ""
        self._closed = False

    def start(self) -> None:
        if self._entries and not self._starting and not self._closed:
            self._starting = spawn(self._connect_all())

    async def tools(self) -> list[Tool]:
        self.start()
        if self._starting:
            await asyncio.wait([self._starting])  # unlike a bare await, a cancelled turn leaves it running
        return [tool for tools in self._tools.values() for tool in tools]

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
        if not tools and name not in self._skipped_tools:  # names are assigned in order, after a slower server
            tools = tuple(tool_name(name, definition["name"], ()) for definition in connection.tool_definitions)
        skipped = ", ".join(self._skipped_tools.get(name, ()))
        detail = skipped and one_line(f"Left out, as the API would refuse their schemas: {skipped}")
        return ServerState(name, "connected", detail, tools)

    async def _connect_all(self) -> None:
        await asyncio.to_thread(_prune_logs)
        try:
            await asyncio.to_thread(import_module, "tui_agent.extensions.mcp_connection")
        except ImportError:
            self._import_error = (
                "MCP needs the mcp extra. Install tui-agent again from its clone as '.[mcp]', "
                "or add the package to its environment: pip install 'mcp>=2.4,<3'"
            )
            return
        for name in self._entries:
            self._connect(name)
        taken: set[str] = set()
        for server, connection in self._connections.items():  # in the order of the settings, so names are stable
            await connection.ready.wait()
            for definition in connection.tool_definitions:
                if (schema := tool_schema(definition)) is None:
                    self._skipped_tools.setdefault(server, []).append(definition["name"])
                    continue
                taken.add(name := tool_name(server, definition["name"], taken))
                tool = McpTool(name, server, definition, schema, partial(self._call, server))
                self._tools.setdefault(server, []).append(tool)

    def _connect(self, name: str) -> None:
        from tui_agent.extensions.mcp_connection import McpConnection

        log = self._log_folder / f"{tool_name(name, 'server', ())}.log"
        self._connections[name] = McpConnection(self._entries[name], self._project, self._env, log)

    async def _call(self, server: str, tool: str, arguments: Json) -> Json:
        """A server that has gone away is started again; the call that it failed is never repeated."""
        if (old := self._connections[server]).failure:
            await old.close()
            if self._closed:
                raise ToolError("The MCP servers have been closed.")
            if self._connections[server] is old:
                self._connect(server)
        connection = self._connections[server]
        await connection.ready.wait()
        return await connection.call(tool, arguments)
