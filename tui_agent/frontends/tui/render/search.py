"""Finds text in a viewport's blocks, also where it is folded away, and says which match is shown."""

from __future__ import annotations

from bisect import bisect_left
from itertools import accumulate

from tui_agent.frontends.tui.render.blocks import Block
from tui_agent.frontends.tui.render.viewport import Place, Viewport


class Search:
    def __init__(self, viewport: Viewport) -> None:
        self.number = 0  # of the match that is shown, from 1
        self.total = 0
        self._viewport = viewport
        self._counted: dict[Block, tuple[int, str, int]] = {}  # its version, the query and its matches

    def begin(self, query: str, direction: int) -> None:
        """Shows the nearest match in that direction, counting what is in view."""
        viewport = self._viewport
        viewport.query, viewport.match = query, None
        totals = self._running_totals()
        if self.total:
            blocks = [place.block for place, _ in viewport.rows()] or [0]
            first, last = blocks[0], blocks[-1]
            self._show(totals, totals[last] if direction < 0 else (totals[first - 1] if first else 0) + 1)

    def step(self, direction: int) -> None:
        """Goes round at the ends."""
        totals = self._running_totals()
        if self.total:
            self._show(totals, self.number + direction)

    def _running_totals(self) -> list[int]:
        wanted = self._viewport.query.lower()
        totals = list(accumulate(self._count(block, wanted) for block in self._viewport.blocks)) if wanted else []
        self.total = totals[-1] if totals else 0
        return totals

    def _count(self, block: Block, wanted: str) -> int:
        """A block's text may have to come from the disk, so it is read again only if it can match."""
        version, earlier, count = self._counted.get(block, (-1, "", 0))
        if version != block.version or not (earlier == wanted or (earlier in wanted and not count)):
            count = block.source().lower().count(wanted)
            self._counted[block] = (block.version, wanted, count)
        return count

    def _show(self, totals: list[int], number: int) -> None:
        viewport = self._viewport
        self.number = (number - 1) % self.total + 1
        block = bisect_left(totals, self.number)
        before = totals[block - 1] if block else 0
        places = viewport.matches_in(block)
        if len(places) < totals[block] - before and viewport.blocks[block].set_open(True):
            places = viewport.matches_in(block)
        # Markup or wrapping can hide a match.
        viewport.match = places[min(self.number - before, len(places)) - 1] if places else Place(block)
        viewport.centre(viewport.match)
