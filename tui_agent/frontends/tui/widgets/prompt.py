"""The input. Keys are applied at once and in order: Textual's own route lets a later letter overtake a Backspace."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.geometry import Offset, Region
from textual.message import Message
from textual.strip import Strip
from textual.widgets import TextArea

from tui_agent.frontends.tui.chips import dropped_images
from tui_agent.frontends.tui.early import PLACEHOLDER
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.textual_internals import run_binding
from tui_agent.frontends.tui.widgets.line_editor import LineEditor
from tui_agent.system.text import plain

_KEEP_AFTER = 0.5  # seconds of typing that a crash can cost
_MOST_EXPANDED = 50_000  # characters of a paste that can be edited in the input


def _typeable(text: str) -> str:
    return plain(text.replace("\r\n", "\n").replace("\r", "\n"))


class PromptInput(LineEditor):
    class Selected(Message):
        """With the mouse."""

    def __init__(self, keep_draft: Callable[[str], None]) -> None:
        super().__init__(id="prompt", placeholder=PLACEHOLDER)
        self.cursor_blink = False  # a blink is a timer, and none runs while idle
        self.match_cursor_bracket = False
        self._history: list[str] = []
        self._recalled: int | None = None
        self._set_aside = ""
        self._keep_draft = keep_draft
        self._keeping: asyncio.TimerHandle | None = None
        self._styled = False
        self._drawn: list[Strip] = []
        self._drawn_for: object = None
        self.aside = ""  # says what has the keyboard instead

    @property
    def full_text(self) -> str:
        """With what its chips stand for."""
        return self.chips.expand(self.text)

    def on_mouse_up(self) -> None:
        if self.selected_text:
            self.post_message(self.Selected())

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for start, end in self.chips.spans(line.plain):
            line.stylize(palette.violet + palette.shade, start, end)
        return line

    def on_text_area_changed(self, message: TextArea.Changed) -> None:
        message.stop()
        if self.wrapped_document.height > 1:  # the input grows only after the edit has looked for the cursor
            self.call_after_refresh(self.scroll_cursor_visible)
        self._keeping = self._keeping or asyncio.get_running_loop().call_later(_KEEP_AFTER, self.keep)

    def keep(self) -> None:
        """Saves the draft, against a crash."""
        if self._keeping:
            self._keeping.cancel()
        self._keeping = None
        self._keep_draft(self.full_text)

    def scroll_cursor_visible(self, center: bool = False, animate: bool = False) -> Offset:
        if self.cursor_location[0] >= self.document.line_count:  # Textual's undo scrolls before it moves the cursor
            return Offset()
        return super().scroll_cursor_visible(center, animate)

    def render_line(self, y: int) -> Strip:
        return super().render_line(y) if self.content_size.width > 1 else Strip([])  # it cannot wrap into less

    def notify_style_update(self) -> None:
        self._styled = False
        super().notify_style_update()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual asks for them whenever any part of the screen has changed."""
        drawn_for = crop, self.outer_size, palette.generation
        if self.take_refresh() or not self._styled or drawn_for != self._drawn_for:
            self._drawn, self._drawn_for = self._draw(crop), drawn_for
        return self._drawn

    def _draw(self, crop: Region) -> list[Strip]:
        """Draws its own frame in its padding. Textual's border and restyling are most of the cost of a keystroke."""
        self._styled = self._styled or self.apply_theme()
        (width, height), frame = self.outer_size, palette.rule if self.aside else palette.accent
        strips = []
        for y in crop.line_range:
            if y in (0, height - 1):
                label = f"─ {self.aside} " if self.aside and not y else ""
                rule = label.ljust(width - 2, "─")[: max(0, width - 2)]
                segments = [Segment(f"╰{rule}╯" if y else f"╭{rule}╮", palette.muted if label else frame)]
            else:
                text = self.render_line(y - 1).adjust_cell_length(max(0, width - 4), palette.text)
                segments = [
                    Segment("│ ", frame),
                    *(Segment.remove_color(text) if palette.colourless else text),
                    Segment(" │", frame),
                ]
            strips.append(Strip(segments, width).crop(crop.x, crop.right))
        return strips

    def type(self, text: str) -> None:
        self.replace(_typeable(text), *self.selection, maintain_selection_offset=False)

    def paste(self, text: str) -> None:
        is_code = self.text.startswith("!") or self.before_cursor.endswith(tuple("\"'`=("))
        images = [] if is_code else dropped_images(text)
        self.type("".join(f"{self.chips.for_image(path)} " for path in images) or self.chips.for_paste(_typeable(text)))

    def set_draft(self, text: str) -> None:
        self.select_all()
        self.type(self.chips.collapse(_typeable(text)))  # as an edit, so that an undo brings the old draft back

    def take(self) -> str:
        text, self._recalled = self.full_text, None
        self.set_draft("")
        return text

    def paste_at_cursor(self) -> tuple[int, int, str] | None:
        """The columns and the text of the pasted chip that the cursor touches, or else of the last one before it."""
        row, column = self.cursor_location
        line = self.document.get_line(row)
        for start, end in reversed(self.chips.spans(line)):
            if start <= column and (text := self.chips.pasted_text(line[start:end])):
                return start, end, text
        return None

    def expand_paste(self) -> str:
        """Puts that paste in the place of its chip, or returns it if it is too long for that."""
        if not (found := self.paste_at_cursor()):
            return ""
        (start, end, text), row = found, self.cursor_location[0]
        if len(text) > _MOST_EXPANDED:
            return text
        self.chips.opened.add(self.document[row][start:end])
        self.replace(text, (row, start), (row, end))
        return ""

    async def press(self, event: events.Key) -> None:
        if event.is_printable and event.character and not event.key.startswith("alt+"):
            return self.type(event.character)
        before = self.text, self.selection
        if not isinstance(ran := run_binding(self, event.key), bool):
            await ran
        if event.is_printable and event.character and before == (self.text, self.selection):
            self.type(event.character)  # it may have been Esc and then a letter
        return None

    @property
    def before_cursor(self) -> str:
        row, column = self.cursor_location
        return self.document.get_line(row)[:column]

    @property
    def on_first_line(self) -> bool:
        return self.navigator.is_first_wrapped_line(self.cursor_location)

    @property
    def on_last_line(self) -> bool:
        return self.navigator.is_last_wrapped_line(self.cursor_location)

    @property
    def recalling(self) -> bool:
        return self._recalled is not None

    def start_recall(self, history: list[str]) -> None:
        self._history, self._recalled, self._set_aside = history, len(history), self.full_text

    def recall(self, step: int) -> None:
        if self._recalled is None or self._recalled + step < 0:
            return
        self._recalled += step
        if self._recalled >= len(self._history):
            self._recalled = None
        self.set_draft(self._set_aside if self._recalled is None else self._history[self._recalled])
