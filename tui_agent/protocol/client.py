"""All that a front end holds."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

from tui_agent.protocol.events import Event, Listener
from tui_agent.protocol.requests import R, ReadHistory, Request
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import Preferences
from tui_agent.system.spawn import spawn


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


class AppClient(SessionClient, Protocol):
    """It answers ScreenRequests too."""

    async def connect(self) -> None:
        """Comes before any request."""


class Listeners:
    """The part of a client that hands out events."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        self._listeners = [*self._listeners, listener]

        def unsubscribe() -> None:
            self._listeners = [other for other in self._listeners if other is not listener]

        return unsubscribe

    def publish(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)


def as_future(handle: Callable[[], Any]) -> asyncio.Future[Any]:
    """`handle` gives the reply, or what gives it later. What needs no waiting is done before this returns."""
    future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
    try:
        reply = handle()
    except Exception as error:
        future.set_exception(error)
    else:
        if asyncio.isfuture(reply):
            return reply
        if inspect.iscoroutine(reply):
            return spawn(reply)
        future.set_result(reply)
    return future


async def read_history(client: SessionClient) -> AsyncIterator[Event]:
    start: int | None = 0
    while start is not None:
        page = await client.request(ReadHistory(start))
        for event in page.events:
            yield event
        start = page.next
