"""Starts asyncio tasks in the same way on every event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """`work` begins only once the caller yields. The loop's task factory, which may be eager, has no say."""
    return asyncio.Task(work)
