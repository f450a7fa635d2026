"""One line to fill in."""

from __future__ import annotations

from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets.input import Selection

from tui_agent.frontends.tui.render.lines import BLANK, Line
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.views.base import View, key_hints, paragraph
from tui_agent.frontends.tui.widgets.canvas import Canvas


class TextDialog(View, inherit_bindings=False):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel"), Binding("enter", "submit")]

    def __init__(self, heading: str, intro: str, text: str = "", secret: bool = False, if_empty: str = "") -> None:
        """With `if_empty`, an empty answer is not taken, and that message shows until something is typed."""
        super().__init__(heading)
        self._intro, self._if_empty, self._was_refused = intro, if_empty, False
        self._mark = Canvas("mark")
        self._input.password = secret
        self.paste(text)
        self._input.selection = Selection(0, len(self.typed))  # typing replaces what is suggested

    def adopt(self, words: str) -> bool:
        return False

    def action_submit(self) -> None:
        self._was_refused = bool(self._if_empty) and not self.typed.strip()
        if not self._was_refused:
            self.close(self.typed.strip())

    def body(self) -> list[Widget]:
        return [Horizontal(self._mark, self._input, id="body")]

    def intro(self, width: int) -> list[Line]:
        return [
            *paragraph(self._if_empty if self._was_refused and not self.typed.strip() else self._intro, width),
            BLANK,
        ]

    def draw_body(self, width: int, height: int) -> None:
        self._mark.show([Line([Segment("  ❯ ", palette.accent)])])

    def footer(self, width: int) -> list[Line]:
        return key_hints([("enter", "go on"), ("ctrl-u", "clear"), ("esc", "back")], width)
