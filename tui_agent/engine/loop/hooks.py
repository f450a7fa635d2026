"""Runs the user's hooks for a session, and makes what they say visible."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from tui_agent.engine import events as ev
from tui_agent.engine.ports import Hooks
from tui_agent.protocol.values import HookEvent, HookResult, TurnOutcome
from tui_agent.system.text import Json, one_line

MAX_STOP_BLOCKS = 8


class StopTurn(Exception):
    """Ends the turn with the given outcome."""

    def __init__(self, outcome: TurnOutcome, detail: str) -> None:
        super().__init__(detail)
        self.outcome: TurnOutcome = outcome


class HookRunner:
    def __init__(self, hooks: Hooks | None, emit: ev.Emit, session_fields: Callable[[], Json]) -> None:
        self.starting: asyncio.Task[None] | None = None  # the SessionStart hooks
        self._hooks = hooks
        self._emit = emit
        self._session_fields = session_fields

    def wanted(self, event: HookEvent, subject: str = "") -> bool:
        return self._hooks is not None and self._hooks.wanted(event, subject)

    async def run(self, event: HookEvent, subject: str = "", /, **fields: object) -> HookResult:
        """What all of the event's hooks said, as one result. The strictest answer counts.

        Every prompt and call comes by here, and so waits for the session's start. To cancel that wait ends its hooks.
        """
        if self.starting and not self.starting.done() and event != "SessionStart":
            await self._wait_for_start(self.starting)
        if self._hooks is None or not self.wanted(event, subject):
            return HookResult("", 0)
        if event != "Notification":
            self._emit(ev.Activity(f"Running {event} hooks"))
        results = await self._hooks.run(event, subject, {**self._session_fields(), **fields})
        for result in results:
            self._emit(ev.HookRan(event, subject, result))
            if result.message:
                self._emit(ev.Notice(result.message, "warning"))
        permissions = {result.permission for result in results}
        return HookResult(
            "",
            0,
            block="\n".join(result.block for result in results if result.block),
            permission="ask" if "ask" in permissions else "allow" if "allow" in permissions else "",
            allows=tuple(rule for result in results for rule in result.allows),
            context="\n".join(result.context for result in results if result.context),
            message="\n".join(result.message for result in results if result.permission == "ask").strip(),
            halt="\n".join(result.halt for result in results if result.halt),
        )

    async def _wait_for_start(self, starting: asyncio.Task[None]) -> None:
        self._emit(ev.Activity("Running SessionStart hooks"))
        try:
            await asyncio.wait([starting])
        finally:
            if starting.cancel():
                self._emit(ev.Notice("The SessionStart hooks were stopped before they had finished.", "warning"))


class StopHooks:
    """Lets hooks send an agent that has finished back to work, a bounded number of times."""

    def __init__(self, hooks: HookRunner, emit: ev.Emit) -> None:
        self._hooks, self._emit = hooks, emit
        self._blocks = 0

    async def object(self, event: HookEvent, subject: str = "", **fields: str) -> bool:
        result = await self._hooks.run(event, subject, stop_hook_active=self._blocks > 0, **fields)
        stop_if_asked(result)
        if not result.block:
            return False
        self._blocks += 1
        objection = one_line(result.block)
        if self._blocks > MAX_STOP_BLOCKS:
            raise StopTurn("limit", f"A {event} hook still objects after {MAX_STOP_BLOCKS} tries: {objection}")
        self._emit(ev.Notice(f"A {event} hook sent the model back to work: {objection}"))
        self._emit(ev.Note(f"[A hook says that you are not done yet.]\n{result.block}"))
        return True


def stop_if_asked(result: HookResult) -> None:
    if result.halt:
        raise StopTurn("blocked", f"A hook ended the turn: {result.halt}")
