"""How one run differs from another, beyond its settings."""

from typing import NamedTuple


class RunOptions(NamedTuple):
    attended: bool = True  # someone is there to answer cards
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    max_turns: int | None = None  # model replies in one turn
    max_budget_usd: float | None = None  # since this process opened the session
