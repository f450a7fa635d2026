"""A conversation with the agent. It owns the turn, the prompt queue and the pending card; front ends only ask."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Literal

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.loop.agent import Agent, Declined, Overseer, close_open_calls, fixed_characters
from tui_agent.engine.loop.approvals import Approvals
from tui_agent.engine.loop.gate import NOT_RUN, Gate
from tui_agent.engine.loop.hooks import Halt, HookRunner
from tui_agent.engine.model import ModelError
from tui_agent.engine.session.parts import Parts
from tui_agent.engine.session.recorder import Recorder
from tui_agent.engine.session.recovery import end_crashed_turn
from tui_agent.engine.session.schedules import Scheduler
from tui_agent.engine.session.spans import Spans
from tui_agent.engine.session.state import State
from tui_agent.engine.session.turn import Turn
from tui_agent.engine.session.undo import Undo
from tui_agent.engine.session.user_commands import UserCommands, shell_call
from tui_agent.engine.tool import Tool
from tui_agent.errors import UserError
from tui_agent.protocol.values import ServerState, TaskInfo
from tui_agent.system.log import describe_bug
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clean, one_draft

MAX_PROMPT_CHARACTERS = 10_000_000
_TIDY_SECONDS = 5


class Session:
    def __init__(self, parts: Parts, state: State) -> None:
        self.parts = parts
        self.state = state
        self.id = parts.journal.id
        self.tasks = parts.tasks
        self.tools: dict[str, Tool] = {}
        self.failed_servers: set[ServerState] = set()  # those that the user has been told of
        self._recorder = Recorder(parts.journal, state)
        self.emit = self._recorder.emit
        self.subscribe = self._recorder.subscribe
        self.hooks = HookRunner(parts.hooks, self.emit, self._hook_fields)
        self.spans = Spans(parts.checkpoints, parts.tasks, self.emit)
        self.undo = Undo(parts.checkpoints, self.spans, state, self.emit)
        self.undo.on_reverted = self._start_held_turn
        self.approvals = Approvals(self.emit, parts.options.attended, self.spans.pause)
        self.gate = Gate(
            parts.project, state, parts.policy, parts.secrets, self.approvals, self.hooks, self.spans, self.emit
        )
        self.scheduler = Scheduler(self)
        self.commands = UserCommands(self)
        self._turn: tuple[Turn, asyncio.Task[None]] | None = None
        self._problems_told: set[str] = set()
        self._untold: list[str] = []
        self._idle = asyncio.Event()
        self._idle.set()
        self._cancelled = False
        self._closing = False
        self._held = False  # a turn was due while files were being restored
        self._dollars_at_start = self._dollars()

    def open(self) -> None:
        """Settles what an earlier process left unfinished. Call it once, in the event loop."""
        if self.state.in_turn:
            end_crashed_turn(self.state, self.tasks, self.emit)
        self.tasks.on_change = self._task_changed
        self.tasks.attach()
        for path in self.parts.mend_writes():
            self.emit(ev.Notice(f"{path} was left half written, and has its old content back.", "warning"))
        self.undo.finish_interrupted()
        if self.parts.options.attended:
            self.scheduler.arm()

    def warm_up(self) -> None:
        """Begins what the first turn would otherwise wait for."""
        self.tasks.warm_up()
        self.parts.model.warm_up()
        if self.parts.servers:
            self.parts.servers.start()

    @property
    def busy(self) -> bool:
        return self._turn is not None

    @property
    def unsaved(self) -> bool:
        """The journal lacks records, as on a full disk."""
        return self._recorder.unsaved

    @property
    def context_tokens(self) -> int:
        return self.state.conversation.tokens(fixed_characters(self.state.prepared))

    def submit(
        self,
        text: str,
        kind: Literal["message", "shell", "compact"] = "message",
        expanded: str = "",
        attachments: Sequence[Json] = (),
    ) -> str:
        """Queues a prompt, starts a turn if none is running, and returns the prompt's id. A command runs at once."""
        if not text.strip():
            raise UserError("The prompt is empty. Say what the agent should do.")
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise UserError("The prompt is over 10 million characters. Put it in a file and name the file instead.")
        prompt_id = os.urandom(6).hex()
        self.emit(queued := ev.Queued(prompt_id, clean(text), kind, clean(expanded), attachments))
        if kind == "shell" and not (self.undo.reverting or self._closing):
            self.commands.start(queued)
        self.send_queue()
        return prompt_id

    def say(self, text: str, attachments: Sequence[Json] = ()) -> str:
        """Like `submit`, but /compact, /init or a custom /command does what it stands for."""
        if text.startswith("/") and (words := text[1:].split(maxsplit=1)):
            name, arguments = words[0], "".join(words[1:])
            if name == "compact":
                return self.submit(text, "compact", arguments)
            expanded = f"{prompts.INIT}\n{arguments}" if name == "init" else self.parts.guidance.expand(name, arguments)
            return self.submit(text, "message", expanded or "", attachments)
        return self.submit(text, attachments=attachments)

    def send_queue(self) -> None:
        if self.state.queue or self.commands.running:  # a command that outlasts its turn gets one of its own
            self._start_turn(woken=False)

    async def deliver_messages(self) -> None:
        """Moves queued messages into the conversation now, for a subagent to hear."""
        if self._turn:
            await self._turn[0].deliver_messages()

    def tell(self, text: str) -> None:
        """A note for the model. During a turn it waits for the next request, since one may be under way."""
        self._untold.append(text)
        if not self.busy:
            self.tell_waiting()

    def tell_waiting(self) -> None:
        while self._untold:
            self.emit(ev.Note(self._untold.pop(0)))

    def take_back(self, count: int | None = None) -> None:
        """Returns the last `count` queued messages, or all of them, to the input."""
        taken = list(self.state.queue.values())[-count if count else 0 :]
        for queued in taken:
            self.emit(ev.Dequeued(queued.id))
        if typed := [queued.text for queued in taken if not self.scheduler.owns(queued.id)]:
            self.emit(ev.Returned(one_draft(typed)))

    def cancel(self) -> bool:
        """Cancels the turn; a second call ends the grace of its command. False if there is no turn."""
        if self._turn is None:
            if self._closing:
                self.tasks.kill_stopping()
            return False
        if self._cancelled:
            self.tasks.kill_foreground()
        elif not self._closing:
            self.take_back()
        self._cancelled = True
        self.commands.cancel()
        self._turn[1].cancel()
        return True

    async def idle(self) -> None:
        """Returns once no turn runs, nor follows at once on the one that does."""
        while self._turn is not None:
            await self._idle.wait()

    async def set_sandbox(self, on: bool) -> None:
        if on:
            await asyncio.to_thread(self.parts.check_sandbox)
        self.emit(ev.Chosen(sandbox=on))

    async def start_task(self, command: str) -> TaskInfo:
        """Runs the user's own command in the background."""
        earlier = {task.id for task in self.tasks.background()}
        call = shell_call(command, run_in_background=True)
        try:
            result, _ = await self.gate.run(call, self.tools, lambda _: None, by_user=True)
        except Halt as halt:
            raise UserError(str(halt)) from halt
        for task in self.tasks.background():
            if task.id not in earlier and task.id in result.text:
                return task
        raise UserError(result.text)

    def unreported_tasks(self) -> list[TaskInfo]:
        return [t for t in self.tasks.background() if t.status != "running" and t.id not in self.state.notified]

    def agent(
        self,
        conversation: Conversation,
        emit: ev.Emit,
        prepared: ev.Prepared,
        tools: Mapping[str, Tool],
        overseer: Overseer,
    ) -> Agent:
        model, guidance, save = self.parts.model, self.parts.guidance, self.tasks.save_text
        return Agent(model, self.gate, guidance, self.state, conversation, emit, prepared, tools, overseer, save)

    def tell_of_guidance(self) -> None:
        """Once each, and never in the journal: the next start finds them again."""
        for problem in self.parts.guidance.problems():
            if problem not in self._problems_told:
                self._problems_told.add(problem)
                self._recorder.show(ev.Notice(problem, "warning"))

    def check_budget(self) -> None:
        budget = self.parts.options.max_budget_usd
        if budget is not None and self._dollars() - self._dollars_at_start >= budget:
            raise Halt("limit", f"Spent the budget of ${budget:g}. Raise --max-budget-usd, or go on with --continue.")

    async def close(self, keep_tasks: bool = False) -> None:
        """Queued messages stay in the journal, for the next resume."""
        if self._closing:
            return
        self._closing = True
        try:
            await self.scheduler.close()
            if self.busy:
                self.cancel()
            await self.idle()
            await self.commands.see_cancelled_end()
            self.tell_waiting()
            await self.tasks.close(keep_tasks)
            await self.undo.close()
            if self.parts.servers:
                await self.parts.servers.close()
            await self.parts.model.close()
            if self.parts.journal.exists:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TIDY_SECONDS):
                        await self.parts.tidy()
        finally:
            self._recorder.close()

    def _dollars(self) -> float:
        return sum(spending.dollars or 0 for spending in self.state.spending_by_model.values())

    def _hook_fields(self) -> Json:
        return {
            "session_id": self.id,
            "transcript_path": self.parts.journal.path,
            "cwd": str(self.parts.project),
            "permission_mode": self.state.mode,
        }

    def _task_changed(self, task: TaskInfo) -> None:
        self.emit(ev.TaskChanged(task))
        if task.status != "running":
            self._wake()

    @property
    def wake_due(self) -> bool:
        return self.parts.wake and self.parts.options.attended and bool(self.unreported_tasks())

    def _wake(self) -> None:
        if self.wake_due:
            self._start_turn(woken=True)

    def _start_held_turn(self) -> None:
        if self._held:
            self._held = False
            self.send_queue()
            self._wake()

    def _start_turn(self, woken: bool) -> None:
        if self._turn is not None or self._closing:
            return
        if self.undo.reverting:
            self._held = True
            return
        turn = Turn(self)
        self._idle.clear()
        self._cancelled = False
        self._turn = (turn, task := spawn(turn.run(woken)))
        # A callback, not `finally`: a task that is cancelled before its first step never enters its body.
        task.add_done_callback(lambda _: self._end_turn(turn, task))
        self.emit(ev.TurnStarted(os.urandom(6).hex()))

    def _end_turn(self, turn: Turn, task: asyncio.Task[None]) -> None:
        ending = _ending(task)
        self.tell_waiting()
        if self._cancelled:
            ending = ev.TurnEnded("cancelled", "the app was closed" * self._closing)
        if ending.outcome != "completed":
            not_run = NOT_RUN if ending.outcome == "cancelled" else "The turn ended before this call ran."
            close_open_calls(self.state.conversation, self.emit, not_run)
        if ending.outcome == "cancelled":
            if turn.reached_model:
                self.emit(ev.Note(prompts.INTERRUPTED if self._closing else prompts.CANCELLED))
        elif ending.outcome != "completed":
            if (
                ending.outcome.startswith("provider")
                and not isinstance(task.exception(), Declined)
                and turn.reached_model
                and self.state.conversation.history.awaits_user
            ):
                self.emit(ev.Note(prompts.INTERRUPTED))
            self.take_back()
        self.spans.pause()
        self._turn = None
        self._idle.set()
        self.emit(ending)
        if ending.outcome == "completed":
            self._wake()
        self.send_queue()


def _ending(task: asyncio.Task[None]) -> ev.TurnEnded:
    if task.cancelled():
        return ev.TurnEnded("cancelled")
    match task.exception():
        case None:
            return ev.TurnEnded("completed")
        case Halt() as halt:
            return ev.TurnEnded(halt.outcome, str(halt))
        case ModelError() as error:
            return ev.TurnEnded("provider_timeout" if error.fault == "timeout" else "provider_error", clean(str(error)))
        case UserError() as error:
            return ev.TurnEnded("provider_error", str(error))
        case BaseException() as error:
            return ev.TurnEnded(
                "crashed", f"The session is intact. The turn hit a bug: {describe_bug(error, 'a turn')}"
            )
