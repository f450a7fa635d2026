"""The commands that the user runs with `!`. They do not wait for the model, and it does not wait for them."""

from __future__ import annotations

import asyncio
import os
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.loop.hooks import Halt
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json

if TYPE_CHECKING:
    from tui_agent.engine.session.session import Session

USER_CALL = "user_"  # begins the id of each
_QUICK = 1.0  # seconds


def shell_call(command: str, **more: object) -> Json:
    return {"id": f"{USER_CALL}{os.urandom(6).hex()}", "name": "bash", "input": {"command": command, **more}}


def _command(queued: ev.Queued) -> str:
    return queued.text.removeprefix("!").strip()


class UserCommands:
    def __init__(self, session: Session) -> None:
        self.running: dict[asyncio.Task[None], ev.Queued] = {}
        self._session = session
        self._new: list[asyncio.Task[None]] = []  # that no message has followed yet

    def start(self, queued: ev.Queued) -> None:
        self.running[task := spawn(self._run(queued))] = queued
        self._new.append(task)
        task.add_done_callback(self.running.pop)

    async def _run(self, queued: ev.Queued) -> None:
        session = self._session

        def share(event: ev.Event) -> None:
            session.emit(event)
            if isinstance(event, ev.ToolFinished):
                session.tell(prompts.user_command(_command(queued), event.text))

        await session.spans.settle()
        if queued.id in session.state.queue:  # else taken back meanwhile
            session.emit(ev.Dequeued(queued.id))
            try:
                with session.spans.user_command():
                    await session.gate.run(shell_call(_command(queued)), session.tools, share, by_user=True)
            except Halt as halt:
                session.emit(ev.Notice(str(halt), "warning"))

    def has_started(self, queued: ev.Queued) -> bool:
        return queued in self.running.values()

    async def before_message(self) -> None:
        """A message may be about the command before it, so a quick one gets to finish."""
        new, self._new = self._new, []
        for task in (await asyncio.wait(new, timeout=_QUICK))[1] if new else ():
            self._session.tell(f"[The user began a command that is still running: {_command(self.running[task])}]")

    def cancel(self) -> None:
        for task in self.running:
            task.cancel()

    async def see_cancelled_end(self) -> None:
        while ending := [task for task in self.running if task.cancelling() and not task.done()]:
            try:
                await asyncio.wait(ending)
            except asyncio.CancelledError:
                continue  # they were cancelled again too, which hurries them

    async def wait(self) -> None:
        """Until all have ended, or the model has something to answer."""
        session, news = self._session, asyncio.Event()
        unsubscribe = session.subscribe(
            lambda event: news.set() if isinstance(event, ev.Queued | ev.TaskChanged) else None
        )
        try:
            while self.running and all(map(self.has_started, session.state.queue.values())) and not session.wake_due:
                session.emit(ev.Activity("Running your command"))
                for task in self.running:
                    task.add_done_callback(lambda _: news.set())
                await news.wait()
                news.clear()
        finally:
            unsubscribe()
