"""The full-screen app: joins a Session to the screen and the keyboard, and decides when to draw."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from textual import events
from textual.app import App, ComposeResult

from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.frontends.tui import themes
from tui_agent.frontends.tui.attention import Attention
from tui_agent.frontends.tui.board import Board
from tui_agent.frontends.tui.completion import Completer
from tui_agent.frontends.tui.driver import ASK_BACKGROUND, Background, Driver
from tui_agent.frontends.tui.early import EarlyInput
from tui_agent.frontends.tui.input_worker import InputWorker
from tui_agent.frontends.tui.keyboard import Keyboard
from tui_agent.frontends.tui.layout import Layout, banner
from tui_agent.frontends.tui.render import prose
from tui_agent.frontends.tui.transcript import Transcript
from tui_agent.frontends.tui.views import View
from tui_agent.frontends.tui.widgets.card import CardView
from tui_agent.frontends.tui.widgets.status import Progress
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_draft

if TYPE_CHECKING:
    from tui_agent.engine.host import Host
    from tui_agent.engine.session.session import Session

T = TypeVar("T")

FRAME = 0.08  # seconds between frames while events pour in
TICK = 0.2  # and while only clocks and tails move
_FLASH = 4
_WARM_UP_AFTER = 0.15  # the first keys are echoed before the SDK's import competes with them
_TIDY_AFTER = 60
_PACKAGE = Path(__file__).parents[2]
_STYLES = _PACKAGE / "styles" if (_PACKAGE / "styles").is_dir() else _PACKAGE.parent / "styles"


class AgentApp(App[None], inherit_bindings=False):
    CSS_PATH = _STYLES / "app.tcss"
    ALLOW_SELECT = False  # the transcript has a selection of its own, which survives scrolling
    ENABLE_COMMAND_PALETTE = False  # ours is a view like any other

    def __init__(
        self, host: Host, early: EarlyInput | None, begin: Callable[[AgentApp], Coroutine[Any, Any, None]]
    ) -> None:
        """`begin` runs once the screen is up."""
        super().__init__(driver_class=cast(type[Driver], functools.partial(Driver, early)), ansi_color=True)
        self._disable_tooltips = self._disable_notifications = True
        self._sync_available = True  # frames are marked from the first on; a terminal without the mode ignores it
        self.host = host
        self.current: Session | None = None
        self.setting_up = False  # trust or a model must be settled before there can be a session
        self.ready = asyncio.Event()  # there is an open session
        self.keep_tasks = True  # unless the user says otherwise: a crash must not end them
        self.views: list[View] = []
        self.card: CardView | None = None
        self.window: int | None = None
        self.flashed = ""
        self.farewell = ""  # printed once the terminal is restored
        self.transcript = Transcript([banner(host.settings.project, host.touring)])
        self.progress = Progress()
        self.parts = Layout(self)
        self.prompt = self.parts.prompt
        self.keyboard = Keyboard(self)
        self.completer = Completer(self)
        self.board = Board(self)
        self.input_worker = InputWorker(self)
        self.attention = Attention(self._write, host.settings.notify)
        self._follow_terminal = host.settings.theme == "auto"
        self._begin = begin
        self._spawned: set[asyncio.Task[Any]] = set()
        self._unsubscribe: Callable[[], None] = lambda: None
        self._next_frame: asyncio.TimerHandle | None = None
        self._flash_timer: asyncio.TimerHandle | None = None
        self._drawn_at = 0.0
        self._notices = True  # those of the settings are still to be shown
        dark = themes.guess_dark() if self._follow_terminal else host.settings.theme == "dark"
        self.register_theme(theme := themes.use(dark))
        self.set_reactive(App.theme, theme.name)  # assigning it would have every style parsed twice
        self.stylesheet.set_variables(self.get_css_variables())

    @property
    def session(self) -> Session:
        """A new one is opened when it is first needed, so that the first frame does not wait for the engine."""
        if self.current is None:
            if self.setting_up:
                raise UserError("Finish the set-up first.")
            self.current = self.host.open()
            self._adopt(self.current)
        return self.current

    @property
    def usable(self) -> bool:
        """False during set-up, and while one session gives way to another."""
        return self.ready.is_set() or not (self.current or self.setting_up)

    @property
    def last_interrupt(self) -> float:
        return self._driver.last_interrupt if isinstance(self._driver, Driver) else 0.0

    @property
    def suspended(self) -> bool:
        return isinstance(self._driver, Driver) and not self._driver.has_terminal

    def compose(self) -> ComposeResult:
        return self.parts.compose()

    def on_load(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, problem: self.report(problem.get("exception") or Exception(problem)))
        loop.add_signal_handler(signal.SIGTERM, self.leave, False, 143)
        loop.add_signal_handler(signal.SIGHUP, self.leave, True, 129)
        loop.add_signal_handler(signal.SIGINT, self._on_sigint)
        loop.call_later(_TIDY_AFTER, lambda: self.current and self.spawn(self.current.parts.tidy()))

    def _on_sigint(self) -> None:
        if self._exit and self.current:
            self.current.cancel()
        elif not self.suspended:
            self.keyboard.interrupt()

    def on_mount(self) -> None:
        self.screen.BLANK = True  # type: ignore[misc]  # it is covered, so drawing it would be waste
        self.prompt.focus()
        if self.host.rescue_draft():
            self.flash("A draft was left unsent. Up brings it back.")
        self._write(ASK_BACKGROUND)
        if self.current:
            self._adopt(self.current)
        else:
            self.draw()
        self.spawn(self.input_worker.run())
        self.spawn(self._begin(self))

    async def switch(self, session: Session, keep_tasks: bool = True) -> None:
        """Closes the current session, if any, and shows this one."""
        self.ready.clear()
        self._unsubscribe()
        previous, self.current = self.current, session
        if previous:
            await previous.close(keep_tasks)
        self._adopt(session)
        self.spawn(self.warm_up())

    def _adopt(self, session: Session) -> None:
        self.card, self.window = None, None
        self._replay()
        for notice in (*self.host.settings.notices, *self.keyboard.keymap.faults) if self._notices else ():
            self.transcript.notice(notice, "warning")
        self._notices = self.setting_up = False
        self._unsubscribe = session.subscribe(self._on_session_event)
        session.open()
        self.board.reset()
        self.ready.set()
        self.draw()

    def _replay(self) -> None:
        head = banner(self.host.settings.project, self.host.touring)
        self.transcript = Transcript([head], self.session.state.conversation.log)

    async def warm_up(self) -> None:
        """Loads what the first turn needs, while the user types."""
        await asyncio.sleep(_WARM_UP_AFTER)
        try:
            await asyncio.to_thread(self.host.preload)
            self.session.warm_up()
            await asyncio.to_thread(self.session.parts.guidance.system_text)
            self.session.tell_of_guidance()
            await asyncio.to_thread(prose.warm_up)
        finally:
            gc.freeze()  # what is loaded by now stays, so no collection need look at it again
            gc.enable()
        await self.learn_window()

    async def learn_window(self) -> None:
        session = self.session
        window = await session.parts.model.context_window(session.state.model)
        if session is self.current:
            self.window = window
            self.draw_soon()

    def _on_session_event(self, event: ev.Event) -> None:
        self.transcript.apply(event)
        self.progress.apply(event)
        match event:
            case ev.Streamed():
                pass
            case ev.Card():
                self.card = CardView(event, self.keyboard.keymap.label)
                self.attention.call(f"{event.title}: waiting for you")
                return self.draw()
            case ev.CardClosed():
                self.card = None
                self.keyboard.forget_card()
                self.flash("")
            case ev.TurnEnded(outcome):
                self.attention.call(f"Turn {outcome.replace('_', ' ')}")
                self.spawn(self.learn_window())
                return self.draw()
            case ev.TaskChanged(task) if task.status != "running":
                self.attention.call(f"{task.id} {task.status}")
            case ev.Returned(text):
                self.give_back(text)
            case ev.Rewound() | ev.Redone():
                self._replay()
        return self.draw_soon()

    def draw_soon(self, interval: float = FRAME) -> None:
        loop = asyncio.get_running_loop()
        due = max(self._drawn_at + interval, loop.time())
        if self._next_frame is None or self._next_frame.when() > due + FRAME:
            if self._next_frame:
                self._next_frame.cancel()
            self._next_frame = loop.call_at(due, self.draw)

    def draw(self) -> None:
        if self._next_frame:
            self._next_frame.cancel()
        self._next_frame, self._drawn_at = None, asyncio.get_running_loop().time()
        if not self.is_running or self._exit:
            return
        try:
            with self._context():
                if self.parts.draw():
                    self.draw_soon(TICK)
        except Exception as error:
            self._handle_exception(error)
        working = "working" if self.ready.is_set() and self.session.busy else ""
        self.attention.show(self.host.settings.project.name, "waiting for you" if self.card else working)

    def on_canvas_stale(self) -> None:
        self.draw()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.AppFocus | events.AppBlur):  # Textual would restyle everything, and drop the focus
            self.attention.set_focus(focused := isinstance(event, events.AppFocus))
            self._write(ASK_BACKGROUND if focused and self._follow_terminal else "")
            self.draw_soon()
        elif not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            if isinstance(event, events.MouseDown) and not event.is_forwarded:
                self.keyboard.mouse_down_at = event.time
            await super().on_event(event)
            if isinstance(event, events.Resize):  # on a busy machine Textual's timer for it can miss, and then for good
                self._check_resize()
        elif isinstance(event, events.Key):
            await self.keyboard.press(event)
        else:
            self.keyboard.paste(event)

    def on_background(self, message: Background) -> None:
        if self._follow_terminal and message.dark != self.current_theme.dark:
            self._set_dark(message.dark)
            self.draw()

    def choose_theme(self, name: str) -> None:
        self._follow_terminal = name == "auto"
        if self._follow_terminal:
            self._write(ASK_BACKGROUND)
        else:
            self._set_dark(name == "dark")
        self.draw()

    def _set_dark(self, dark: bool) -> None:
        self.register_theme(theme := themes.use(dark))
        self.theme = theme.name

    def on_overdrawn(self) -> None:
        self.refresh(layout=True)

    def on_hung_up(self) -> None:
        self.leave(True, 129)

    def leave(self, keep_tasks: bool, status: int = 0) -> None:
        if not self._exit:
            self.keep_tasks = keep_tasks
            self.exit(return_code=status)

    async def wind_down(self) -> None:
        """Saves what is in the input and settles the session, however the app ended."""
        self._unsubscribe()
        for task in self._spawned:
            task.cancel()
        await asyncio.sleep(0)  # each saves what it held
        unsent = [self.input_worker.lines.get_nowait().text for _ in range(self.input_worker.lines.qsize())]
        lost = [text for text in filter(str.strip, [*unsent, self.prompt.text]) if not self.host.remember_input(text)]
        self.host.keep_draft(one_draft(lost))
        if self.current:
            slow = asyncio.get_running_loop().call_later(1, self._tell_of_wait, self.current)
            await self.current.close(self.keep_tasks)
            slow.cancel()

    def _tell_of_wait(self, session: Session) -> None:
        ids = [task.id for task in session.tasks.background() if task.status == "running"]
        if ids and not self.keep_tasks:
            with contextlib.suppress(OSError):
                print(f"Waiting for {', '.join(ids)} to end. Ctrl-C kills at once.", flush=True)

    def _fatal_error(self) -> None:
        self._close_messages_no_wait()  # launch reports it in one line, in place of Textual's traceback

    @property
    def crash(self) -> Exception | None:
        return self._exception

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs `work` beside everything else. If it fails, the transcript says why and the app goes on."""

        def ended(task: asyncio.Task[T]) -> None:
            self._spawned.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.report(error)

        with self._context():
            task = spawn(work)
        self._spawned.add(task)
        task.add_done_callback(ended)
        return task

    def command(self, line: str) -> None:
        from tui_agent.frontends.tui.commands.table import run_command

        run_command(self, line)

    async def show(self, view: View) -> str | None:
        if not self._exit:  # else the screen may be gone
            self.keyboard.hand_to(view)
        self.views.append(view)
        self.flash("")
        self.draw()
        try:
            return await view.result
        finally:
            self.views.remove(view)
            if view.left_over and self._exit:
                self.host.remember_input(view.left_over)
            elif view.left_over:
                self.give_back(view.left_over, after_draft=True)
                self.flash("That chose nothing. Your words are in the input.")
            self.draw_soon(0)

    def notice(self, text: str, level: str = "info") -> None:
        self.transcript.notice(text, level)
        self.draw_soon()

    def report(self, error: BaseException) -> None:
        from tui_agent.system.log import describe_bug

        if isinstance(error, UserError | OSError):
            return self.notice(str(error), "error")
        self.host.start_log()
        return self.notice(f"That hit a bug in tui-agent: {describe_bug(error, 'the app')}", "error")

    def flash(self, text: str) -> None:
        """A passing remark above the input."""
        if self._flash_timer:
            self._flash_timer.cancel()
        self.flashed = text
        self._flash_timer = asyncio.get_running_loop().call_later(_FLASH, self.flash, "") if text else None
        self.draw_soon(0)

    def give_back(self, text: str, after_draft: bool = False) -> None:
        """Puts text in the input, beside whatever is being typed."""
        self.keyboard.forget_card()
        with self._context():
            self.prompt.set_draft(one_draft([self.prompt.text, text] if after_draft else [text, self.prompt.text]))
        self.draw_soon()

    def copy(self, text: str) -> None:
        from tui_agent.frontends.tui.clipboard import copy_natively

        async def copy() -> None:
            sent = "Sent to the terminal. If nothing pastes, install xclip or wl-clipboard."
            self.flash("Copied." if await copy_natively(text) else sent)

        self.copy_to_clipboard(text)
        self.spawn(copy())

    def _write(self, sequence: str) -> None:
        if self._driver and sequence:
            self._driver.write(sequence)
