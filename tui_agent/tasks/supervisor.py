"""The process that runs commands, one at a time, and owns their process tree, log and exit marker.

Its stdin is a socket to the app that started it. There is one for each running command and one idle, so without
a terminal it imports only what is built into the interpreter or nearly so.
"""

from __future__ import annotations

import _socket
import fcntl
import os
import select
import sys
import time

from tui_agent.tasks import processes, wire
from tui_agent.tasks.clients import Client
from tui_agent.tasks.command_folder import CommandFolder
from tui_agent.tasks.log_writer import LogWriter
from tui_agent.tasks.stopping import Stopper, signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tui_agent.tasks.terminal.terminal import Terminal

NEVER = float("inf")
SETTLE_SECONDS = 0.05  # for what a command leaves behind to finish, or to call setsid
READER_SECONDS = 30.0
COMMAND_GRACE = (1.0, 1.7)  # seconds from the stop to TERM, and to KILL
TASK_GRACE = (6.0, 10.0)
LEFTOVER_GRACE_SECONDS = 1.0
GIVE_UP_SECONDS = 2.0  # on a process that KILL does not end: another user's, or one stuck in the kernel
HANG_UP_SECONDS = 0.3  # from the stop, for a program that answers an interrupt with a new prompt
CHECK_SECONDS, LEFTOVER_CHECK_SECONDS = 0.02, 2.0
PIPE_BYTES = 256 * 1024
# After a short read, a pause lets the pipe fill: waking for every line, or every few kilobytes, is what costs.
TRICKLE_BYTES, TRICKLE_PAUSE_SECONDS = 1024, 0.01
FLOOD_BYTES, FLOW_PAUSE_SECONDS = 64 * 1024, 0.0001
BUFFER = memoryview(bytearray(PIPE_BYTES))  # made before the fork, so only the part in use takes memory
ENDING_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def receive(descriptor: int, size: int) -> bytes:
    try:
        return os.read(descriptor, size)
    except OSError:
        return b""


class CommandRunner:
    """Runs one command, from its start until its processes are gone."""

    def __init__(self, request: dict[str, Any], app: Client, signals: int, subreaper: bool) -> None:
        self.request = request
        self.app = app
        self.signals = signals
        self.subreaper = subreaper
        self.folder = CommandFolder(request["folder"])
        self.stdout, self.stderr = LogWriter(self.folder.descriptor), LogWriter(None)
        self.stopper = Stopper(subreaper)
        self.pid = 0
        self.outputs: dict[int, LogWriter] = {}
        self.input: int | None = None
        self.unsent = memoryview(request["stdin"] or b"")
        self.terminal: Terminal | None = None
        self.sandbox: int | None = None  # a socket to its first process
        self.clients = [app]
        self.detached = False
        self.cause = ""
        self.code: int | None = None
        self.by_user = False
        self.stop_ordered = False
        self.exited = 0.0
        self.ended = 0.0  # set early if it leaves processes that stay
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
        request, ends = self.request, {}
        try:
            if request.get("confined") and processes.HAS_PROC:
                self.sandbox, theirs = (end.detach() for end in _socket.socketpair())
                ends[wire.STATUS_DESCRIPTOR] = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, wire.STATUS_DESCRIPTOR + 1)
                os.close(theirs)
            os.chdir(request["cwd"])
            self.pid = self.stopper.group = (
                self.spawn_in_terminal(ends) if request.get("tty") else self.spawn_piped(ends)
            )
        finally:
            os.chdir("/")
            for end in set(ends.values()):
                os.close(end)

    def spawn_in_terminal(self, ends: dict[int, int]) -> int:
        self.reusable = False
        sys.path += self.request["tty"]  # where the app finds the emulator
        from tui_agent.tasks.terminal.terminal import Terminal

        self.terminal = Terminal(self.stdout, self.folder.descriptor)
        return self.terminal.pty.spawn(self.request, ends)

    def spawn_piped(self, ends: dict[int, int]) -> int:
        """A request with stdin is a helper's, whose stderr is kept apart."""
        if self.request["stdin"] is None:
            ends[0] = os.open(os.devnull, os.O_RDONLY)
            ends[1] = ends[2] = self.pipe_to(self.stdout)
        else:
            ends[0], self.input = os.pipe()
            os.set_blocking(self.input, False)
            ends[1], ends[2] = self.pipe_to(self.stdout), self.pipe_to(self.stderr)
        return os.posix_spawn(
            self.request["argv"][0],
            self.request["argv"],
            self.request["env"],
            file_actions=[(os.POSIX_SPAWN_DUP2, end, number) for number, end in sorted(ends.items())],
            setpgroup=0,
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        )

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

    def supervise(self) -> None:
        birth = processes.birth(self.pid)
        self.folder.write_marker(f'"pid": {self.pid}, "birth": "{birth}"')
        self.app.send(pid=self.pid, birth=birth, reachable=self.folder.listener is not None)
        self.obey(self.app)  # what came with the request
        while not self.done:
            self.wait()
            now = time.monotonic()
            for event in [event for event, moment in self.timers.items() if moment <= now]:
                del self.timers[event]
                self.on_timer(event)
            if self.terminal and self.terminal.due <= now:
                self.terminal.tick(self.apps())
        if self.terminal:
            self.terminal.close()
        for output in list(self.outputs):
            self.collect(output)  # one read empties a pipe; more reads could wait on a daemon
        if self.leftovers:
            noun = "process" if self.leftovers == 1 else "processes"
            self.write_note(f"The command left {self.leftovers} {noun} running, now stopped")

    def write_note(self, text: str) -> None:
        (self.stdout if self.request["stdin"] is None else self.stderr).write_note(text)

    def apps(self) -> list[Client]:
        return [client for client in self.clients if client.is_app]

    def wait(self) -> None:
        listener, terminal = self.folder.listener, self.terminal
        master = terminal.pty.master if terminal else None
        paused = "resume reading" in self.timers
        reading = [self.signals, listener, master, self.sandbox, *self.clients, *(() if paused else self.outputs)]
        writing: list[Any] = [client for client in self.clients if client.unsent]
        writing += [self.input, master if terminal and terminal.pty.unsent else None]
        seconds = min([*self.timers.values(), terminal.due if terminal else NEVER]) - time.monotonic()
        ready: tuple[list[Any], ...] = select.select(
            [each for each in reading if each is not None],
            [each for each in writing if each is not None],
            [],
            None if seconds == NEVER else max(0, seconds),
        )
        for each in ready[1]:
            if each == self.input:
                self.feed(each)
            else:
                (terminal.pty if terminal and each == master else each).flush()
        for each in ready[0]:
            if each == self.signals:
                self.on_signals(receive(each, 4096))
            elif each in self.outputs:
                self.collect(each)
            elif terminal and each == master:
                terminal.read()
            elif each == self.sandbox:
                self.on_sandbox_report(each)
            elif each is listener:
                self.accept(each)
            else:
                each.receive()
                self.obey(each)

    def accept(self, listener: Any) -> None:
        try:
            self.clients.append(Client(listener._accept()[0]))
        except OSError:
            return  # the caller has hung up already

    def collect(self, output: int) -> None:
        try:
            size = os.readv(output, [BUFFER])
        except BlockingIOError:
            return
        if not size:
            del self.outputs[output]
            os.close(output)
            return
        self.outputs[output].write(BUFFER[:size])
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

    def obey(self, client: Client) -> None:
        while order := client.next_order():
            self.on_order(client, *order)
        if not client.connected:
            self.clients.remove(client)
            if client is not self.app:
                os.close(client.descriptor)
            if self.terminal:
                self.terminal.on_leaving(client)
            if not self.apps():
                self.schedule("abandoned", self.request["unattended"] if self.detached else 0)

    def on_order(self, client: Client, order: bytes, message: dict[str, Any]) -> None:
        if order == wire.DETACH:
            self.detached = True
        elif order == wire.LIFT_TIMEOUT:
            self.timers.pop("timeout", None)
        elif order == wire.ATTACH:
            client.is_app = True
            self.timers.pop("abandoned", None)
            if self.ended:
                client.send(left_running=True, **self.ending())
        elif order == wire.BY_USER:
            self.by_user |= not self.cause
        elif order in (wire.STOP, wire.KILL):
            self.stop("stopped")
            if order == wire.KILL or self.stop_ordered:
                self.on_timer("kill")
            self.stop_ordered = True
        elif self.terminal:
            self.terminal.on_order(client, order, message)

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
        elif event == "settled" and self.keeps_leftovers():
            self.report_early()
        elif event == "settled" and not self.stopper.whole_tree:
            self.leftovers = len(self.stopper.targets())
            self.stopper.terminate()
            self.schedule("kill", LEFTOVER_GRACE_SECONDS)
        elif event == "hang up" and self.terminal and self.terminal.waiting:
            self.stopper.hang_up()
        elif event == "hang up":
            self.schedule("hang up", HANG_UP_SECONDS)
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

    def keeps_leftovers(self) -> bool:
        return bool(self.request.get("task") or self.detached) and not self.stopper.whole_tree and not self.by_user

    def on_sandbox_report(self, sandbox: int) -> None:
        """Its command has exited, and left processes that would die with the sandbox."""
        if (code := receive(sandbox, 8).strip()).isdigit() and self.code is None and self.keeps_leftovers():
            try:
                os.write(sandbox, b"\n")
            except OSError:
                self.check()  # it has just been killed
            self.code, self.cause = int(code), "exit"
            self.report_early()
        os.close(sandbox)
        self.sandbox = None

    def report_early(self) -> None:
        """The shell's exit is the task's end. What it left stays supervised, and can be stopped."""
        if not self.ended and (self.stopper.group or self.stopper.targets()):
            self.ended = time.time()
            self.timers.pop("timeout", None)
            self.check()
            for client in self.apps():
                client.send(left_running=True, **self.ending())

    def ending(self) -> dict[str, object]:
        return {"cause": self.cause, "code": self.code, "ended": self.ended, "by_user": self.by_user}

    def write_ending(self, member: int = 0) -> None:
        """A `member` that is still running lets others find the rest, should the supervisor die."""
        code, by_user = "null" if self.code is None else self.code, str(self.by_user).lower()
        identity = f', "pid": {member}, "birth": "{processes.birth(member)}"' if member else ""
        self.folder.write_marker(
            f'"cause": "{self.cause}", "code": {code}, "ended": {self.ended}, "by_user": {by_user}{identity}'
        )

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
            self.timers["check"] = time.monotonic() + CHECK_SECONDS
            if self.terminal:
                self.schedule("hang up", HANG_UP_SECONDS)

    def reap(self) -> None:
        try:
            while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED if self.terminal else os.WNOHANG))[0]:
                if os.WIFSTOPPED(child[1]):  # by Ctrl-Z, with no shell to bring it back
                    if child[0] == self.pid and os.WSTOPSIG(child[1]) != signal.SIGSTOP:
                        processes.send(-self.pid, signal.SIGCONT)
                elif child[0] == self.stopper.group:
                    self.code = os.waitstatus_to_exitcode(child[1]) if self.code is None else self.code
                    if self.terminal and self.terminal.interrupted_by_user and not self.cause:
                        self.cause, self.by_user = "stopped", True
                    self.cause, self.stopper.group = self.cause or "exit", 0
                    self.schedule("settled", SETTLE_SECONDS)
        except ChildProcessError:
            self.childless = True

    def check(self) -> None:
        self.reap()
        if self.code is None:
            return
        if (self.subreaper and self.childless) or not (targets := self.stopper.targets()):
            self.reap()
            self.done = True
        elif self.ended and not self.stopper.whole_tree:
            self.write_ending(self.stopper.group or min(targets))
            self.schedule("check", LEFTOVER_CHECK_SECONDS)
        else:
            self.schedule("check", CHECK_SECONDS)

    def finish(self, error: str = "") -> None:
        """The marker comes before the socket closes, so whoever finds the socket closed finds the ending."""
        for descriptor in filter(None, [*self.outputs, self.input, self.sandbox]):
            os.close(descriptor)
        stdout, stderr, self.ended = self.stdout.close(), self.stderr.close(), self.ended or time.time()
        self.write_ending()
        self.folder.close()
        for client in self.clients:
            if client is not self.app:
                os.close(client.descriptor)
        # A daemon that is still our child would be taken for part of the next command.
        self.reusable = self.reusable and self.childless and self.app.connected
        self.app.send(stdout=stdout, stderr=stderr, error=error, reusable=self.reusable, **self.ending())
        while self.app.unsent:
            select.select([], [self.app], [])
            self.app.flush()


def next_request(app: Client, signals: int) -> dict[str, Any] | None:
    """Skips orders that came too late for the last command. None when the supervisor should exit."""
    while app.connected:
        while order := app.next_order():
            if order[0] == wire.RUN:
                return order[1]
        if signals not in select.select([app.descriptor, signals], [], [])[0]:
            app.receive()
        elif ENDING_SIGNALS.intersection(receive(signals, 4096)):
            break
    return None


def main(subreaper: bool) -> None:
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *ENDING_SIGNALS):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    app = Client(0, is_app=True)
    while request := next_request(app, signals):
        run = CommandRunner(request, app, signals, subreaper)
        try:
            run.spawn()
        except (OSError, ValueError, ImportError) as error:
            run.cause = "unstarted"
            run.finish(
                f"{error.strerror}: {os.fsdecode(error.filename or '')}" if isinstance(error, OSError) else str(error)
            )
        else:
            run.supervise()
            run.finish()
        if not run.reusable:
            return
