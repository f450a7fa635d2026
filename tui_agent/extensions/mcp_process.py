"""A stdio MCP server's process.

The SDK's own transport leaves a server's children running when the server exits, and bounds neither its log nor its
lines. This one does, and hands the SDK the same pair of streams.
"""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import psutil
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from tui_agent.errors import UserError
from tui_agent.system.paths import make_private
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_line

MAX_MESSAGE_BYTES = 32_000_000
MAX_LOG_BYTES = 1_000_000
GRACE_SECONDS = 0.5  # seconds after stdin closes, and again after SIGTERM
_CHUNK_BYTES = 65_536


class _ProcessProtocol(asyncio.subprocess.SubprocessStreamProtocol):
    def __init__(self) -> None:
        super().__init__(_CHUNK_BYTES, asyncio.get_running_loop())
        self.exited = asyncio.Event()  # Process.wait would also wait for children that hold the pipes

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


class ServerProcess:
    def __init__(self, log: Path, on_end: Callable[[], None]) -> None:
        self._log = log
        self._on_end = on_end
        self._output_tail = b""
        self._closing = False
        self.exit_reason = ""  # set if it ended without being closed

    @asynccontextmanager
    async def run(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> AsyncIterator[Any]:
        loop, pipe = asyncio.get_running_loop(), asyncio.subprocess.PIPE
        try:
            transport, protocol = await loop.subprocess_exec(
                _ProcessProtocol,
                *command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=cwd,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            raise UserError(f"Cannot start it: {error.filename}: {error.strerror}. Check its command.") from None
        assert protocol.stdin and protocol.stdout and protocol.stderr
        inbox, received = anyio.create_memory_object_stream[SessionMessage | Exception](0)
        sent, outbox = anyio.create_memory_object_stream[SessionMessage](0)
        log_pump = spawn(self._copy_log(protocol.stderr))
        pumps = [
            log_pump,
            spawn(self._read(protocol.stdout, inbox)),
            spawn(self._write(protocol.stdin, outbox)),
            spawn(self._watch(transport, protocol, log_pump)),
        ]
        try:
            yield received, sent
        finally:
            self._closing = True
            try:
                await _stop(transport, protocol)
            finally:
                transport.close()
                for pump in pumps:
                    pump.cancel()
                for stream in (inbox, received, sent, outbox):
                    stream.close()
                await asyncio.gather(*pumps, return_exceptions=True)

    async def _watch(
        self, transport: asyncio.SubprocessTransport, protocol: _ProcessProtocol, log_pump: asyncio.Task[None]
    ) -> None:
        await protocol.exited.wait()
        _signal_group(transport, signal.SIGKILL)  # at once, while the number can only be this group's
        await asyncio.wait([log_pump], timeout=GRACE_SECONDS)
        output = one_line(self._output_tail.decode(errors="replace"), 400)
        self._end(
            f"It exited with status {transport.get_returncode()}" + (f": {output} (see {self._log})" if output else ".")
        )

    def _end(self, reason: str) -> None:
        if not self._closing:
            self.exit_reason = self.exit_reason or reason
            self._on_end()

    async def _read(self, stdout: asyncio.StreamReader, inbox: MemoryObjectSendStream[Any]) -> None:
        pending = bytearray()
        while chunk := await stdout.read(_CHUNK_BYTES):
            pending += chunk
            if len(pending) > MAX_MESSAGE_BYTES:
                self._end(f"It sent a message of over {MAX_MESSAGE_BYTES:,} bytes.")
                return
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                noise = [line for line in lines if not await _deliver(line, inbox)]
                if noise:
                    await self._append_to_log(b"\n".join(noise) + b"\n")
        await asyncio.sleep(2 * GRACE_SECONDS)  # its exit, if one follows, explains more
        self._end("It closed its output.")

    async def _write(self, stdin: asyncio.StreamWriter, outbox: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for item in outbox:
            with suppress(OSError):  # it is gone, which _watch reports
                stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await stdin.drain()

    async def _copy_log(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(_CHUNK_BYTES):
            await self._append_to_log(chunk)

    async def _append_to_log(self, output: bytes) -> None:
        self._output_tail = (self._output_tail + output)[-300:]
        with suppress(OSError):
            make_private(self._log.parent)
            with open(self._log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
                if log.tell() + len(output) > MAX_LOG_BYTES:
                    log.truncate(0)
                log.write(output[-MAX_LOG_BYTES:])
        await asyncio.sleep(0.02)  # a server that prints without end must not use up the CPU


async def _deliver(line: bytearray, inbox: MemoryObjectSendStream[Any]) -> bool:
    if b'"jsonrpc"' not in line:
        return False
    try:
        message = jsonrpc_message_adapter.validate_json(line.decode("utf-8-sig", "replace"), by_name=False)
    except ValueError:
        await asyncio.sleep(0)  # a flood of these must not hold the event loop
        return False
    await inbox.send(SessionMessage(message))
    return True


async def _stop(transport: asyncio.SubprocessTransport, protocol: _ProcessProtocol) -> None:
    if protocol.exited.is_set():
        return
    descendants = []  # those that left the group can be found only while their parent lives
    with suppress(psutil.Error):
        descendants = psutil.Process(transport.get_pid()).children(recursive=True)
    try:
        assert protocol.stdin
        protocol.stdin.close()
        for number in (signal.SIGTERM, signal.SIGKILL, None):
            with suppress(TimeoutError):
                async with asyncio.timeout(GRACE_SECONDS):
                    await protocol.exited.wait()
                break
            if number:
                _signal_group(transport, number)
    finally:
        _signal_group(transport, signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.Error):  # psutil checks that the number has not been reused
                process.kill()


def _signal_group(transport: asyncio.SubprocessTransport, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(transport.get_pid(), number)
