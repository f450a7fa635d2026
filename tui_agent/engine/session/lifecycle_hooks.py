"""The hooks that run outside a turn: as a session starts and ends, and when it needs the user."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from tui_agent.engine import events as ev
from tui_agent.engine.loop.hooks import HookRunner
from tui_agent.system.spawn import spawn

IDLE_SECONDS = 60


class LifecycleHooks:
    def __init__(self, hooks: HookRunner, add_note: Callable[[str], None], attended: bool) -> None:
        self._hooks = hooks
        self._add_note = add_note
        self._attended = attended
        self._is_open = False
        self._running: set[asyncio.Task[object]] = set()
        self._idle: asyncio.TimerHandle | None = None

    def start(self, source: str) -> None:
        self._is_open = True
        if self._hooks.wanted("SessionStart", source):
            self._hooks.starting = spawn(self.run_start_hooks(source))

    async def run_start_hooks(self, source: str) -> None:
        result = await self._hooks.run("SessionStart", source, source=source)
        if result.context:
            self._add_note(f"[From a hook, at the start of the session]\n{result.context}")

    def on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.CardOpened):
            kind = "elicitation_dialog" if event.card.kind == "question" else "permission_prompt"
            self._notify(kind, f"tui-agent needs your answer: {event.card.title}")
        elif isinstance(event, ev.TurnStarted | ev.TurnEnded):
            if self._idle:
                self._idle.cancel()
            if isinstance(event, ev.TurnEnded) and self._attended:
                waiting = ("idle_prompt", "tui-agent is waiting for your input")
                self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._notify, *waiting)

    def _notify(self, kind: str, message: str) -> None:
        if self._is_open and self._hooks.wanted("Notification", kind):
            task: asyncio.Task[object] = spawn(
                self._hooks.run("Notification", kind, notification_type=kind, message=message)
            )
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    async def end(self, reason: str) -> None:
        was_open, self._is_open = self._is_open, False
        if unfinished := [task for task in (self._hooks.starting, *self._running) if task and task.cancel()]:
            await asyncio.wait(unfinished)
        if was_open:
            await self._hooks.run("SessionEnd", reason, reason=reason)
