"""An agent with a context of its own, under the same gate as the turn. In the background it is a task."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Mapping, Sequence

from msgspec import field

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.history.messages import text_block, text_of
from tui_agent.engine.loop.agent import Agent, AgentServices, close_open_calls
from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.loop.gate import NOT_RUN
from tui_agent.engine.loop.hooks import StopHooks, StopTurn
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.model import ModelError
from tui_agent.engine.ports import AgentKind, TaskReport
from tui_agent.engine.recorder import Recorder
from tui_agent.engine.session.briefing import Briefing, changes
from tui_agent.engine.session.delivery import Delivery
from tui_agent.engine.session.invocations import Invocations
from tui_agent.engine.session.limits import RunLimits
from tui_agent.engine.session.task_reports import TaskReports
from tui_agent.engine.tool import Call, Tool, ToolResult, select_tools
from tui_agent.errors import UserError
from tui_agent.system.component import Component
from tui_agent.system.spawn import spawn
from tui_agent.system.text import counted, one_line

MAX_STEPS = 200
MAX_IN_BACKGROUND = 16
GENERAL = AgentKind("general-purpose", "")


class Subagents(Component, kw_only=True):
    recorder: Recorder
    approvals: Approvals
    services: AgentServices
    tools: Mapping[str, Tool]
    limits: RunLimits
    delivery: Delivery
    briefing: Briefing
    invocations: Invocations
    task_reports: TaskReports
    model: str  # from the settings; empty for the main agent's
    in_background: set[asyncio.Task[ToolResult]] = field(default_factory=set)
    _moves: set[asyncio.Future[None]] = field(default_factory=set)  # one for each that the turn waits for

    async def run(self, call: Call, name: str, task: str, kind: AgentKind, in_background: bool) -> ToolResult:
        run = SubagentRun(self, call.id, name, kind)
        work, move = spawn(run.work(task)), asyncio.get_running_loop().create_future()
        self._moves.add(move)
        try:
            if not in_background:
                await asyncio.wait([work, move], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                with contextlib.suppress(UserError):  # with no room for it there, it stays in the foreground
                    return self._detach(run, work, task, by_user=move.done())
                await asyncio.wait([work])
            return work.result()
        except asyncio.CancelledError:
            await _cancel([work])
            call.partial = run.report
            raise
        finally:
            self._moves.discard(move)

    def move_to_background(self) -> bool:
        moves = [move for move in self._moves if not move.done()]
        for move in moves:
            move.set_result(None)
        return bool(moves)

    def _detach(self, run: SubagentRun, work: asyncio.Task[ToolResult], task: str, by_user: bool) -> ToolResult:
        if len(self.in_background) >= MAX_IN_BACKGROUND:
            raise UserError(f"{MAX_IN_BACKGROUND} subagents are in the background already.")
        started, run.log = self.task_reports.tasks.add_agent(run.name, task, work)
        run.steering.detach()
        self.in_background.add(work)
        work.add_done_callback(self.in_background.discard)
        moved = "The user moved it to the background. " if by_user else ""
        remark = f"{prompts.task_started(started.id)}\n{moved}You will be notified with its report."
        return ToolResult(remark, summary=f"started {started.id}", task=started.id, remark=remark)

    async def close(self) -> None:
        await _cancel(list(self.in_background))


async def _cancel(works: Sequence[asyncio.Task[ToolResult]]) -> None:
    """Returns once they have cleaned up. A further cancel is passed on."""
    while unfinished := [work for work in works if work.cancel()]:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait(unfinished)


class SubagentRun:
    """Drives one subagent's loop."""

    has_answer = False

    def __init__(self, subagents: Subagents, call_id: str, name: str, kind: AgentKind) -> None:
        self.name = name
        self.hook_fields = {"agent_id": call_id, "agent_type": kind.name}
        self.conversation = Conversation()
        self.steering = Steering(subagents.recorder, subagents.approvals, self.conversation)
        self.report = ""
        self.log: TaskReport | None = None  # once it is in the background
        self._steps = 0
        self._tasks: set[str] = set()  # those that it started
        self._cut_off = False
        self._subagents, self._call_id, self._kind = subagents, call_id, kind
        self._stop_hooks = StopHooks(subagents.services.gate.hooks, self.emit)

    async def work(self, task: str) -> ToolResult:
        subagents, kind, services = self._subagents, self._kind, self._subagents.services
        state, tools = services.state, self._tools()
        system = prompts.subagent_system_prompt(state.prepared.system if state.prepared else "", kind.prompt)
        usual_model = services.model.choose(subagents.model, state.provider) if subagents.model else None
        own_model = subagents.invocations.model_for(kind.model) or usual_model
        self.emit(ev.TurnStarted(self._call_id))
        self.emit(ev.UserMessage(self._call_id, task, [text_block(task)]))
        prepared = ev.SystemPrepared(system, [tool.definition for tool in services.gate.offered(tools)])
        try:
            await Agent(services, self, self.conversation, prepared, tools, own_model).run()
        except (ModelError, StopTurn) as error:
            if isinstance(error, StopTurn) and error.outcome == "blocked" and not self.log:
                raise
            return ToolResult(f"The subagent stopped early: {error}\n{self.report}", "error", "stopped early")
        finally:
            close_open_calls(self.conversation, tools, self.emit, NOT_RUN.text)
        left = [each.id for each in subagents.task_reports.running() if each.id in self._tasks]
        note = f"\n[It left background tasks running: {', '.join(left)}.]" if left else ""
        return ToolResult(self.report + note, summary=counted(self._steps, "step"))

    def _tools(self) -> dict[str, Tool]:
        """A pattern, as in Bash(git *), gives or takes the whole tool."""
        tools = {name: tool for name, tool in self._subagents.tools.items() if not tool.spec.main_agent_only}
        given, denied = (
            [re.sub(r"\(.*", "", name) for name in names or ()] for names in (self._kind.tools, self._kind.denied_tools)
        )
        tools = tools if self._kind.tools is None else select_tools(tools, given)
        left_out = select_tools(tools, denied, with_helpers=False)
        return {name: tool for name, tool in tools.items() if name not in left_out}

    def emit(self, event: ev.Event) -> None:
        if ev.is_record(event):
            self.conversation.apply(event)
        if isinstance(event, ev.AssistantMessage):
            text = text_of(event.message["content"])
            self.report = self.report + text if self._cut_off else text or self.report
            self._cut_off = event.message["stop_reason"] == "max_tokens"
        elif isinstance(event, ev.ToolFinished):
            self._cut_off = False
            self._tasks.add(event.task)
        if self.log and isinstance(event, ev.ToolStarted | ev.ToolFinished):
            ending = getattr(event, "outcome", "")
            if ending != "ok":
                self.log(f"{event.name} {one_line(event.target, 160)}{ending and f': {ending}'}\n")
        if not self.log or ev.is_record(event):
            self._subagents.recorder.emit(ev.SubagentEvent(self._call_id, event))

    async def before_request(self) -> None:
        self._subagents.limits.check_budget()
        self._steps += 1
        if self._steps > (limit := self._kind.max_steps or MAX_STEPS):
            raise StopTurn("limit", f"It reached its limit of {counted(limit, 'step')}.")
        if not self.log:
            await self._subagents.delivery.deliver_waiting()
        await self._subagents.briefing.update(self.conversation, self.emit)
        await self._subagents.task_reports.send(self.emit, only=self._tasks)
        self._subagents.limits.warn_of_deadline(self.conversation, self.emit)

    async def should_continue(self) -> bool:
        return await self._stop_hooks.object(
            "SubagentStop", self._kind.name, **self.hook_fields, last_assistant_message=self.report
        )

    def compaction_context(self) -> str:
        return changes(self.conversation.known.facts)

    async def after_compaction(self) -> None:
        pass
