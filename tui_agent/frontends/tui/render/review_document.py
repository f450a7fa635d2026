"""A review as blocks, and which file and hunk each block belongs to."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import Block, FunctionBlock, TextBlock
from tui_agent.frontends.tui.render.diff import DiffLine, DiffStyle, hunk_blocks, line_counts
from tui_agent.frontends.tui.render.lines import BLANK, Line, justify, truncate, width_of
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.protocol.values import FileDiff, Review
from tui_agent.system.text import one_line, visible

_NEAR = 10  # lines from a hunk's start, within which the cursor goes to the first added one
_LETTERS = {"added": ("A", "good"), "deleted": ("D", "bad"), "changed": ("M", "warn")}


class Where(NamedTuple):
    file: int
    hunk: int | None = None


def _shown(text: str) -> str:
    return visible(text.removesuffix("\r"))


def file_row(file: FileDiff, current: bool, width: int) -> Line:
    """A long path loses its start."""
    (letter, role), counts, name = _LETTERS[file.status], line_counts(file.added, file.removed), links.name(file.path)
    while len(name) > 2 and cell_len(name) > width - width_of(counts) - 5:
        name = f"…{name[2:]}"
    start = [Segment("▸ " if current else "  ", palette.key), Segment(f"{letter} ", getattr(palette, role))]
    return justify([*start, Segment(name, palette.key if current else None)], counts, width)


def _file_heading(file: FileDiff, place: str) -> Block:
    def draw(width: int) -> list[Line]:
        name = Segment(links.name(file.path), palette.bold + palette.shade + links.to_file(file.path))
        facts = [Segment("" if file.status == "changed" else f"  {file.status}", palette.warn), Segment("  ")]
        left = [Segment("  "), name, *facts, *line_counts(file.added, file.removed)]
        line = justify(left, [Segment(f"{place} ", palette.muted)], width)
        return [BLANK, Line(list(Segment.apply_style(line.segments, palette.shade)), 2)]

    return FunctionBlock(draw, file.path)


def _hunk_heading(words: str) -> Block:
    return FunctionBlock(lambda width: [Line(truncate([Segment("  "), Segment(words, palette.muted)], width), 2)])


class ReviewDocument:
    def __init__(self) -> None:
        self.files: tuple[FileDiff, ...] = ()
        self.notes: tuple[str, ...] = ()
        self.blocks: list[Block] = []
        self._messages: dict[tuple[tuple[str, str, int], str], str] = {}  # each comment as it went to the input
        self._places: list[Where] = []  # one for each block
        self._comments: dict[tuple[str, str, int], list[str]] = defaultdict(list)  # by path, text and line number

    def load(self, review: Review) -> list[tuple[str, str]]:
        """Returns the comments whose line has moved, as they read before and now."""
        self.files, self.notes, self.blocks, self._places = review.files, review.notes, [], []
        before = dict(self._messages)
        self._add(Where(0), *(TextBlock(note, "warn") for note in review.notes))
        if not self.files:
            self._add(Where(0), TextBlock("No changes.", "muted", gap=True))
        for place, file in enumerate(self.files):
            self._add(Where(place), _file_heading(file, f"file {place + 1} of {len(self.files)}"))
            if file.note:
                self._add(Where(place), TextBlock(file.note, "warn"))
            for number, hunk in enumerate(file.hunks):
                rows = hunk.text.removesuffix("\n").split("\n")
                sides = ([row[1:].removesuffix("\r") for row in rows if row[:1] in (sign, " ")] for sign in "-+")
                about = "only line endings differ" if next(sides) == next(sides) else ""
                style = DiffStyle(
                    file.path,
                    _shown,
                    "  ",
                    max(4, len(str(hunk.new_start + hunk.new_lines))),
                    tinted=file.status != "added" or not palette.has_backgrounds,
                )
                lines = hunk_blocks(rows, hunk.old_start, hunk.new_start, style)
                self._add(
                    Where(place, number), _hunk_heading(f"hunk {number + 1} of {len(file.hunks)}  {about}"), *lines
                )
        return [(before[key], now) for key, now in self._messages.items() if before[key] != now]

    def _add(self, where: Where, *blocks: Block) -> None:
        for block in blocks:
            comments = self._comments.get(self._key(where, block), ()) if self._comments and self.files else ()
            for words in comments:
                self._messages[self._key(where, block), words] = self._message(where, block, words)
            self.blocks += [block, *map(_comment_block, comments)]
            self._places += [where] * (1 + len(comments))

    def _key(self, where: Where, block: Block) -> tuple[str, str, int]:
        path = self.files[where.file].path
        return (path, block.sign + block.text, block.old) if isinstance(block, DiffLine) else (path, block.source(), -1)

    def where(self, block: int) -> Where:
        return self._places[min(block, len(self._places) - 1)]

    def start_of(self, block: int) -> int:
        """The heading of its hunk, or of its file if that hunk is the first."""
        file, hunk = self.where(block)
        return self._places.index(Where(file, hunk or None))

    def first_change(self, file: int, hunk: int = 0) -> int:
        if not self.files:
            return 0
        file = min(file, len(self.files) - 1)
        if not (hunks := len(self.files[file].hunks)):
            return max(at for at, where in enumerate(self._places) if where == Where(file))
        start = self._places.index(Where(file, min(hunk, hunks - 1)))
        lines = {
            at: block.sign
            for at, block in enumerate(self.blocks[start : start + _NEAR], start)
            if isinstance(block, DiffLine) and self._places[at] == self._places[start]
        }
        return next((at for wanted in "+-" for at, sign in lines.items() if sign == wanted), start)

    def next_hunk(self, block: int, step: int) -> int:
        """A file without hunks counts as one. It stops at the ends."""
        stops = [(place, hunk) for place, file in enumerate(self.files) for hunk in range(max(1, len(file.hunks)))]
        if not stops:
            return 0
        file, hunk = self.where(block)
        above_its_first = hunk is None and self.files[file].hunks and step > 0
        at = stops.index((file, hunk or 0)) + (0 if above_its_first else step)
        return self.first_change(*stops[max(0, min(at, len(stops) - 1))])

    def nearest(self, path: str, hunk: int) -> int:
        """For after a reload, in which that hunk or file may be gone."""
        file = next((place for place, file in enumerate(self.files) if file.path >= path), len(self.files))
        return self.first_change(file, hunk if file < len(self.files) and self.files[file].path == path else 0)

    def add_comment(self, block: int, words: str) -> str:
        """Shows it under the block, and returns it as a line for the model."""
        where = self.where(block)
        near = range(block, self._places.index(where) - 1, -1)
        line = next((self.blocks[at] for at in near if isinstance(self.blocks[at], DiffLine)), None)
        self._comments[key := self._key(where, line or self.blocks[block])].append(words)
        self.blocks.insert(block + 1, _comment_block(words))
        self._places.insert(block + 1, where)
        self._messages[key, words] = message = self._message(where, line, words)
        return message

    def _message(self, where: Where, line: Block | None, words: str) -> str:
        file = self.files[where.file]
        place = links.name(file.path)
        if isinstance(line, DiffLine):
            quoted = "" if file.secret else re.sub(" @.*", " …", one_line(line.text, 100))  # it would attach a file
            about = " ".join(filter(None, ("the removed line" if line.sign == "-" else "", quoted and f"`{quoted}`")))
            place += f":{max(1, line.new)}" + (f" ({about})" if about else "")
        elif where.hunk is not None:
            place += f":{max(1, file.hunks[where.hunk].new_start)}"
        return f"- {place}: {words}"


def _comment_block(words: str) -> Block:
    return TextBlock(words, "violet", "       ✎ ")
