"""The port to a language model. A provider turns requests into its wire format, and its stream into a reply."""

from __future__ import annotations

from typing import Literal, NamedTuple, Protocol

from tui_agent.engine.events import Emit
from tui_agent.engine.history.messages import History
from tui_agent.system.text import Json

# "rejected": the server finds this request invalid, though it would take another. "absent": it has no such path.
# "fatal": it would take no request.
Fault = Literal["transient", "timeout", "overflow", "thinking", "image", "rejected", "absent", "fatal"]
CUT_OFF = ("max_tokens", "model_context_window_exceeded")  # stop reasons


class ModelError(Exception):
    """The message names the cause and, where there is one, the fix."""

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
    provider: str = ""  # empty, here and below, for the one that the session was opened with


class ModelChoice(NamedTuple):
    name: str
    provider: str = ""
    endpoint: str = ""


class Reply(NamedTuple):
    message: Json  # with `content`, `stop_reason` and `usage`
    broken: dict[str, str]  # by call id, why the call must not run


class Attempt(Protocol):
    """One try at getting a reply."""

    usage: Json  # so far

    async def run(self, emit: Emit) -> Reply:
        """Emits a ReplyDelta for each piece that arrives. Raises ModelError."""

    def partial(self) -> Json | None:
        """What is worth keeping if it was interrupted: any text and thinking, but no call."""


class Model(Protocol):
    def warm_up(self) -> None:
        """Begins slow preparations, without waiting for them."""

    def choose(self, text: str, provider: str = "", is_name: bool = False) -> ModelChoice:
        """Unless it `is_name`, the text may name another provider too. Raises UserError if that is not set up."""

    def choose_beside(self, name: str, model: str, provider: str) -> ModelChoice | None:
        """The model that a command or an agent's file names, where `model` is. None if it is another maker's."""

    def providers(self) -> list[str]:
        """Those that are set up."""

    async def context_window(self, model: str, provider: str = "") -> int: ...

    def price(self, model: str, usage: Json, provider: str = "") -> float | None:
        """In dollars; None if the model's prices are unknown."""

    def efforts(self, model: str, provider: str = "") -> tuple[str, ...]: ...

    def binds_thinking(self, model: str) -> bool:
        """Whether its thinking is valid only after the very messages that came before it."""

    async def models(self, provider: str = "") -> list[str]: ...

    def attempt(self, request: Request) -> Attempt: ...

    async def close(self) -> None: ...
