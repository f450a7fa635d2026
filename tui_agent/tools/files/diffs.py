"""Unified diffs, and the text nearest to a failed match, at a bounded cost on any file."""

from __future__ import annotations

import difflib
import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

from tui_agent.system.line_diff import Change, line_changes
from tui_agent.tools.files.document import split_lines

CONTEXT_LINES = 3
MAX_EXCERPT_LINES = 30
MAX_EXCERPT_COLUMNS = 300


def unified_diff(name: str, before: str | None, after: str) -> tuple[str, str]:
    """The diff, and its size as "+3 -1". `before` is None for a new file."""
    old, new = split_lines(before or ""), split_lines(after)
    hunks: list[list[Change]] = []
    added = removed = 0
    for change in line_changes(old, new):
        if not hunks or change[0] - hunks[-1][-1][1] > 2 * CONTEXT_LINES:
            hunks.append([])
        hunks[-1].append(change)
        removed += change[1] - change[0]
        added += change[3] - change[2]
    name = name.replace("\n", "\\n").lstrip("/")
    lines = ["--- /dev/null\n" if before is None else f"--- a/{name}\n", f"+++ b/{name}\n"]
    for hunk in hunks:
        lines += _hunk(old, new, hunk)
    text = "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)
    return text, f"+{added} -{removed}"


def _hunk(old: list[str], new: list[str], changes: list[Change]) -> Iterator[str]:
    def extent(start: int, end: int) -> str:
        return f"{start + 1 if end > start else start},{end - start}"

    (first, _, new_first, _), (_, last, _, new_last) = changes[0], changes[-1]
    lead, trail = min(CONTEXT_LINES, first), min(CONTEXT_LINES, len(old) - last)
    yield f"@@ -{extent(first - lead, last + trail)} +{extent(new_first - lead, new_last + trail)} @@\n"
    position = first - lead
    for a, b, c, d in changes:
        for sign, lines in (" ", old[position:a]), ("-", old[a:b]), ("+", new[c:d]):
            yield from (sign + line for line in lines)
        position = b
    yield from (" " + line for line in old[last : last + trail])


def _numbered(lines: Sequence[str], indexes: Sequence[int]) -> str:
    return "\n".join(f"{index + 1}\t{lines[index][:MAX_EXCERPT_COLUMNS]}" for index in indexes[:MAX_EXCERPT_LINES])


def match_excerpts(text: str, starts: Sequence[int]) -> str:
    """The first few matches, each with a line on either side."""
    lines = text.split("\n")
    places = dict.fromkeys(text.count("\n", 0, start) for start in starts[:6])
    return "\n--\n".join(_numbered(lines, range(max(0, at - 1), min(len(lines), at + 2))) for at in places)


def closest_excerpt(text: str, wanted: str) -> str:
    """The lines of `text` that most resemble `wanted`."""
    lines, sought = text.removesuffix("\n").split("\n"), wanted.split("\n")
    offsets = {"".join(line.split()): offset for offset, line in enumerate(sought) if line.strip()}
    votes: Counter[int] = Counter()
    for index, line in enumerate(lines):
        if (key := "".join(line.split())) in offsets:
            votes[index - offsets[key]] += len(key)
    if votes and max(votes.values()) > 3:  # a lone brace says nothing
        start = votes.most_common(1)[0][0]
    else:
        longest = max(sought, key=len)
        start = _most_similar_line(lines, longest.strip()[:MAX_EXCERPT_COLUMNS]) - sought.index(longest)
    return _numbered(lines, range(max(0, start - 1), min(len(lines), start + len(sought) + 1)))


def _most_similar_line(lines: list[str], wanted: str) -> int:
    pieces = [wanted[at : at + 3] for at in range(0, min(len(wanted), 40), 2)]
    likely = heapq.nlargest(50, range(min(len(lines), 100_000)), lambda at: sum(part in lines[at] for part in pieces))
    return max(likely, key=lambda at: difflib.SequenceMatcher(None, lines[at][:MAX_EXCERPT_COLUMNS], wanted).ratio())
