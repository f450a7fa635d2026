"""Places an edit whose quote is right except for indentation, trailing space or pasted line numbers."""

from __future__ import annotations

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_BLANKS = " \t"
_LINE_NUMBER = re.compile(r" *(\d+)(?:\t|→| ?[:|] ?|$)")
_LOOK_AHEAD = 20  # lines of the quote among which a new line seeks the one that it replaces


class LooseMatch(NamedTuple):
    start: int
    old: str  # as the file has it
    new: str  # in the file's indentation
    ignored: str  # what was wrong with the quote


def loose_matches(text: str, old: str, new: str) -> list[LooseMatch]:
    """At most two, which is enough to tell that there is no single place. Whole lines must match."""
    lines, quoted, wanted = text.split("\n"), old.split("\n"), new.split("\n")
    found = _matches(lines, quoted, wanted, "indentation and trailing space")
    if not found and (first := _first_line_number(quoted)) is not None:
        if (numbered := _LINE_NUMBER.match(wanted[0])) and int(numbered[1]) == first:
            wanted = _without_numbers(wanted)
        found = _matches(lines, _without_numbers(quoted), wanted, "line numbers")
    return found


def _first_line_number(lines: Sequence[str]) -> int | None:
    """If every line is numbered, and they count up."""
    found = [_LINE_NUMBER.match(line[:40]) for line in (lines if lines[-1] else lines[:-1])]
    numbers = [int(each[1]) for each in found if each]
    counts_up = numbers and numbers == list(range(numbers[0], numbers[0] + len(found)))
    return numbers[0] if counts_up else None


def _without_numbers(lines: Sequence[str]) -> list[str]:
    return [line[found.end() :] if (found := _LINE_NUMBER.match(line)) else line for line in lines]


def _matches(lines: list[str], quoted: list[str], wanted: list[str], ignored: str) -> list[LooseMatch]:
    quoted, wanted = list(quoted), list(wanted)
    for end in (0, -1):  # blank lines around the quote only place it
        while quoted and not quoted[end].strip(_BLANKS):
            del quoted[end]
            if wanted and not wanted[end].strip(_BLANKS):
                del wanted[end]
    if not quoted:
        return []
    haystack, needle = ("\n" + "".join(f"{line.strip(_BLANKS)}\n" for line in each) for each in (lines, quoted))
    matches: list[LooseMatch] = []
    at = -1
    while len(matches) < 2 and (at := haystack.find(needle, at + 1)) >= 0:
        first = haystack.count("\n", 0, at)
        actual = lines[first : first + len(quoted)]
        start, old = sum(map(len, lines[:first])) + first, "\n".join(actual)
        if not wanted and first + len(actual) < len(lines):  # whole lines are deleted
            old += "\n"
        matches.append(LooseMatch(start, old, "\n".join(_reindented(wanted, quoted, actual, _unit(lines))), ignored))
    return matches


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(_BLANKS))]


def _unit(*texts: Sequence[str]) -> str:
    """The usual step from one level to the next; empty if there is none."""
    steps: Counter[str] = Counter()
    for lines in texts:
        indents = [_indent(line) for line in lines[:5000] if line.strip()]
        steps.update(b[len(a) :] for a, b in itertools.pairwise(indents) if b != a and b.startswith(a))
    return next((step for step, _ in steps.most_common() if step in ("\t", "  ", "    ")), "")


def _reindented(wanted: list[str], quoted: list[str], actual: list[str], file_unit: str) -> list[str]:
    """A line that stays or is reworded keeps its place. Any other is indented as the model's lines of its level are."""
    pairs = [(theirs, ours) for theirs, ours in zip(quoted, actual, strict=True) if theirs.strip()]
    levels = {_indent(theirs): _indent(ours) for theirs, ours in reversed(pairs)}
    model_unit = _unit(quoted, wanted)
    result = []
    for line in wanted:
        indent, words = _indent(line), line.strip(_BLANKS)
        if not words:
            result.append("")
            continue
        if (place := _replaced_by(line, pairs[:_LOOK_AHEAD], wanted)) is not None:
            ours, pairs = pairs[place][1], pairs[place + 1 :]
            levels[indent] = _indent(ours)
            if ours.strip(_BLANKS) == words:
                result.append(ours)
                continue
        if indent not in levels:
            nearest = min(levels, key=lambda known: (abs(_width(known) - _width(indent)), -_width(known)))
            levels[indent] = _shifted(levels[nearest], _width(indent) - _width(nearest), model_unit, file_unit)
        result.append(levels[indent] + line.lstrip(_BLANKS))
    return result


def _replaced_by(line: str, pairs: list[tuple[str, str]], wanted: list[str]) -> int | None:
    """The index of the quoted line that `line` repeats, or else rewords."""
    level = [(place, theirs) for place, (theirs, _) in enumerate(pairs) if _indent(theirs) == _indent(line)]
    for place, theirs in level:
        if theirs.strip() == line.strip():
            return place
    for place, theirs in level[:1]:
        alike = difflib.SequenceMatcher(None, theirs.strip()[:200], line.strip()[:200]).ratio() >= 0.5
        if alike and theirs not in wanted:
            return place
    return None


def _width(indent: str) -> int:
    return len(indent.expandtabs(4))


def _shifted(indent: str, columns: int, model_unit: str, file_unit: str) -> str:
    steps, rest = divmod(columns, _width(model_unit) or 4)
    unit = file_unit or model_unit
    if rest or not unit:  # aligned with something, and not on a level
        unit, steps = " ", columns
    return indent + unit * steps if steps > 0 else indent[: max(0, len(indent) + len(unit) * steps)]
