"""The commands that the user runs with `!`. They do not wait for the model, and it does not wait for them."""

from __future__ import annotations

import asyncio
import os
from typing import TYPE_CHECKING

from tui_agent.core import events as ev
from tui_agent.core import prompts
from tui_agent.core.hooking import Halt
from tui_agent.core.spawn import spawn
from tui_agent.core.tool import Json

if TYPE_CHECKING:
    from tui_agent.core.session import Session

USER_CALL = "user_"  # begins the id of each


def shell_call(command: str, **more: object) -> Json:
    return {"id": f"{USER_CALL}{os.urandom(6).hex()}", "name": "bash", "input": {"command": command, **more}}


class UserCommands:
    def __init__(self, session: Session) -> None:
        self.running: set[asyncio.Task[None]] = set()  # those begun during a turn
        self._session = session

    async def run(self, queued: ev.Queued) -> None:
        session, command = self._session, queued.text.removeprefix("!").strip()

        def share(event: ev.Event) -> None:
            session.emit(event)
            if isinstance(event, ev.ToolFinished):
                session.tell(prompts.user_command(command, event.text))

        await session.spans.settle()
        if queued.id in session.state.queue:  # else taken back meanwhile
            session.emit(ev.Dequeued(queued.id))
            with session.spans.user_command():
                await session.gate.run(shell_call(command), session.tools, share, None)

    def start(self, queued: ev.Queued) -> None:
        async def run() -> None:
            try:
                await self.run(queued)
            except Halt as halt:
                self._session.emit(ev.Notice(str(halt), "warning"))

        self.running.add(task := spawn(run()))
        task.set_name(queued.id)
        task.add_done_callback(self.running.discard)

    def has_started(self, queued: ev.Queued) -> bool:
        return any(task.get_name() == queued.id for task in self.running)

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
        """Until all have ended, or something else is queued."""
        state, news = self._session.state, asyncio.Event()
        unsubscribe = self._session.subscribe(lambda event: news.set() if isinstance(event, ev.Queued) else None)
        try:
            while self.running and all(map(self.has_started, state.queue.values())):
                for task in self.running:
                    task.add_done_callback(lambda _: news.set())
                await news.wait()
                news.clear()
        finally:
            unsubscribe()
