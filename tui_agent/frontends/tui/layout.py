"""The screen's widgets, and one frame of them."""

from __future__ import annotations

from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.geometry import Size

from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.completion import Completer
from tui_agent.frontends.tui.early import PLACEHOLDER
from tui_agent.frontends.tui.keymap import ACTIONS
from tui_agent.frontends.tui.render.lines import Line, hints, justify, width_of, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.widgets import panels, status
from tui_agent.frontends.tui.widgets.canvas import Canvas, Clickable, Page
from tui_agent.frontends.tui.widgets.panels import Panel
from tui_agent.protocol.values import Answer
from tui_agent.system.paths import project_name
from tui_agent.system.text import one_line

WIDE = 110  # columns from which panels stand beside the transcript
_LEAST_CARD_ROWS = 9
_COMMON_KEYS = (  # each is an action of the keymap, or a key of the input
    ("/", "commands"),
    ("@", "attach a file"),
    ("!", "run a command"),
    ("!!", "…in a terminal"),
    ("paste_image", "paste image"),
    ("newline", "new line"),
    ("editor", "your editor"),
    ("ctrl-_", "undo typing"),
    ("history", "earlier input"),
    ("interrupt", "stop the turn"),
    ("mode", "mode"),
    ("details", "more or less"),
    ("find", "find"),
    ("background", "background"),
    ("tasks", "tasks"),
    ("panels", "hide tasks"),
    ("sessions", "sessions"),
    ("palette", "palette"),
    ("suspend", "suspend"),
    ("quit", "quit"),
    ("/help", "all keys"),
)


class _Row(Horizontal):
    BLANK = True  # its children cover it


class Layout:
    def __init__(
        self,
        context: Context,
        completer: Completer,
        pending_answer: Callable[[], Answer | None],
        click_card: Callable[[events.Click], None],
    ) -> None:
        self._client, self._ui, self._terminal = context.client, context.ui, context.terminal
        self._session, self._views, self._panel_list = context.session, context.views, context.panel_list
        self._prompt, self._label = context.draft.prompt, context.keymap.label
        self._others = context.others
        self._completer = completer
        self._pending_answer = pending_answer
        self._page = Page("page")
        self._side: Canvas = Clickable("side", lambda event: self._open_panel(self._side, event))
        self._tray: Canvas = Clickable("tray", lambda event: self._open_panel(self._tray, event))
        self._card = Clickable("card", click_card)
        self._status = Canvas("status")
        self._side_width = 0
        self._last_status: tuple[object, Line] = None, Line()  # with what it was made from

    def compose(self) -> ComposeResult:
        yield _Row(self._page, self._side, id="main")
        yield from (self._tray, self._card, self._prompt, self._status)

    def _open_panel(self, canvas: Canvas, event: events.Click) -> None:
        if isinstance(line := canvas.line_at(event.y), panels.PanelLine) and event.chain == 1:
            self._panel_list.open(line.panel_id)

    def draw(self, size: Size) -> bool:
        """True while something on the screen moves by itself."""
        (width, height), shown = size, [] if self._panel_list.hidden else self._panel_list.panels()
        beside = width >= WIDE
        self._draw_page()
        self._draw_side(shown if beside and not self._views.top else [], width)
        self._draw_prompt()
        # The input and the status line always fit. Then comes the card, and the tray loses its top rows first.
        room = height - max(3, self._prompt.outer_size.height) - 1
        card, activity = self._session.card, self._activity_lines(width)
        full_screen = bool(card and card.full_screen)
        tray = [] if self._views.top or full_screen else self._tray_lines([] if beside else shown, width, height)
        for_card = room if full_screen else max(_LEAST_CARD_ROWS, (room - len(tray)) * 3 // 5)
        room -= self._draw_card(width, min(for_card, room - 1 - len(activity))) + len(activity) + 1
        self._tray.fit([*activity, *tray[max(0, len(tray) - room) :]])
        self._status.show([self._status_line(shown, width)])
        working = self._client.status.busy and not self._session.card
        return working or any(panel.is_alive for panel in shown)

    def _draw_page(self) -> None:
        page, view, session = self._page, self._views.top, self._session
        width, height = page.size
        session.transcript.refresh()
        if view:
            view.draw(page.size)
        elif width:
            page.viewport = session.transcript.viewport
            page.viewport.resize(width - 1, height)
            page.show([] if session.card and session.card.full_screen else page.viewport.lines())

    def _draw_side(self, shown: list[Panel], width: int) -> None:
        side_width = max(44, min(70, width // 3)) if shown else 0
        if side_width != self._side_width:
            self._side_width = self._side.styles.width = side_width
            self._side.display = bool(shown)
        if shown:
            self._side.show(panels.column(shown, side_width, self._page.size.height or 1, self._panel_list.selected))

    def _draw_card(self, width: int, rows: int) -> int:
        view = self._session.card
        covered = bool(self._views.top) or self._terminal.suspended
        self._card.viewport = view.viewport if view else None
        if view and covered:
            view.shown_at = None
            lines = [Line([Segment(f"  {one_line(view.card.title)}: waiting for you. Esc shows it.", palette.warn)])]
        else:
            lines = view.lines(width, rows, bool(self._prompt.text.strip()), self._pending_answer()) if view else []
        self._card.fit(lines)
        self._card.stamp(None if covered else view)
        return len(lines)

    def _draw_prompt(self) -> None:
        prompt, view = self._prompt, self._views.top
        holder = "The view above has" if view else "The panels have" if self._panel_list.selected else ""
        if prompt.aside != (aside := holder and f"{holder} the keyboard. Esc gives it back."):
            prompt.aside = aside
            prompt.set_class(bool(aside), "-aside")
            prompt.refresh()
        prompt.display = not self._session.setting_up
        prompt.placeholder = "" if view else f"{PLACEHOLDER}, or answer above" if self._session.card else PLACEHOLDER

    def _activity_lines(self, width: int) -> list[Line]:
        """A remark never takes the place of the spinner."""
        session, ui = self._session, self._ui
        left = session.progress.segments() if self._client.status.busy and not session.card else []
        remark = (
            [Segment(one_line(ui.remark, 400), palette.bad if ui.remark_is_error else palette.warn)]
            if ui.remark
            else []
        )
        right, lines = self._scroll_position(), list[Line]()
        if remark and width_of([*left, *remark, *right]) + 6 > width:
            lines = wrap(remark, width, [Segment("  ")])[:3]
        elif remark:
            left = [*left, Segment("  "), *remark]
        if left or right or not (lines or session.card):
            lines.append(justify(left, right, width))
        return [*self._password_lines(width), *lines]

    def _password_lines(self, width: int) -> list[Line]:
        asking = [task.id for task in self._client.status.tasks if task.waiting == "password"]
        if not asking or self._views.top or self._panel_list.selected:
            return []
        words = f"{asking[0]} asks for a password. To type it, press {self._label('tasks')} and then enter."
        return wrap([Segment(words, palette.warn + palette.bold)], width, [Segment("  ")])

    def _scroll_position(self) -> list[Segment]:
        transcript = self._session.transcript
        if self._views.top:
            return []
        if transcript.viewport.at_end:
            transcript.has_unseen_output = False
            return []
        position = Segment(f"{transcript.viewport.percent}%  ", palette.muted)
        if transcript.has_unseen_output:
            return [position, Segment(f"↓ new output below ({self._label('bottom')}) ", palette.warn + palette.bold)]
        return [position, Segment("↓ more below (PgDn) ", palette.accent)]

    def _tray_lines(self, shown: list[Panel], width: int, height: int) -> list[Line]:
        if self._completer.open:
            return self._completer.lines(width)
        if self._prompt.text == "?":
            keys = [(self._label(key) if key in ACTIONS else key, meaning) for key, meaning in _COMMON_KEYS]
            return status.key_lines(keys, width)
        now, card = self._client.status, self._session.card
        rows = max(1, height // (12 if card else 4))
        lines = status.todo_lines(now.todos, width, min(rows, 1 if (shown or card) and height < 30 else 6))
        if shown and card and height < 30 and not self._panel_list.selected:
            lines.append(panels.summary(shown, width))
        elif shown:
            lines.append(Line([Segment("─" * width, palette.rule)]))
            lines += panels.strip(shown, width, max(2, rows), self._panel_list.selected)
        return lines + status.queue_lines(now.queue, width)

    def _status_line(self, shown: list[Panel], width: int) -> Line:
        now, session = self._client.status, self._session
        if self._panel_list.selected and not self._views.top:
            return Line([Segment(" "), *hints(self._panel_list.keys(shown), width - 1)])
        folder = project_name(self._client.preferences.project)
        location = status.Location(folder, session.branch, now.name, self._others.waiting, self._others.working)
        actions = self._actions(shown) if now.session_id else [("quit", "quit")]
        keys = [(self._label(action), meaning) for action, meaning in actions]
        urgent = bool(actions) and actions[0][0] not in ("details", "mode")
        if (facts := (now, location, session.context_window, keys, width, palette.generation)) != self._last_status[0]:
            line = status.status_line(now, location, session.context_window, keys, width, urgent=urgent)
            self._last_status = facts, line
        return self._last_status[1]

    def _actions(self, shown: list[Panel]) -> list[tuple[str, str]]:
        now, transcript = self._client.status, self._session.transcript
        keys = (
            (now.busy, "interrupt", "stop"),
            (self._completer.open, "complete", "complete"),
            (self._others.waiting or self._others.working, "sessions", "sessions"),
            (now.queue and not now.busy, "send", "send the queue"),
            (now.queue, "previous", "take back"),
            (transcript.running_command, "background", "background"),
            (self._prompt.paste_at_cursor() and not self._completer.open, "complete", "expand"),
            (shown or now.folded - now.dismissed or now.running_tasks, "tasks", "tasks"),
            (self._panel_list.hidden, "panels", "show panels"),
            (now.has_turns, "details", "details"),
            (True, "mode", "mode"),
            (not now.busy, "quit", "quit"),
        )
        offered = keys[:1] if self._views.top else keys
        return [(action, meaning) for applies, action, meaning in offered if applies]
