"""Gets a connection to a session's host, starting one if there is none. All of this blocks."""

from __future__ import annotations

import contextlib
import json
import signal
import socket
import time
from collections.abc import Mapping
from typing import NamedTuple

from tui_agent.attach.starting import Started, reap, spawn_host
from tui_agent.errors import Disconnected, SessionInUse, UserError
from tui_agent.host import wire
from tui_agent.host.spec import HostSpec
from tui_agent.protocol.message import from_json
from tui_agent.storage import hosts
from tui_agent.system.sockets import socket_address
from tui_agent.tasks import processes

ANSWER_SECONDS = 20.0  # closing a session can take most of that
_STOP_SECONDS = 30.0
_ATTEMPTS = 4


class Link(NamedTuple):
    connection: socket.socket
    welcome: wire.Welcome
    pid: int
    is_ours: bool  # we started the host


def _read_line(connection: socket.socket) -> bytes:
    """Leaves what follows it for the event loop."""
    line = b""
    while not line.endswith(b"\n"):
        if not (ahead := connection.recv(1 << 16, socket.MSG_PEEK)):
            raise ConnectionResetError
        line += connection.recv(ahead.find(b"\n") + 1 or len(ahead))
    return line


def _greet(connection: socket.socket, if_other_version: str) -> wire.Welcome:
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(connection)
        if (theirs := json.loads(_read_line(connection))["version"]) != wire.version():
            raise UserError(if_other_version.format(theirs=theirs, ours=wire.version()))
        answer: wire.Welcome | wire.Failure = from_json(_read_line(connection), wire.Welcome | wire.Failure)
        if isinstance(answer, wire.Failure):
            raise answer.error()
        on_failure.pop_all()
        return answer


def to_started(started: Started) -> Link:
    upgraded = "tui-agent was changed from {ours} to {theirs} while it ran. Quit, and start it again."
    try:
        return Link(started.connection, _greet(started.connection, upgraded), started.pid, is_ours=True)
    except ConnectionError:
        reap(started.pid)
        raise UserError("The session's process ended as it started. Run `tui-agent doctor`.") from None
    except UserError:
        reap(started.pid)
        raise


def to_running(host: hosts.HostRecord) -> Link:
    """Raises Disconnected if it has closed meanwhile."""
    short = host.session.id[:8]
    other_version = (
        f"Session {short} runs in tui-agent {{theirs}}, and this is {{ours}}. "
        f"Let its turn finish, or end it with `tui-agent sessions stop {short}`. Then resume it."
    )
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(ANSWER_SECONDS)
    try:
        with socket_address(host.socket) as address:
            connection.connect(address)
        return Link(connection, _greet(connection, other_version), host.pid, is_ours=False)
    except TimeoutError:
        raise UserError(f"Session {short} does not answer. `tui-agent sessions stop {short}` ends it.") from None
    except (ConnectionError, FileNotFoundError):
        connection.close()
        if hosts.is_alive(host.base) and host.machine != socket.gethostname():
            raise _elsewhere(host) from None
        raise Disconnected(f"Session {short} has just closed.") from None


def reach(spec: HostSpec, env: Mapping[str, str]) -> Link:
    """Tries again where it met a host that was closing, or lost a race to start one."""

    def attempt() -> Link:
        host = hosts.of_session(spec.session_id) if spec.session_id and not spec.flags.fork else None
        return to_running(host) if host else to_started(spawn_host(spec, env))

    for tried in range(_ATTEMPTS - 1):
        try:
            return attempt()
        except SessionInUse:
            if tried and not hosts.of_session(spec.session_id or ""):  # a headless run or an editor has it
                raise
        except Disconnected:
            time.sleep(0.05)
    return attempt()


def stop(host: hosts.HostRecord) -> None:
    """By signals, which a host of any version understands. One that does not react is killed."""
    if not host.is_here and hosts.is_alive(host.base):
        raise _elsewhere(host)
    for numbers in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
        for number in numbers if host.is_here else ():
            processes.send(host.pid, number)
        deadline = time.monotonic() + _STOP_SECONDS
        while host.is_here and time.monotonic() < deadline:
            time.sleep(0.02)


def _elsewhere(host: hosts.HostRecord) -> UserError:
    return UserError(f"Session {host.session.id[:8]} runs on {host.machine}, or in a container. Run tui-agent there.")
