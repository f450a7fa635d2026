"""Holds the keyboard between dialogs, so that a key that is pasted twice cannot reach the prompt."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any, ClassVar, TypeVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from tui_agent.frontends.tui.render.lines import Line
from tui_agent.frontends.tui.views.base import View, key_hints, paragraph
from tui_agent.frontends.tui.widgets.canvas import Canvas

T = TypeVar("T")


class WentBack(Exception):
    """The user would not wait."""


class Waiting(View, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel")]

    _doing = ""

    async def until(self, doing: str, work: Awaitable[T]) -> T:
        self._doing, reply = doing, asyncio.ensure_future(work)
        self.on_screen_resume()
        try:
            either: list[asyncio.Future[Any]] = [reply, self.result]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            is_unanswered = reply.cancel()
        if is_unanswered:
            raise WentBack
        return reply.result()

    def adopt(self, words: str) -> bool:
        return False

    def insert(self, text: str) -> None:
        pass

    def body(self) -> list[Widget]:
        return [Canvas("body")]  # keeps the hints at the bottom, as in the dialogs

    def intro(self, width: int) -> list[Line]:
        return paragraph(f"{self._doing} Typing is ignored meanwhile.", width)

    def draw_body(self, width: int, height: int) -> None:
        pass

    def footer(self, width: int) -> list[Line]:
        return key_hints([("esc", "back")], width)
