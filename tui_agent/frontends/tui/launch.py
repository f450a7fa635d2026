"""Starts the app, and is its one way out: save, settle the tasks, restore the terminal, say how to resume."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from typing import TYPE_CHECKING

from tui_agent.frontends.tui.early import EarlyInput
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.engine.host import Host
    from tui_agent.frontends.tui.app import AgentApp

TOUR_PROMPT = "A test of the shopping cart fails. Find out why and fix it."
_REFUSAL_TIME = 0.3  # seconds
# Read once, as Textual is imported. The kitty keyboard protocol garbles words that an input method commits at once.
_TEXTUAL_SETTINGS = {"TEXTUAL_DISABLE_KITTY_KEY": "1", "TEXTUAL_FPS": "500", "TEXTUAL_ANIMATIONS": "none"}


def _import_textual() -> None:
    ours = _TEXTUAL_SETTINGS.keys() - os.environ.keys()
    os.environ.update({name: _TEXTUAL_SETTINGS[name] for name in ours})
    import textual.constants  # noqa: F401

    for name in ours:  # commands must not inherit them
        del os.environ[name]


def _create_app(host: Host, early: EarlyInput | None, prompt: str, session_id: str | None, pick: bool) -> AgentApp:
    _import_textual()
    from tui_agent.frontends.tui.app import AgentApp

    async def begin(app: AgentApp) -> None:
        if app.setting_up:
            from tui_agent.frontends.tui.commands.setup import prepare

            try:
                await prepare(app)
                await app.switch(host.open(None if host.touring else session_id))
            except Exception as error:  # there is no session to go on with
                app.farewell = f"tui-agent: {error}"
                app.leave(True, 2)
                return
        else:
            app.spawn(app.warm_up())
        if pick:
            from tui_agent.frontends.tui.commands.sessions import resume

            await resume(app, "")
        if first := TOUR_PROMPT if host.touring else prompt.strip():
            from tui_agent.frontends.tui.input_worker import Submitted

            app.input_worker.lines.put_nowait(Submitted(first))

    return AgentApp(host, early, begin)


def run(host: Host, prompt: str, session_id: str | None, pick: bool) -> int:
    gc.disable()  # start-up makes no garbage worth collecting; the app enables it again
    settings = host.settings
    setting_up = bool(settings.untrusted or settings.needs_credential or not settings.model)
    status = f" {settings.mode} · {one_line(settings.model or '', 32)}"
    early = None if setting_up or pick or host.touring else EarlyInput(status)
    session = None
    try:
        if not setting_up and (session_id is not None or settings.sandbox):
            # A refusal comes quickly, and is best said before the screen is taken. A long journal takes longer.
            with early.started_after(_REFUSAL_TIME) if early else contextlib.nullcontext():
                session = host.open(session_id)
        if early:
            early.start()
        app = _create_app(host, early, prompt, session_id, pick)
        app.setting_up, app.current = setting_up, session
        _run_to_the_end(app)
    finally:
        if early:
            early.abandon()
    try:
        _say_goodbye(app)
    except OSError:  # the terminal is gone, and Python would fail again on what is still buffered
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    return app.return_code or 0


def _run_to_the_end(app: AgentApp) -> None:
    import asyncio

    async def main() -> None:
        try:
            await app.run_async()
        finally:
            await app.wind_down()

    asyncio.run(main())


def _say_goodbye(app: AgentApp) -> None:
    if app.farewell:
        print(one_line(app.farewell, 1000), file=sys.stderr)
    if app.crash:
        from tui_agent.system.log import describe_bug

        app.host.start_log()
        print(f"tui-agent hit a bug: {one_line(describe_bug(app.crash, 'the app'), 2000)}", file=sys.stderr)
    session = app.current
    if session and session.parts.journal.exists and not app.host.touring:
        if running := [task.id for task in session.tasks.background() if task.status == "running" and app.keep_tasks]:
            print(f"Still running: {', '.join(running)}. See `tui-agent tasks list`.")
        print(f"Resume with: tui-agent --resume {session.id}", flush=True)
