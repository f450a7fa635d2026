"""Reads stdin and writes stdout without ever blocking the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import os
import queue
import select
import stat
import sys
import threading
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.system.decoding import decode
from tui_agent.system.text import one_line

MAX_INPUT_BYTES = 10_000_000
MAX_LINE_BYTES = 64_000_000  # of stream-json, which may hold images
LONGEST_SILENCE = 10.0


class Outlet:
    """Writes to a descriptor from a thread. After a failure, which goes to `on_failure`, the rest is dropped."""

    def __init__(self, descriptor: int, on_failure: Callable[[OSError], None] = lambda _: None) -> None:
        self._descriptor = descriptor
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._pending: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._finished = asyncio.Event()
        self._accepted = 0
        self._handled = 0

    @property
    def backlog(self) -> int:
        return self._accepted - self._handled

    def write(self, data: bytes) -> None:
        self._accepted += len(data)
        self._pending.put(data)
        if self._thread is None:
            self._thread = threading.Thread(target=self._write_pending, name=f"outlet-{self._descriptor}", daemon=True)
            self._thread.start()

    async def close(self) -> None:
        """Returns once everything is written."""
        if self._thread:
            self._pending.put(None)
            await self._finished.wait()

    def _write_pending(self) -> None:
        failed = False
        while (data := self._pending.get()) is not None:
            try:
                if not failed:
                    self._write_all(memoryview(data))
            except OSError as error:
                failed = True
                self._call_on_loop(self._on_failure, error)
            self._handled += len(data)
        self._call_on_loop(self._finished.set)

    def _write_all(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # the parent made it non-blocking
                select.select([], [self._descriptor], [])

    def _call_on_loop(self, callback: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the run has given up on this reader
            self._loop.call_soon_threadsafe(callback, *arguments)


class Piped(NamedTuple):
    text: str
    silence: float = 0  # the seconds after which a stdin that is still open was given up on


async def read_stdin(first_wait: float, tell: Callable[[str], None]) -> Piped:
    data, silence, told = bytearray(), 0.0, False
    while not os.isatty(0):
        wait = LONGEST_SILENCE if data else first_wait
        if not await _readable(wait):
            if writer := _writer_in_pipeline():
                if not told:
                    tell(f"Waiting for {writer} to finish writing to stdin.")
                told = True
                continue
            if select.select([0], [], [], 0)[0]:  # it has just ended
                continue
            silence = wait
            break
        try:
            chunk = os.read(0, 1 << 20)
        except BlockingIOError:
            continue
        except OSError:  # nohup leaves a stdin that is open for writing only
            break
        if not chunk:
            break
        data += chunk
        if len(data) > MAX_INPUT_BYTES:
            raise UserError("Stdin holds over 10 MB. Put it in a file and name the file in the prompt.")
    return Piped(decode(bytes(data)), silence)


def _writer_in_pipeline() -> str:
    """The name of the program that pipes into us. A parent process does not count: it may never close our stdin."""
    import psutil

    status = os.fstat(0)
    if not stat.S_ISFIFO(status.st_mode):
        return ""
    ancestors = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    writers = [process for process in psutil.process_iter() if _writes_to(process.pid, status)]
    with contextlib.suppress(OSError, psutil.Error):
        if writers and not any(
            process.pid in ancestors or os.getsid(process.pid) != os.getsid(0) for process in writers
        ):
            return one_line(writers[-1].name(), 40)
    return ""


def _writes_to(pid: int, pipe: os.stat_result) -> bool:
    """Only Linux shows who holds a pipe. Elsewhere, rely on a pipeline sharing one process group."""
    with contextlib.suppress(OSError):
        if sys.platform != "linux":
            return os.getpgid(pid) == os.getpgid(0) and pid != os.getpid()
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if descriptor.lstat().st_mode & stat.S_IWUSR and os.path.samestat(descriptor.stat(), pipe):
                    return True
    return False


async def _readable(seconds: float | None) -> bool:
    if select.select([0], [], [], 0)[0]:  # also true of files, which the event loop cannot watch
        return True
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        async with asyncio.timeout(seconds):
            await ready.wait()
    except TimeoutError:
        return False
    finally:
        loop.remove_reader(0)
    return True


async def read_lines() -> AsyncIterator[str]:
    """Each as soon as it is whole, for as long as stdin is open."""
    pending = bytearray()
    while await _readable(None):
        try:
            chunk = os.read(0, 1 << 20)
        except BlockingIOError:
            continue
        except OSError:
            chunk = b""
        pending += chunk or b"\n"
        if len(pending) > MAX_LINE_BYTES:
            raise UserError(f"It is over {MAX_LINE_BYTES // 1_000_000} MB.")
        if not chunk or b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield decode(bytes(line))
        if not chunk:
            return
