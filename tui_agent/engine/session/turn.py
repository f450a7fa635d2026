"""One turn: delivers what is queued, runs the agent, and tells it what happens meanwhile."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Mapping

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.checkpointer import Checkpointer
from tui_agent.engine.history.messages import text_of
from tui_agent.engine.loop.agent import Agent, AgentServices, ModelRefused
from tui_agent.engine.loop.hooks import HookRunner, StopHooks
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.session.briefing import Briefing, changes
from tui_agent.engine.session.delivery import Delivery
from tui_agent.engine.session.lifecycle_hooks import LifecycleHooks
from tui_agent.engine.session.limits import RunLimits
from tui_agent.engine.session.preparation import Preparation
from tui_agent.engine.session.prompt_queue import PromptQueue
from tui_agent.engine.session.structured_answer import StructuredAnswer
from tui_agent.engine.session.subagents import Subagents
from tui_agent.engine.session.task_reports import TaskReports
from tui_agent.engine.session.undo import Undo
from tui_agent.engine.session.user_commands import UserCommands
from tui_agent.engine.session.wake_ups import WakeUps
from tui_agent.engine.state import SessionState, notified_tasks
from tui_agent.engine.tool import Tool
from tui_agent.errors import UserError
from tui_agent.system.component import Component
from tui_agent.system.text import clean, counted, one_draft, one_line


class Turn(Component, kw_only=True):
    state: SessionState
    emit: ev.Emit
    steering: Steering
    services: AgentServices
    tools: Mapping[str, Tool]
    preparation: Preparation
    briefing: Briefing
    queue: PromptQueue
    delivery: Delivery
    commands: UserCommands
    task_reports: TaskReports
    wake_ups: WakeUps
    limits: RunLimits
    hooks: HookRunner
    checkpointer: Checkpointer
    undo: Undo
    subagents: Subagents
    lifecycle_hooks: LifecycleHooks
    answer: StructuredAnswer | None

    def __post_init__(self) -> None:
        self.name = ""
        self.hook_fields: dict[str, str] = {}
        self.reached_model = False
        self._requests = 0
        self._stop_hooks = StopHooks(self.hooks, self.emit)
        self._todos_before = self.state.conversation.todos
        self._reminded = False
        self._agent: Agent | None = None
        self._began = time.monotonic()
        self._dollars_before = self.state.usage.dollars

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 1)

    @property
    def dollars(self) -> float | None:
        now, before = self.state.usage.dollars, self._dollars_before
        return None if now is None or before is None else round(now - before, 6)

    async def run(self, woken: bool) -> None:
        """A turn that a task has `woken` needs no prompt."""
        if self.answer:
            self.answer.begin_turn()
        try:
            if await self._deliver_queue() or woken:
                self.reached_model = True
                self.checkpointer.begin_turn()
                await (await self._prepared_agent()).run()
            else:
                await self.commands.wait(self.wake_ups.is_due)
        except ModelRefused:
            await self._withdraw()
            raise
        finally:
            await self.commands.wait_for_cancelled()

    async def before_request(self) -> None:
        self.limits.check_replies(self._requests)
        self.limits.check_budget()
        self.preparation.report_guidance_problems()
        self._requests += 1
        await self._deliver_queue()
        self.queue.flush_notes()
        await self.briefing.update(self.state.conversation, self.emit)
        await self.task_reports.send(self.emit)
        self.limits.warn_of_deadline(self.state.conversation, self.emit)

    @property
    def has_answer(self) -> bool:
        return bool(self.answer and self.answer.is_given)

    async def should_continue(self) -> bool:
        goes_on = await self._wait_for_subagents() or self._remind_of_todos() or await self._run_stop_hooks()
        if self.answer and goes_on:
            self.answer.is_given = False
        return goes_on or bool(self.answer and self.answer.remind(self._last_text()))

    async def _wait_for_subagents(self) -> bool:
        """Where no task starts a turn, their reports would be lost."""
        if self.wake_ups.setting != "never":
            return False

        def has_report() -> bool:
            return any(task.is_agent for task in self.task_reports.with_news())

        if has_report() or not any(task.is_agent for task in self.task_reports.running()):
            return has_report()
        self.emit(ev.Activity("Waiting for subagents"))
        with self.subagents.recorder.watching(ev.TaskChanged, ev.PromptQueued) as changed:
            while not (has_report() or self.state.queue):
                await changed.wait()
                changed.clear()
        return True

    def _last_text(self) -> str:
        replies = (each for each in reversed(self.state.conversation.history.messages) if each["role"] == "assistant")
        return text_of(next(replies, {"content": []})["content"])

    def _remind_of_todos(self) -> bool:
        """Once, for a list of this turn, and not when the model has a reason to wait."""
        todos = self.state.conversation.todos
        items = [f"- {todo['content']}" for todo in todos if todo["status"] != "completed"]
        waits = self.state.mode == "plan" or self.steering.was_refused or self.wake_ups.is_awaited()
        if not items or todos is self._todos_before or self._reminded or waits:
            return False
        self._reminded = True
        self.emit(ev.Notice(f"The model stopped with {counted(len(items), 'open to-do')}, so it is reminded."))
        self.emit(ev.Note(prompts.OPEN_TODOS.format(items="\n".join(items))))
        return True

    async def _run_stop_hooks(self) -> bool:
        if not self.hooks.wanted("Stop"):
            return False
        async with self.checkpointer.changing():  # it may be a formatter
            return await self._stop_hooks.object("Stop", last_assistant_message=self._last_text())

    async def after_compaction(self) -> None:
        await self.lifecycle_hooks.run_start_hooks("compact")
        self.queue.flush_notes()

    def compaction_context(self) -> str:
        conversation, tasks = self.state.conversation, self.task_reports.running()
        lines = list(map(prompts.running_task, tasks))
        lines += [f"To-do ({todo['status']}): {todo['content']}" for todo in conversation.todos]
        return "\n".join([*lines, changes(conversation.known.facts)])

    async def _prepared_agent(self) -> Agent:
        if self._agent is None:
            prepared = await self.preparation.prepare()
            self._agent = Agent(self.services, self, self.state.conversation, prepared, self.tools)
        return self._agent

    async def _deliver_queue(self) -> bool:
        """True if the model has something new to answer."""
        delivered = False
        while queued := next(itertools.filterfalse(self.commands.has_started, self.state.queue.values()), None):
            if queued.kind == "message":
                await self.commands.before_message()
                self.queue.flush_notes()
                if self.state.prepared:  # what has changed came before the message
                    await self.briefing.update(self.state.conversation, self.emit)
                delivered |= await self.delivery.deliver(queued, first=not (delivered or self.reached_model))
            elif queued.kind == "shell":
                self.commands.start(queued)
            else:
                self.emit(ev.PromptDequeued(queued.id))
                if self.state.conversation.history.messages:
                    await (await self._prepared_agent()).compact(focus=queued.expanded, manual=True)
                else:
                    self.emit(ev.Notice("There is nothing to compact yet."))
        return delivered

    async def _withdraw(self) -> None:
        """Takes the turn out of the model's history, and tells it only what the turn left behind."""
        conversation = self.state.conversation
        turn = conversation.turns[-1]
        self.emit(ev.TurnRefused())
        if typed := [prompt.text for prompt in turn.prompts if not self.state.is_scheduled(prompt.id)]:
            self.emit(ev.DraftRestored(one_draft(typed)))
        happened = conversation.log.part(turn.position)
        ended = notified_tasks(happened)
        if not (ended or any(isinstance(event, ev.ToolStarted) for event in happened)):
            return
        tasks = [task for task in self.task_reports.tasks.background() if task.is_alive or task.id in ended]
        facts = [f"Background task {task.id} ({task.status}): {one_line(task.command)}" for task in tasks]
        with contextlib.suppress(UserError):
            facts += [f"Changed: {file.path}" for file in (await self.undo.plan(turn.id)).files[:200]]
        self.emit(ev.Note(clean("\n".join(["[A turn was removed here, but not its effects.]", *facts]))))
