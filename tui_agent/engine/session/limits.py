"""The limits that a run was given, on replies, money and time."""

from __future__ import annotations

import math
import time

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.loop.hooks import StopTurn
from tui_agent.engine.state import SessionState
from tui_agent.protocol.values import RunOptions
from tui_agent.system.text import counted

_WARNING_SHARE = 0.25  # of the time budget, that is left when the model is warned
_EARLIEST_WARNING = 300.0  # seconds


class RunLimits:
    def __init__(self, options: RunOptions, state: SessionState) -> None:
        self._options = options
        self._state = state
        self._dollars_at_start = self._dollars()
        self._unpriced_at_start = len(state.unpriced)
        budget = options.time_budget or math.inf
        self._deadline = time.monotonic() + budget
        self._warning_time = self._deadline - min(budget * _WARNING_SHARE, _EARLIEST_WARNING)

    def seconds_to_wait(self) -> float:
        """The longest wait after which the model would still be warned in time."""
        now = time.monotonic()
        return self._warning_time - now if now < self._warning_time else math.inf

    def warn_of_deadline(self, conversation: Conversation, emit: ev.Emit) -> None:
        now, key = time.monotonic(), f"deadline:{self._deadline}"
        if now >= self._warning_time and key not in conversation.known.note_keys:
            left = f"Only {max(0, self._deadline - now):.0f} seconds of the time budget are left"
            emit(ev.Note(f"[{left}. Leave the work in a sound state, and say what is done and what is not.]", key))

    def check_replies(self, count: int) -> None:
        if (limit := self._options.max_turns) is not None and count >= limit:
            advice = "Raise --max-turns, or go on with --continue."
            raise StopTurn("limit", f"Reached the limit of {counted(limit, 'turn')}. {advice}")

    def check_budget(self) -> None:
        if self._options.max_budget_usd is not None and len(self._state.unpriced) > self._unpriced_at_start:
            unknown = f"The cost of a request to {self._state.unpriced[-1]} is unknown"
            raise StopTurn("limit", f"{unknown}, so --max-budget-usd cannot hold. Use --max-turns.")
        if (budget := self._options.max_budget_usd) is not None and self._dollars() - self._dollars_at_start >= budget:
            advice = "Raise --max-budget-usd, or go on with --continue."
            raise StopTurn("limit", f"Spent the budget of ${budget:g}. {advice}")

    def _dollars(self) -> float:
        return sum(usage.dollars or 0 for usage in self._state.usage_by_model.values())
