"""A document to scroll and search, which may ask for a decision."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

from tui_agent.frontends.tui.render.blocks import Block
from tui_agent.frontends.tui.render.lines import BLANK, Line, hints, justify, truncate, width_of
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.render.search import Search
from tui_agent.frontends.tui.render.viewport import Place, Viewport
from tui_agent.frontends.tui.views.base import View
from tui_agent.frontends.tui.widgets.canvas import Page


class Pager(View):
    """It closes with the letter of one of its actions, or with None.

    As on a card, a letter needs Enter. A bare Enter takes the `marked` action, if there is one. The document is drawn
    by our own viewport, since a log or a diff can be of any length.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "enter"),
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("space", "space"),
        Binding("home,ctrl+home", "to_start"),
        Binding("end,ctrl+end", "to_end"),
        Binding("slash", "search('/')"),
        Binding("ctrl+f", "search('')"),
        Binding("left", "mark(-1)"),
        Binding("right,tab", "mark(1)"),
    ]

    viewport: Viewport

    def __init__(
        self, heading: str, blocks: list[Block] | Viewport, actions: Mapping[str, str] | None = None, marked: str = ""
    ) -> None:
        super().__init__(heading)
        self.viewport = blocks if isinstance(blocks, Viewport) else Viewport(blocks)
        self.shown_at: float | None = None  # when it reached the screen
        self.facts: list[Segment] = []  # beside the heading
        self._page = Page("body")
        self._page.viewport = self.viewport
        self.choices = actions or {}
        self._marked = marked
        self._searching = False
        self._slash = ""  # that began the search
        self._search = Search(self.viewport)
        self._direction = -1 if self.viewport.top is None else 1
        self._key_came_early = False  # the one being handled was pressed before the view was on the screen

    def searching(self, query: str = "") -> Pager:
        self._searching, self._direction = True, -1
        self.set_typed(query)
        return self

    @property
    def _choice(self) -> str:
        """The letter that Enter would take; "q" closes."""
        if self._searching:
            return ""
        if not (word := self.typed.strip().lower()):
            return self._marked
        word = {"yes": "y", "no": "n"}.get(word, word)
        return word if self.deliberate and word in (*self.choices, "q") else ""

    @property
    def left_over(self) -> str:
        if self._searching:  # a sentence can begin with a path
            is_sentence = self._slash and not self._search.total and len(self.typed.split()) > 2
            return f"{self._slash}{self.typed}" if is_sentence else ""
        return "" if self._choice else self.typed.strip()

    def close(self, result: str | None) -> None:
        self.viewport.query = ""
        super().close(result)

    def paste(self, text: str) -> None:
        if self._searching:
            super().paste(text)
        else:
            self.insert(text.replace("\r\n", "\n").replace("\r", "\n"))
            self.deliberate = False

    def set_typed(self, text: str) -> None:
        super().set_typed(text)
        if self._searching:
            self._search.begin(self.typed, self._direction)

    def press(self, event: events.Key) -> None:
        self._key_came_early = self.shown_at is None or event.time < self.shown_at
        super().press(event)
        if self._key_came_early and self.typed and event.key != "enter":
            self.deliberate = False

    def action_enter(self) -> None:
        if self._searching:
            self._search.step(self._direction)
        elif self.typed.strip() or (self._choice and not self._key_came_early):
            self.close(self._choice if self._choice in self.choices else None)

    def action_step(self, step: int) -> None:
        if self._searching:
            self._search.step(step)
        else:
            self.viewport.scroll(step)

    def action_page(self, direction: int) -> None:
        self.viewport.page(direction)

    def action_space(self) -> None:
        if self.typed or self._searching:
            self.insert(" ")
        else:
            self.viewport.page(1)

    def action_to_start(self) -> None:
        self.viewport.top = Place(0)

    def action_to_end(self) -> None:
        self.viewport.to_end()

    def action_search(self, letter: str) -> None:
        if self.typed or self._searching:
            self.insert(letter)
        else:
            self._searching, self._slash = True, letter

    def action_mark(self, step: int) -> None:
        if (letters := list(self.choices)) and not (self.typed or self._searching):
            self._marked = letters[(letters.index(self._marked) + step) % len(letters) if self._marked else 0]

    def heading_facts(self) -> list[Segment]:
        return self.facts

    def body(self) -> list[Widget]:
        return [self._page]

    def draw_body(self, width: int, height: int) -> None:
        self.viewport.resize(width - 1, height)
        self._page.show(self.viewport.lines())
        self._page.stamp(self)

    def footer(self, width: int) -> list[Line]:
        if self._searching:
            count = f"{self._search.number:,} of {self._search.total:,}" if self._search.total else "no match"
            keys = [*([(count, "")] if self.typed else []), ("↑↓", "previous, next"), ("esc", "close")]
            right = hints(keys, width // 2)
            return [BLANK, justify(self.typed_line("find", width - width_of(right) - 2), right, width - 1)]
        right = hints(self._keys(), width * 2 // 3 - 1)
        typed = justify(self.typed_line("❯", width - width_of(right) - 2), right, width - 1)
        return [self._choices_line(width), typed]

    def _choices_line(self, width: int) -> Line:
        return Line(truncate(self._choice_segments(self.choices), width))

    def _choice_segments(self, choices: Mapping[str, str]) -> list[Segment]:
        segments = []
        for letter, meaning in choices.items():
            mark = palette.selected if letter == self._choice else None
            segments += [Segment("  "), Segment(f"[{letter}]", palette.key + mark), Segment(f" {meaning}", mark)]
        return segments

    def _keys(self) -> list[tuple[str, str]]:
        keys = []
        if self.left_over:
            keys.append(("enter", "close, and keep these words"))
        elif self._choice:
            keys.append(("enter", self.choices.get(self._choice, "close")))
        elif self.choices:
            keys.append(("a letter, then enter", ""))
        if not self.typed:
            keys += [
                ("esc", "close"),
                *([] if self.viewport.at_end else [("↓", f"more ({self.viewport.percent}%)")]),
                ("/", "search"),
            ]
        return keys
