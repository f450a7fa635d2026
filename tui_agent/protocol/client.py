"""All that a front end holds."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Protocol

from tui_agent.protocol.events import Event, Listener
from tui_agent.protocol.requests import R, ReadHistory, Request
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import Preferences


class SessionClient(Protocol):
    @property
    def preferences(self) -> Preferences: ...

    @property
    def status(self) -> Status:
        """The latest snapshot."""

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Returns what unsubscribes."""

    def request(self, request: Request[R]) -> asyncio.Future[R]:
        """Sends it now, so requests begin in the order of these calls. Cancelling the future cancels the work."""


async def read_history(client: SessionClient) -> AsyncIterator[Event]:
    start: int | None = 0
    while start is not None:
        page = await client.request(ReadHistory(start))
        for event in page.events:
            yield event
        start = page.next
