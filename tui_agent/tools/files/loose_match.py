"""Places an edit whose quote is right except for indentation, trailing space or pasted line numbers."""

from __future__ import annotations

import difflib
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tui_agent.system.line_diff import line_changes
from tui_agent.system.regex import regex

_BLANKS = " \t"
_LINE_NUMBER = regex(r" *(\d+)(?:\t|→| ?[:|] ?|$)")
_MOST_COMPARED = 20  # lines of the quote among which a new line seeks the one that it rewords


class LooseMatch(NamedTuple):
    start: int
    old: str  # as the file has it
    new: str  # in the file's indentation; the same as `old` if that cannot be told
    ignored: str  # what was wrong with the quote


def loose_matches(text: str, old: str, new: str) -> list[LooseMatch]:
    """At most two, which is enough to tell that there is no single place. Whole lines must match."""
    lines, quoted, wanted = text.split("\n"), old.split("\n"), new.split("\n")
    found = _matches(lines, quoted, wanted, "indentation and trailing space")
    if found or not (numbers := _line_numbers(quoted)):
        return found
    near = range(numbers[0] - len(wanted), numbers[-1] + len(wanted) + 1)
    found = _matches(lines, _without_numbers(quoted, near), _without_numbers(wanted, near), "line numbers")
    # An earlier edit may have moved the lines. But one number alone could be content, so it must be the right one.
    return [match for match in found if numbers[1:] or text.count("\n", 0, match.start) + 1 == numbers[0]]


def _line_numbers(lines: Sequence[str]) -> list[int]:
    """If every line is numbered, and they count up."""
    found = [_LINE_NUMBER.match(line[:40]) for line in (lines if lines[-1] else lines[:-1])]
    numbers = [int(each[1]) for each in found if each]
    return numbers if numbers and numbers == list(range(numbers[0], numbers[0] + len(found))) else []


def _without_numbers(lines: Sequence[str], numbers: range) -> list[str]:
    found = [_LINE_NUMBER.match(line[:40]) for line in lines]
    return [line[at.end() :] if at and int(at[1]) in numbers else line for line, at in zip(lines, found, strict=True)]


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
        revised = _reindented(wanted, quoted, actual, lines)
        if not wanted and first + len(actual) < len(lines):  # whole lines are deleted
            old += "\n"
        matches.append(LooseMatch(start, old, old if revised is None else "\n".join(revised), ignored))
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


def _reindented(wanted: list[str], quoted: list[str], actual: list[str], lines: list[str]) -> list[str] | None:
    """A line that stays or is reworded keeps its place. Any other is indented as the model's lines of its level are."""
    pairs = [(_indent(theirs), _indent(ours)) for theirs, ours in zip(quoted, actual, strict=True) if theirs.strip()]
    sources = _sources(wanted, quoted)
    kept = {place: actual[source] for place, source in sources.items() if wanted[place] == quoted[source]}
    if all(theirs == ours for theirs, ours in pairs):
        return [kept.get(place, line) for place, line in enumerate(wanted)]
    if "\n".join(["", *wanted, ""]) in "\n".join(["", *lines, ""]) and wanted:
        return None  # the edit has been made already, and this is another place
    if any(theirs for theirs, _ in pairs[1:]) and not pairs[0][0] and all(a == b for a, b in pairs[1:]):
        start = [pairs[0][1] + line for line in wanted[:1]]  # the quote began after its first line's indentation
        return [kept.get(place, line) for place, line in enumerate([*start, *wanted[1:]])]
    levels = dict(reversed(pairs))
    unclear = {theirs for theirs, ours in pairs if levels[theirs] != ours}
    has_meaning = any(line.rstrip().endswith(":") for line in lines)  # as indentation has in Python and YAML
    model_unit, file_unit = _unit(quoted, wanted), _unit(lines)
    result = []
    for place, line in enumerate(wanted):
        indent, source = _indent(line), sources.get(place)
        if source is not None and line.strip() and _indent(quoted[source]) == indent:
            levels[indent] = _indent(actual[source])
        elif line.strip() and unclear and has_meaning:
            return None
        elif indent not in levels:
            nearest = min(levels, key=lambda known: (abs(_width(known) - _width(indent)), -_width(known)))
            levels[indent] = _shifted(levels[nearest], _width(indent) - _width(nearest), model_unit, file_unit)
        result.append(kept.get(place, levels[indent] + line.lstrip(_BLANKS) if line.strip() else ""))
    return result


def _sources(wanted: list[str], quoted: list[str]) -> dict[int, int]:
    """By the place of each new line, that of the quoted line which it repeats or rewords."""
    old, new = ([line.strip(_BLANKS) for line in each] for each in (quoted, wanted))
    sources: dict[int, int] = {}
    old_end = new_end = 0
    for old_start, old_stop, new_start, new_stop in [*line_changes(old, new), (len(old), len(old), len(new), len(new))]:
        sources |= zip(range(new_end, new_start), range(old_end, old_start), strict=True)
        old_end, new_end = old_stop, new_stop
        one_for_one = old_stop - old_start == new_stop - new_start < len(new)
        for place in range(new_start, new_stop):
            candidates = range(old_start, min(old_stop, old_start + _MOST_COMPARED))
            source = next((each for each in candidates if one_for_one or _alike(old[each], new[place])), None)
            if source is not None:
                sources[place], old_start = source, source + 1
    return sources


def _alike(one: str, other: str) -> bool:
    return difflib.SequenceMatcher(None, one[:200], other[:200]).ratio() >= 0.5


def _width(indent: str) -> int:
    return len(indent.expandtabs(4))


def _shifted(indent: str, columns: int, model_unit: str, file_unit: str) -> str:
    steps, rest = divmod(columns, _width(model_unit) or 4)
    unit = file_unit or model_unit
    if rest or not unit:  # aligned with something, and not on a level
        unit, steps = " ", columns
    return indent + unit * steps if steps > 0 else indent[: max(0, len(indent) + len(unit) * steps)]
