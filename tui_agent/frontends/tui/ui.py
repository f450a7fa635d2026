"""What every part of the app shares: when to draw, work that runs beside the rest, and passing remarks."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from tui_agent.system.spawn import spawn

T = TypeVar("T")

FRAME = 0.08  # seconds between frames while events pour in
TICK = 0.2  # and while only clocks and tails move
_FLASH_SECONDS = 4
_ERROR_SECONDS = 8


class Ui:
    def __init__(
        self,
        paint: Callable[[], None],
        report: Callable[[BaseException], None],
        app_context: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """Widgets may be touched only inside `app_context`."""
        self.remark = ""
        self.remark_is_error = False
        self.closing = False
        self.report = report
        self.app_context = app_context
        self._paint = paint
        self._pending: set[asyncio.Future[Any]] = set()
        self._next_frame: asyncio.TimerHandle | None = None
        self._flash_timer: asyncio.TimerHandle | None = None
        self._drawn_at = 0.0

    def draw(self) -> None:
        if self._next_frame:
            self._next_frame.cancel()
        self._next_frame, self._drawn_at = None, asyncio.get_running_loop().time()
        if not self.closing:
            self._paint()

    def draw_soon(self, interval: float = FRAME) -> None:
        loop = asyncio.get_running_loop()
        due = max(self._drawn_at + interval, loop.time())
        if self._next_frame is None or self._next_frame.when() > due + min(FRAME, interval):
            if self._next_frame:
                self._next_frame.cancel()
            self._next_frame = loop.call_at(due, self.draw)

    def flash(self, text: str, error: bool = False) -> None:
        """Shows a remark above the input for a few seconds. An error stays longer, and only another replaces it."""
        if self.remark_is_error and not error:
            return
        self._show_remark(text, error)

    def clear_remark(self) -> None:
        self._show_remark("", False)

    def _show_remark(self, text: str, error: bool) -> None:
        if self._flash_timer:
            self._flash_timer.cancel()
        self.remark, self.remark_is_error = text, error
        seconds = _ERROR_SECONDS if error else _FLASH_SECONDS
        self._flash_timer = asyncio.get_running_loop().call_later(seconds, self.clear_remark) if text else None
        self.draw_soon(0)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        with self.app_context():
            return self.watch(spawn(work))

    def watch(self, future: asyncio.Future[T]) -> asyncio.Future[T]:
        """If it fails, the transcript says why and the app goes on."""
        self._pending.add(future)
        future.add_done_callback(self._on_done)
        return future

    def cancel_all(self) -> None:
        for future in self._pending:
            future.cancel()

    def _on_done(self, future: asyncio.Future[Any]) -> None:
        self._pending.discard(future)
        if not future.cancelled() and (error := future.exception()):
            self.report(error)
