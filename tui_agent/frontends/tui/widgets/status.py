"""The lines around the input: what the turn is doing, the to-do list, the queue and the status line."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence

from rich.segment import Segment

from tui_agent.frontends.tui.render.lines import Line, duration, hints, justify, truncate, width_of
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.protocol import events as ev
from tui_agent.protocol.status import Status, Todo
from tui_agent.system.text import one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODES = {"default": "muted", "acceptEdits": "good", "plan": "teal", "bypassPermissions": "bad"}
_TODOS = {"completed": ("✓", "muted"), "in_progress": ("▸", "accent"), "pending": ("○", "text")}
_MOST_QUEUED = 3


class Progress:
    """What the turn is doing, in a few words."""

    def __init__(self) -> None:
        self._words = ""
        self._began = 0.0
        self._call_characters = 0

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.ReplyDelta("call", text):
                self._call_characters += len(text)
                self._words = "Writing a tool call"
            case ev.ReplyDelta("text" | "thinking" as kind):
                self._words = "Writing" if kind == "text" else "Thinking"
            case ev.SubagentEvent(_, inner) if not isinstance(inner, ev.TurnStarted):
                self.apply(inner)
            case ev.TurnStarted():
                self._began, self._words = time.monotonic(), "Starting"
            case ev.Activity(text):
                self._words, self._call_characters = text, 0
            case ev.Retrying():
                self._words, self._call_characters = "Waiting to retry", 0
            case ev.CallStarted(_, name):
                self._words, self._call_characters = f"Running {one_line(name, 40)}", 0

    def segments(self) -> list[Segment]:
        seconds = time.monotonic() - self._began
        size = f" · {self._call_characters / 1000:,.0f} KB" if self._call_characters >= 2000 else ""
        spinner = _SPINNER[int(seconds * 5) % len(_SPINNER)]
        return [
            Segment(f"  {spinner} ", palette.accent),
            Segment(f"{self._words} · {duration(seconds)}{size}", palette.muted),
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


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.01 or not amount else f"${amount:.4f}"


def session_facts(status: Status, window: int | None) -> list[str]:
    tokens = status.context_tokens
    used = f"{100 * tokens // window}% context" if window else f"{tokens:,} tokens" if tokens else ""
    return [status.effort or "", used, dollars(status.dollars) if status.dollars else ""]


def status_line(status: Status, facts: list[str], keys: Iterable[tuple[str, str]], width: int) -> Line:
    model = one_line(status.model.removeprefix("claude-" if width < 100 else ""), 32)
    left = [Segment(f" {status.mode}", getattr(palette, _MODES[status.mode]))]
    if status.sandbox:
        left.append(Segment(" · sandbox", palette.good))
    left.append(Segment("".join(f" · {fact}" for fact in (model, *facts) if fact), palette.muted))
    return justify(left, [*hints(keys, width - width_of(left) - 3), Segment(" ")], width)
