"""The app's side of its supervisors: starts them, sends them orders, and receives the results of commands."""

from __future__ import annotations

import asyncio
import marshal
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tui_agent.errors import UserError
from tui_agent.tasks import records, wire
from tui_agent.tasks.records import Ending

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # some interpreters do not start without


def python_argv(module: str) -> list[str]:
    """Runs `main` of a module of this package in a bare interpreter."""
    code = (
        f"import os, sys; sys.path.append(sys.argv[1]); from {__package__}.{module} import main; os._exit(main() or 0)"
    )
    return [sys.executable, "-I", "-S", "-c", code, str(Path(__file__).parents[2])]


def python_env() -> dict[str, str]:
    return {name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ}


class SupervisorConnection:
    """A connection to a supervisor, which is our child `process` unless an earlier app started it."""

    def __init__(self, sock: socket.socket, process: subprocess.Popen[bytes] | None = None) -> None:
        self.process = process
        self.closed = asyncio.Event()
        self.on_message: Callable[[dict[str, Any]], None] = lambda message: None
        self.on_hangup: Callable[[], None] = lambda: None
        self._socket = sock
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._loop = asyncio.get_running_loop()
        sock.setblocking(False)
        self._loop.add_reader(sock, self._read)

    def send(self, data: bytes = b"") -> None:
        if self.closed.is_set():
            return
        self._outgoing += data
        try:
            del self._outgoing[: self._socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            self._outgoing.clear()  # the reader sees the hang-up
        if self._outgoing:
            self._loop.add_writer(self._socket, self.send)
        else:
            self._loop.remove_writer(self._socket)

    def close(self) -> None:
        """Disconnects. The supervisor keeps running if it has a background task."""
        if not self.closed.is_set():
            self.closed.set()
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()

    def destroy(self) -> None:
        """Kills a supervisor that we started and that is idle, is exiting or does not answer."""
        self.close()
        if self.process:
            self.process.kill()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.1)
        self.on_hangup()

    def _read(self) -> None:
        try:
            data = self._socket.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.destroy()
        self._incoming += data
        while len(self._incoming) >= (end := wire.LENGTH_BYTES + int.from_bytes(self._incoming[: wire.LENGTH_BYTES])):
            message = marshal.loads(self._incoming[wire.LENGTH_BYTES : end])
            del self._incoming[:end]
            self.on_message(message)


class SupervisorPool:
    """Keeps one idle supervisor, since starting an interpreter costs more than most commands do."""

    def __init__(self) -> None:
        self._idle: SupervisorConnection | None = None
        self._closed = False

    def warm_up(self) -> None:
        if not self._idle:
            with suppress(UserError):  # the first command reports it
                self._idle = self.take()

    def take(self) -> SupervisorConnection:
        if self._closed:
            raise UserError("The session is closing, so no command can start.")
        idle, self._idle = self._idle, None
        if idle and idle.process and idle.process.poll() is None:
            return idle
        try:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                process = subprocess.Popen(
                    python_argv("supervisor"),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env=python_env(),
                    start_new_session=True,
                )
                return SupervisorConnection(socket.socket(fileno=ours.detach()), process)
        except OSError as error:
            raise UserError(f"Cannot start a supervisor for the command: {error}.") from error

    def release(self, connection: SupervisorConnection) -> None:
        if self._idle or self._closed:
            connection.destroy()
        else:
            self._idle = connection

    def close(self) -> None:
        self._closed = True
        if idle := self._idle:
            self._idle = None
            idle.destroy()


class SupervisedCommand:
    """A command that a supervisor is running, as the app sees it."""

    def __init__(self, connection: SupervisorConnection, find_ending: Callable[[], Ending] | None = None) -> None:
        """`find_ending` is used if the supervisor disconnects without reporting how the command ended."""
        self.started = asyncio.Event()  # or failed to
        self.ended = asyncio.Event()
        self.on_end: Callable[[Ending], None] = lambda ending: None
        self.ending: Ending | None = None
        self.error = ""  # why it did not start
        self.reachable = False  # from other processes, through its folder
        self.stopping = False
        self.stdout = self.stderr = b""  # output that is not in a log file
        self.connection = connection
        self._process_identity = (0, "")
        self._stop_timer: asyncio.TimerHandle | None = None
        self._release: Callable[[SupervisorConnection], None] = SupervisorConnection.destroy
        connection.on_message = self._on_message
        connection.on_hangup = lambda: self._end((find_ending or self._ending_when_lost)())

    @classmethod
    def launch(cls, supervisors: SupervisorPool, request: dict[str, object]) -> SupervisedCommand:
        command = cls(supervisors.take())
        command._release = supervisors.release
        command.send_order(wire.RUN + wire.pack(request))
        return command

    def send_order(self, send_order: bytes) -> None:
        if not self.ending:  # by now the supervisor may have another command
            self.connection.send(send_order)

    def stop(self, by_user: bool = False) -> None:
        if self.stopping or self.ending:
            return
        self.stopping = True
        self.send_order(wire.BY_USER + wire.STOP if by_user else wire.STOP)
        if self.connection.process:
            self.connection.process.send_signal(signal.SIGCONT)  # it may be suspended
        self._stop_timer = asyncio.get_running_loop().call_later(records.STOP_SECONDS, self.connection.destroy)

    async def wait(self, event: asyncio.Event) -> None:
        """If cancelled, it stops the command and waits for its processes to end. A second cancel kills them."""
        try:
            await event.wait()
        except asyncio.CancelledError:
            self.stop()
            while not self.ending:
                try:
                    await self.ended.wait()
                except asyncio.CancelledError:
                    self.send_order(wire.KILL)
            raise
        if self.error:
            raise UserError(f"The command could not start: {self.error}.")

    def _on_message(self, message: dict[str, Any]) -> None:
        if "pid" in message:
            self._process_identity, self.reachable = (message["pid"], message["birth"]), message["reachable"]
            self.started.set()
            return
        self.stdout, self.stderr, self.error = message["stdout"], message["stderr"], message["error"]
        self.connection.on_hangup = lambda: None
        if message["reusable"]:
            self._release(self.connection)
        else:
            self.connection.destroy()
        self._end(Ending(message["cause"], message["code"], message["ended"], message["by_user"]))

    def _ending_when_lost(self) -> Ending:
        records.kill_unsupervised(*self._process_identity)
        return Ending("lost", None, time.time())

    def _end(self, ending: Ending) -> None:
        self.connection.on_hangup = lambda: None
        self.ending = ending
        if self._stop_timer:
            self._stop_timer.cancel()
        self.started.set()
        self.ended.set()
        self.on_end(ending)
