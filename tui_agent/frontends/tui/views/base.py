"""What every view shares: its frame, and the line that is typed into it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from rich.cells import chop_cells
from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input

from tui_agent.frontends.tui.render.blocks import MARGIN
from tui_agent.frontends.tui.render.lines import BLANK, Line, hints, truncate, width_of, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.frontends.tui.styles import STYLES
from tui_agent.frontends.tui.textual_internals import run_binding
from tui_agent.frontends.tui.widgets.canvas import Canvas
from tui_agent.system.text import one_line, plain

LONGEST_LINE = 8000
_NEW_LINE_KEYS = ("ctrl+j", "alt+enter", "shift+enter")
_EDITING_KEYS = {  # each with the key that does it in Textual's Input
    **{key: key for key in ("left", "right", "home", "end", "backspace", "delete")},
    **{f"ctrl+{key}": f"ctrl+{key}" for key in ("left", "right", *"aekuw")},
    "alt+b": "ctrl+left",
    "alt+left": "ctrl+left",
    "alt+f": "ctrl+right",
    "alt+right": "ctrl+right",
    "alt+backspace": "ctrl+w",
    "ctrl+b": "left",
}


class View(ModalScreen[None], inherit_bindings=False):
    """Keys act on it at once and in order, even before it is on the screen. `result` gets what it closes with."""

    CSS_PATH = STYLES / "views.tcss"
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel")]

    viewport: Viewport | None = None
    takes_every_key = False  # Ctrl-C too

    def __init__(self, heading: str) -> None:
        super().__init__(classes="view")
        self.heading = heading
        self.result: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.typed = ""
        self.deliberate = True  # what is typed was not pasted, nor begun before the view was there
        self._input = Input(select_on_focus=False, compact=True)  # it edits the line, which most views draw themselves
        self._input.cursor_blink = False  # a blink is a timer, and none runs while idle
        self._head, self._foot = Canvas("head"), Canvas("foot")
        self._frame: Vertical | None = None

    def compose(self) -> ComposeResult:
        self._frame = Vertical(self._head, *self.body(), self._foot, id="frame")
        yield self._frame

    def on_screen_resume(self) -> None:
        self.post_message(Canvas.Stale())

    def draw(self, size: Size) -> None:
        """`size` is that of the transcript, which it covers."""
        if not (self._frame and self.is_mounted and size.width):
            return
        width = size.width
        self._frame.styles.height = size.height
        rule = Segment(f" {'─' * width}", palette.rule)
        facts = self.heading_facts()
        heading = truncate([Segment(one_line(self.heading), palette.key)], max(20, width - 5 - width_of(facts)))
        head = [Line([Segment("── ", palette.rule), *heading, *facts, rule]), *self.intro(width)]
        self._head.fit(head := head[: max(1, size.height - 3)])
        self._foot.fit(foot := self.footer(width))
        self.draw_body(width, max(1, size.height - len(head) - len(foot)))

    def body(self) -> list[Widget]:
        raise NotImplementedError

    def heading_facts(self) -> list[Segment]:
        return []

    def intro(self, width: int) -> list[Line]:
        return []

    def draw_body(self, width: int, height: int) -> None:
        raise NotImplementedError

    def footer(self, width: int) -> list[Line]:
        raise NotImplementedError

    @property
    def left_over(self) -> str:
        """Words that turned out not to be meant for this view."""
        return ""

    def adopt(self, words: str) -> bool:
        """Takes over what the user was typing as it opened; false if it has no use for it."""
        if self.typed:
            return False
        self.set_typed(words)
        self.deliberate = False
        return True

    def close(self, result: str | None) -> None:
        if not self.result.done():
            self.result.set_result(result)

    def paste(self, text: str) -> None:
        self.insert(one_line(text, LONGEST_LINE))

    def press(self, event: events.Key) -> None:
        """Once there are words, the editing keys are theirs."""
        if self.typed and event.key in _EDITING_KEYS:
            run_binding(self._input, _EDITING_KEYS[event.key])
            self._after_edit()
        elif self.typed and event.key in _NEW_LINE_KEYS:
            self.insert(" ")
        elif not run_binding(self, event.key) and event.is_printable and event.character:
            self.insert(event.character)

    def insert(self, text: str) -> None:
        self._input.replace(text, *self._input.selection)
        self._after_edit()

    def _after_edit(self) -> None:
        if self._input.value != self.typed:
            self.set_typed(self._input.value)

    def set_typed(self, text: str) -> None:
        if self._input.value != text:
            self._input.replace(text, 0, len(self._input.value))
        self.typed = text
        self.deliberate = self.deliberate or not text

    def action_cancel(self) -> None:
        self.close(None)

    def typed_line(self, label: str, width: int) -> list[Segment]:
        """The part around the cursor."""
        text, at = f"{self.typed} ".replace("\n", " ").replace("\t", " "), self._input.cursor_position
        room = max(4, width - len(label) - 4)
        before = "".join(
            chop_cells(plain(text[max(0, at - room) : at])[::-1], room - min(room // 3, len(text) - at - 1))[:1]
        )[::-1]
        cursor = Segment(plain(text[at : at + 1]) or " ", palette.selected)
        return truncate(
            [Segment(f"  {label} ", palette.accent), Segment(before), cursor, Segment(plain(text[at + 1 : -1][:room]))],
            width,
        )


def key_hints(pairs: Sequence[tuple[str, str]], width: int) -> list[Line]:
    return [BLANK, Line([*MARGIN, *hints(pairs, width - 2)])]


def paragraph(text: str, width: int) -> list[Line]:
    return [BLANK, *wrap([Segment(plain(text))], min(width - 1, 100), MARGIN)] if text else []
