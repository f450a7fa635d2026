"""Backoff and retries for requests to a sandbox."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from tui_agent.errors import UserError

T = TypeVar("T")

MAX_DELAY = 5.0


def backoff_delays(delay: float = 0.005) -> Iterator[float]:
    """They grow slowly, so that polling notices a command's end within a quarter of its running time."""
    while True:
        yield delay
        delay = min(MAX_DELAY, delay * 1.25)


async def with_retries(request: Callable[[], Awaitable[T]], retry_for: float) -> T:
    """Retries an idempotent request. Raises ConnectionError once it has failed for `retry_for` seconds."""
    deadline = time.monotonic() + retry_for
    delays = backoff_delays(0.1)
    while True:
        try:
            return await _propagating_cancel(request)
        except (UserError, TypeError, AttributeError, NotImplementedError):
            raise
        except Exception as error:  # a third-party Sandbox has its own kinds of error
            if time.monotonic() >= deadline:
                raise ConnectionError(str(error) or type(error).__name__) from error
        await asyncio.sleep(next(delays))


async def _propagating_cancel(request: Callable[[], Awaitable[T]]) -> T:
    """A third-party transport may swallow a cancel, or turn it into an error of its own."""
    task = asyncio.current_task()
    assert task
    cancels_before = task.cancelling()
    try:
        return await request()
    finally:
        if task.cancelling() > cancels_before:
            raise asyncio.CancelledError
