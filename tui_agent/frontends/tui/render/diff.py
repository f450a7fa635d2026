"""Diffs, a block for each line, highlighted and with the changed words marked."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import LONGEST_LINE, Block, TextBlock
from tui_agent.frontends.tui.render.code import highlight
from tui_agent.frontends.tui.render.lines import Line, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.regex import regex
from tui_agent.system.text import plain

_HUNK = regex(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_WORD = regex(r"\w+|\s+|.")
_LONGEST_COMPARED = 500  # characters in a line whose changed words are marked
_ALIKE = 0.5  # the share of the shorter line that both must have; below it, marks would be noise


class DiffStyle(NamedTuple):
    path: str = ""  # it tells the language
    sanitize: Callable[[str], str] = plain
    margin: str = ""
    digits: int = 4
    tinted: bool = True  # not for a new file, which would be a wall of green


class DiffLine(Block):
    def __init__(self, sign: str, old: int, new: int, text: str, style: DiffStyle) -> None:
        """`old` and `new` are its line numbers, or for the side that lacks it those of the next line."""
        self.sign, self.old, self.new, self.text = sign, old, new, text
        self.continued = False  # it is a later part of a very long line
        self.counterparts: Sequence[DiffLine] = ()  # the lines that it may have replaced, or been replaced by
        self._style = style

    def source(self) -> str:
        return self.text

    def _shown(self) -> str:
        return self._style.sanitize(self.text).expandtabs(4)

    def lines(self, width: int) -> list[Line]:
        text, style = self._shown(), self._style
        fill, word, colour = {
            "+": (palette.added, palette.added_word, palette.good),
            "-": (palette.removed, palette.removed_word, palette.bad),
        }.get(self.sign, (palette.text, palette.text, palette.muted))
        fill = fill if style.tinted else palette.text
        language = f"/{style.path}" if palette.has_backgrounds or not fill else ""
        line = Line(list(Segment.apply_style(highlight(text, language), fill)))
        for start, end in changed_words(text, [other._shown() for other in self.counterparts]):
            line = line.marked(start, end, word)
        number = self.old if self.sign == "-" else self.new
        first = [Segment(style.margin), Segment(f"{number:>{style.digits}} {self.sign} ", colour + fill)]
        rest = [first[0], Segment("↪ ".rjust(len(first[1].text)), palette.muted + fill)]
        return wrap(line.segments, width, rest if self.continued else first, rest, at_spaces=False, fill=fill)


def changed_words(text: str, counterparts: Iterable[str]) -> list[tuple[int, int]]:
    """The stretches of `text` that its most similar counterpart lacks."""
    others = [other for other in counterparts if len(other) <= _LONGEST_COMPARED]
    if not others or len(text) > _LONGEST_COMPARED:
        return []
    from difflib import SequenceMatcher

    words = _WORD.findall(text)
    edges = [0, *itertools.accumulate(map(len, words))]

    def compare(other: str) -> tuple[float, list[tuple[int, int]]]:
        opcodes = SequenceMatcher(None, words, _WORD.findall(other), autojunk=False).get_opcodes()
        common = sum(len("".join(words[a:b]).strip()) for tag, a, b, _, _ in opcodes if tag == "equal")
        changed = [(edges[a], edges[b]) for tag, a, b, _, _ in opcodes if tag != "equal" and b > a]
        return common / max(1, min(len(text.strip()), len(other.strip()))), changed

    likeness, changed = max(map(compare, others), key=lambda result: result[0])
    joined: list[tuple[int, int]] = []
    for start, end in changed if likeness >= _ALIKE else ():
        if joined and not text[joined[-1][1] : start].strip():
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def hunk_blocks(rows: Iterable[str], old: int, new: int, style: DiffStyle) -> list[Block]:
    """`rows` are those under a hunk's header, and `old` and `new` the numbers of its first line."""
    blocks: list[Block] = []
    removed: list[DiffLine] = []
    added: list[DiffLine] = []
    for row in rows:
        if (sign := row[:1] or " ") == "\\":
            blocks.append(TextBlock("(no line break at the end)", "muted", style.margin + " " * (style.digits + 3)))
            continue
        if sign == " " or (sign == "-" and added):
            _pair(removed, added)
            removed, added = [], []
        for start in range(1, max(2, len(row)), LONGEST_LINE):
            blocks.append(line := DiffLine(sign, old, new, row[start : start + LONGEST_LINE], style))
            line.continued = start > 1
        if sign != " ":
            (added if sign == "+" else removed).append(line)
        old, new = old + (sign != "+"), new + (sign != "-")
    _pair(removed, added)
    return blocks


def _pair(removed: list[DiffLine], added: list[DiffLine]) -> None:
    reach = min(3, abs(len(removed) - len(added)))
    for lines, others in (removed, added), (added, removed):
        for place, line in enumerate(lines if others else ()):
            line.counterparts = others[max(0, place - reach) : place + reach + 1]


def _hunk_rows(rows: Iterator[str], left: int) -> Iterator[str]:
    """`left` counts the lines of both sides."""
    while left > 0 and (row := next(rows, None)) is not None:
        left -= {"+": 1, "-": 1, "\\": 0}.get(row[:1], 2)
        yield row


def diff_blocks(diff: str, sanitize: Callable[[str], str] = plain, margin: str = "", names: bool = True) -> list[Block]:
    """A unified diff of one file or many, with line numbers. `names` puts each file's name above it."""
    blocks: list[Block] = []
    name, hunks = "", 0
    headed = False  # git begins each file with a header, even one that has no hunk
    rows = iter(diff.removesuffix("\n").split("\n"))
    for row in rows:
        if hunk := _HUNK.match(row):
            old, old_count, new, new_count = (int(number or 1) for number in hunk.groups())
            if hunks:
                blocks.append(TextBlock("   ⋯", "muted", margin))
            elif names and not headed:
                blocks.append(TextBlock(sanitize(name), "bold", margin))
            style = DiffStyle(
                name,
                sanitize,
                margin,
                digits=max(4, len(str(new + new_count))),
                tinted=old > 0 or not palette.has_backgrounds,
            )
            blocks += hunk_blocks(_hunk_rows(rows, old_count + new_count), old, new, style)
            hunks += 1
        elif row.startswith(("--- ", "+++ ")):
            name, hunks = name if row[4:] == "/dev/null" else re.sub("^[ab]/", "", row[4:]).rstrip("\t"), 0
        elif row.startswith("diff --git"):
            both = row.removeprefix("diff --git ")  # the same name twice, as renames are not detected
            title = re.sub('^("?)b/', r"\1", both[len(both) // 2 + 1 :])
            blocks.append(TextBlock(sanitize(title) if names else "", "bold", margin, gap=bool(blocks)))
            headed = True
        elif row.startswith("\\"):
            blocks += hunk_blocks([row], 0, 0, DiffStyle(margin=margin))
        elif not row.startswith("index "):
            blocks.append(TextBlock(sanitize(row[:LONGEST_LINE]), "muted", margin))
    return blocks


def with_less_context(blocks: Sequence[Block], context: int) -> list[Block]:
    """Drops unchanged lines from the two ends of each hunk, until at most `context` are left."""

    def is_unchanged(block: Block) -> bool:
        return isinstance(block, DiffLine) and block.sign == " "

    runs = [(unchanged, list(run)) for unchanged, run in itertools.groupby(blocks, is_unchanged)]
    kept: list[Block] = []
    for place, (unchanged, run) in enumerate(runs):
        after_change = place > 0 and isinstance(runs[place - 1][1][-1], DiffLine)
        before_change = place + 1 < len(runs) and isinstance(runs[place + 1][1][0], DiffLine)
        if unchanged and after_change != before_change:
            outward = (run if after_change else run[::-1])[:context]
            while outward and not outward[-1].source().strip():
                outward.pop()
            run = outward if after_change else outward[::-1]
        kept += run
    return kept


def line_counts(added: int, removed: int) -> list[Segment]:
    return [Segment(f"+{added}", palette.good), Segment(" "), Segment(f"-{removed}", palette.bad)]
