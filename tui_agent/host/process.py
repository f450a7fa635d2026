"""A host's process, from opening its session to its exit."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import gc
import os
import signal
import socket
import threading
from pathlib import Path
from typing import Any, NoReturn

from tui_agent.bootstrap import Bootstrap
from tui_agent.errors import UserError
from tui_agent.host import wire
from tui_agent.host.local import LocalClient
from tui_agent.host.server import Host
from tui_agent.host.spec import HostSpec
from tui_agent.protocol import requests as rq
from tui_agent.storage import sessions
from tui_agent.system.log import describe_bug
from tui_agent.system.spawn import spawn


def run(spec: HostSpec, first: socket.socket, bootstrap: Bootstrap | None = None) -> NoReturn:
    """`first` leads to the screen that started it. With a `bootstrap`, that screen can show the set-up."""
    status = 1
    try:
        gc.set_threshold(50_000)  # start-up makes many objects and little garbage
        asyncio.new_event_loop().run_until_complete(_serve(spec, first, bootstrap))
        status = 0
    except BaseException as error:
        with contextlib.suppress(OSError):
            first.sendall(wire.greeting() + wire.line(wire.failure(0, error)))
    finally:
        for thread in threading.enumerate():
            if thread.name == "sync-journal":
                thread.join()
        atexit._run_exitfuncs()
        os._exit(status)


def _bootstrap(spec: HostSpec) -> Bootstrap:
    bootstrap = Bootstrap(Path(spec.project), spec.flags, spec.options, dropped=spec.dropped)
    if spec.opens:
        bootstrap.require_model(spec.session_id)
    if spec.choices and bootstrap.moved:  # it is being recovered, by a screen with another environment
        earlier, now = bootstrap.moved
        raise UserError(
            f"It talks to {earlier}, and this terminal's variables name {now}. "
            f"To choose, run `tui-agent --resume {spec.session_id}` where the right ones are set."
        )
    return bootstrap


async def _serve(spec: HostSpec, first: socket.socket, given: Bootstrap | None) -> None:
    loop, bootstrap = asyncio.get_running_loop(), given or _bootstrap(spec)
    host = Host(bootstrap, spec)
    loop.add_signal_handler(signal.SIGTERM, host.on_signal)
    loop.add_signal_handler(signal.SIGINT, host.on_signal)
    loop.add_signal_handler(signal.SIGHUP, lambda: None)  # commands would inherit SIG_IGN

    def report(_: object, problem: dict[str, Any]) -> None:
        host.report(
            f"That hit a bug in tui-agent: {describe_bug(problem.get('exception') or Exception(problem), 'the host')}"
        )

    try:
        bootstrap.start_log()
        host.start(client := LocalClient(bootstrap))
        loop.set_exception_handler(report)
        streams = await asyncio.open_unix_connection(sock=first, limit=wire.MAX_LINE)
        if opens := spec.opens and not (given and client.preferences.needs_setup):
            _open(host, client, bootstrap, spec)
        serving = spawn(host.serve(*streams))
        if opens and not client.status.has_turns:  # else the history goes first, and the screen asks for this after it
            await asyncio.sleep(0)  # the screen is answered before the SDK loads
            await client.request(rq.WarmUp())
        gc.freeze()
        gc.set_threshold(700)
        await host.ended.wait()
        serving.cancel()
    finally:
        host.listing.remove()


def _open(host: Host, client: LocalClient, bootstrap: Bootstrap, spec: HostSpec) -> None:
    project, session_id = bootstrap.settings.project, None if bootstrap.touring else spec.session_id
    if session_id is not None and not bootstrap.flags.fork:
        host.listing.announce(sessions.find(project, session_id), project)
    client.request(rq.OpenSession(session_id)).result()
    if spec.choices:
        client.restore(spec.choices)
