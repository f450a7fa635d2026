"""Ends, on resume, the turn that an earlier process died in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.history.messages import text_block
from tui_agent.engine.loop.agent import DIED_IN_CALL, close_open_calls
from tui_agent.engine.ports import Tasks
from tui_agent.engine.session.user_commands import USER_CALL
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import Tool


def end_crashed_turn(state: SessionState, tasks: Tasks, tools: Mapping[str, Tool], emit: ev.Emit) -> None:
    if (text := max(map("".join, state.partial_text), key=len)).strip():
        message = {"role": "assistant", "content": [text_block(text)], "stop_reason": None}
        emit(ev.AssistantMessage(message, interrupted=True))
    conversation = state.conversation
    for (parent, call_id), started in _still_running(conversation.log).items():
        output = tasks.orphaned_output(call_id, started.target)
        text = f"{DIED_IN_CALL} Output so far:\n{output}" if output else DIED_IN_CALL
        result = ev.ToolFinished(
            call_id, started.name, started.target, outcome="cancelled", text=text, summary="interrupted"
        )
        emit(ev.SubagentEvent(parent, result) if parent else result)
    latest = conversation.log.part(conversation.turns[-1].position if conversation.turns else 0)
    for event in latest:
        if isinstance(event, ev.ToolFinished) and event.id.startswith(USER_CALL):
            note = ev.Note(prompts.user_command(event.target, event.text))
            if note not in latest:
                emit(note)
    close_open_calls(conversation, tools, emit, "The agent's process ended before this call ran.")
    emit(ev.Note(prompts.INTERRUPTED))
    emit(ev.TurnEnded("crashed", "The app ended in the middle of this turn."))


def _still_running(log: Iterable[ev.Event]) -> dict[tuple[str, str], ev.ToolStarted]:
    """By the subagent's call, if any, and their own id."""
    running = {}
    for entry in log:
        parent, event = (entry.parent, entry.event) if isinstance(entry, ev.SubagentEvent) else ("", entry)
        if isinstance(event, ev.ToolStarted):
            running[parent, event.id] = event
        elif isinstance(event, ev.ToolFinished):
            running.pop((parent, event.id), None)
    return running
