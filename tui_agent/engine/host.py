"""What a front end needs beyond one session: opening others, set-up, trust and jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tui_agent.engine.ports import Jobs
from tui_agent.protocol.values import Mode, Rule, SavedSession

if TYPE_CHECKING:
    from tui_agent.engine.session.session import Session


class Preferences(Protocol):
    @property
    def project(self) -> Path: ...
    @property
    def needs_credential(self) -> bool: ...
    @property
    def model(self) -> str | None: ...
    @property
    def mode(self) -> Mode: ...
    @property
    def sandbox(self) -> bool: ...
    @property
    def theme(self) -> str: ...
    @property
    def notify(self) -> str: ...
    @property
    def keys(self) -> Mapping[str, str]: ...
    @property
    def untrusted(self) -> Sequence[str]: ...
    @property
    def notices(self) -> Sequence[str]: ...


class Host(Protocol):
    """Every method may raise UserError."""

    touring: bool

    @property
    def settings(self) -> Preferences: ...

    def start_log(self) -> None:
        """Opening a session does it too."""

    def preload(self) -> None:
        """Imports what `open` needs. It may be called in a thread."""

    def open(self, session_id: str | None = None) -> Session:
        """A new session, or the saved one whose id begins with `session_id`: "" is the latest. Call its `open`."""

    def sessions(self) -> list[SavedSession]:
        """The project's, latest first."""

    def jobs(self) -> Jobs: ...

    async def files(self) -> list[str]: ...

    def trust(self) -> None: ...

    def start_tour(self) -> None: ...

    async def models_at(self, base_url: str | None, api_key: str | None) -> list[str]: ...

    def save_credentials(self, base_url: str | None, api_key: str | None, model: str | None) -> Path: ...

    def use_model(self, model: str) -> None:
        """For this run alone."""

    def save_rule(self, rule: Rule) -> None: ...

    def remove_rule(self, rule: Rule) -> None: ...

    def input_history(self) -> list[str]: ...

    def remember_input(self, text: str) -> bool: ...

    def keep_draft(self, text: str) -> None: ...

    def rescue_draft(self) -> bool:
        """Moves the draft that a crash left into the input history; true if there was one."""
