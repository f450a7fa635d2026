"""A session in the Agent Trajectory Interchange Format, which Harbor reads."""

from __future__ import annotations

from collections.abc import Iterable

from tui_agent import __version__
from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_of
from tui_agent.engine.state import SessionState
from tui_agent.protocol.status import INPUT_FIELDS
from tui_agent.system.text import Json

SCHEMA = "ATIF-v1.8"


def as_atif(session_id: str, state: SessionState) -> Json:
    """The steps leave out what was undone, and the totals include it."""
    log, prepared, usage = list(state.conversation.log), state.prepared, state.usage
    by_call: dict[str, list[ev.Event]] = {}
    for event in log:
        if isinstance(event, ev.SubagentEvent):
            by_call.setdefault(event.parent, []).append(event.event)
    model = state.model or (state.limits.model if state.limits else "")
    subagents = {call: steps for call, events in by_call.items() if (steps := _steps(events, set()))}
    steps = _steps([ev.Note(prepared.system if prepared else "(Nothing was sent to the model.)"), *log], set(subagents))
    tools = [
        {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool.get("input_schema", {})}
        for tool in (prepared.tools if prepared else ())
    ]
    agent = {"name": "tui-agent", "version": __version__}
    return _known(
        schema_version=SCHEMA,
        session_id=session_id,
        agent=_known(
            **agent,
            model_name=model or None,
            tool_definitions=[{"type": "function", "function": tool} for tool in tools] or None,
        ),
        steps=steps,
        final_metrics=_known(
            total_prompt_tokens=sum(usage.tokens[name] for name in INPUT_FIELDS),
            total_completion_tokens=usage.output_tokens,
            total_cached_tokens=usage.cache_read_input_tokens,
            total_cost_usd=usage.dollars,
            total_steps=len(steps),
        ),
        subagent_trajectories=[
            {"schema_version": SCHEMA, "trajectory_id": call, "agent": agent, "steps": own}
            for call, own in subagents.items()
        ]
        or None,
    )


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _steps(log: Iterable[ev.Event], subagents: set[str]) -> list[Json]:
    steps: list[Json] = []
    callers: dict[str, Json] = {}  # by call, the step that made it
    for event in log:
        match event:
            case ev.UserMessage(_, text, blocks):
                steps.append({"source": "user", "message": text_of(blocks) or text})
            case ev.Note(text) | ev.Reverted(note=text):
                steps.append({"source": "system", "message": text})
            case ev.Compacted(_, summary):
                steps.append({"source": "system", "message": summary, "extra": {"compacted": True}})
            case ev.AssistantMessage(message, interrupted):
                steps.append(step := _reply(message, interrupted))
                callers |= dict.fromkeys((call["tool_call_id"] for call in step.get("tool_calls", ())), step)
            case ev.ToolFinished(call_id) if call_id in callers:
                result = _known(
                    source_call_id=call_id,
                    content=event.text,
                    subagent_trajectory_ref=[{"trajectory_id": call_id}] if call_id in subagents else None,
                    extra={"outcome": event.outcome},
                )
                callers.pop(call_id).setdefault("observation", {"results": []})["results"].append(result)
    return [{"step_id": number, **step} for number, step in enumerate(steps, 1)]


def _reply(message: Json, interrupted: bool) -> Json:
    blocks, usage = message["content"], message.get("usage") or {}
    calls = [
        {"tool_call_id": block["id"], "function_name": block["name"], "arguments": block["input"]}
        for block in blocks
        if block["type"] == "tool_use"
    ]
    metrics = {
        "prompt_tokens": sum(usage.get(name) or 0 for name in INPUT_FIELDS),
        "completion_tokens": usage.get("output_tokens") or 0,
        "cached_tokens": usage.get("cache_read_input_tokens") or 0,
    }
    return _known(
        source="agent",
        model_name=message.get("model"),
        message=text_of(blocks),
        reasoning_content="\n\n".join(block["thinking"] for block in blocks if block.get("thinking")) or None,
        tool_calls=calls or None,
        metrics=metrics if usage else None,
        extra={"interrupted": True} if interrupted else None,
    )
