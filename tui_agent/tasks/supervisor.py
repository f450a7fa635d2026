"""The process that runs commands, one at a time, and owns their process tree, log and exit marker.

Its stdin is a socket to the app that started it. There is one for each running command and one idle, so it imports
only what is built into the interpreter or nearly so.
"""

from __future__ import annotations

import _socket
import fcntl
import marshal
import os
import select
import time

from tui_agent.tasks import processes, wire
from tui_agent.tasks.log_writer import LogWriter, create
from tui_agent.tasks.stopping import Stopper

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal  # the same functions, without the enum module

APP = 0
NEVER = float("inf")
SETTLE_SECONDS = 0.05  # for what a command leaves behind to finish, or to call setsid
READER_SECONDS = 30.0
COMMAND_GRACE = (1.0, 1.7)  # seconds from the stop to TERM, and to KILL
TASK_GRACE = (6.0, 10.0)
LEFTOVER_GRACE_SECONDS = 1.0
GIVE_UP_SECONDS = 2.0  # on a process that KILL does not end: another user's, or one stuck in the kernel
CHECK_SECONDS = 0.02
PIPE_BYTES = 256 * 1024
# After a short read, a pause lets the pipe fill: waking for every line, or every few kilobytes, is what costs.
TRICKLE_BYTES, TRICKLE_PAUSE_SECONDS = 1024, 0.01
FLOOD_BYTES, FLOW_PAUSE_SECONDS = 64 * 1024, 0.0001
MARKER_BYTES = 256
ENDING_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def receive(descriptor: int, size: int) -> bytes:
    try:
        return os.read(descriptor, size)
    except OSError:
        return b""


def receive_exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (part := receive(APP, size - len(data))):
            raise EOFError
        data += part
    return bytes(data)


def send_to_app(**message: object) -> None:
    rest = memoryview(wire.pack(message))
    try:
        while rest:
            rest = rest[os.write(APP, rest) :]
    except OSError:
        pass  # it is gone, which the next read shows


class CommandFolder:
    """A command's folder, held open because the app renames it when the command becomes a task."""

    def __init__(self, path: bytes | None) -> None:
        self.descriptor: int | None = None
        self.listener: _socket.socket | None = None
        self._marker: int | None = None
        if path is None:
            return
        listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            self.descriptor = os.open(path, os.O_RDONLY)
            self._marker = create(wire.MARKER, self.descriptor)
            os.fchdir(self.descriptor)  # a socket's address is too short for the whole path
            listener.bind(wire.SOCKET)
            os.chmod(wire.SOCKET, 0o600)
            listener.listen(64)
            listener.setblocking(False)
            self.listener = listener
        except OSError:
            listener.close()  # a foreground command runs all the same: it may be the one that frees the disk

    def write_marker(self, fields: str) -> None:
        """Always the same size, so that the ending finds room on a disk that has filled since the start."""
        try:
            if self._marker is not None:
                os.pwrite(self._marker, f'{{"version": {wire.VERSION}, {fields}}}'.ljust(MARKER_BYTES).encode(), 0)
        except OSError:
            pass  # an app that is still there is told of the ending anyway

    def close(self) -> None:
        if self.listener:
            self.listener.close()
        for descriptor in (self._marker, self.descriptor):
            if descriptor is not None:
                os.close(descriptor)


class CommandRunner:
    """Runs one command, from its start until its processes are gone."""

    def __init__(self, request: dict[str, Any], signals: int, subreaper: bool) -> None:
        self.request = request
        self.signals = signals
        self.subreaper = subreaper
        self.folder = CommandFolder(request["folder"])
        self.stdout, self.stderr = LogWriter(self.folder.descriptor), LogWriter(None)
        self.stopper = Stopper(subreaper)
        self.pid = 0
        self.outputs: dict[int, LogWriter] = {}
        self.input: int | None = None
        self.unsent = memoryview(request["stdin"] or b"")
        self.clients = {APP}
        self.apps = {APP}
        self.detached = False
        self.cause = ""
        self.code: int | None = None
        self.by_user = False
        self.exited = 0.0
        self.leftovers = 0
        self.childless = False
        self.reusable = True
        self.done = False
        self.timers: dict[str, float] = {}
        if request["timeout"] is not None:
            self.schedule("timeout", request["timeout"])

    def schedule(self, event: str, seconds: float) -> None:
        self.timers.setdefault(event, time.monotonic() + seconds)

    def spawn(self) -> None:
        """A request with stdin is a helper's, whose stderr is kept apart."""
        child_ends = [os.open(os.devnull, os.O_RDONLY)] if self.request["stdin"] is None else []
        try:
            if child_ends:
                child_ends.append(self.pipe_to(self.stdout))
            else:
                reading, self.input = os.pipe()
                os.set_blocking(self.input, False)
                child_ends += [reading, self.pipe_to(self.stdout), self.pipe_to(self.stderr)]
            os.chdir(self.request["cwd"])
            self.pid = self.stopper.group = os.posix_spawn(
                self.request["argv"][0],
                self.request["argv"],
                self.request["env"],
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate([*child_ends, child_ends[-1]][:3])
                ],
                setpgroup=0,
                setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
            )
        finally:
            os.chdir("/")
            for end in child_ends:
                os.close(end)

    def pipe_to(self, log: LogWriter) -> int:
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self.outputs[reading] = log
        try:
            if hasattr(fcntl, "F_SETPIPE_SZ"):
                fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        except OSError:
            pass  # the usual size is only slower
        return writing

    def supervise(self, buffer: memoryview) -> None:
        birth = processes.birth(self.pid)
        self.folder.write_marker(f'"pid": {self.pid}, "birth": "{birth}"')
        send_to_app(pid=self.pid, birth=birth, reachable=self.folder.listener is not None)
        while not self.done:
            self.wait(buffer)
            now = time.monotonic()
            for event in [event for event, moment in self.timers.items() if moment <= now]:
                del self.timers[event]
                self.on_timer(event)
        for output in list(self.outputs):
            self.collect(output, buffer)  # one read empties a pipe; more reads could wait on a daemon
        if self.leftovers:
            noun = "process" if self.leftovers == 1 else "processes"
            self.write_note(f"The command left {self.leftovers} {noun} running, now stopped")

    def write_note(self, text: str) -> None:
        (self.stdout if self.request["stdin"] is None else self.stderr).write_note(text)

    def wait(self, buffer: memoryview) -> None:
        listener = self.folder.listener
        watched = [self.signals, *self.clients, *(() if "resume reading" in self.timers else self.outputs)]
        seconds = min(self.timers.values(), default=NEVER) - time.monotonic()
        readable, writable, _ = select.select(
            [*watched, listener.fileno()] if listener else watched,
            [] if self.input is None else [self.input],
            [],
            None if seconds == NEVER else max(0, seconds),
        )
        for descriptor in readable:
            if descriptor == self.signals:
                self.on_signals(receive(descriptor, 4096))
            elif descriptor in self.outputs:
                self.collect(descriptor, buffer)
            elif descriptor in self.clients:
                self.on_orders(descriptor, receive(descriptor, 64))
            elif listener:
                self.accept(listener)
        if writable:
            self.feed(writable[0])

    def accept(self, listener: _socket.socket) -> None:
        try:
            self.clients.add(listener._accept()[0])  # type: ignore[attr-defined]
        except OSError:
            return  # the caller has hung up already

    def collect(self, output: int, buffer: memoryview) -> None:
        try:
            size = os.readv(output, [buffer])
        except BlockingIOError:
            return
        if not size:
            del self.outputs[output]
            os.close(output)
            return
        self.outputs[output].write(buffer[:size])
        if size < TRICKLE_BYTES:
            self.schedule("resume reading", TRICKLE_PAUSE_SECONDS)
        elif size < FLOOD_BYTES:
            self.schedule("resume reading", FLOW_PAUSE_SECONDS)

    def feed(self, pipe: int) -> None:
        try:
            self.unsent = self.unsent[os.write(pipe, self.unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self.unsent = self.unsent[:0]
        if not self.unsent:
            os.close(pipe)
            self.input = None

    def on_orders(self, client: int, orders: bytes) -> None:
        if wire.DETACH in orders:
            self.detached = True
        if wire.LIFT_TIMEOUT in orders:
            self.timers.pop("timeout", None)
        if wire.ATTACH in orders:
            self.apps.add(client)
            self.timers.pop("abandoned", None)
        if wire.BY_USER in orders and not self.cause:
            self.by_user = True
        if wire.STOP in orders or wire.KILL in orders:
            force = wire.KILL in orders or orders.count(wire.STOP) > 1 or self.cause == "stopped"
            self.stop("stopped")
            if force:
                self.on_timer("kill")
        if not orders:
            self.clients.remove(client)
            self.apps.discard(client)
            if client != APP:
                os.close(client)
            if not self.apps:
                self.schedule("abandoned", self.request["unattended"] if self.detached else 0)

    def on_signals(self, numbers: bytes) -> None:
        if ENDING_SIGNALS.intersection(numbers):
            self.reusable = False
            self.stop("stopped")
        self.check()

    def on_timer(self, event: str) -> None:
        if event in ("timeout", "abandoned"):
            self.stop(event)
        elif event == "settled" and self.has_pending_readers():
            self.schedule("settled", SETTLE_SECONDS)
        elif event == "settled" and not self.stopper.whole_tree:
            self.leftovers = len(self.stopper.targets())
            self.stopper.terminate()
            self.schedule("kill", LEFTOVER_GRACE_SECONDS)
        elif event == "term":
            self.stopper.terminate()
        elif event == "kill":
            self.stopper.kill()
            self.schedule("kill", CHECK_SECONDS)  # again, for what was being forked meanwhile
            self.schedule("give up", GIVE_UP_SECONDS)
        elif event == "give up":
            self.write_note("Some of the command's processes could not be stopped")
            self.reusable, self.done = False, True
        elif event == "check":
            self.check()

    def has_pending_readers(self) -> bool:
        """Bash does not wait for the `sort` of `tee >(sort > file)`, which has its whole input and will soon end."""
        self.exited = self.exited or time.monotonic()
        may_wait = self.request["stdin"] is None and time.monotonic() < self.exited + READER_SECONDS
        return may_wait and not self.stopper.whole_tree and processes.input_has_ended(self.stopper.targets())

    def stop(self, cause: str) -> None:
        self.cause = self.cause or cause
        if not self.stopper.whole_tree:
            self.stopper.whole_tree = True
            self.stopper.interrupt()
            term, kill = TASK_GRACE if self.detached else COMMAND_GRACE
            self.schedule("term", term)
            self.schedule("kill", kill)
            self.schedule("check", CHECK_SECONDS)

    def reap(self) -> None:
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.pid and self.code is None:
                    self.code, self.stopper.group = os.waitstatus_to_exitcode(child[1]), 0
                    self.cause = self.cause or "exit"
                    self.schedule("settled", SETTLE_SECONDS)
        except ChildProcessError:
            self.childless = True

    def check(self) -> None:
        self.reap()
        if self.code is None:
            return
        if (self.subreaper and self.childless) or not self.stopper.targets():
            self.reap()
            self.done = True
        else:
            self.schedule("check", CHECK_SECONDS)

    def finish(self, error: str = "") -> None:
        """The marker comes before the socket closes, so whoever finds the socket closed finds the ending."""
        for descriptor in [*self.outputs, *([] if self.input is None else [self.input])]:
            os.close(descriptor)
        stdout, stderr, ended = self.stdout.close(), self.stderr.close(), time.time()
        code = "null" if self.code is None else self.code
        by_user = str(self.by_user).lower()
        self.folder.write_marker(f'"cause": "{self.cause}", "code": {code}, "ended": {ended}, "by_user": {by_user}')
        self.folder.close()
        for client in self.clients - {APP}:
            os.close(client)
        # A daemon that is still our child would be taken for part of the next command.
        self.reusable = self.reusable and self.childless and APP in self.clients
        send_to_app(
            cause=self.cause,
            code=self.code,
            ended=ended,
            by_user=self.by_user,
            stdout=stdout,
            stderr=stderr,
            error=error,
            reusable=self.reusable,
        )


def next_request(signals: int) -> dict[str, Any]:
    """Skips orders that came too late for the last command. Raises EOFError when the supervisor should exit."""
    while True:
        if signals in select.select([APP, signals], [], [])[0]:
            if ENDING_SIGNALS.intersection(receive(signals, 4096)):
                raise EOFError
        elif receive_exactly(1) == wire.RUN:
            request: dict[str, Any] = marshal.loads(receive_exactly(int.from_bytes(receive_exactly(wire.LENGTH_BYTES))))
            return request


def main() -> None:
    subreaper = processes.become_subreaper()
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *ENDING_SIGNALS):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    buffer = memoryview(bytearray(PIPE_BYTES))
    while True:
        try:
            run = CommandRunner(next_request(signals), signals, subreaper)
        except EOFError:
            return
        try:
            run.spawn()
        except (OSError, ValueError) as error:
            run.cause = "unstarted"
            run.finish(
                f"{error.strerror}: {os.fsdecode(error.filename or '')}" if isinstance(error, OSError) else str(error)
            )
        else:
            run.supervise(buffer)
            run.finish()
        if not run.reusable:
            return
