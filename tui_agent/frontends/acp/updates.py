"""A session's events as the protocol's session updates."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acp import schema

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import calls_of
from tui_agent.engine.tool import target_of
from tui_agent.system.text import Json, clean, one_line, plain

Update = Any  # the SDK's union of updates has no name
_KINDS: dict[str, schema.ToolKind] = {
    "bash": "execute",
    "read_file": "read",
    "write_file": "edit",
    "edit_file": "edit",
    "glob": "search",
    "grep": "search",
    "web_fetch": "fetch",
    "todo_write": "think",
    "subagent": "think",
    "propose_plan": "switch_mode",
}


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=clean(text))


def _said(text: str, thinking: bool = False) -> Update:
    if thinking:
        return schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=_text(text))
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=_text(text))


def aside(text: str) -> Update:
    """Words of the program, set off from the model's."""
    return _said(f"\n\n> {one_line(text, 2000)}\n\n")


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
            case ev.Streamed(_, "text" | "thinking" as kind, text) if text:
                yield _said(text, kind == "thinking")
            case ev.ToolStarted(call_id) | ev.Nested(_, ev.ToolStarted(call_id)) if call_id in self.open_calls:
                yield progress(call_id, status="in_progress")
            case ev.Retrying(reason, attempt, attempts):
                yield aside(f"{reason.rstrip('.')}. The reply starts again ({attempt} of {attempts - 1}).")
            case ev.Chosen(mode) if mode:
                yield schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=mode)
            case ev.TaskChanged(task) if task.status != "running":
                yield aside(f"Background task {task.id} {task.status}: {one_line(task.command)}")
            case _:
                yield from self._either(event)

    def replayed(self, event: ev.Event) -> Iterator[Update]:
        match event:
            case ev.UserMessage(_, text):
                yield schema.UserMessageChunk(session_update="user_message_chunk", content=_text(text))
            case ev.AssistantMessage(message):
                for block in message["content"]:
                    if block["type"] in ("text", "thinking"):
                        yield _said(block[block["type"]], block["type"] == "thinking")
        yield from self._either(event)

    def _either(self, event: ev.Event, nested: bool = False) -> Iterator[Update]:
        match event:
            case ev.Nested(_, ev.AssistantMessage() | ev.ToolFinished() | ev.Notice() as inner):
                yield from self._either(inner, nested=True)
            case ev.AssistantMessage(message):
                for call in calls_of(message["content"]):
                    yield self.start(call, nested)
            case ev.ToolFinished() if event.id in self.open_calls:
                yield self._finish(event)
            case ev.TodosSet(todos):
                entries = [schema.PlanEntry(priority="medium", **todo) for todo in todos]
                yield schema.AgentPlanUpdate(session_update="plan", entries=entries)
            case ev.Notice(text):
                yield aside(text)
            case ev.Compacted():
                yield aside("The conversation was compacted.")

    def start(self, call: Json, nested: bool = False) -> schema.ToolCallStart:
        name, arguments = call["name"], call["input"]
        target, path = one_line(target_of(arguments)), arguments.get("path")
        title = target if name == "bash" and target else f"{name} {target}".strip()
        self.open_calls[call["id"]] = started = schema.ToolCallStart(
            session_update="tool_call",
            tool_call_id=call["id"],
            title=f"Subagent: {title}" if nested else title,
            kind=_KINDS.get(name, "other"),
            status="pending",
            locations=[schema.ToolCallLocation(path=self._absolute(path))] if isinstance(path, str) else None,
            raw_input=arguments,
        )
        return started

    def edits_of(self, call_id: str, diff: str) -> list[schema.FileEditToolCallContent]:
        locations = self.open_calls[call_id].locations
        return edits(Path(locations[0].path), diff) if locations else []

    def _absolute(self, path: str) -> str:
        return clean(os.path.normpath(self._project / (os.path.expanduser(path) if "\0" not in path else path)))

    def _finish(self, event: ev.ToolFinished) -> Update:
        content: list[Any] = self.edits_of(event.id, event.diff) or [verbatim(plain(event.text))]
        del self.open_calls[event.id]
        return progress(event.id, status="completed" if event.outcome == "ok" else "failed", content=content)
