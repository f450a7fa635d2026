"""The lines around the input: what the turn is doing, the to-do list, the queue and the status line."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from rich.segment import Segment

from tui_agent.frontends.tui.render.lines import Line, dollars, duration, hints, justify, truncate, width_of
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.protocol import events as ev
from tui_agent.protocol.status import Status, Todo
from tui_agent.protocol.values import Verbs
from tui_agent.system.text import counted, one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODES = {"default": "muted", "acceptEdits": "good", "plan": "teal", "dontAsk": "warn", "bypassPermissions": "bad"}
_TODOS = {"completed": ("✓", "muted"), "in_progress": ("▸", "accent"), "pending": ("○", "text")}
_MOST_QUEUED = 3


class Progress:
    """What the turn is doing, in a few words, and for how long it has been doing that."""

    def __init__(self) -> None:
        self._words = "Working"
        self._began = time.monotonic()
        self._call_characters = 0

    def _step(self, words: str, again: bool = True) -> None:
        if again or words != self._words:
            self._words, self._began, self._call_characters = words, time.monotonic(), 0

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.ReplyDelta("call", text, tool):
                if tool:
                    self._step("Preparing a step")
                self._call_characters += len(text)
            case ev.ReplyDelta(kind):
                self._step("Writing" if kind == "text" else "Thinking", again=False)
            case ev.CallStreaming(verbs, subject):
                self._words = f"{verbs.ongoing} {links.name(subject)}"
            case ev.SubagentEvent(_, inner) if not isinstance(inner, ev.TurnStarted):
                self.apply(inner)
            case ev.TurnStarted():
                self._step("Starting")
            case ev.Activity(text):
                self._step(text, again=False)
            case ev.Retrying():
                self._step("Waiting to retry")
            case ev.CallStarted(_, name, subject, _, verbs):
                self._step(f"{verbs.ongoing} {one_line(name if verbs == Verbs() else links.name(subject), 40)}".strip())
                self._began -= event.seconds

    def segments(self) -> list[Segment]:
        now = time.monotonic()
        size = f" · {self._call_characters / 1000:,.0f} KB" if self._call_characters >= 2000 else ""
        spinner = _SPINNER[int(now * 5) % len(_SPINNER)]
        return [
            Segment(f"  {spinner} ", palette.accent),
            Segment(f"{self._words} · {duration(now - self._began)}{size}", palette.muted),
        ]


def todo_lines(todos: Sequence[Todo], width: int, rows: int) -> list[Line]:
    """Nothing once all is done; else a window that begins near the first open item."""
    first_open = next((place for place, todo in enumerate(todos) if todo.status != "completed"), None)
    if first_open is None:
        return []
    start = max(0, min(first_open - (rows > 2), len(todos) - rows))
    done = [Segment(f"{sum(todo.status == 'completed' for todo in todos)}/{len(todos)} done ", palette.muted)]
    lines: list[Line] = []
    for todo in todos[start : start + rows]:
        mark, role = _TODOS[todo.status]
        item = Segment(f"  {mark} {one_line(todo.content)}", getattr(palette, role))
        lines.append(justify([item], [] if lines else done, width))
    return lines


def queue_lines(queue: Sequence[str], width: int) -> list[Line]:
    lines = [
        Line(truncate([Segment("  queued ", palette.violet), Segment(one_line(queued, 400))], width))
        for queued in queue[-_MOST_QUEUED:]
    ]
    earlier = len(queue) - _MOST_QUEUED
    return [Line([Segment(f"  queued {earlier} earlier", palette.muted)]), *lines] if earlier > 0 else lines


def key_lines(keys: Sequence[tuple[str, str]], width: int) -> list[Line]:
    """In columns."""
    column = max(len(key) for key, _ in keys) + max(len(meaning) for _, meaning in keys) + 3
    rows = -(-len(keys) // max(1, min(4, (width - 2) // column)))
    cells = [
        Line([Segment(key, palette.accent), Segment(f" {meaning}", palette.muted)]).padded(column)
        for key, meaning in keys
    ]
    return [Line([Segment("  "), *(segment for cell in cells[row::rows] for segment in cell)]) for row in range(rows)]


class Location(NamedTuple):
    folder: str
    branch: str
    name: str = ""  # of the session
    waiting: int = 0  # other sessions
    working: int = 0


def status_line(
    status: Status, place: Location, window: int | None, keys: Sequence[tuple[str, str]], width: int, *, urgent: bool
) -> Line:
    """When room is short, the facts that matter least go. If the first key is `urgent`, they make room for it."""
    tokens, narrow = status.context_tokens, width < 120
    branch = f" ({one_line(place.branch, 16 if narrow else 40)})" if place.branch else ""
    unasked = "nothing asks" if status.mode == "bypassPermissions" else "edits unasked" if status.edits_unasked else ""
    used = f"{100 * tokens // window}% context" if window else f"{tokens:,} tokens" if tokens else ""
    facts = {  # text and style, in their order on the screen
        "mode": (status.mode, _MODES[status.mode]),
        "unasked": (unasked, "warn"),
        "sandbox": ("sandbox" if status.sandbox else "", "good"),
        "waiting": (f"{counted(place.waiting, 'session')} waiting" if place.waiting else "", "warn"),
        "working": (f"{counted(place.working, 'session')} working" if place.working else "", "accent"),
        "name": (one_line(place.name, 20 if narrow else 40), "violet"),
        "place": (f"{one_line(place.folder, 14 if narrow else 30)}{branch}", "text"),
        "model": (one_line(status.model.removeprefix("claude-" if narrow else ""), 32), "muted"),
        "effort": (status.effort or "", "muted"),
        "context": (used, "muted"),
        "cost": (dollars(status.dollars) if status.dollars else "", "muted"),
    }
    room = width - width_of(hints(keys[:1] if urgent else (), width)) - 3
    for spare in ("effort", "model", "cost", "context", "name", "working", "place", ""):
        left = [Segment(" ")]
        for text, role in facts.values():
            if text:
                left += [Segment(" · " if len(left) > 1 else "", palette.muted), Segment(text, getattr(palette, role))]
        if width_of(left) <= room:
            break
        facts.pop(spare, None)
    return justify(left, [*hints(keys, width - min(room, width_of(left)) - 3), Segment(" ")], width)
