"""Readline's editing keys, for a text area. An emoji or a chip is one unit: no key splits it."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from rich.cells import split_graphemes
from textual.binding import Binding, BindingType
from textual.widgets.text_area import Edit, EditResult, Location

from tui_agent.frontends.tui.chips import Chips
from tui_agent.frontends.tui.textual_internals import BaseTextArea
from tui_agent.system.regex import regex

_KILLS_KEPT = 20
_NEAR = 64  # characters on each side of the cursor that can belong to its letter
_FLAG = regex("[\U0001f1e6-\U0001f1ff]{2}")
_WORD_AHEAD = regex(r"[\W_]*[^\W_]*")
_SPACED_WORD_AHEAD = regex(r"\s*\S*")
_CASES: dict[str, Callable[[str], str]] = {"upper": str.upper, "lower": str.lower, "title": str.title}


def letter_edges(text: str) -> list[int]:
    """Where each letter, as people see it, begins, and the end."""
    inside_flags = {found.start() + 1 for found in _FLAG.finditer(text)}
    return [*(start for start, _, _ in split_graphemes(text)[0] if start not in inside_flags), len(text)]


class LineEditor(BaseTextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+b", "cursor_left"),
        Binding("ctrl+f", "cursor_right"),
        Binding("ctrl+n", "cursor_down"),
        Binding("alt+b,alt+left,ctrl+left", "by_word(-1)"),
        Binding("alt+f,alt+right,ctrl+right", "by_word(1)"),
        Binding("alt+<", "to_start"),
        Binding("alt+>", "to_end"),
        Binding("ctrl+k", "kill_to_end"),
        Binding("ctrl+u", "kill_to_start"),
        Binding("ctrl+w", "kill_word(-1, True)"),
        Binding("alt+backspace,ctrl+backspace", "kill_word(-1)"),
        Binding("alt+d,alt+delete,ctrl+delete", "kill_word(1)"),
        Binding("ctrl+x", "kill_selection"),
        Binding("ctrl+y", "yank"),
        Binding("alt+y", "yank_earlier"),
        Binding("alt+u", "change_case('upper')"),
        Binding("alt+l", "change_case('lower')"),
        Binding("alt+c", "change_case('title')"),
        Binding("ctrl+underscore", "undo"),
        Binding("alt+_,alt+/,ctrl+shift+z", "redo"),
    ]

    def __init__(self, *, id: str, placeholder: str) -> None:
        self.chips = Chips()
        super().__init__(id=id, placeholder=placeholder, highlight_cursor_line=False, compact=True)
        self._kills: list[str] = []
        self._edit_count = 0
        self._killed: tuple[int, Location] | None = None  # the count of edits and the cursor after the latest kill
        self._yanked: tuple[tuple[int, Location], Location] | None = None  # likewise, and where that text begins

    def _outside_chips(self, location: Location, direction: int) -> Location:
        row, column = location = self.clamp_visitable(location)
        for start, end in self.chips.spans(self.document.get_line(row)):
            if start < column < end:
                return row, start if direction < 0 else end
        return location

    def edit(self, edit: Edit) -> EditResult:
        """Half a chip would silently stand for nothing."""
        top, bottom = sorted((edit.from_location, edit.to_location))
        edit.from_location = self._outside_chips(top, -1 if top != bottom else 1)
        edit.to_location = self._outside_chips(bottom, 1)
        self._edit_count += 1
        return super().edit(edit)

    def move_cursor(
        self, location: Location, select: bool = False, center: bool = False, record_width: bool = True
    ) -> None:
        location = self._outside_chips(location, -1 if location < self.cursor_location else 1)
        super().move_cursor(location, select, center, record_width)

    def get_cursor_left_location(self) -> Location:
        row, column = self.cursor_location
        before = self.document.get_line(row)[max(0, column - _NEAR) : column]
        if not before[-1:].isascii():
            return row, column - len(before) + [0, *letter_edges(before)][-2]
        return super().get_cursor_left_location()

    def get_cursor_right_location(self) -> Location:
        row, column = self.cursor_location
        after = self.document.get_line(row)[column : column + _NEAR]
        if not after[:2].isascii():
            return row, column + next(edge for edge in letter_edges(after) if edge)
        return super().get_cursor_right_location()

    def _word_edge(self, direction: int, spaced: bool = False) -> Location:
        (row, column), word = self.cursor_location, _SPACED_WORD_AHEAD if spaced else _WORD_AHEAD
        line = self.document.get_line(row)
        if (found := word.match(line[column:] if direction > 0 else line[:column][::-1])) and found.end():
            return self._outside_chips((row, column + direction * found.end()), direction)
        return self.get_cursor_right_location() if direction > 0 else self.get_cursor_left_location()

    def action_by_word(self, direction: int) -> None:
        self.move_cursor(self._word_edge(direction))

    def action_to_start(self) -> None:
        self.move_cursor((0, 0))

    def action_to_end(self) -> None:
        self.move_cursor(self.document.end)

    def action_kill_word(self, direction: int, spaced: bool = False) -> None:
        self._kill(self._word_edge(direction, spaced))

    def action_kill_selection(self) -> None:
        self._kill(self.selection.start)

    def action_kill_to_start(self) -> None:
        row, column = self.cursor_location
        self._kill((row, 0) if column else self.get_cursor_left_location())

    def action_kill_to_end(self) -> None:
        row, _ = self.cursor_location
        self._kill(self.get_cursor_right_location() if self.cursor_at_end_of_line else (row, len(self.document[row])))

    @property
    def _moment(self) -> tuple[int, Location]:
        return self._edit_count, self.cursor_location

    def _kill(self, edge: Location) -> None:
        """Kills that follow each other are yanked as one."""
        cursor, goes_on = self.cursor_location, self._killed == self._moment
        edge = edge if self.selection.is_empty else self.selection.start
        if text := self.delete(cursor, edge, maintain_selection_offset=False).replaced_text:
            earlier = self._kills.pop() if goes_on else ""
            self._kills = [*self._kills[-_KILLS_KEPT:], text + earlier if edge < cursor else earlier + text]
            self._killed = self._moment

    def action_yank(self) -> None:
        if self._kills:
            start = min(self.selection)
            self.replace(self._kills[-1], *self.selection, maintain_selection_offset=False)
            self._yanked = self._moment, start

    def action_yank_earlier(self) -> None:
        if self._yanked and self._yanked[0] == self._moment:
            self._kills.insert(0, self._kills.pop())
            self.delete(self._yanked[1], self.cursor_location, maintain_selection_offset=False)
            self.action_yank()

    def action_change_case(self, case: str) -> None:
        cursor, edge = self.cursor_location, self._word_edge(1)
        if (text := self.get_text_range(cursor, edge)) and not self.chips.spans(text):
            self.replace(_CASES[case](text), cursor, edge, maintain_selection_offset=False)
