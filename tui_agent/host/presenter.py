"""Turns the engine's events and state into what front ends are shown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import result_block
from tui_agent.engine.session.session import Session
from tui_agent.engine.state import usage_of
from tui_agent.engine.tool import Tool, spec_of, subject_of
from tui_agent.protocol import events as shown
from tui_agent.protocol.status import Schedule, Status, Todo
from tui_agent.protocol.values import ToolSpec
from tui_agent.system.text import Json


def status_of(session: Session, edits_unasked: bool) -> Status:
    state = session.state
    return Status(
        mode=state.mode,
        model=state.model,
        sandbox=state.sandbox,
        effort=state.effort,
        session_id=session.id,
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
        tasks=tuple(session.tasks.background()),
        jobs=tuple(state.jobs),
        schedules=tuple(
            Schedule(schedule.id, schedule.when, schedule.text, session.scheduler.due.get(schedule.id))
            for schedule in state.schedules.values()
        ),
        dismissed=frozenset(state.dismissed),
    )


def present(event: ev.Event, tools: Mapping[str, Tool]) -> shown.Event | None:
    """None for what only the model or the journal needs."""
    match event:
        case ev.ReplyDelta() | ev.WireEvent() | ev.Activity() | ev.CardOpened() | ev.CardClosed():
            return event
        case ev.DraftRestored() | ev.TaskChanged() | ev.HookRan():
            return event
        case ev.SubagentEvent(parent, inner):
            presented = present(inner, tools)
            return presented and shown.SubagentEvent(parent, presented)
        case ev.AssistantMessage(message, interrupted):
            return shown.Reply(tuple(_parts(message["content"], tools)), message.get("stop_reason"), interrupted)
        case ev.ToolStarted(call_id, name, target):
            spec = spec_of(name, tools)
            return shown.CallStarted(call_id, name, target, spec.category, spec.verbs)
        case ev.ToolFinished():
            return _call_finished(event, spec_of(event.name, tools))
        case ev.UserMessage():
            return shown.PromptSent(event.text, tuple(event.attached))
        case ev.UsageRecorded(model):
            return shown.UsageAdded(model, usage_of(event))
        case ev.TurnStarted(turn_id):
            return shown.TurnStarted(turn_id)
        case ev.TurnEnded(outcome, detail, seconds, dollars):
            return shown.TurnEnded(outcome, detail, seconds, dollars)
        case ev.Reverted(what) if event.files:
            return shown.Reverted(what)
        case ev.Retrying(reason, attempt, attempts, delay):
            return shown.Retrying(reason, attempt, attempts - 1, delay)
        case ev.Notice(text, level):
            return shown.Notice(text, level)
        case ev.Compacted():
            return shown.Compacted(event.summary, event.tokens_before, event.manual)
        case ev.Rewound():
            return shown.Restored(bool(event.files), event.conversation)
        case ev.TodosSet(todos):
            return shown.TodosChanged(_todos(todos))
    return None


def wire_message(event: ev.Event) -> shown.Event | None:
    """The message that the event adds to the model's history, apart from the user's own prompts."""
    match event:
        case ev.AssistantMessage(message):
            return shown.WireEvent("assistant", message)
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
            spec = spec_of(block["name"], tools)
            yield shown.ToolCall(
                id=block["id"],
                name=block["name"],
                subject=subject_of(block, tools),
                category=spec.category,
                arguments=block["input"],
                body=str(block["input"].get(spec.body, "")) if spec.body else "",
                verbs=spec.verbs,
                external=spec.kind == "external",
            )


def _call_finished(event: ev.ToolFinished, spec: ToolSpec) -> shown.CallFinished:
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
