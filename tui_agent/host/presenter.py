"""Turns the engine's events and state into what front ends are shown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import astuple

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import REPLAY, result_block
from tui_agent.engine.loop.arguments import normalized
from tui_agent.engine.session.session import Session
from tui_agent.engine.session.task_endings import folded
from tui_agent.engine.state import usage_of
from tui_agent.engine.tool import Tool, spec_of, subject_of
from tui_agent.protocol import events as shown
from tui_agent.protocol.status import Schedule, Status, Todo
from tui_agent.system.text import Json
from tui_agent.tools.specs import TASK_OUTPUT


def status_of(session: Session, edits_unasked: bool) -> Status:
    state, tasks = session.state, session.tasks.background()
    return Status(
        mode=state.mode,
        model=state.model,
        sandbox=state.sandbox,
        effort=state.effort,
        provider=state.provider,
        session_id=session.id,
        name=state.name,
        saved=session.dependencies.journal.exists,
        save_failed=session.recorder.save_failed,
        busy=session.busy,
        has_turns=bool(state.conversation.turns),
        context_tokens=state.context_tokens,
        dollars=state.usage.dollars,
        edits_unasked=edits_unasked,
        card=session.approvals.card,
        queue=tuple(queued.text for queued in state.queue.values()),
        todos=_todos(state.conversation.todos),
        tasks=tuple(tasks),
        jobs=tuple(state.jobs),
        schedules=tuple(
            Schedule(schedule.id, schedule.when, schedule.text, session.scheduler.due.get(schedule.id))
            for schedule in state.schedules.values()
        ),
        dismissed=frozenset(state.dismissed),
        folded=folded(tasks, state),
    )


def present(event: ev.Event, tools: Mapping[str, Tool]) -> shown.Event | None:
    """None for what only the model or the journal needs."""
    presenter = _PRESENTERS.get(type(event))  # a table, since a resume presents thousands and a `match` is slow
    return presenter(event, tools) if presenter else None


def _subagent_event(event: ev.SubagentEvent, tools: Mapping[str, Tool]) -> shown.Event | None:
    presented = present(event.event, tools)
    return presented and shown.SubagentEvent(event.parent, presented)


def _reply(event: ev.AssistantMessage, tools: Mapping[str, Tool]) -> shown.Reply:
    message = event.message
    return shown.Reply(tuple(_parts(message["content"], tools)), message.get("stop_reason"), event.interrupted)


def _call_started(event: ev.ToolStarted, tools: Mapping[str, Tool]) -> shown.CallStarted:
    spec = spec_of(event.name, tools)
    return shown.CallStarted(event.id, event.name, event.target, spec.category, spec.verbs)


def wire_message(event: ev.Event) -> shown.Event | None:
    """The message that the event adds to the model's history, apart from the user's own prompts."""
    match event:
        case ev.AssistantMessage(message):
            content = [{name: value for name, value in block.items() if name != REPLAY} for block in message["content"]]
            return shown.WireEvent("assistant", {**message, "content": content})
        case ev.ToolFinished():
            failed = event.outcome != "ok"
            block = {**result_block(event.id, event.text, failed, event.images), "is_error": failed}
            return shown.WireEvent("user", {"role": "user", "content": [block]})
        case ev.SubagentEvent(parent, ev.UserMessage() as task):
            return shown.SubagentEvent(parent, shown.WireEvent("user", {"role": "user", "content": task.blocks}))
        case ev.SubagentEvent(parent, inner) if message_event := wire_message(inner):
            return shown.SubagentEvent(parent, message_event)
    return None


def _todos(todos: Iterable[Json]) -> tuple[Todo, ...]:
    return tuple(Todo(todo["content"], todo["status"]) for todo in todos)


def _parts(blocks: Iterable[Json], tools: Mapping[str, Tool]) -> Iterator[shown.TextPart | shown.ToolCall]:
    for block in blocks:
        if (kind := block["type"]) in ("text", "thinking"):
            yield shown.TextPart(block[kind], thinking=kind == "thinking")
        elif kind == "tool_use":
            block = normalized(block, tools)
            spec = spec_of(block["name"], tools)
            typed = _typed(block["input"]) if spec.kind == "input" else ""
            yield shown.ToolCall(
                id=block["id"],
                name=block["name"],
                subject=subject_of(block, tools),
                category=spec.category,
                arguments=block["input"],
                body=str(block["input"].get(spec.body, "")) if spec.body else "",
                verbs=TASK_OUTPUT.verbs if spec.kind == "input" and not typed else spec.verbs,
                external=spec.kind == "external",
                typed=typed,
            )


def _typed(arguments: Json) -> str:
    keys = arguments.get("keys")
    named = [f"[{key}]" for key in keys] if isinstance(keys, list) else []
    return " ".join(filter(None, (str(arguments.get("text", "")).replace("\n", " ⏎ ").strip(), *named)))


def _call_finished(event: ev.ToolFinished, tools: Mapping[str, Tool]) -> shown.CallFinished:
    spec = spec_of(event.name, tools)
    return shown.CallFinished(
        id=event.id,
        name=event.name,
        subject=event.target,
        outcome=event.outcome,
        summary=event.summary,
        text=event.text,
        diff=event.diff,
        denial=event.denial,
        needs_rule=event.needs_rule,
        remark=event.remark,
        task=event.task,
        category=spec.category,
        verbs=spec.verbs,
    )


_SHOWN_AS_THEY_ARE = (
    ev.ReplyDelta,
    ev.WireEvent,
    ev.Activity,
    ev.CardOpened,
    ev.CardClosed,
    ev.DraftRestored,
    ev.TaskChanged,
    ev.HookRan,
    ev.StructuredAnswer,
)
_PRESENTERS: dict[type[ev.Event], Callable[[Any, Mapping[str, Tool]], shown.Event | None]] = {
    **dict.fromkeys(_SHOWN_AS_THEY_ARE, lambda event, _: event),
    ev.SubagentEvent: _subagent_event,
    ev.AssistantMessage: _reply,
    ev.ToolStarted: _call_started,
    ev.ToolFinished: _call_finished,
    ev.UserMessage: lambda event, _: shown.PromptSent(event.text, tuple(event.attached)),
    ev.UsageRecorded: lambda event, _: shown.UsageAdded(event.model, usage_of(event)),
    ev.TurnStarted: lambda event, _: shown.TurnStarted(event.id),
    ev.TurnEnded: lambda event, _: shown.TurnEnded(event.outcome, event.detail, event.seconds, event.dollars),
    ev.Retrying: lambda event, _: shown.Retrying(event.reason, event.attempt, event.attempts - 1, event.delay),
    ev.Notice: lambda event, _: shown.Notice(event.text, event.level),
    ev.Compacted: lambda event, _: shown.Compacted(event.summary, event.tokens_before, event.manual),
    ev.Rewound: lambda event, _: shown.Restored(bool(event.files), event.conversation),
    ev.Reverted: lambda event, _: shown.Reverted(event.what) if event.files else None,
    ev.TaskEnded: lambda event, _: shown.TaskEnded(*astuple(event)),
    ev.TodosSet: lambda event, _: shown.TodosChanged(_todos(event.todos)),
}
