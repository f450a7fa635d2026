"""One line to fill in."""

from __future__ import annotations

from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input
from textual.widgets.input import Selection

from tui_agent.frontends.tui.render.lines import BLANK, Line
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.textual_internals import run_binding
from tui_agent.frontends.tui.views.base import LONGEST_LINE, View, key_hints, paragraph
from tui_agent.frontends.tui.widgets.canvas import Canvas
from tui_agent.system.text import one_line


class TextDialog(View, inherit_bindings=False):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel"), Binding("enter", "submit")]

    def __init__(self, heading: str, intro: str, text: str = "", secret: bool = False) -> None:
        super().__init__(heading)
        self._intro = intro
        self._mark = Canvas("mark")
        self._input = Input(password=secret, select_on_focus=False, compact=True)
        self._input.cursor_blink = False  # a blink is a timer, and none runs while idle
        self.paste(text)
        self._input.selection = Selection(0, len(self._input.value))  # typing replaces what is suggested

    def adopt(self, words: str) -> bool:
        return False

    def paste(self, text: str) -> None:
        self._input.replace(one_line(text, LONGEST_LINE), *self._input.selection)

    def press(self, event: events.Key) -> None:
        if event.is_printable and event.character:
            self._input.replace(event.character, *self._input.selection)
        elif not run_binding(self, event.key):
            run_binding(self._input, event.key)

    def action_submit(self) -> None:
        self.close(self._input.value.strip())

    def body(self) -> list[Widget]:
        return [Horizontal(self._mark, self._input, id="body")]

    def intro(self, width: int) -> list[Line]:
        return [*paragraph(self._intro, width), BLANK]

    def draw_body(self, width: int, height: int) -> None:
        self._mark.show([Line([Segment("  ❯ ", palette.accent)])])

    def footer(self, width: int) -> list[Line]:
        return key_hints([("enter", "go on"), ("ctrl-u", "clear"), ("esc", "back")], width)
