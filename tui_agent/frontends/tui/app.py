"""The full-screen app: builds the parts of the screen, and joins them to Textual and the terminal."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, cast

from textual import events
from textual.app import ComposeResult

from tui_agent.errors import Disconnected, UserError
from tui_agent.frontends.tui import themes
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.commands.runner import SlashCommands
from tui_agent.frontends.tui.completion import Completer
from tui_agent.frontends.tui.draft import Draft
from tui_agent.frontends.tui.driver import ASK_BACKGROUND, Background, Driver
from tui_agent.frontends.tui.early import EarlyInput
from tui_agent.frontends.tui.input_worker import InputWorker, Submitted
from tui_agent.frontends.tui.keyboard import Keyboard
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.layout import Layout
from tui_agent.frontends.tui.notifier import Notifier
from tui_agent.frontends.tui.other_sessions import OtherSessions
from tui_agent.frontends.tui.panel_list import PanelList
from tui_agent.frontends.tui.session_view import SessionView
from tui_agent.frontends.tui.styles import STYLES
from tui_agent.frontends.tui.textual_internals import BaseApp, default_stop_signal
from tui_agent.frontends.tui.ui import TICK, Ui
from tui_agent.frontends.tui.views.stack import ViewStack
from tui_agent.frontends.tui.widgets.canvas import Page
from tui_agent.protocol import requests as rq
from tui_agent.protocol import screen_requests as sq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.status import Status

_ANSWER_SECONDS = 2
_PRUNE_AFTER = 60


def describe_own_bug(error: BaseException) -> str:
    from tui_agent.system import log

    log.start(False, ())
    return log.describe_bug(error, "the app")


class AgentApp(BaseApp, inherit_bindings=False):
    CSS_PATH = STYLES / "app.tcss"
    ALLOW_SELECT = False  # the transcript has a selection of its own, which survives scrolling
    ENABLE_COMMAND_PALETTE = False  # ours follows the rule that a sentence never acts

    def __init__(
        self, client: SessionClient, early: EarlyInput | None, start: Callable[[Context], Coroutine[Any, Any, str]]
    ) -> None:
        """`start` runs once the screen is up, and returns the first prompt, if any."""
        super().__init__(driver_class=cast(type[Driver], functools.partial(Driver, early)), ansi_color=True)
        self.leaving = sq.Leave("drop")  # unless the user says otherwise: a crash must end nothing
        self.left_running: list[Status] = []
        self._after_leaving: rq.Request[str] | None = None
        self._closing_sessions: asyncio.Future[list[Status]] | None = None
        self.exit_message = ""
        self._client = client
        self._start = start
        self._build_parts()
        self._follow_terminal = client.preferences.theme == "auto"
        dark = themes.guess_dark() if self._follow_terminal else client.preferences.theme == "dark"
        self.register_theme(theme := themes.use(dark, self.console.color_system))
        self.set_reactive(BaseApp.theme, theme.name)  # assigning it would have every style parsed twice
        self.stylesheet.set_variables(self.get_css_variables())

    def _build_parts(self) -> None:
        client = self._client
        keymap = Keymap(client.preferences.keys)
        self._ui = ui = Ui(self._paint, self._report, self.app_context)
        self._notifier = notifier = Notifier(self.write_to_terminal, ui, client.preferences.notify)
        self._draft = draft = Draft(client, ui)
        self._session = session = SessionView(client, ui, draft, notifier, keymap)
        self._views = views = ViewStack(self, ui, draft, lambda: completer.update())
        panel_list = PanelList(
            client=client, ui=ui, session=session, views=views, prompt=draft.prompt, notifier=notifier, keymap=keymap
        )
        self._others = OtherSessions(client=client, ui=ui, session=session, notifier=notifier, keymap=keymap)
        self._context_for_commands = context = Context(
            client=client,
            ui=ui,
            session=session,
            views=views,
            draft=draft,
            panel_list=panel_list,
            others=self._others,
            keymap=keymap,
            terminal=self,
        )
        commands = SlashCommands(context)
        completer: Completer = Completer(
            client, ui, draft.prompt, lambda: commands.described() if session.usable.is_set() else []
        )
        self._input_worker = InputWorker(
            client=client,
            ui=ui,
            draft=draft,
            session=session,
            run_command=commands.run_typed,
            open_terminal=lambda command: ui.spawn(panel_list.actions.show_terminal(command, command=command)),
        )
        self._keyboard = Keyboard(context, commands, completer, self._input_worker.lines)
        self._parts = Layout(context, completer, self._keyboard.pending_answer, self._keyboard.click_card)

    @property
    def last_interrupt(self) -> float:
        return self.driver.last_interrupt if isinstance(self.driver, Driver) else 0.0

    @property
    def suspended(self) -> bool:
        return isinstance(self.driver, Driver) and not self.driver.has_terminal

    def compose(self) -> ComposeResult:
        return self._parts.compose()

    def on_load(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, problem: self._report(problem.get("exception") or Exception(problem)))
        loop.add_signal_handler(signal.SIGTERM, self._on_sigterm)
        loop.add_signal_handler(signal.SIGHUP, self.on_hung_up)
        loop.add_signal_handler(signal.SIGINT, self._on_sigint)
        loop.call_later(_PRUNE_AFTER, self._prune_storage)

    def _prune_storage(self) -> None:
        if self._client.status.session_id:
            self._client.request(rq.PruneStorage())

    def _on_sigterm(self) -> None:
        if not self._ui.closing:
            self.leave(sq.Leave("close", keep_tasks=False, spare_shared=False), 143)
            self._closing_sessions = self._client.request(self.leaving)  # a stuck terminal would hold up the exit

    def _on_sigint(self) -> None:
        if self._ui.closing:
            cancel, closing = self._client.request(rq.Cancel()), self._closing_sessions
            if closing:  # a host that is stuck must not keep the user from their shell
                asyncio.get_running_loop().call_later(_ANSWER_SECONDS, lambda: cancel.done() or closing.cancel())
        elif not self.suspended:
            self._keyboard.interrupt()

    def on_mount(self) -> None:
        self.screen.BLANK = True  # type: ignore[misc]  # it is covered, so drawing it would be waste
        self._draft.prompt.focus()
        self.write_to_terminal(ASK_BACKGROUND)
        self._ui.spawn(self._begin())
        self._ui.spawn(self._input_worker.run())
        self._ui.draw()

    async def _begin(self) -> None:
        with contextlib.suppress(Disconnected):  # it is then recovered
            await self._client.request(sq.Attach())
        if await self._client.request(sq.RecoverDraft()):
            self._ui.flash("A draft was left unsent. Up brings it back.")
        if first_prompt := await self._start(self._context_for_commands):
            self._input_worker.lines.put_nowait(Submitted(first_prompt))

    def _paint(self) -> None:
        if not self.is_running:
            return
        if isinstance(self.driver, Driver) and self.driver.is_stalled:  # keys still count, and frames would pile up
            self._ui.draw_soon(TICK)
            return
        try:
            with self.app_context():
                if self._parts.draw(self.size):
                    self._ui.draw_soon(TICK)
        except Exception as error:
            self.fail(error)
        status = self._client.status
        self._session.hold_wake_ups(bool(self._draft.prompt.text or self._views.top or self.suspended))
        asks = status.card or any(task.waiting == "password" for task in status.tasks)
        activity = "waiting for you" if asks else "working" if status.busy else ""
        if self._others.waiting and not asks:
            activity = "another session is waiting for you"
        if self.suspended:
            self._notifier.forget_title()
        else:
            self._notifier.set_title(status.name or Path(self._client.preferences.project).name, activity)

    def on_canvas_stale(self) -> None:
        self._ui.draw()

    def on_page_selected(self, message: Page.Selected) -> None:
        self.copy(message.text)

    def on_prompt_input_selected(self) -> None:
        prompt = self._draft.prompt
        self.copy(prompt.chips.expand(prompt.selected_text))

    def go_to_shell(self) -> None:
        """As the terminal would on Ctrl-Z."""
        self._draft.prompt.keep()
        with self.suspend():
            self._ui.draw()  # so that a card counts as unseen
            if self._client.status.busy:
                print("The turn goes on. `fg` brings tui-agent back.", flush=True)
            with default_stop_signal():
                os.killpg(os.getpgrp(), signal.SIGTSTP)  # a wrapper such as `uv run` must stop too
        self._ui.draw()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.AppFocus | events.AppBlur):  # Textual would restyle everything, and drop the focus
            self._notifier.set_focus(focused := isinstance(event, events.AppFocus))
            self.write_to_terminal(ASK_BACKGROUND if focused and self._follow_terminal else "")
            if focused:
                self._session.update_branch()
            self._ui.draw_soon()
        elif not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            if isinstance(event, events.MouseDown) and not event.is_forwarded:
                self._keyboard.mouse_down_at = event.time
            await super().on_event(event)
        elif isinstance(event, events.Key):
            await self._keyboard.press(event)
        else:
            self._keyboard.paste(event)

    def on_background(self, message: Background) -> None:
        if self._follow_terminal and message.dark != self.current_theme.dark:
            self._set_dark(message.dark)
            self._ui.draw()

    def choose_theme(self, name: str) -> None:
        self._follow_terminal = name == "auto"
        if self._follow_terminal:
            self.write_to_terminal(ASK_BACKGROUND)
        else:
            self._set_dark(name == "dark")
        self._ui.draw()

    def _set_dark(self, dark: bool) -> None:
        self.register_theme(theme := themes.use(dark, self.console.color_system))
        self.theme = theme.name

    def on_overdrawn(self) -> None:
        self.refresh(layout=True)

    def on_hung_up(self) -> None:
        self.leave(sq.Leave("drop"), 129)

    def leave(self, how: sq.Leave | None = None, status: int = 0, then: rq.Request[str] | None = None) -> None:
        if not self._ui.closing:
            self._ui.closing, self.leaving, self._after_leaving = True, how or sq.Leave("close"), then
            self.exit(return_code=status)

    async def shut_down(self) -> None:
        """Saves what is in the input and leaves the sessions, however the app ended."""
        self._ui.closing = True
        self._session.unsubscribe()
        self._ui.cancel_all()
        await asyncio.sleep(0)  # each saves what it held
        await self._draft.save_on_exit(self._input_worker.take_unsent())
        slow = asyncio.get_running_loop().call_later(1, self._explain_wait)
        self._closing_sessions = closing = self._closing_sessions or self._client.request(self.leaving)
        await asyncio.wait([closing])
        slow.cancel()
        if closing.cancelled():
            self.exit_message = "The session does not answer. `tui-agent sessions stop` ends it."
            return
        self.left_running = closing.result()
        if self._after_leaving:
            try:
                self.exit_message = await self._client.request(self._after_leaving)
            except (UserError, OSError) as error:
                self.exit_message = str(error)

    def _explain_wait(self) -> None:
        ids = [task.id for task in self._client.status.running_tasks if not self.leaving.keep_tasks]
        with contextlib.suppress(OSError):
            print(f"Waiting for {', '.join(ids) or 'the session'} to end. Ctrl-C kills at once.", flush=True)

    def _report(self, error: BaseException) -> None:
        text = str(error)
        if not isinstance(error, UserError | OSError):
            text = f"That hit a bug in tui-agent: {describe_own_bug(error)}"
        self._session.notice(text, "error")
        if self._views.top or not self._session.transcript.viewport.at_end:
            self._ui.flash(text, error=True)

    def copy(self, text: str) -> None:
        from tui_agent.frontends.tui.clipboard import copy_natively

        async def copy() -> None:
            sent = "Sent to the terminal. If nothing pastes, install xclip or wl-clipboard."
            self._ui.flash("Copied." if await copy_natively(text) else sent)

        self.copy_to_clipboard(text)
        self._ui.spawn(copy())
