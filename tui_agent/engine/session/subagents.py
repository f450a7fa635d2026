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
from tui_agent.engine.session.briefing import Briefing, changes
from tui_agent.engine.session.delivery import Delivery
from tui_agent.engine.session.limits import RunLimits
from tui_agent.engine.session.task_reports import TaskReports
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
    briefing: Briefing
    task_reports: TaskReports
    model: str  # from the settings; empty for the main agent's

    async def run(self, call: Call, name: str, task: str) -> ToolResult:
        state, run = self.recorder.state, SubagentRun(self, call.id, name)
        tools = {key: tool for key, tool in self.tools.items() if not tool.spec.main_agent_only}
        system = (state.prepared.system if state.prepared else "") + prompts.SUBAGENT
        own_model = self.services.model.choose(self.model, state.provider) if self.model else None
        run.emit(ev.TurnStarted(call.id))
        run.emit(ev.UserMessage(call.id, task, [text_block(task)]))
        prepared = ev.SystemPrepared(system, [tool.definition for tool in self.services.gate.offered(tools)])
        try:
            await Agent(self.services, run, run.conversation, prepared, tools, own_model).run()
        except asyncio.CancelledError:
            call.partial = run.report
            raise
        except (ModelError, StopTurn) as error:
            if isinstance(error, StopTurn) and error.outcome == "blocked":
                raise
            return ToolResult(f"The subagent stopped early: {error}\n{run.report}", "error", "stopped early")
        finally:
            close_open_calls(run.conversation, tools, run.emit, NOT_RUN.text)
        left = [task.id for task in self.task_reports.running() if task.id in run.tasks]
        note = f"\n[It left background tasks running: {', '.join(left)}.]" if left else ""
        return ToolResult(run.report + note, summary=counted(run.steps, "step"))


class SubagentRun:
    """Drives one subagent's loop."""

    def __init__(self, subagents: Subagents, call_id: str, name: str) -> None:
        self.name = name
        self.conversation = Conversation()
        self.steering = Steering(subagents.recorder, subagents.approvals, self.conversation)
        self.steps = 0
        self.report = ""
        self.tasks: set[str] = set()  # those that it started
        self._cut_off = False
        self._subagents = subagents
        self._call_id = call_id

    def emit(self, event: ev.Event) -> None:
        if ev.is_record(event):
            self.conversation.apply(event)
        if isinstance(event, ev.AssistantMessage):
            text = text_of(event.message["content"])
            self.report = self.report + text if self._cut_off else text or self.report
            self._cut_off = event.message["stop_reason"] == "max_tokens"
        elif isinstance(event, ev.ToolFinished):
            self._cut_off = False
            self.tasks.add(event.task)
        self._subagents.recorder.emit(ev.SubagentEvent(self._call_id, event))

    async def before_request(self) -> None:
        self._subagents.limits.check_budget()
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise StopTurn("limit", f"It reached its limit of {MAX_STEPS} steps.")
        await self._subagents.delivery.deliver_waiting()
        await self._subagents.briefing.update(self.conversation, self.emit)
        await self._subagents.task_reports.send(self.emit, only=self.tasks)
        self._subagents.limits.warn_of_deadline(self.conversation, self.emit)

    async def should_continue(self) -> bool:
        return False

    def compaction_context(self) -> str:
        return changes(self.conversation.known.facts)
