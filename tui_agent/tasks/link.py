"""The app's side of its supervisors: starting them, giving orders and hearing how commands end."""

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


class Link:
    """A connection to a supervisor, which is our child `process` unless an earlier app started it."""

    def __init__(self, connection: socket.socket, process: subprocess.Popen[bytes] | None = None) -> None:
        self.process = process
        self.closed = asyncio.Event()
        self.on_message: Callable[[dict[str, Any]], None] = lambda message: None
        self.on_hangup: Callable[[], None] = lambda: None
        self._connection = connection
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._loop = asyncio.get_running_loop()
        connection.setblocking(False)
        self._loop.add_reader(connection, self._read)

    def send(self, data: bytes = b"") -> None:
        if self.closed.is_set():
            return
        self._outgoing += data
        try:
            del self._outgoing[: self._connection.send(self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            self._outgoing.clear()  # the reader sees the hang-up
        if self._outgoing:
            self._loop.add_writer(self._connection, self.send)
        else:
            self._loop.remove_writer(self._connection)

    def close(self) -> None:
        """Lets go of the supervisor, which carries on if it has a background task."""
        if not self.closed.is_set():
            self.closed.set()
            self._loop.remove_reader(self._connection)
            self._loop.remove_writer(self._connection)
            self._connection.close()

    def destroy(self) -> None:
        """Ends a supervisor of our own that is idle, is exiting or does not answer."""
        self.close()
        if self.process:
            self.process.kill()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.1)
        self.on_hangup()

    def _read(self) -> None:
        try:
            data = self._connection.recv(65536)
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


class Supervisors:
    """Keeps one idle supervisor, since starting an interpreter costs more than most commands do."""

    def __init__(self) -> None:
        self._spare: Link | None = None
        self._closed = False

    def warm_up(self) -> None:
        if not self._spare:
            with suppress(UserError):  # the first command reports it
                self._spare = self.take()

    def take(self) -> Link:
        if self._closed:
            raise UserError("The session is closing, so no command can start.")
        spare, self._spare = self._spare, None
        if spare and spare.process and spare.process.poll() is None:
            return spare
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
                return Link(socket.socket(fileno=ours.detach()), process)
        except OSError as error:
            raise UserError(f"Cannot start a supervisor for the command: {error}.") from error

    def give_back(self, link: Link) -> None:
        if self._spare or self._closed:
            link.destroy()
        else:
            self._spare = link

    def close(self) -> None:
        self._closed = True
        if spare := self._spare:
            self._spare = None
            spare.destroy()


class Command:
    """A command that a supervisor is running, as the app sees it."""

    def __init__(self, link: Link, unreported: Callable[[], Ending] | None = None) -> None:
        """`unreported` finds the ending if the supervisor hangs up without giving it."""
        self.started = asyncio.Event()  # or failed to
        self.ended = asyncio.Event()
        self.on_end: Callable[[Ending], None] = lambda ending: None
        self.ending: Ending | None = None
        self.error = ""  # why it did not start
        self.reachable = False  # from other processes, through its folder
        self.stopping = False
        self.stdout = self.stderr = b""  # what is in no log
        self.link = link
        self._identity = (0, "")
        self._patience: asyncio.TimerHandle | None = None
        self._release: Callable[[Link], None] = Link.destroy
        link.on_message = self._on_message
        link.on_hangup = lambda: self._end((unreported or self._lost)())

    @classmethod
    def launch(cls, supervisors: Supervisors, request: dict[str, object]) -> Command:
        command = cls(supervisors.take())
        command._release = supervisors.give_back
        command.order(wire.RUN + wire.pack(request))
        return command

    def order(self, order: bytes) -> None:
        if not self.ending:  # by now the supervisor may have another command
            self.link.send(order)

    def stop(self, by_user: bool = False) -> None:
        if self.stopping or self.ending:
            return
        self.stopping = True
        self.order(wire.BY_USER * by_user + wire.STOP)
        if self.link.process:
            self.link.process.send_signal(signal.SIGCONT)  # it may be suspended
        self._patience = asyncio.get_running_loop().call_later(records.STOP_SECONDS, self.link.destroy)

    async def wait(self, event: asyncio.Event) -> None:
        """If cancelled, first sees the command's processes gone; being cancelled again only hurries that."""
        try:
            await event.wait()
        except asyncio.CancelledError:
            self.stop()
            while not self.ending:
                try:
                    await self.ended.wait()
                except asyncio.CancelledError:
                    self.order(wire.KILL)
            raise
        if self.error:
            raise UserError(f"The command could not start: {self.error}.")

    def _on_message(self, message: dict[str, Any]) -> None:
        if "pid" in message:
            self._identity, self.reachable = (message["pid"], message["birth"]), message["reachable"]
            self.started.set()
            return
        self.stdout, self.stderr, self.error = message["stdout"], message["stderr"], message["error"]
        self.link.on_hangup = lambda: None
        (self._release if message["reusable"] else Link.destroy)(self.link)
        self._end(Ending(message["cause"], message["code"], message["ended"], message["by_user"]))

    def _lost(self) -> Ending:
        records.kill_unsupervised(*self._identity)
        return Ending("lost", None, time.time())

    def _end(self, ending: Ending) -> None:
        self.link.on_hangup = lambda: None
        self.ending = ending
        if self._patience:
            self._patience.cancel()
        self.started.set()
        self.ended.set()
        self.on_end(ending)
