"""Starts the app, and is its one way out: save, settle the tasks, restore the terminal, say how to resume."""

from __future__ import annotations

import functools
import gc
import os
import shlex
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tui_agent.frontends.tui import lean_imports
from tui_agent.frontends.tui.early import EarlyInput
from tui_agent.system.text import one_line, plain

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp
    from tui_agent.frontends.tui.commands.context import Context
    from tui_agent.protocol.client import AppClient, SessionClient

TOUR_PROMPT = "A test of the shopping cart fails. Find out why and fix it."
_REFUSAL_TIME = 0.3  # seconds from the start of the process


class Start(NamedTuple):
    prompt: str
    session_id: str | None  # to resume; "" is the latest
    pick_session: bool
    only_set_up: bool = False


def early_input(status_line: str, start: Start) -> EarlyInput | None:
    """What takes typing until the app is loaded, unless that begins with a list."""
    return None if start.pick_session or start.only_set_up else EarlyInput(f" {one_line(status_line, 52)}")


def run(
    early: EarlyInput | None, has_answered: Callable[[float], bool], connect: Callable[[], AppClient], start: Start
) -> int:
    """`has_answered` waits so long for the host."""
    gc.disable()  # start-up makes no garbage worth collecting; the app enables it again
    for name in ("COLUMNS", "LINES"):  # Textual would believe them, and not the window
        os.environ.pop(name, None)
    try:
        # A refusal comes quickly, and is best said before the screen is taken. A long journal takes longer.
        client = None
        if has_answered(_REFUSAL_TIME - time.process_time()):
            lean_imports.import_asyncio()
            client = connect()
        if early:
            early.start()
        lean_imports.import_textual()
        from tui_agent.frontends.tui.app import AgentApp

        client = client or connect()
        app = AgentApp(client, early, functools.partial(_start, start))
        _run_to_the_end(app, client)
    finally:
        if early:
            early.abandon()
    try:
        _print_exit_messages(app, client)
    except OSError:  # the terminal is gone, and Python would fail again on what is still buffered
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    return app.return_code or 0


async def _start(start: Start, context: Context) -> str:
    """Returns the first prompt."""
    from tui_agent.protocol.requests import OpenSession

    client, session = context.client, context.session
    if start.only_set_up:
        from tui_agent.frontends.tui.commands.setup import choose_provider

        context.terminal.leave(status=0 if await choose_provider(context, offer_tour=False) else 1)
        return ""
    if session.setting_up:
        from tui_agent.frontends.tui.commands.setup import prepare

        try:
            await prepare(context)
            async with session.switching():
                await client.request(OpenSession(None if client.preferences.touring else start.session_id))
        except Exception as error:  # there is no session to go on with
            context.terminal.exit_message = f"tui-agent: {error}"
            context.terminal.leave(status=2)
            return ""
    else:
        context.ui.spawn(session.warm_up())
    if start.pick_session:
        from tui_agent.frontends.tui.commands.sessions import pick_first

        await pick_first(context)
    elif not client.preferences.touring:
        context.ui.spawn(context.others.tell_of_what_was_left())
    return TOUR_PROMPT if client.preferences.touring else start.prompt.strip()


def _run_to_the_end(app: AgentApp, client: AppClient) -> None:
    import asyncio

    async def main() -> None:
        await client.connect()
        try:
            await app.run_async()
        finally:
            await app.shut_down()

    asyncio.run(main())


def _print_exit_messages(app: AgentApp, client: SessionClient) -> None:
    if app.exit_message:
        print(one_line(app.exit_message, 1000), file=sys.stderr)
    if app.crash:
        from tui_agent.frontends.tui.app import describe_own_bug

        print(f"tui-agent hit a bug: {one_line(describe_own_bug(app.crash), 2000)}", file=sys.stderr)
    status, project = client.status, client.preferences.project
    if client.preferences.touring:
        return
    for other in app.left_running:
        if other.session_id != status.session_id:
            print(f"Another session goes on. Attach with: tui-agent --resume {other.session_id}")
    if any(each.session_id == status.session_id for each in app.left_running):
        print(f"The session goes on. Attach with: tui-agent --resume {status.session_id}", flush=True)
    elif status.saved:
        if app.leaving.keep_tasks and (running := [task.id for task in status.running_tasks]):
            print(f"Still running: {', '.join(running)}. See `tui-agent tasks list`.")
        is_elsewhere = os.path.isdir(project) and project != os.path.realpath(".")
        go_there = f"cd {shlex.quote(plain(project))} && " if is_elsewhere else ""
        print(f"Resume with: {go_there}tui-agent --resume {status.session_id}", flush=True)
