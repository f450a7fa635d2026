"""A session's events as the protocol's session updates."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acp import schema

from tui_agent.protocol import events as ev
from tui_agent.system.text import clean, one_line, plain

Update = Any  # the SDK's union of updates has no name


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=clean(text))


def _agent_chunk(text: str, thinking: bool = False) -> Update:
    if thinking:
        return schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=_text(text))
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=_text(text))


def aside(text: str) -> Update:
    """Words of the program, set off from the model's."""
    return _agent_chunk(f"\n\n> {one_line(text, 2000)}\n\n")


def markdown(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=_text(text))


def verbatim(text: str) -> schema.ContentToolCallContent:
    """Editors render content as Markdown."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return markdown(f"{fence}\n{text.rstrip()}\n{fence}")


def edits(path: Path, diff: str) -> list[schema.FileEditToolCallContent]:
    """One edit for each hunk of a unified diff."""

    def side(hunk: str, sign: str) -> str:
        whole = re.findall(rf"^[ {sign}]([^\n]*)\n(\\)?", hunk, re.M)
        return "".join(line + ("" if unended else "\n") for line, unended in whole)

    is_new = diff.startswith("--- /dev/null")
    return [
        schema.FileEditToolCallContent(
            type="diff", path=clean(str(path)), old_text=None if is_new else side(hunk, "-"), new_text=side(hunk, "+")
        )
        for hunk in re.split(r"^@@ [^\n]*\n", diff, flags=re.M)[1:]
    ]


def progress(call_id: str, **fields: Any) -> Update:
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call_id, **fields)


class Updates:
    def __init__(self, project: Path) -> None:
        self.open_calls: dict[str, schema.ToolCallStart] = {}
        self._project = project

    def live(self, event: ev.Event) -> Iterator[Update]:
        match event:
            case ev.ReplyDelta("text" | "thinking" as kind, text) if text:
                yield _agent_chunk(text, kind == "thinking")
            case ev.CallStarted(call_id) | ev.SubagentEvent(_, ev.CallStarted(call_id)) if call_id in self.open_calls:
                yield progress(call_id, status="in_progress")
            case ev.Retrying(reason, retry, retries):
                yield aside(f"{reason.rstrip('.')}. The reply starts again ({retry} of {retries}).")
            case ev.TaskChanged(task) if task.status != "running":
                yield aside(f"Background task {task.id} {task.status}: {one_line(task.command)}")
            case _:
                yield from self._live_or_replayed(event)

    def replayed(self, event: ev.Event) -> Iterator[Update]:
        match event:
            case ev.PromptSent(text):
                yield schema.UserMessageChunk(session_update="user_message_chunk", content=_text(text))
            case ev.Reply(parts):
                yield from (_agent_chunk(part.text, part.thinking) for part in parts if isinstance(part, ev.TextPart))
        yield from self._live_or_replayed(event)

    def _live_or_replayed(self, event: ev.Event, nested: bool = False) -> Iterator[Update]:
        match event:
            case ev.SubagentEvent(_, ev.Reply() | ev.CallFinished() | ev.Notice() as inner):
                yield from self._live_or_replayed(inner, nested=True)
            case ev.Reply():
                for call in event.calls:
                    yield self.start(call, nested)
            case ev.CallFinished() if event.id in self.open_calls:
                yield self._finish(event)
            case ev.TodosChanged(todos):
                entries = [
                    schema.PlanEntry(priority="medium", content=todo.content, status=todo.status) for todo in todos
                ]
                yield schema.AgentPlanUpdate(session_update="plan", entries=entries)
            case ev.Notice(text):
                yield aside(text)
            case ev.Compacted():
                yield aside("The conversation was compacted.")

    def start(self, call: ev.ToolCall, nested: bool = False) -> schema.ToolCallStart:
        subject, path = one_line(call.subject), call.arguments.get("path")
        title = subject if call.category == "execute" and subject else f"{call.name} {subject}".strip()
        self.open_calls[call.id] = started = schema.ToolCallStart(
            session_update="tool_call",
            tool_call_id=call.id,
            title=f"Subagent: {title}" if nested else title,
            kind=call.category,
            status="pending",
            locations=[schema.ToolCallLocation(path=self._absolute(path))] if isinstance(path, str) else None,
            raw_input=call.arguments,
        )
        return started

    def edits_of(self, call_id: str, diff: str) -> list[schema.FileEditToolCallContent]:
        locations = self.open_calls[call_id].locations
        return edits(Path(locations[0].path), diff) if locations else []

    def _absolute(self, path: str) -> str:
        return clean(os.path.normpath(self._project / (os.path.expanduser(path) if "\0" not in path else path)))

    def _finish(self, event: ev.CallFinished) -> Update:
        content: list[Any] = self.edits_of(event.id, event.diff) or [verbatim(plain(event.text))]
        del self.open_calls[event.id]
        return progress(event.id, status="completed" if event.outcome == "ok" else "failed", content=content)
