"""A conversation as Markdown."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_of
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.regex import regex
from tui_agent.system.text import one_line, plain

_FENCE = regex(r"^([ \t]*)(`{3,}|~{3,})(.*)$", re.M)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _closed(text: str) -> str:
    """A code fence that is left open would swallow all that follows."""
    opened = ""
    for indent, fence, rest in _FENCE.findall(text):
        if not opened and not (fence[0] == "`" and "`" in rest):
            opened = indent + fence
        elif opened and fence.startswith(opened.lstrip()) and not rest.strip():
            opened = ""
    return f"{text.rstrip()}\n{opened}" if opened else text


def _task(task: TaskInfo) -> str:
    detail = task.reason or ("" if task.exit_code is None else f"exit code {task.exit_code}")
    return f"**{task.id}**: {task.status}{detail and f' ({detail})'}\n\n{_fenced(task.command)}"


def _section(event: ev.Event, hidden: Callable[[Path], bool]) -> str:
    match event:
        case ev.UserMessage(_, text):
            return f"## You\n\n{_closed(text)}\n\n## Agent"
        case ev.AssistantMessage(message, False):
            return _closed(text_of(message["content"]))
        case ev.AssistantMessage(message):
            thought = "\n".join(part["thinking"] for part in message["content"] if part.get("thinking"))
            thoughts = ["*Thinking:*", _fenced(thought)] if thought else []
            return "\n\n".join(filter(None, [*thoughts, _closed(text_of(message["content"])), "*(cut off)*"]))
        case ev.ToolFinished():
            target = _fenced(event.target) + "\n\n" if event.target else ""
            shown = event.diff and not (event.secret_diff or hidden(Path(os.path.expanduser(event.target))))
            detail = _fenced(event.diff, "diff") if shown else _fenced(event.text)
            return f"**{event.name}** ({one_line(event.summary) or event.outcome})\n\n{target}{detail}"
        case ev.TurnEnded(outcome, detail) if outcome != "completed":
            return f"> {one_line(detail, 1000) or outcome.capitalize()}"
        case ev.Compacted():
            return "> The conversation was compacted here."
    return ""


def as_markdown(
    session_id: str, log: Iterable[ev.Event], tasks: Sequence[TaskInfo], hidden: Callable[[Path], bool]
) -> str:
    sections = (_section(event, hidden) for event in log)
    ending = ["## Background tasks", *map(_task, tasks)] if tasks else []
    return plain("\n\n".join([f"# Session {session_id}", *filter(None, sections), *ending])) + "\n"
