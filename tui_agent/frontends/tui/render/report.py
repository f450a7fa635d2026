"""The app's own reports, framed so that they do not pass for the model's words."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import MARGIN, Block
from tui_agent.frontends.tui.render.lines import BLANK, Line, boxed, truncate, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.text import one_line

_WIDEST = 96
_BAR = 20


class Report(Block):
    def __init__(
        self,
        title: str,
        summary: str,
        rows: Sequence[Sequence[str]] = (),
        shares: Sequence[float] = (),
        numbers: bool = True,
    ) -> None:
        """The first row is the heading. `shares` puts a bar after each later one, and `numbers` aligns to the right."""
        self._title, self._summary, self._shares, self._numbers = title, summary, shares, numbers
        self._rows = [[one_line(cell, 400) for cell in row] for row in rows]

    def source(self) -> str:
        return "\n".join([self._title, self._summary, *map(" ".join, self._rows)])

    def lines(self, width: int) -> list[Line]:
        outer = max(12, min(width - 2, _WIDEST))
        body = wrap([Segment(self._summary)], outer - 4)
        if len(self._rows) > 1:
            body += [BLANK, *self._table(outer - 4)]
        frame = boxed([Segment(self._title, palette.key)], [], body, outer, palette.rule)
        return [BLANK, *(Line([*MARGIN, *line.segments], 2) for line in frame)]

    def _table(self, width: int) -> list[Line]:
        widths = [max(map(cell_len, column)) for column in zip(*self._rows, strict=True)]
        if self._numbers:  # the first column gives way
            widths[0] = max(6, min(widths[0], width - sum(widths[1:]) - 2 * len(widths[1:])))
        bar = min(_BAR, width - sum(widths) - 2 * len(widths))
        lines = []
        for place, row in enumerate(self._rows):
            style = palette.text if place else palette.muted
            segments = Line(truncate([Segment(row[0], style)], widths[0])).padded(widths[0])
            for cell, size in zip(row[1:], widths[1:], strict=True):
                padding = " " * (size - cell_len(cell))
                segments.append(Segment(f"  {padding}{cell}" if self._numbers else f"  {cell}{padding}", style))
            if self._shares and place and bar > 0:
                filled = round(bar * self._shares[place - 1])
                segments += [Segment(f"  {'━' * filled}", palette.accent), Segment("─" * (bar - filled), palette.rule)]
            if self._numbers:
                lines.append(Line(truncate(segments, width)))
            else:
                *start, last = segments
                lines += wrap(
                    [Segment(last.text.strip(), style)],
                    width,
                    [*start, Segment("  ")],
                    [Segment(" " * (sum(widths[:-1]) + 2 * len(widths[:-1])))],
                )
        return lines
