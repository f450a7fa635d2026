"""The port to a language model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from tui_agent.engine.history.messages import History
from tui_agent.system.text import Json

# "rejected": the server finds this request invalid, though it would take another. "absent": it has no such path.
# "fatal": it would take no request.
Fault = Literal["transient", "timeout", "overflow", "thinking", "image", "rejected", "absent", "fatal"]


class ModelError(Exception):
    """The message names the cause and, where there is one, the cure."""

    def __init__(self, fault: Fault, message: str, retry_after: float | None = None, attempts: int = 8) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.attempts = attempts  # how many are worth making, if the fault may pass


class Request(NamedTuple):
    model: str
    effort: str | None
    system: str
    tools: list[Json]
    history: History


class Model(Protocol):
    def warm_up(self) -> None:
        """Begins slow preparations, without waiting for them."""

    async def context_window(self, model: str) -> int: ...

    def price(self, model: str, usage: Json) -> float | None:
        """In dollars; None if the model's prices are unknown."""

    def efforts(self, model: str) -> tuple[str, ...]: ...

    def binds_thinking(self, model: str) -> bool:
        """Whether its thinking is valid only after the very messages that came before it."""

    async def models(self) -> list[str]: ...

    async def stream(self, request: Request, feed: Callable[[Json], None]) -> None:
        """Passes on each event of one attempt at a reply. Raises ModelError."""

    async def close(self) -> None: ...
