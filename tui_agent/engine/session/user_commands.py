"""The commands that the user runs with `!`. They do not wait for the model, and it does not wait for them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.checkpointer import Checkpointer
from tui_agent.engine.loop.gate import Gate
from tui_agent.engine.loop.hooks import StopTurn
from tui_agent.engine.recorder import Recorder
from tui_agent.engine.session.prompt_queue import PromptQueue
from tui_agent.engine.tool import Tool
from tui_agent.errors import UserError
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json

USER_CALL = "user_"  # begins the id of each
_QUICK = 1.0  # seconds


def _shell_call(command: str, **more: object) -> Json:
    return {"id": f"{USER_CALL}{os.urandom(6).hex()}", "name": "bash", "input": {"command": command, **more}}


def _command(queued: ev.PromptQueued) -> str:
    return queued.text.removeprefix("!").strip()


class UserCommands:
    def __init__(
        self, recorder: Recorder, queue: PromptQueue, gate: Gate, checkpointer: Checkpointer, tools: Mapping[str, Tool]
    ) -> None:
        self.running: dict[asyncio.Task[None], ev.PromptQueued] = {}
        self._recorder = recorder
        self._queue = queue
        self._gate = gate
        self._checkpointer = checkpointer
        self._tools = tools
        self._new: list[asyncio.Task[None]] = []  # that no message has followed yet

    def start(self, queued: ev.PromptQueued) -> None:
        self.running[task := spawn(self._run(queued))] = queued
        self._new.append(task)
        task.add_done_callback(self.running.pop)

    async def _run(self, queued: ev.PromptQueued) -> None:
        emit = self._recorder.emit

        def emit_and_tell_model(event: ev.Event) -> None:
            emit(event)
            if isinstance(event, ev.ToolFinished):
                self._queue.add_note(prompts.user_command(_command(queued), event.text))

        await self._checkpointer.settle()
        if queued.id in self._recorder.state.queue:  # else taken back meanwhile
            emit(ev.PromptDequeued(queued.id))
            try:
                with self._checkpointer.user_command():
                    await self._gate.run(_shell_call(_command(queued)), self._tools, emit_and_tell_model, by_user=True)
            except StopTurn as stop:
                emit(ev.Notice(str(stop), "warning"))

    async def start_task(self, command: str, **more: object) -> str:
        """Runs a command in the background, and returns the task's id."""
        call = _shell_call(command, run_in_background=True, **more)
        try:
            result, _ = await self._gate.run(call, self._tools, lambda _: None, by_user=True)
        except StopTurn as stop:
            raise UserError(str(stop)) from stop
        if not result.task:
            raise UserError(result.text)
        return result.task

    async def start_terminal(self, command: str) -> str:
        task_id = await self.start_task(command, tty=True)
        self._queue.add_note(f"[The user began a command in a terminal of their own, as task {task_id}: {command}]")
        return task_id

    def has_started(self, queued: ev.PromptQueued) -> bool:
        return queued in self.running.values()

    async def before_message(self) -> None:
        """A message may be about the command before it, so a quick one gets to finish."""
        new, self._new = self._new, []
        for task in (await asyncio.wait(new, timeout=_QUICK))[1] if new else ():
            self._queue.add_note(f"[The user began a command that is still running: {_command(self.running[task])}]")

    def cancel(self) -> None:
        for task in self.running:
            task.cancel()

    async def wait_for_cancelled(self) -> None:
        while ending := [task for task in self.running if task.cancelling() and not task.done()]:
            try:
                await asyncio.wait(ending)
            except asyncio.CancelledError:
                continue  # they were cancelled again too, which hurries them

    async def wait(self, should_wake: Callable[[], bool]) -> None:
        """Until all have ended, or the model has something to answer."""
        queue = self._recorder.state.queue
        with self._recorder.watching(ev.PromptQueued, ev.TaskChanged, ev.TasksUpdated) as changed:
            while self.running and all(map(self.has_started, queue.values())) and not should_wake():
                self._recorder.emit(ev.Activity("Running your command"))
                for task in self.running:
                    task.add_done_callback(lambda _: changed.set())
                await changed.wait()
                changed.clear()
