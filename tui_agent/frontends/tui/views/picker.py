"""A list that typing narrows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import OptionList

from tui_agent.frontends.tui.render.lines import BLANK, Line, truncate, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.views.base import View, key_hints, paragraph
from tui_agent.frontends.tui.widgets.canvas import Canvas
from tui_agent.system.text import one_line, plain

_ROWS_AT_ONCE = 60  # the list measures every row that it holds, so it gets more only as the user goes down


class Choice(NamedTuple):
    value: str
    label: str
    note: str = ""
    preview: str = ""


class _List(OptionList):
    def on_click(self, event: events.Click) -> None:
        if event.style.meta.get("option", 0) >= self.option_count:  # the rows changed while the click was on its way
            event.prevent_default()


class Picker(View):
    """It closes with the chosen value. With `free`, what was typed may be the value."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose"),
        Binding("up", "move(-1)"),
        Binding("down,ctrl+r", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
    ]

    def __init__(self, heading: str, choices: Sequence[Choice], intro: str = "", free: bool = False) -> None:
        super().__init__(heading)
        self._searchable = [(choice, " ".join(choice[1:]).lower()) for choice in choices]
        self._intro = intro
        self._free = free
        self._matches = list(choices)
        self._chosen = 0
        self._list = _List(id="body", markup=False, compact=True)
        self._preview = Canvas("preview")
        self._listed: tuple[list[Choice], int, int] | None = None  # the rows in the list, their width and palette
        self._label_width = 0

    @property
    def left_over(self) -> str:
        is_sentence = not self._matches and len(self.typed.split()) > 1
        return self.typed.strip() if is_sentence or not self.deliberate else ""

    def set_typed(self, text: str) -> None:
        super().set_typed(text)
        self._matches, self._chosen = self.matching(text.strip()), 0

    @property
    def chosen(self) -> str:
        return self._matches[self._chosen].value if self._matches else ""

    def offer(self, searchable: list[tuple[Choice, str]], chosen: str) -> None:
        """Other choices, each with its text in lower case."""
        self._searchable = searchable
        self._matches = self.matching(self.typed.strip())
        self._chosen = next((place for place, choice in enumerate(self._matches) if choice.value == chosen), 0)

    def matching(self, text: str) -> list[Choice]:
        words = text.lower().split()
        wanted = set(words)
        found = [choice for choice, whole in self._searchable if all(word in whole for word in wanted)]
        found.sort(key=lambda choice: not all(word in choice.label.lower() for word in wanted))
        if self._free and len(words) == 1 and all(choice.value != text for choice in found):
            found.append(Choice(text, text, "as typed"))
        return found

    def action_move(self, step: int) -> None:
        self.deliberate = True
        self._chosen = max(0, min(len(self._matches) - 1, self._chosen + step))

    def action_choose(self) -> None:
        if self._matches or self.left_over:
            self.close(None if self.left_over else self._matches[self._chosen].value)

    def on_option_list_option_selected(self, clicked: OptionList.OptionSelected) -> None:
        if self._listed and clicked.option_index < len(rows := self._listed[0]):
            self.deliberate = True
            self.close(rows[clicked.option_index].value)

    def body(self) -> list[Widget]:
        return [self._list, self._preview]

    def intro(self, width: int) -> list[Line]:
        lines = [*paragraph(self._intro, width), Line(self.typed_line("filter", width)) if self.typed else BLANK]
        return lines if self._matches else [*lines, Line([Segment("  Nothing matches.", palette.muted)])]

    def draw_body(self, width: int, height: int) -> None:
        self._draw_list(width, height)
        preview = self.preview_of(self._matches[self._chosen]) if self._matches else ""
        text = [Segment(plain(preview[:4000]).expandtabs(4), palette.muted)]
        rows = height - min(len(self._matches), max(1, height // 2))
        lines = [BLANK, *wrap(text, width - 1, [Segment("  │ ", palette.rule)]), *[BLANK] * rows]
        self._preview.fit(lines[:rows] if preview else [])

    def preview_of(self, choice: Choice) -> str:
        return choice.preview

    def _draw_list(self, width: int, height: int) -> None:
        options = self._list
        rows = self._matches[
            : _ROWS_AT_ONCE * (1 + (max(self._chosen, options.scroll_offset.y) + height) // _ROWS_AT_ONCE)
        ]
        if (rows, width, palette.generation) != self._listed:
            scrolled = options.scroll_y if self._listed and self._listed[0] == rows[: len(self._listed[0])] else 0
            self._listed = (rows, width, palette.generation)
            self._label_width = min(width * 2 // 3, max((cell_len(row.label) for row in rows), default=0))
            options.set_options([self._row(place, width) for place in range(len(rows))])
            options.highlighted = self._chosen if rows else None
            if scrolled:
                options.scroll_y = scrolled
        elif rows and options.highlighted != self._chosen:
            for place in {options.highlighted or 0, self._chosen}:
                options.replace_option_prompt_at_index(place, self._row(place, width))
            options.highlighted = self._chosen

    def _row(self, place: int, width: int) -> Text:
        choice, chosen = self._matches[place], place == self._chosen
        mark = Segment("  ❯ " if chosen else "    ", palette.key)
        segments = truncate([mark, *self.cells_of(choice, chosen, width - 4)], width)
        return Text.assemble(*((segment.text, segment.style or "") for segment in segments))

    def cells_of(self, choice: Choice, chosen: bool, width: int) -> list[Segment]:
        label = truncate([Segment(one_line(choice.label, 400), palette.key if chosen else None)], self._label_width)
        return [*Line(label).padded(self._label_width + 2), Segment(one_line(choice.note), palette.muted)]

    def footer(self, width: int) -> list[Line]:
        enter = "close, and keep these words" if self.left_over else "choose"
        return key_hints([("↑↓", "move"), ("enter", enter), ("type", "to filter"), ("esc", "back")], width)


class CommandPalette(Picker):
    """Its choices act, so several words are taken for a sentence and choose nothing."""

    def matching(self, text: str) -> list[Choice]:
        return [] if len(text.split()) > 1 else super().matching(text)
