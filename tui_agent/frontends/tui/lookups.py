"""Replies that drawing needs, which cannot wait for them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from tui_agent.frontends.tui.ui import Ui
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.requests import R, Request


class Lookups:
    def __init__(self, client: SessionClient, ui: Ui) -> None:
        self._client = client
        self._ui = ui
        self._late: dict[Request[Any], asyncio.Future[Any]] = {}

    def then(self, request: Request[R], use: Callable[[R], None]) -> None:
        """Passes on the reply when it comes, and has a frame drawn."""

        async def wait() -> None:
            use(await self._client.request(request))
            self._ui.draw_soon(0)

        self._ui.spawn(wait())

    def get(self, request: Request[R], default: R) -> R:
        """If the reply is not there at once, gives `default`, and has a frame drawn when it comes."""
        if (future := self._late.pop(request, None)) is None:
            future = self._client.request(request)
            if not future.done():
                future.add_done_callback(lambda _: self._ui.draw_soon(0))
        if not future.done():
            self._late[request] = future
            return default
        reply: R = future.result()
        return reply
