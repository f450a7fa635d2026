"""What commands and keys may ask of the app itself."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from tui_agent.protocol.requests import Request
from tui_agent.protocol.screen_requests import Leave


class Terminal(Protocol):
    exit_message: str  # printed once the terminal is restored

    @property
    def suspended(self) -> bool:
        """Another program has the terminal."""

    @property
    def last_interrupt(self) -> float:
        """When Ctrl-C last arrived, though it may still wait behind other input."""

    def suspend(self) -> AbstractContextManager[None]: ...

    def go_to_shell(self) -> None:
        """Returns when the shell resumes the app."""

    def copy(self, text: str) -> None: ...

    def choose_theme(self, name: str) -> None: ...

    def leave(self, how: Leave | None = None, status: int = 0, then: Request[str] | None = None) -> None:
        """By default it closes the sessions and keeps their tasks. The reply to `then`, asked last, is printed."""
