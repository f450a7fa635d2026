"""Draws tasks, jobs and schedules: framed panels beside the transcript, or a strip above the input."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len
from rich.segment import Segment

from tui_agent.frontends.tui.render.colours import in_colour
from tui_agent.frontends.tui.render.lines import Line, boxed, gap, justify, truncate, width_of
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.text import one_line, plain

_LOOKS = {
    "running": ("●", "accent"),
    "completed": ("✓", "good"),
    "had calls denied": ("!", "warn"),
    "failed": ("✗", "bad"),
    "stopped": ("■", "warn"),
    "scheduled": ("◷", "violet"),
}
_FRAME_ROWS = 3  # the frame and the name
_MOST_ROWS = {"failed": 8, "completed": 3, "stopped": 3}  # of output, once nothing of it is alive


class Panel(NamedTuple):
    kind: Literal["task", "terminal", "job", "schedule"]
    id: str
    status: str
    text: str  # its name or prompt
    facts: str  # time and exit code
    tail: Callable[[], str]  # asked only of panels whose output is in view
    is_alive: bool = False
    alert: str = ""  # what the user should know: "waiting for input"
    is_urgent: bool = False  # that alert
    full_screen: bool = False  # its first rows say more than its last
    address: str = ""  # of its server
    is_reachable: bool = True  # that server, from a browser


class PanelLine(Line):
    """A click on it opens its panel."""

    __slots__ = ("panel_id",)

    def __init__(self, line: Line, panel: Panel) -> None:
        super().__init__(line.segments, line.lead)
        self.panel_id = panel.id


def title(panel: Panel, selected: bool = False) -> list[Segment]:
    mark, role = _LOOKS[panel.status]
    style = getattr(palette, role)
    name = Segment(panel.id, palette.bold + palette.selected if selected else palette.bold)
    return [Segment(f"{mark} ", style), name, Segment(f" {panel.status}", style)]


def _name(panel: Panel, width: int) -> Segment:
    """Commands that begin alike differ at their end, so it is the middle that gives way."""
    text, end = one_line(panel.text, 400), width * 3 // 5
    if panel.kind != "job" and cell_len(text) > width > 8:
        text = f"{text[: width - end - 1]}…{text[-end:]}"
    return Segment(text)


def _notes(panel: Panel) -> list[Segment]:
    if panel.alert:
        return [Segment(panel.alert, palette.warn + palette.bold if panel.is_urgent else palette.teal)]
    if not panel.is_reachable:
        return [Segment(f"{panel.address} (sandboxed)", palette.muted)] if panel.address else []
    return [Segment(panel.address, palette.accent + links.to_address(panel.address))] if panel.address else []


def _tails(panels: Sequence[Panel], rows: int, width: int, margin: str = "") -> list[list[Line]]:
    """The last lines of each. They take turns at the rows, the failed and the running first."""
    written = [_written(panel, rows) if rows > 0 else [] for panel in panels]
    wanted = [
        min(len(lines), rows if panel.is_alive else _MOST_ROWS.get(panel.status, rows))
        for panel, lines in zip(panels, written, strict=True)
    ]
    is_minor = [not (panel.is_alive or panel.status == "failed") for panel in panels]
    turns = sorted((turn, is_minor[place], place) for place, count in enumerate(wanted) for turn in range(count))
    given = [place for _, _, place in turns[: max(0, rows)]]
    return [
        [
            _row(row, width, margin)
            for row in (lines if panels[place].full_screen else lines[len(lines) - given.count(place) :])[
                : given.count(place)
            ]
        ]
        for place, lines in enumerate(written)
    ]


def _written(panel: Panel, most: int) -> list[str]:
    """Its last lines that are not blank; of a full screen, all."""
    lines = (row for row in reversed(panel.tail().rstrip().split("\n")[-200:]) if plain(row).strip(" ~"))
    return list(itertools.islice(lines, None if panel.full_screen else most))[::-1]


def _row(text: str, width: int, margin: str) -> Line:
    line = Line([Segment(margin), *in_colour(text[: 40 * width], palette.muted)])
    return Line(line.padded(width) if cell_len(line.text.rstrip()) <= width else truncate(line.segments, width))


def _window(panels: Sequence[Panel], rows: int, selected: str | None) -> list[Panel]:
    """As many as have room: those around the selected one, else the failed, the running and the latest."""
    if len(panels) <= rows:
        return list(panels)
    room = max(1, rows - 1)
    place = next((place for place, panel in enumerate(panels) if panel.id == selected), None)
    if place is not None:
        start = max(0, min(place - room // 2, len(panels) - room))
        return list(panels[start : start + room])
    ranked = sorted(panels, key=lambda panel: (panel.is_urgent, panel.status == "failed", panel.is_alive))
    return [panel for panel in panels if panel in ranked[-room:]]


def _owned(lines: Iterable[Line], panel: Panel) -> list[Line]:
    return [PanelLine(line, panel) for line in lines]


def strip(panels: Sequence[Panel], width: int, height: int, selected: str | None) -> list[Line]:
    """A line for each, and under it as much output as there is room for."""
    shown = _window(panels, height, selected)
    lines = []
    for panel, tail in zip(shown, _tails(shown, height - len(panels), width, "   "), strict=True):
        left, notes = [Segment(" "), *title(panel, panel.id == selected), Segment("  ")], _notes(panel)
        right = (
            notes
            if notes and width < 80
            else [*notes, Segment(f"{' · ' if notes else ''}{panel.facts}", palette.muted)]
        )
        name = _name(panel, width - width_of(left) - width_of(right) - 2)
        lines += _owned([justify([*left, name], [*right, Segment(" ")], width, width - width_of(left)), *tail], panel)
    if len(shown) < len(panels):
        failed = sum(panel.status == "failed" and panel not in shown for panel in panels)
        more = Segment(f"   and {len(panels) - len(shown)} more", palette.muted)
        lines.append(Line([more, Segment(f" ({failed} failed)" if failed else "", palette.bad)]))
    return lines


def summary(panels: Sequence[Panel], width: int) -> Line:
    """All in one line, for when a card needs the room."""
    shown = _window(panels, max(2, (width - 10) // 22), None)
    segments = [segment for panel in shown for segment in (Segment("  "), *title(panel))]
    more = f"  and {len(panels) - len(shown)} more" if len(shown) < len(panels) else ""
    return Line(truncate([*segments, Segment(more, palette.muted)], width))


def column(panels: Sequence[Panel], width: int, height: int, selected: str | None) -> list[Line]:
    spare = height - _FRAME_ROWS * len(panels)
    if spare < sum(panel.is_alive for panel in panels):
        return strip(panels, width, height, selected)
    lines = []
    tails = _tails(panels, spare, width - 4)
    spare -= sum(map(len, tails))
    for panel, tail in zip(panels, tails, strict=True):
        frame = palette.accent if panel.id == selected else palette.rule
        blank = gap(panel.is_alive and not tail and spare > 0)  # so that its first line moves nothing
        spare -= len(blank)
        body = [Line(truncate([_name(panel, width - 4)], width - 4)), *tail, *blank]
        head, facts = title(panel, panel.id == selected), [Segment(panel.facts, palette.muted)]
        lines += _owned(boxed(head, facts, body, width, frame, _notes(panel)), panel)
    return lines
