"""The input. Keys are applied at once and in order: Textual's own route lets a later letter overtake a Backspace."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widgets import TextArea

from tui_agent.frontends.tui.early import PLACEHOLDER
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.textual_internals import BaseTextArea, run_binding
from tui_agent.system.text import plain

_KEEP_AFTER = 0.5  # seconds of typing that a crash can cost
_ALIASES = {"alt+b": "ctrl+left", "alt+f": "ctrl+right", "alt+left": "ctrl+left", "alt+right": "ctrl+right"}


class PromptInput(BaseTextArea):
    def __init__(self, keep_draft: Callable[[str], None]) -> None:
        super().__init__(id="prompt", placeholder=PLACEHOLDER, highlight_cursor_line=False, compact=True)
        self.cursor_blink = False  # a blink is a timer, and none runs while idle
        self.match_cursor_bracket = False
        self._history: list[str] = []
        self._recalled: int | None = None
        self._set_aside = ""
        self._keep_draft = keep_draft
        self._keeping: asyncio.TimerHandle | None = None
        self._styled = False
        self.aside = ""  # says what has the keyboard instead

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
        self._keep_draft(self.text)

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
        text = plain(text.replace("\r\n", "\n").replace("\r", "\n"))
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def set_draft(self, text: str) -> None:
        self.select_all()
        self.type(text)  # as an edit, so that Ctrl-Z brings the old draft back

    def take(self) -> str:
        text, self._recalled = self.text, None
        self.set_draft("")
        return text

    async def press(self, event: events.Key) -> None:
        if event.is_printable and event.character:
            return self.type(event.character)
        if not isinstance(ran := run_binding(self, _ALIASES.get(event.key, event.key)), bool):
            await ran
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
        self._history, self._recalled, self._set_aside = history, len(history), self.text

    def recall(self, step: int) -> None:
        if self._recalled is None or self._recalled + step < 0:
            return
        self._recalled += step
        if self._recalled >= len(self._history):
            self._recalled = None
        self.set_draft(self._set_aside if self._recalled is None else self._history[self._recalled])
