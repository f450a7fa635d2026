"""A conversation with the agent. It joins the engine's parts, and starts, cancels and ends turns."""

from __future__ import annotations

import asyncio
import contextlib
import os

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.checkpointer import Checkpointer
from tui_agent.engine.loop.agent import AgentServices, ModelRefused, close_open_calls
from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.loop.gate import NOT_RUN, Gate
from tui_agent.engine.loop.hooks import HookRunner, StopTurn
from tui_agent.engine.loop.steering import Steering
from tui_agent.engine.model import ModelError
from tui_agent.engine.recorder import Recorder
from tui_agent.engine.session import task_endings
from tui_agent.engine.session.briefing import Briefing
from tui_agent.engine.session.delivery import Delivery
from tui_agent.engine.session.dependencies import Dependencies
from tui_agent.engine.session.invocations import Invocations
from tui_agent.engine.session.lifecycle_hooks import LifecycleHooks
from tui_agent.engine.session.limits import RunLimits
from tui_agent.engine.session.preparation import Preparation
from tui_agent.engine.session.prompt_queue import PromptQueue
from tui_agent.engine.session.recovery import end_crashed_turn
from tui_agent.engine.session.schedules import Scheduler
from tui_agent.engine.session.structured_answer import StructuredAnswer
from tui_agent.engine.session.subagents import Subagents
from tui_agent.engine.session.task_reports import TaskReports
from tui_agent.engine.session.turn import Turn
from tui_agent.engine.session.undo import Undo
from tui_agent.engine.session.user_commands import UserCommands
from tui_agent.engine.session.wake_ups import WakeUps
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import Tool, spec_of
from tui_agent.errors import UserError
from tui_agent.protocol.values import Answer, TaskInfo
from tui_agent.system.log import describe_bug
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clean

_PRUNE_SECONDS = 5


class Session:
    def __init__(self, dependencies: Dependencies, state: SessionState) -> None:
        self.dependencies = dependencies
        self.state = state
        self.id = dependencies.journal.id
        self.tasks = dependencies.tasks
        self.tools: dict[str, Tool] = {}
        self.recorder = Recorder(dependencies.journal, state)
        self.emit = self.recorder.emit
        self.subscribe = self.recorder.subscribe
        self._starts_turns = dependencies.options.attended and dependencies.options.starts_turns
        self._turn: tuple[Turn, asyncio.Task[None]] | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        self._cancelled = False
        self._closing = False
        self._turn_postponed = False  # one was due while files were being restored
        self._build_parts()

    def _build_parts(self) -> None:
        deps, state, emit, recorder = self.dependencies, self.state, self.emit, self.recorder
        project, guidance, tools = deps.project, deps.guidance, self.tools
        self.checkpointer = Checkpointer(deps.checkpoints, deps.tasks, emit)
        self.undo = Undo(deps.checkpoints, self.checkpointer, state, emit, self._start_postponed_turn)
        self.approvals = Approvals(emit, deps.options.attended or deps.options.by_program, self.checkpointer.pause)
        self.queue = PromptQueue(state, emit, deps.slash_commands, self._on_queued)
        self._hooks = HookRunner(deps.hooks, emit, self._hook_fields)
        self._lifecycle_hooks = LifecycleHooks(self._hooks, self.queue.add_note, deps.options.attended)
        self.answer = StructuredAnswer(deps.options.answer_schema, emit) if deps.options.answer_schema else None
        self.limits = RunLimits(deps.options, state)
        self._briefing = Briefing(state=state, options=deps.options, surroundings=deps.surroundings)
        self.gate = gate = Gate(
            project=project,
            state=state,
            policy=deps.policy,
            secrets=deps.secrets,
            approvals=self.approvals,
            hooks=self._hooks,
            checkpointer=self.checkpointer,
            emit=emit,
            has_person=deps.options.attended,
            sandbox_fits=deps.sandbox_fits,
        )
        self.commands = UserCommands(recorder, self.queue, gate, self.checkpointer, tools)
        self.scheduler = Scheduler(state, emit, self.queue, self.commands, deps.tasks)
        self.preparation = Preparation(
            project=project,
            options=deps.options,
            recorder=recorder,
            guidance=guidance,
            servers=deps.servers,
            tools=tools,
            gate=gate,
            model=deps.model,
            briefing=self._briefing,
        )
        self._services = AgentServices(deps.model, gate, guidance, state, deps.tasks.save_text)
        self.invocations = Invocations(state=state, emit=emit, gate=gate, model=deps.model, tools=tools)
        self._delivery = Delivery(
            project=project,
            state=state,
            emit=emit,
            hooks=self._hooks,
            gate=gate,
            tools=tools,
            guidance=guidance,
            invocations=self.invocations,
        )
        self._task_reports = TaskReports(state=state, tasks=deps.tasks, secrets=deps.secrets)
        self._wake_ups = WakeUps(state=state, reports=self._task_reports, emit=emit, setting=deps.wake)
        self.subagents = Subagents(
            recorder=recorder,
            approvals=self.approvals,
            services=self._services,
            tools=tools,
            limits=self.limits,
            delivery=self._delivery,
            briefing=self._briefing,
            invocations=self.invocations,
            task_reports=self._task_reports,
            model=deps.subagent_model,
        )

    def _new_turn(self) -> Turn:
        return Turn(
            state=self.state,
            emit=self.emit,
            steering=Steering(self.recorder, self.approvals, self.state.conversation),
            services=self._services,
            tools=self.tools,
            preparation=self.preparation,
            briefing=self._briefing,
            queue=self.queue,
            delivery=self._delivery,
            commands=self.commands,
            task_reports=self._task_reports,
            wake_ups=self._wake_ups,
            limits=self.limits,
            hooks=self._hooks,
            checkpointer=self.checkpointer,
            undo=self.undo,
            subagents=self.subagents,
            lifecycle_hooks=self._lifecycle_hooks,
            answer=self.answer,
        )

    def open(self, tasks_from: str = "") -> None:
        """Settles what an earlier process left unfinished. Call it once, in the event loop.

        `tasks_from` is a closed session whose running tasks go on in this one.
        """
        if self.state.in_turn:
            end_crashed_turn(self.state, self.tasks, self.tools, self.emit)
        self._open_tasks(tasks_from)
        for path in self.dependencies.recover_writes():
            self.emit(ev.Notice(f"{path} was left half written, and has its old content back.", "warning"))
        self.undo.finish_interrupted()
        self.subscribe(self._lifecycle_hooks.on_event)
        self._lifecycle_hooks.start("resume" if self.state.conversation.turns else "clear" if tasks_from else "startup")
        if self._starts_turns:
            self.scheduler.start()

    def _open_tasks(self, tasks_from: str) -> None:
        self.tasks.on_change, self.tasks.on_update = self._on_task_changed, self._on_tasks_updated
        carried = self.tasks.take_over(tasks_from) if tasks_from else []
        self.tasks.attach()
        for task in self.tasks.background():
            if task.id in carried:
                self.dependencies.journal.keep()  # or nothing would lead back to the task
                self.emit(
                    ev.Note(prompts.carried_task(task), f"{'task' if task.left_running else 'carried'}:{task.id}")
                )
            if self._task_reports.has_ended(task):
                task_endings.announce(task, self.state, self.emit)
        self._wake_ups.pass_over_news()
        self.subscribe(self._follow_calls)

    def _follow_calls(self, event: ev.Event) -> None:
        if isinstance(event, ev.ToolFinished) and event.name == "bash":
            task_endings.note_rerun(event, self.tasks.background(), self.state, self.emit)
        elif isinstance(event, ev.ReplyDelta) and event.tool and spec_of(event.tool, self.tools).kind == "command":
            self.tasks.warm_up()
        elif isinstance(event, ev.UserMessage):
            self._wake_ups.note_message()

    def hold_wake_ups(self, held: bool) -> None:
        self._wake_ups.held = held
        self._wake()

    @property
    def will_wake(self) -> bool:
        """A schedule or a task is going to start a turn."""
        return bool(self.state.schedules) or self._wake_ups.is_awaited()

    def warm_up(self) -> None:
        """Begins what the first turn would otherwise wait for."""
        if not self.dependencies.options.attended:  # else the first command that streams begins it
            self.tasks.warm_up()
        self._briefing.look_ahead()
        self.dependencies.model.warm_up()
        if self.dependencies.servers:
            self.dependencies.servers.start()

    @property
    def busy(self) -> bool:
        return self._turn is not None

    def send_queue(self) -> None:
        if self.state.queue or self.commands.running:  # a command that outlasts its turn gets one of its own
            self._start_turn(woken=False)

    def cancel(self) -> bool:
        """Cancels the turn; a second call ends the grace of its command. False if there is no turn."""
        if self._turn is None:
            if self._closing:
                self.tasks.kill_stopping()
            elif card := self.approvals.card:  # of a subagent in the background
                self.approvals.answer(Answer(card.id, "no"))
            return False
        if self._cancelled:
            self.tasks.kill_foreground()
        elif not self._closing:
            self.queue.take_back()
        self._cancelled = True
        self.commands.cancel()
        self._turn[1].cancel()
        return True

    async def idle(self) -> None:
        """Returns once no turn runs, nor follows at once on the one that does."""
        while self._turn is not None:
            await self._idle.wait()

    def use_model(self, text: str, provider: str = "") -> None:
        """With a `provider`, the text is only a name."""
        state, model = self.state, self.dependencies.model
        choice = model.choose(text, provider or state.provider, is_name=bool(provider))
        if self.dependencies.options.max_budget_usd and model.price(choice.name, {}, choice.provider) is None:
            raise UserError(f"The price of {choice.name} is unknown, so the budget could not hold.")
        if state.limits and choice.provider != state.provider:  # a resume stays with it
            self.emit(state.limits.replace(endpoint=choice.endpoint, model=choice.name, provider=choice.provider))
        self.emit(ev.SettingsChanged(model=choice.name))

    async def set_sandbox(self, on: bool) -> None:
        if on:
            await asyncio.to_thread(self.dependencies.check_sandbox)
        self.emit(ev.SettingsChanged(sandbox=on))

    async def close(self, keep_tasks: bool = False, keep_services: bool = False, reason: str = "") -> None:
        """Queued messages stay in the journal, for the next resume."""
        if self._closing:
            return
        self._closing, deps = True, self.dependencies
        try:
            await self.scheduler.close()
            if self.busy:
                self.cancel()
            await self.idle()
            await self.subagents.close()
            await self.commands.wait_for_cancelled()
            await self._lifecycle_hooks.end(reason or ("prompt_input_exit" if self._starts_turns else "other"))
            self.queue.flush_notes()
            await self.tasks.close(keep_tasks, keep_services)
            await self.undo.close()
            if deps.servers:
                await deps.servers.close()
            await deps.model.close()
            if deps.journal.exists:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_PRUNE_SECONDS):
                        await deps.prune()
        finally:
            self.recorder.close()

    def _hook_fields(self) -> Json:
        return {
            "session_id": self.id,
            "transcript_path": self.dependencies.journal.path,
            "cwd": str(self.dependencies.project),
            "permission_mode": self.state.mode,
        }

    def _on_queued(self, queued: ev.PromptQueued) -> None:
        if queued.kind == "shell" and not (self.undo.reverting or self._closing):
            self.commands.start(queued)
        self.send_queue()

    def _on_task_changed(self, task: TaskInfo) -> None:
        self.emit(ev.TaskChanged(task))
        if task.status != "running":
            task_endings.announce(task, self.state, self.emit)
            self._wake()

    def _on_tasks_updated(self) -> None:
        self.emit(ev.TasksUpdated())
        self._wake()

    def _wake(self) -> None:
        if self._turn is not None or self._closing:
            return
        if self.undo.reverting:
            self._turn_postponed = True
        elif reason := self._wake_ups.take():
            self._start_turn(woken=True)
            self.emit(ev.Notice(reason))

    def _start_postponed_turn(self) -> None:
        if self._turn_postponed:
            self._turn_postponed = False
            self.send_queue()
            self._wake()

    def _start_turn(self, woken: bool) -> None:
        if self._turn is not None or self._closing:
            return
        if self.undo.reverting:
            self._turn_postponed = True
            return
        turn = self._new_turn()
        self._idle.clear()
        self._cancelled = False
        self._turn = (turn, task := spawn(turn.run(woken)))
        # A callback, not `finally`: a task that is cancelled before its first step never enters its body.
        task.add_done_callback(lambda _: self._end_turn(turn, task))
        self.emit(ev.TurnStarted(os.urandom(6).hex()))

    def _end_turn(self, turn: Turn, task: asyncio.Task[None]) -> None:
        ending, conversation = _ending(task), self.state.conversation
        self.queue.flush_notes()
        if self._cancelled:
            ending = ev.TurnEnded("cancelled", "the app was closed" if self._closing else "")
        if ending.outcome == "cancelled":
            close_open_calls(conversation, self.tools, self.emit, NOT_RUN.text)
            if turn.reached_model:
                self.emit(ev.Note(prompts.INTERRUPTED if self._closing else prompts.CANCELLED))
        elif ending.outcome != "completed":
            close_open_calls(conversation, self.tools, self.emit, "The turn ended before this call ran.")
            failed = ending.outcome.startswith("provider") and not isinstance(task.exception(), ModelRefused)
            if failed and turn.reached_model and conversation.history.awaits_user:
                self.emit(ev.Note(prompts.INTERRUPTED))
            self.queue.take_back()
        if turn.reached_model:
            ending = ending.replace(seconds=turn.seconds, dollars=turn.dollars)
        self.checkpointer.pause()
        self._turn = None
        self._idle.set()
        self.emit(ending)
        if ending.outcome != "completed":
            self._wake_ups.pass_over_news()
        if not self.state.queue:  # a message takes the news along
            self._wake()
        self.send_queue()


def _ending(task: asyncio.Task[None]) -> ev.TurnEnded:
    if task.cancelled():
        return ev.TurnEnded("cancelled")
    match task.exception():
        case None:
            return ev.TurnEnded("completed")
        case StopTurn() as stop:
            return ev.TurnEnded(stop.outcome, str(stop))
        case ModelError() as error:
            return ev.TurnEnded("provider_timeout" if error.fault == "timeout" else "provider_error", clean(str(error)))
        case UserError() as error:
            return ev.TurnEnded("provider_error", str(error))
        case BaseException() as error:
            return ev.TurnEnded(
                "crashed", f"The session is intact. The turn hit a bug: {describe_bug(error, 'a turn')}"
            )
