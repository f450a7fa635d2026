"""The limits that a run was given, on replies and on money."""

from __future__ import annotations

from tui_agent.engine.loop.hooks import StopTurn
from tui_agent.engine.state import SessionState
from tui_agent.protocol.values import RunOptions
from tui_agent.system.text import counted


class RunLimits:
    def __init__(self, options: RunOptions, state: SessionState) -> None:
        self._options = options
        self._state = state
        self._dollars_at_start = self._dollars()

    def check_replies(self, count: int) -> None:
        if (limit := self._options.max_turns) is not None and count >= limit:
            advice = "Raise --max-turns, or go on with --continue."
            raise StopTurn("limit", f"Reached the limit of {counted(limit, 'turn')}. {advice}")

    def check_budget(self) -> None:
        if (budget := self._options.max_budget_usd) is not None and self._dollars() - self._dollars_at_start >= budget:
            advice = "Raise --max-budget-usd, or go on with --continue."
            raise StopTurn("limit", f"Spent the budget of ${budget:g}. {advice}")

    def _dollars(self) -> float:
        return sum(usage.dollars or 0 for usage in self._state.usage_by_model.values())
