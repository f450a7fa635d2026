"""The app's side of its supervisors: starts them, sends them orders, and receives the results of commands."""

from __future__ import annotations

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tui_agent.errors import UserError
from tui_agent.protocol.values import Waiting
from tui_agent.tasks import records, wire
from tui_agent.tasks.records import Ending

_SHELLS = {"", "sh", "bash", "dash", "zsh", "fish", "ksh", "busybox", "ssh", "docker", "tmux"}
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # some interpreters do not start without


def python_argv(module: str) -> list[str]:
    """Runs `main` of a module of this package in a bare interpreter."""
    code = (
        f"import os, sys; sys.path.append(sys.argv[1]); from {__package__}.{module} import main; os._exit(main() or 0)"
    )
    return [sys.executable, "-I", "-S", "-c", code, str(Path(__file__).parents[2])]


def python_env() -> dict[str, str]:
    return {name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ}


class TerminalState(NamedTuple):
    input_id: str = ""  # of the model's latest input
    refusal: str = ""  # why that was not typed
    waiting: Waiting = ""
    is_certain: bool = False  # an event loop may only seem to be waiting
    quiet: bool = False
    has_drawn: bool = False  # a full screen, some time after the latest input
    held: bool = False  # the user has the keyboard
    line: str = ""  # typed since the last Enter
    program: str = ""  # the latest that was seen to read, if the system tells
    folder: str = ""  # likewise
    programs: Sequence[str] = ()  # and all of them
    is_alternate: bool = False
    cursor: tuple[int, int] | None = None

    @property
    def is_shell(self) -> bool:
        """Or it may be one."""
        return self.program in _SHELLS

    @property
    def has_shell(self) -> bool:
        """It gets what the program in front of it leaves unread."""
        return self.is_shell or not _SHELLS.isdisjoint(self.programs)


class SupervisorConnection:
    def __init__(self, sock: socket.socket) -> None:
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

    def close_when_sent(self) -> None:
        if self._outgoing and not self.closed.is_set():
            self._loop.call_later(0.01, self.close_when_sent)
        else:
            self.close()

    def destroy(self) -> None:
        """For a supervisor that is idle, is exiting or does not answer."""
        self.close()
        self.on_hangup()

    def is_open(self) -> bool:
        if not self.closed.is_set():
            self._read()
        return not self.closed.is_set()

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
        while (message := wire.unpack(self._incoming)) is not None:
            self.on_message(message)


class _Forker:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            null = subprocess.DEVNULL
            self.process = subprocess.Popen(
                python_argv("forker"),
                stdin=theirs.fileno(),
                stdout=null,
                stderr=null,
                cwd="/",
                env=python_env(),
                start_new_session=True,
            )

    def new_supervisor(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(self._socket, [b"."], [theirs.fileno()])
            return socket.socket(fileno=ours.detach())

    def close(self) -> None:
        self._socket.close()
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.1)


class SupervisorPool:
    """Keeps one idle supervisor, since even a fork costs as much as a quick command does."""

    def __init__(self) -> None:
        self._forker: _Forker | None = None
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
        if idle and idle.is_open():
            return idle
        try:
            if self._forker and self._forker.process.poll() is not None:
                self._forker.close()
                self._forker = None
            self._forker = self._forker or _Forker()
            return SupervisorConnection(self._forker.new_supervisor())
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
        if self._forker:
            self._forker.close()


class SupervisedCommand:
    """A command that a supervisor is running, as the app sees it."""

    def __init__(self, connection: SupervisorConnection, find_ending: Callable[[], Ending] | None = None) -> None:
        """`find_ending` is used if the supervisor disconnects without reporting how the command ended."""
        self.started = asyncio.Event()  # or failed to
        self.ended = asyncio.Event()
        self.changed = asyncio.Event()  # set, and then replaced, at each change of the three below
        self.on_change: Callable[[], None] = lambda: None
        self.ending: Ending | None = None  # once all its processes are gone
        self.early_ending: Ending | None = None  # its shell's, if that left processes which stay
        self.terminal = TerminalState()
        self.error = ""  # why it did not start
        self.reachable = False  # from other processes, through its folder
        self.stopping = False
        self.stdout = self.stderr = b""  # output that is not in a log file
        self.connection = connection
        self.find_ending = find_ending
        self._process_identity = (0, "")
        self._stop_timer: asyncio.TimerHandle | None = None
        self._release: Callable[[SupervisorConnection], None] = SupervisorConnection.destroy
        connection.on_message = self._on_message
        connection.on_hangup = lambda: self._end((self.find_ending or self._ending_when_lost)())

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
        records.wake_supervisor(*self._process_identity)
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
            return None
        if "terminal" in message:
            known = {name: value for name, value in message["terminal"].items() if name in TerminalState._fields}
            self.terminal = TerminalState(**known)
            return self._tell_of_change()
        ending = Ending(message["cause"], message["code"], message["ended"], message["by_user"])
        if "left_running" in message:
            self.early_ending = ending
            return self._tell_of_change()
        self.stdout, self.stderr, self.error = message["stdout"], message["stderr"], message["error"]
        self.connection.on_hangup = lambda: None
        if message["reusable"]:
            self._release(self.connection)
        else:
            self.connection.destroy()
        return self._end(ending)

    def _tell_of_change(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
        self.on_change()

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
        self._tell_of_change()
