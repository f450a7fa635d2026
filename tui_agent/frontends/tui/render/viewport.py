"""A window onto a list of blocks. It draws only what is in view, and never needs the document's height."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tui_agent.frontends.tui.render.blocks import Block
from tui_agent.frontends.tui.render.lines import Line
from tui_agent.frontends.tui.render.palette import palette

_CACHED_BLOCKS = 400


class Place(NamedTuple):
    block: int
    line: int = 0
    column: int = 0  # in characters


class Viewport:
    def __init__(self, blocks: list[Block], follow: bool = False) -> None:
        self.blocks = blocks
        self.width = 80
        self.height = 24
        self.top: Place | None = None if follow else Place(0)  # None: it follows the end
        self.selection: tuple[Place, Place] | None = None
        self.query = ""
        self.match: Place | None = None
        self._follows = follow
        self._cache: dict[Block, tuple[tuple[int, int, int], list[Line]]] = {}

    def resize(self, width: int, height: int) -> None:
        if width != self.width:
            self.selection = None
        self.width, self.height = max(8, width), max(1, height)

    def lines_of(self, index: int) -> list[Line]:
        block = self.blocks[index]
        stamp = (self.width, block.version, palette.generation)
        cached = self._cache.pop(block, None)
        if cached is None or cached[0] != stamp:
            cached = (stamp, block.lines(self.width))
        self._cache[block] = cached
        if len(self._cache) > _CACHED_BLOCKS:
            del self._cache[next(iter(self._cache))]
        return cached[1]

    def _moved(self, place: Place, lines: int) -> Place:
        """Stops at the first line, or just after the last."""
        block, line = min(place.block, len(self.blocks)), place.line + lines
        while line < 0 and block > 0:
            block -= 1
            line += len(self.lines_of(block))
        while block < len(self.blocks) and line >= (height := len(self.lines_of(block))):
            block, line = block + 1, line - height
        return Place(block, max(0, line) if block < len(self.blocks) else 0)

    def _last_top(self) -> Place:
        return self._moved(Place(len(self.blocks)), -self.height)

    def first_place(self) -> Place:
        if self.top is None:
            return self._last_top()
        block, line, _ = self.top
        if block < len(self.blocks):  # its lines may have become fewer
            line = min(line, max(0, len(self.lines_of(block)) - 1))
        top = self._moved(Place(block, line), 0)
        return self._last_top() if self._moved(top, self.height).block == len(self.blocks) else top

    @property
    def at_end(self) -> bool:
        return self.top is None or self._moved(self.first_place(), self.height).block == len(self.blocks)

    @property
    def at_start(self) -> bool:
        return self.first_place() == self._moved(Place(0), 0)

    @property
    def percent(self) -> int:
        """How far down the last line in view is. It goes by blocks, since the document's height is never known."""
        if self.at_end:
            return 100
        block, line, _ = self._moved(self.first_place(), self.height)
        return min(99, int(100 * (block + line / len(self.lines_of(block))) / len(self.blocks)))

    def rows(self) -> list[tuple[Place, Line]]:
        rows: list[tuple[Place, Line]] = []
        block, start, _ = self.first_place()
        while len(rows) < self.height and block < len(self.blocks):
            shown = self.lines_of(block)[start : start + self.height - len(rows)]
            rows += [(Place(block, number), line) for number, line in enumerate(shown, start)]
            block, start = block + 1, 0
        return rows

    def lines(self) -> list[Line]:
        if not (self.selection or self.query):
            return [line for _, line in self.rows()]
        return [self._marked(place, line) for place, line in self.rows()]

    def scroll(self, lines: int) -> None:
        self.top = self._moved(self.first_place(), lines)
        if self._follows and self.at_end:
            self.top = None

    def page(self, direction: int) -> None:
        self.scroll(direction * max(1, self.height - 2))

    def centre(self, place: Place) -> None:
        self.top = self._moved(place, -(self.height // 2))

    def to_end(self) -> None:
        self.top = None if self._follows else self._last_top()

    def _span(self, place: Place, line: Line) -> tuple[int, int]:
        """The selected characters of a line."""
        if not self.selection:
            return 0, 0
        first, last = sorted(self.selection)
        if not first[:2] <= place[:2] <= last[:2]:
            return 0, 0
        start = max(line.lead, first.column if first[:2] == place[:2] else 0)
        return start, max(start, min(len(line.text), last.column + 1) if last[:2] == place[:2] else len(line.text))

    def _marked(self, place: Place, line: Line) -> Line:
        if self.query:
            for found in self._find(line):
                current = place._replace(column=found.start()) == self.match
                line = line.marked(*found.span(), palette.selected + (palette.warn if current else palette.text))
        start, end = self._span(place, line)
        return line.marked(start, end, palette.selected) if end > start else line

    def selected_text(self) -> str:
        if not self.selection:
            return ""
        first, last = sorted(self.selection)
        parts = []
        for block in range(first.block, min(last.block + 1, len(self.blocks))):
            for number, line in enumerate(self.lines_of(block)):
                if first[:2] <= (block, number) <= last[:2]:
                    text = line.text[slice(*self._span(Place(block, number), line))]
                    parts.append(text if line.continues else text.rstrip() + "\n")
        return "".join(parts).strip("\n")

    def matches_in(self, block: int) -> list[Place]:
        lines = enumerate(self.lines_of(block))
        return [Place(block, number, found.start()) for number, line in lines for found in self._find(line)]

    def _find(self, line: Line) -> Iterator[re.Match[str]]:
        return re.compile(re.escape(self.query), re.I).finditer(line.text, line.lead)
