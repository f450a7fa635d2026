"""What every view shares: its frame, and the line that is typed into it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.widget import Widget

from tui_agent.frontends.tui.render.blocks import MARGIN
from tui_agent.frontends.tui.render.lines import BLANK, Line, hints, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.frontends.tui.styles import STYLES
from tui_agent.frontends.tui.textual_internals import run_binding
from tui_agent.frontends.tui.widgets.canvas import Canvas
from tui_agent.system.text import one_line, plain

LONGEST_LINE = 8000


class View(ModalScreen[None], inherit_bindings=False):
    """Keys act on it at once and in order, even before it is on the screen. `result` gets what it closes with."""

    CSS_PATH = STYLES / "views.tcss"
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel"),
        Binding("backspace", "delete_letter"),
        Binding("ctrl+u", "delete_line"),
        Binding("ctrl+w,alt+backspace", "delete_word"),
        Binding("ctrl+j,alt+enter,shift+enter", "new_line"),
    ]

    viewport: Viewport | None = None

    def __init__(self, heading: str) -> None:
        super().__init__(classes="view")
        self.heading = heading
        self.result: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.typed = ""
        self.deliberate = True  # what is typed was not pasted, nor begun before the view was there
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
        head = [
            Line(
                [
                    Segment("── ", palette.rule),
                    Segment(one_line(self.heading), palette.key),
                    *self.heading_facts(),
                    rule,
                ]
            ),
            *self.intro(width),
        ]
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
        self.set_typed(self.typed + one_line(text, LONGEST_LINE))

    def press(self, event: events.Key) -> None:
        if not run_binding(self, event.key) and event.is_printable and event.character:
            self.set_typed(self.typed + event.character)

    def set_typed(self, text: str) -> None:
        self.typed = text
        self.deliberate = self.deliberate or not text

    def action_cancel(self) -> None:
        self.close(None)

    def action_delete_letter(self) -> None:
        self.set_typed(self.typed[:-1])

    def action_delete_line(self) -> None:
        self.set_typed("")

    def action_delete_word(self) -> None:
        self.set_typed("".join(self.typed.rstrip().rpartition(" ")[:2]))

    def action_new_line(self) -> None:
        if self.typed:
            self.set_typed(f"{self.typed} ")


def typed_line(label: str, text: str, width: int) -> list[Segment]:
    end = plain(text[-max(4, width - 20) :]).replace("\n", " ").replace("\t", " ")
    return [Segment(f"  {label} ", palette.accent), Segment(end), Segment(" ", palette.selected)]


def key_hints(pairs: Sequence[tuple[str, str]], width: int) -> list[Line]:
    return [BLANK, Line([*MARGIN, *hints(pairs, width - 2)])]


def paragraph(text: str, width: int) -> list[Line]:
    return [BLANK, *wrap([Segment(plain(text))], min(width - 1, 100), MARGIN)] if text else []
