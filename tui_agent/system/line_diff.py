"""Compares and merges lists of lines, at a bounded cost on any file."""

from __future__ import annotations

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

MAX_ALIGNED_PAIRS = 250_000  # difflib is quadratic or worse

Change = tuple[int, int, int, int]  # old[a:b] became new[c:d]


def common_prefix_and_suffix(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two have in common at the start, and of the rest at the end."""

    def common_length(left: Sequence[str], right: Sequence[str]) -> int:
        differences = (at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
        return next(differences, min(len(left), len(right)))

    head = common_length(old, new)
    return head, common_length(old[head:][::-1], new[head:][::-1])


def line_changes(old: list[str], new: list[str], anchored: bool = False) -> Iterator[Change]:
    """With `anchored`, lines that occur once on each side are matched first, as they always are in a long file."""
    a = c = 0
    anchors = _anchors(old, new) if anchored or len(old) * len(new) > MAX_ALIGNED_PAIRS else []
    for b, d in [*anchors, (len(old), len(new))]:
        if b > a or d > c:
            for i, j, k, m in _align(old[a:b], new[c:d]):
                yield a + i, a + j, c + k, c + m
        a, c = b + 1, d + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest ordered chain of lines that occur once on each side. It cuts a long file into short stretches."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: index for index, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    pairs = [(index, places[line]) for index, line in enumerate(old) if line in places]
    tails: list[int] = []
    ranks = []
    for _, place in pairs:
        ranks.append(rank := bisect(tails, place))
        tails[rank : rank + 1] = [place]
    chain: list[tuple[int, int]] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(tails) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]


def _align(old: list[str], new: list[str]) -> Iterator[Change]:
    head, tail = common_prefix_and_suffix(old, new)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) * len(new) <= MAX_ALIGNED_PAIRS:
        import difflib

        for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield head + a, head + b, head + c, head + d
    elif len(old) == len(new):
        for same, places in groupby(range(len(old)), lambda at: old[at] == new[at]):
            if not same:
                first, *others = (head + at for at in places)
                yield first, first + len(others) + 1, first, first + len(others) + 1
    else:
        yield head, head + len(old), head, head + len(new)


class _Edit(NamedTuple):
    start: int
    end: int
    lines: list[str]
    slack: int  # how far up it could stand and mean the same, as a block that is added or removed among its like can


def _edits(old: list[str], new: list[str]) -> list[_Edit]:
    """Each stands as far down as it can, so that two comparisons with the same file agree on its place."""
    changes, edits = list(line_changes(old, new, anchored=True)), list[_Edit]()
    for (a, b, c, d), limit in zip(changes, [*(change[0] for change in changes[1:]), len(old)], strict=False):
        side, first, last = (old, a, b) if c == d else (new, c, d)
        down = up = 0
        if a == b or c == d:
            while b + down < limit and side[first + down] == side[last + down]:
                down += 1
            while a - up > (edits[-1].end if edits else 0) and side[first - up - 1] == side[last - up - 1]:
                up += 1
        edits.append(_Edit(a + down, b + down, new[c + down : d + down], up + down))
    return edits


def merge(base: list[str], ours: list[str], theirs: list[str]) -> tuple[list[str], bool]:
    """The changes of both sides, and whether that is beyond doubt. Where both changed a line, ours holds.

    Unlike git's merge it keeps changes to neighbouring lines apart, and never drops lines that `theirs` only added.
    """
    own = _edits(base, ours)
    starts, ends = [edit.start for edit in own], [edit.end for edit in own]
    edits, clean = list(own), True
    for edit in _edits(base, theirs):
        near = own[bisect(ends, edit.start - edit.slack - 1) : bisect(starts, edit.end)]
        if any(other[:3] == edit[:3] for other in near):
            continue
        across = next((other for other in near if other.start < edit.end and edit.start < other.end), None)
        if across and edit.start == edit.end:
            if (up := edit.start - across.start) <= edit.slack:
                lines = [*base[across.start : edit.start], *edit.lines][: len(edit.lines)]
                edit = _Edit(across.start, across.start, lines, edit.slack - up)
            else:
                edit, clean = edit._replace(start=across.end, end=across.end), False
        elif across:
            clean = False
            continue
        clean &= not any(other.lines and edit.start - edit.slack < other.end <= edit.start for other in near)
        edits.append(edit)
    merged, position = [], 0
    for start, end, lines, _ in sorted(edits, key=lambda edit: edit[:2]):
        merged += [*base[position:start], *lines]
        position = end
    return merged + base[position:], clean
