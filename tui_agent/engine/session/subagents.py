"""An agent with a context of its own, under the same gate and the same cancel as the turn."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.history.messages import text_block, text_of
from tui_agent.engine.loop.agent import Agent, AgentServices, close_open_calls
from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.loop.gate import NOT_RUN
from tui_agent.engine.loop.hooks import StopTurn
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.model import ModelError
from tui_agent.engine.recorder import Recorder
from tui_agent.engine.session.delivery import Delivery
from tui_agent.engine.session.limits import RunLimits
from tui_agent.engine.tool import Call, Tool, ToolResult
from tui_agent.system.text import counted

MAX_STEPS = 200


@dataclass(kw_only=True, eq=False, repr=False)
class Subagents:
    recorder: Recorder
    approvals: Approvals
    services: AgentServices
    tools: Mapping[str, Tool]
    limits: RunLimits
    delivery: Delivery

    async def run(self, call: Call, name: str, task: str) -> ToolResult:
        state, run = self.recorder.state, SubagentRun(self, call.id, name)
        tools = {key: tool for key, tool in self.tools.items() if not tool.spec.main_agent_only}
        system = (state.prepared.system if state.prepared else "") + prompts.SUBAGENT
        planning = [text_block("[Plan mode is on: change nothing.]")] if state.mode == "plan" else []
        run.emit(ev.TurnStarted(call.id))
        run.emit(ev.UserMessage(call.id, task, [text_block(task), *planning]))
        prepared = ev.SystemPrepared(system, [tool.definition for tool in tools.values()])
        try:
            await Agent(self.services, run, run.conversation, prepared, tools).run()
        except asyncio.CancelledError:
            call.partial = run.report
            raise
        except (ModelError, StopTurn) as error:
            if isinstance(error, StopTurn) and error.outcome == "blocked":
                raise
            return ToolResult(f"The subagent stopped early: {error}\n{run.report}", "error", "stopped early")
        finally:
            close_open_calls(run.conversation, tools, run.emit, NOT_RUN.text)
        return ToolResult(run.report or "The subagent gave no report.", summary=counted(run.steps, "step"))


class SubagentRun:
    """Drives one subagent's loop."""

    def __init__(self, subagents: Subagents, call_id: str, name: str) -> None:
        self.name = name
        self.conversation = Conversation()
        self.steering = Steering(subagents.recorder, subagents.approvals, self.conversation)
        self.steps = 0
        self.report = ""
        self._subagents = subagents
        self._call_id = call_id

    def emit(self, event: ev.Event) -> None:
        if ev.is_record(event):
            self.conversation.apply(event)
        if isinstance(event, ev.AssistantMessage):
            self.report = text_of(event.message["content"]) or self.report
        self._subagents.recorder.emit(ev.SubagentEvent(self._call_id, event))

    async def before_request(self) -> None:
        self._subagents.limits.check_budget()
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise StopTurn("limit", f"It reached its limit of {MAX_STEPS} steps.")
        await self._subagents.delivery.deliver_waiting()

    async def should_continue(self) -> bool:
        return False

    def compaction_context(self) -> str:
        return ""
