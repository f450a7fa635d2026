"""Runs the user's hooks for a session, and makes what they say visible."""

from __future__ import annotations

from collections.abc import Callable

from tui_agent.engine import events as ev
from tui_agent.engine.ports import Hooks
from tui_agent.protocol.values import HookEvent, HookResult, TurnOutcome
from tui_agent.system.text import Json


class StopTurn(Exception):
    """Ends the turn with the given outcome."""

    def __init__(self, outcome: TurnOutcome, detail: str) -> None:
        super().__init__(detail)
        self.outcome: TurnOutcome = outcome


class HookRunner:
    def __init__(self, hooks: Hooks | None, emit: ev.Emit, session_fields: Callable[[], Json]) -> None:
        self._hooks = hooks
        self._emit = emit
        self._session_fields = session_fields

    def wanted(self, event: HookEvent, tool: str = "") -> bool:
        return self._hooks is not None and self._hooks.wanted(event, tool)

    async def run(self, event: HookEvent, **fields: object) -> HookResult:
        """What all of the event's hooks said, as one result. The strictest answer counts."""
        tool = str(fields.get("tool_name", ""))
        if self._hooks is None or not self.wanted(event, tool):
            return HookResult("", 0)
        self._emit(ev.Activity(f"Running {event} hooks"))
        results = await self._hooks.run(event, {**self._session_fields(), **fields})
        for result in results:
            self._emit(ev.HookRan(event, tool, result))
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


def stop_if_asked(result: HookResult) -> None:
    if result.halt:
        raise StopTurn("blocked", f"A hook ended the turn: {result.halt}")
