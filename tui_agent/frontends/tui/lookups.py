"""Replies that drawing needs, which cannot wait for them."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from tui_agent.errors import Disconnected
from tui_agent.frontends.tui.ui import TICK, Ui
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.requests import R, Request

_KEPT = 200  # replies, the latest asked for


class Lookups:
    def __init__(self, client: SessionClient, ui: Ui) -> None:
        self._client = client
        self._ui = ui
        self._known: dict[Request[Any], Any] = {}
        self._asked: dict[Request[Any], asyncio.Future[Any]] = {}

    def then(self, request: Request[R], use: Callable[[R], None]) -> None:
        """Passes on the reply when it comes, and has a frame drawn."""

        async def wait() -> None:
            with contextlib.suppress(Disconnected):
                use(await self._client.request(request))
                self._ui.draw_soon(0)

        self._ui.spawn(wait())

    def get(self, request: Request[R], default: R) -> R:
        """Gives the latest reply and asks again. If the answer differs, a frame is drawn."""
        if request not in self._asked:
            self._asked[request] = future = self._client.request(request)
            future.add_done_callback(functools.partial(self._on_reply, request))
        reply: R = self._known.get(request, default)
        return reply

    def _on_reply(self, request: Request[Any], future: asyncio.Future[Any]) -> None:
        if future.cancelled() or self._asked.get(request) is not future:
            return
        del self._asked[request]
        if future.exception():  # the next frame asks again
            return
        if self._known.pop(request, None) != future.result():
            self._ui.draw_soon(TICK)
        self._known[request] = future.result()
        if len(self._known) > _KEPT:
            del self._known[next(iter(self._known))]

    def forget(self) -> None:
        """Another session has other tasks under the same ids."""
        for future in self._asked.values():
            future.cancel()
        self._known, self._asked = {}, {}
