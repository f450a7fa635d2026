"""The screen's widgets, and one frame of them drawn from the app's state."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.segment import Segment
from textual.app import ComposeResult
from textual.containers import Horizontal

from tui_agent import __version__
from tui_agent.frontends.tui.early import PLACEHOLDER
from tui_agent.frontends.tui.render.blocks import Block, Drawn
from tui_agent.frontends.tui.render.ink import ink
from tui_agent.frontends.tui.render.lines import BLANK, Line, fitted, hints, spread, wrap
from tui_agent.frontends.tui.widgets import panels, status
from tui_agent.frontends.tui.widgets.canvas import Canvas, Clickable, Page
from tui_agent.frontends.tui.widgets.panels import Panel
from tui_agent.frontends.tui.widgets.prompt import Prompt
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp

WIDE = 110  # columns from which panels stand beside the transcript
_TAIL_CHARACTERS = 1000
_TIPS = (("/", "commands"), ("@", "attach a file"), ("!", "run a command"), ("shift-tab", "mode"), ("/help", "keys"))


def banner(project: Path, touring: bool) -> Block:
    folder = str("~" / project.relative_to(Path.home()) if project.is_relative_to(Path.home()) else project)

    def draw(width: int) -> list[Line]:
        name = [Segment("  tui-agent ", ink.key), Segment(f"{__version__}  {one_line(folder, 400)}", ink.muted)]
        label = "Demo: the model is a script. The tools are real; the project is temporary."
        tour = wrap([Segment(label, ink.warn)], width, [Segment("  ")]) if touring else []
        return [BLANK, Line(fitted(name, width)), Line([Segment("  "), *hints(_TIPS, width - 2)]), *tour]

    return Drawn(draw)


class _Row(Horizontal):
    BLANK = True  # its children cover it


class Layout:
    def __init__(self, app: AgentApp) -> None:
        self.page = Page("page")
        self.prompt = Prompt(app.host.keep_draft)
        self._app = app
        self._side = Canvas("side")
        self._tray = Canvas("tray")
        self._card = Clickable("card", lambda event: app.keyboard.click_card(event))
        self._status = Canvas("status")
        self._side_width = 0

    def compose(self) -> ComposeResult:
        yield _Row(self.page, self._side, id="main")
        yield from (self._tray, self._card, self.prompt, self._status)

    def draw(self) -> bool:
        """True while something on the screen moves by itself."""
        app = self._app
        width, height = app.size
        ready = app.ready.is_set()
        board = app.board.panels() if ready else []
        self._draw_page()
        self._draw_side(board if width >= WIDE and not app.views else [], width)
        self._draw_prompt()
        tray = self._tray_lines([] if width >= WIDE or app.views else board, width, height) if ready else []
        # The input and the status line always fit. Then comes the card, and the tray loses its top rows first.
        room = height - max(3, self.prompt.outer_size.height) - 2
        card_rows = self._draw_card(width, min(room - 1, max(9, min(height * 3 // 5, room - 2 - len(tray)))))
        self._tray.fit([self._activity(width), *tray[max(0, len(tray) - (room - 1 - card_rows)) :]])
        if not ready:
            keys = [(app.keyboard.keymap.label("quit"), "quit")]
            self._status.show([status.status_line(app.host.settings, [], keys, width)])
            return False
        if app.board.selected and not app.views:
            self._status.show([Line([Segment(" "), *hints(app.board.keys(board), width - 1)])])
        else:
            facts = status.session_facts(app.session, app.window)
            self._status.show([status.status_line(app.session.state, facts, self._keys(board), width)])
        return (app.session.busy and not app.card) or any(panel.status == "running" for panel in board)

    def _draw_page(self) -> None:
        app, page = self._app, self.page
        width, height = page.size
        if app.ready.is_set():
            app.transcript.refresh(lambda call_id: app.session.tasks.tail(call_id, _TAIL_CHARACTERS))
        page.stamp(app.views[-1] if app.views and width else None)
        if app.views:
            page.viewport, page.first_row = app.views[-1].viewport, 1
            page.show(app.views[-1].lines(width, height) if width else [])
        elif width:
            page.viewport, page.first_row = app.transcript.viewport, 0
            page.viewport.resize(width - 1, height)
            page.show(page.viewport.lines())

    def _draw_side(self, board: list[Panel], width: int) -> None:
        side_width = max(44, min(70, width // 3)) if board else 0
        if side_width != self._side_width:
            self._side_width = self._side.styles.width = side_width
            self._side.display = bool(board)
        if board:
            self._side.show(panels.column(board, side_width, self.page.size.height or 1, self._app.board.selected))

    def _draw_card(self, width: int, rows: int) -> int:
        app, view = self._app, self._app.card
        covered = bool(app.views) or app.suspended
        self._card.viewport = view.viewport if view else None
        if view and covered:
            view.shown_at = None
            lines = [Line([Segment(f"  {one_line(view.card.title)}: waiting for you. Esc shows it.", ink.warn)])]
        else:
            lines = view.lines(width, rows, bool(app.prompt.text.strip()), app.keyboard.answer()) if view else []
        self._card.fit(lines)
        self._card.stamp(None if covered else view)
        return len(lines)

    def _draw_prompt(self) -> None:
        app, prompt = self._app, self.prompt
        holder = "The view above has" if app.views else "The panels have" if app.board.selected else ""
        if prompt.aside != (aside := holder and f"{holder} the keyboard. Esc gives it back."):
            prompt.aside = aside
            prompt.set_class(bool(aside), "-aside")
            prompt.refresh()
        prompt.display = not app.setting_up
        prompt.placeholder = "" if app.views else PLACEHOLDER + ", or answer above" * bool(app.card)

    def _activity(self, width: int) -> Line:
        app = self._app
        left: list[Segment] = []
        if app.flashed:
            left = [Segment(f"  {app.flashed}", ink.warn)]
        elif app.ready.is_set() and app.session.busy and not app.card:
            left = app.progress.segments()
        behind = not (app.views or app.transcript.viewport.at_end)
        return spread(left, [Segment("↓ more below (PgDn) ", ink.accent)] * behind, width)

    def _tray_lines(self, board: list[Panel], width: int, height: int) -> list[Line]:
        app, state = self._app, self._app.session.state
        if app.views:
            return []
        if app.completer.open:
            return app.completer.lines(width)
        rows = max(1, height // (12 if app.card else 4))
        lines = status.todo_lines(state.conversation.todos, width, min(rows, 6, 1 if board and height < 30 else 6))
        if board:
            lines += [
                Line([Segment("─" * width, ink.rule)]),
                *panels.strip(board, width, max(2, rows), app.board.selected),
            ]
        return lines + status.queue_lines(list(state.queue.values()), width)

    def _keys(self, board: list[Panel]) -> list[tuple[str, str]]:
        app, label = self._app, self._app.keyboard.keymap.label
        session = app.session
        applying = (
            (session.busy, "interrupt", "stop"),
            (app.completer.open, "complete", "complete"),
            (session.state.queue and not session.busy, "send", "send the queue"),
            (session.state.queue, "previous", "take back"),
            (app.transcript.running_command, "background", "background"),
            (app.transcript.viewport.selection and not session.busy, "interrupt", "copy"),
            (board, "tasks", "tasks"),
            (session.state.conversation.turns, "details", "details"),
            (True, "mode", "mode"),
            (not session.busy, "quit", "quit"),
        )
        return [(label(action), words) for applies, action, words in applying[: 1 if app.views else None] if applies]
