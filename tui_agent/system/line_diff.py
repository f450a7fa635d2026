"""Compares and merges lists of lines, at a bounded cost on any file."""

from __future__ import annotations

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

MAX_ALIGNED_PAIRS = 250_000  # difflib is quadratic or worse

Change = tuple[int, int, int, int]  # old[a:b] became new[c:d]


def common_prefix_and_suffix(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two have in common at the start, and of the rest at the end."""

    def common_length(left: Sequence[str], right: Sequence[str]) -> int:
        differences = (at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
        return next(differences, min(len(left), len(right)))

    head = common_length(old, new)
    return head, common_length(old[head:][::-1], new[head:][::-1])


def line_changes(old: list[str], new: list[str]) -> Iterator[Change]:
    a = c = 0
    for b, d in [*_anchors(old, new), (len(old), len(new))]:
        if b > a or d > c:
            for i, j, k, m in _align(old[a:b], new[c:d]):
                yield a + i, a + j, c + k, c + m
        a, c = b + 1, d + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest ordered chain of lines that occur once on each side. It cuts a long file into short stretches."""
    if len(old) * len(new) <= MAX_ALIGNED_PAIRS:
        return []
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


def merge(base: list[str], ours: list[str], theirs: list[str]) -> tuple[list[str], bool]:
    """The changes of both sides, and whether none overlapped. Where they do, ours holds.

    Unlike git's merge it keeps changes to neighbouring lines apart.
    """
    own = [(a, b, ours[c:d]) for a, b, c, d in line_changes(base, ours)]
    ends = [b for _, b, _ in own]
    changes, clean = list(own), True
    for a, b, c, d in line_changes(base, theirs):
        near = own[bisect(ends, a - 1) : bisect(ends, b) + 1]
        if (a, b, theirs[c:d]) in near:
            continue
        if any(start < b and a < end for start, end, _ in near):
            clean = False
        else:
            changes.append((a, b, theirs[c:d]))
    merged, position = [], 0
    for a, b, lines in sorted(changes, key=lambda change: change[:2]):
        merged += [*base[position:a], *lines]
        position = b
    return merged + base[position:], clean
