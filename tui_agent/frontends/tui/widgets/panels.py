"""Draws tasks, jobs and schedules: framed panels beside the transcript, or a strip above the input."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from rich.segment import Segment

from tui_agent.frontends.tui.render.lines import Line, boxed, gap, justify, truncate
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.text import one_line

_LOOKS = {
    "running": ("●", "accent"),
    "completed": ("✓", "good"),
    "failed": ("✗", "bad"),
    "stopped": ("■", "warn"),
    "scheduled": ("◷", "violet"),
}
_FRAME_ROWS = 3  # the frame and the command
_MOST_TAIL_ROWS = 10
_ENDED_TAIL_ROWS = 3


class Panel(NamedTuple):
    kind: Literal["task", "job", "schedule"]
    id: str
    status: str
    text: str  # its command or prompt
    facts: str  # time and exit code
    tail: Callable[[], str]  # asked only of panels whose output is in view


def _title(panel: Panel, selected: bool) -> list[Segment]:
    mark, role = _LOOKS[panel.status]
    style = getattr(palette, role)
    name = Segment(panel.id, palette.bold + palette.selected if selected else palette.bold)
    return [Segment(f"{mark} ", style), name, Segment(f" {panel.status}", style)]


def _tail(panel: Panel, rows: int, width: int, margin: str = "") -> list[Line]:
    text = panel.tail().rstrip() if rows > 0 else ""
    last = text.split("\n")[-rows:] if text else []
    return [Line(truncate([Segment(margin + row[:width].expandtabs(4), palette.muted)], width)) for row in last]


def _window(panels: Sequence[Panel], rows: int, selected: str | None) -> list[Panel]:
    """As many as have room: those around the selected one, else the running and the latest."""
    if len(panels) <= rows:
        return list(panels)
    room = max(1, rows - 1)
    place = next((place for place, panel in enumerate(panels) if panel.id == selected), None)
    if place is not None:
        start = max(0, min(place - room // 2, len(panels) - room))
        return list(panels[start : start + room])
    kept = sorted(range(len(panels)), key=lambda place: (panels[place].status == "running", place))[-room:]
    return [panels[place] for place in sorted(kept)]


def strip(panels: Sequence[Panel], width: int, height: int, selected: str | None) -> list[Line]:
    """A line for each, and under it as much output as there is room for."""
    shown = _window(panels, height, selected)
    running = sum(panel.status == "running" for panel in shown)
    tail_rows = min(2, (height - len(shown)) // len(shown))
    running_rows = min(2, (height - len(shown)) // max(1, running))
    lines = []
    for panel in shown:
        left = [Segment(" "), *_title(panel, panel.id == selected), Segment(f"  {one_line(panel.text)}")]
        lines.append(justify(left, [Segment(f"{panel.facts} ", palette.muted)], width))
        rows = tail_rows if tail_rows or panel.status != "running" else running_rows
        lines += _tail(panel, rows if len(shown) == len(panels) else 0, width, "   ")
    if len(shown) < len(panels):
        failed = sum(panel.status == "failed" and panel not in shown for panel in panels)
        more = Segment(f"   and {len(panels) - len(shown)} more", palette.muted)
        lines.append(Line([more, Segment(f" ({failed} failed)" if failed else "", palette.bad)]))
    return lines


def summary(panels: Sequence[Panel], width: int) -> Line:
    """All in one line, for when a card needs the room."""
    shown = _window(panels, max(2, (width - 10) // 22), None)
    segments = [segment for panel in shown for segment in (Segment("  "), *_title(panel, False))]
    more = f"  and {len(panels) - len(shown)} more" if len(shown) < len(panels) else ""
    return Line(truncate([*segments, Segment(more, palette.muted)], width))


def column(panels: Sequence[Panel], width: int, height: int, selected: str | None) -> list[Line]:
    spare = height - _FRAME_ROWS * len(panels)
    running = sum(panel.status == "running" for panel in panels)
    if spare < running:
        return strip(panels, width, height, selected)
    ended_rows = min(_ENDED_TAIL_ROWS, spare // len(panels))
    running_rows = min(_MOST_TAIL_ROWS, (spare - ended_rows * (len(panels) - running)) // max(1, running))
    lines = []
    for panel in panels:
        tail = _tail(panel, running_rows if panel.status == "running" else ended_rows, width - 4)
        command = Line(truncate([Segment(one_line(panel.text))], width - 4))
        frame = palette.accent if panel.id == selected else palette.rule
        body = [command, *(tail or gap(panel.status == "running"))]
        lines += boxed(_title(panel, panel.id == selected), [Segment(panel.facts, palette.muted)], body, width, frame)
    return lines
