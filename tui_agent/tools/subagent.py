"""An agent with a context of its own, under the same gate and the same cancel as the turn."""

from __future__ import annotations

import asyncio

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.history.messages import text_block, text_of
from tui_agent.engine.loop.agent import close_open_calls
from tui_agent.engine.loop.gate import NOT_RUN
from tui_agent.engine.loop.hooks import Halt
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.model import ModelError
from tui_agent.engine.session.session import Session
from tui_agent.engine.session.turn import definition
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.system.text import counted
from tui_agent.tools import specs

MAX_STEPS = 200


class _Errand:
    """Oversees one subagent."""

    def __init__(self, session: Session, call_id: str, name: str) -> None:
        self.name = name
        self.conversation = Conversation()
        self.steering = Steering(session, self.conversation)
        self.steps = 0
        self.report = ""
        self._session = session
        self._call_id = call_id

    def emit(self, event: ev.Event) -> None:
        if ev.is_record(event):
            self.conversation.apply(event)
        if isinstance(event, ev.AssistantMessage):
            self.report = text_of(event.message["content"]) or self.report
        self._session.emit(ev.Nested(self._call_id, event))

    async def before_request(self) -> None:
        self._session.check_budget()
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise Halt("limit", f"It reached its limit of {MAX_STEPS} steps.")
        await self._session.deliver_messages()

    async def wants_more(self) -> bool:
        return False

    def standing(self) -> str:
        return ""


class Subagent(Tool):
    spec = specs.SUBAGENT
    description = (
        "Hand a self-contained task, such as a broad search, to an agent with a fresh context and your tools. "
        "It sees only `prompt` and returns its report. Several in one reply run side by side."
    )
    schema = object_schema(
        {"description": {"type": "string", "description": "A few words"}, "prompt": {"type": "string"}}
    )
    side_by_side = True
    may_change = True

    def __init__(self, session: Session) -> None:
        self._session = session

    def action(self, call: Call) -> Action:
        if not call.arguments["prompt"].strip():
            raise ToolError("`prompt` is empty. Give the subagent its whole task.")
        return Action(self.name, "internal", call.arguments["description"])

    async def run(self, call: Call) -> ToolResult:
        session, task = self._session, call.arguments["prompt"]
        tools = {name: tool for name, tool in session.tools.items() if not tool.spec.main_agent_only}
        system = (session.state.prepared.system if session.state.prepared else "") + prompts.SUBAGENT
        errand = _Errand(session, call.id, call.arguments["description"] or "subagent")
        errand.emit(ev.TurnStarted(call.id))
        planning = [text_block("[Plan mode is on: change nothing.]")] if session.state.mode == "plan" else []
        errand.emit(ev.UserMessage(call.id, task, [text_block(task), *planning]))
        prepared = ev.Prepared(system, [definition(tool) for tool in tools.values()])
        try:
            await session.agent(errand.conversation, errand.emit, prepared, tools, errand).run()
        except asyncio.CancelledError:
            call.partial = errand.report
            raise
        except (ModelError, Halt) as error:
            if isinstance(error, Halt) and error.outcome == "blocked":
                raise
            return ToolResult(f"The subagent stopped early: {error}\n{errand.report}", "error", "stopped early")
        finally:
            close_open_calls(errand.conversation, errand.emit, NOT_RUN)
        return ToolResult(errand.report or "The subagent gave no report.", summary=counted(errand.steps, "step"))
