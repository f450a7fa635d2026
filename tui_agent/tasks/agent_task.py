"""A task whose work is a subagent in this process. It has the files and the socket that a command has."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from tui_agent.engine.tool import ToolResult
from tui_agent.system.log import describe_bug
from tui_agent.system.paths import write_private
from tui_agent.system.sockets import socket_address
from tui_agent.system.spawn import spawn
from tui_agent.tasks import records, wire
from tui_agent.tasks.entry import TaskEntry
from tui_agent.tasks.records import Ending


class AgentTask:
    def __init__(self, entry: TaskEntry, work: asyncio.Task[ToolResult], on_end: Callable[[], None]) -> None:
        """Raises OSError if it cannot be recorded."""
        self._entry, self._work, self._on_end = entry, work, on_end
        self._by_user = False
        self._clients: list[asyncio.StreamWriter] = []
        records.write_record(entry.folder, entry.record)
        write_private(entry.folder / wire.LOG, b"")
        listener = socket.socket(socket.AF_UNIX)
        with socket_address(entry.folder / wire.SOCKET) as address:
            listener.bind(address)
        listener.listen()
        self._serving = spawn(self._serve(listener))

    def write(self, text: str) -> None:
        with suppress(OSError), open(self._entry.folder / wire.LOG, "ab") as log:
            log.write(text.encode(errors="replace"))

    async def stop(self, by_user: bool) -> None:
        self._by_user |= by_user
        self._work.cancel()
        await asyncio.wait([self._serving])

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_unix_server(self._take_orders, sock=listener)
        try:
            await asyncio.wait([self._work])
            self._end()
        finally:
            server.close()
            for client in self._clients:
                client.close()
        self._on_end()

    async def _take_orders(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.append(writer)
        with suppress(OSError):
            while orders := await reader.read(100):
                if wire.STOP in orders:
                    self._by_user |= wire.BY_USER in orders
                    self._work.cancel()
        self._clients.remove(writer)
        writer.close()

    def _end(self) -> None:
        entry, work = self._entry, self._work
        if work.cancelled():
            entry.ending = Ending("stopped", None, time.time(), self._by_user)
        else:
            error = work.exception()
            result = (
                ToolResult(f"It hit a bug: {describe_bug(error, 'a subagent')}", "error") if error else work.result()
            )
            entry.read_position = entry.log.size()  # the model wants the report, and not the steps
            records.save_position(entry.folder, entry.read_position)
            self.write(f"{result.text}\n")
            entry.ending = Ending("exit", int(result.outcome != "ok"), time.time())
        with suppress(OSError):
            records.write_ending(entry.folder, entry.ending)
        entry.wait_over.set()
