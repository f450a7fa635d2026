"""A widget that shows ready-made lines, and repaints only those that changed."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Protocol

from rich.cells import chop_cells
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from tui_agent.frontends.tui.render.lines import BLANK, Line
from tui_agent.frontends.tui.render.viewport import Place, Viewport

WHEEL_LINES = 3


class Shown(Protocol):
    shown_at: float | None


class Canvas(Widget):
    ALLOW_SELECT = False

    class Stale(Message):
        """It needs drawing again."""

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.viewport: Viewport | None = None  # what the wheel scrolls
        self.wheeled: Callable[[int], None] | None = None  # or what it calls, with the direction
        self._unseen: Shown | None = None
        self._lines: Sequence[Line] = ()
        self._rows = -1

    def show(self, lines: Sequence[Line]) -> None:
        old, self._lines = self._lines, lines
        changed = [
            y
            for y in range(max(len(old), len(lines)))
            if y >= len(old) or y >= len(lines) or not (old[y] is lines[y] or _alike(old[y], lines[y]))
        ]
        if changed:
            self.refresh(Region(0, changed[0], self.size.width, changed[-1] - changed[0] + 1))

    def line_at(self, y: int) -> Line:
        return self._lines[y] if 0 <= y < len(self._lines) else BLANK

    def stamp(self, shown: Shown | None) -> None:
        """Notes the moment at which the present lines are first painted."""
        self._unseen = shown if shown and shown.shown_at is None else None
        if self._unseen:
            self.refresh()

    def fit(self, lines: Sequence[Line]) -> None:
        """Shows the lines, and takes just their height."""
        if len(lines) != self._rows:
            self._rows = len(lines)
            self.display = bool(lines)
            self.styles.height = len(lines)
        self.show(lines)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._unseen:
            self._unseen.shown_at, self._unseen = time.monotonic(), None
        lines, width = self._lines, self.size.width
        strips = [(lines[y] if y < len(lines) else BLANK).strip(width) for y in crop.line_range]
        return strips if crop.width == width else [strip.crop(crop.x, crop.right) for strip in strips]

    def on_resize(self) -> None:
        self.post_message(self.Stale())

    def on_mouse_scroll_up(self) -> None:
        self._wheel(-WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        self._wheel(WHEEL_LINES)

    def _wheel(self, lines: int) -> None:
        if self.viewport:
            self.viewport.scroll(lines)
        elif self.wheeled:
            self.wheeled(lines // WHEEL_LINES)
        self.post_message(self.Stale())


def _alike(one: Line, other: Line) -> bool:
    return one.fill == other.fill and one.segments == other.segments


class Clickable(Canvas):
    def __init__(self, id: str, clicked: Callable[[events.Click], None]) -> None:
        super().__init__(id)
        self._clicked = clicked

    def on_click(self, event: events.Click) -> None:
        if event.button == 1:
            self._clicked(event)


class Page(Canvas):
    """The main area. Dragging selects text, and a click opens or folds a block."""

    class Selected(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.block_clicked: Callable[[int], None] | None = None  # in place of opening it
        self._pressed: Place | None = None

    def _place(self, event: events.MouseEvent) -> Place | None:
        rows = self.viewport.rows() if self.viewport else []
        if not rows:
            return None
        place, line = rows[max(0, min(len(rows) - 1, event.y))]
        before = chop_cells(line.text, event.x)[:1] if event.x > 0 else []
        return place._replace(column=len("".join(before)))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self.viewport and event.button == 1:
            self._pressed = self._place(event)
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if not (self.viewport and self._pressed):
            return
        if event.y <= 0 or event.y >= self.viewport.height:
            self.viewport.scroll(-1 if event.y <= 0 else 1)
        if (place := self._place(event)) and (place != self._pressed or self.viewport.selection):
            self.viewport.selection = (self._pressed, place)
            self.post_message(self.Stale())

    def on_mouse_up(self, event: events.MouseUp) -> None:
        viewport, pressed, self._pressed = self.viewport, self._pressed, None
        self.release_mouse()
        if not (viewport and pressed):
            return
        if viewport.selection and viewport.selection[0] is pressed:
            if text := viewport.selected_text():
                self.post_message(self.Selected(text))
        elif viewport.selection:
            viewport.selection = None
        elif self.block_clicked:
            self.block_clicked(pressed.block)
        elif event.y < len(viewport.rows()) and pressed.block < len(viewport.blocks):
            top = viewport.first_place()
            if viewport.blocks[pressed.block].set_open(None):
                viewport.top = top  # what was clicked stays where it is
                viewport.scroll(0)
        self.post_message(self.Stale())
