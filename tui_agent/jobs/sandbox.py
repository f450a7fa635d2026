"""The Sandbox port, and what its back ends and its callers share."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

from tui_agent.errors import UserError
from tui_agent.system.text import one_line

T = TypeVar("T")
ExecResult = tuple[int, str, str]
Content = str | bytes | Path

LONGEST_PAUSE = 5.0
TRANSFER_TIMEOUT = 3600


class SandboxError(UserError, RuntimeError):
    """A failure that asking again will not mend. A broken connection is a ConnectionError instead."""


@runtime_checkable
class Sandbox(Protocol):
    """A place that runs shell commands. Without `user`, it acts as its own default user."""

    async def __aenter__(self) -> Sandbox: ...

    async def __aexit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...

    async def exec(
        self, cmd: str, *, user: str = ..., env: dict[str, str] | None = None, timeout: int = 120, check: bool = False
    ) -> ExecResult: ...

    async def write_file(self, path: str, content: Content, /, *, user: str = ...) -> None: ...

    async def read_file(self, path: str, /, *, user: str = ...) -> str: ...


def check_command(cmd: str, env: Mapping[str, str] | None) -> None:
    if "\0" in cmd:
        raise SandboxError("A command cannot hold a NUL character; put such data in a file with write_file.")
    for name, value in (env or {}).items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise SandboxError(f"{name!r} cannot name an environment variable; use letters, digits and _.")
        if not isinstance(value, str) or "\0" in value:
            raise SandboxError(f"The value of {name} must be a string with no NUL character.")


def checked(result: ExecResult, check: bool) -> ExecResult:
    code, stdout, stderr = result
    if check and code:
        raise SandboxError(f"The command exited with {code}: {one_line((stderr or stdout)[-400:], 400)}")
    return result


def pauses(first: float = 0.005) -> Iterator[float]:
    """Growing waits. They grow slowly, so that an end is noticed within a quarter of the time that it took."""
    while True:
        yield first
        first = min(LONGEST_PAUSE, first * 1.25)


async def persistently(request: Callable[[], Awaitable[T]], patience: float) -> T:
    """Repeats a request, which must be safe to repeat, until the transport has failed for `patience` seconds."""
    deadline = time.monotonic() + patience
    waits = pauses(0.1)
    while True:
        try:
            return await _heeding_cancel(request)
        except (UserError, TypeError, AttributeError, NotImplementedError):
            raise
        except Exception as error:  # another project's Sandbox has its own kinds of error
            if time.monotonic() >= deadline:
                raise ConnectionError(str(error) or type(error).__name__) from error
        await asyncio.sleep(next(waits))


async def _heeding_cancel(request: Callable[[], Awaitable[T]]) -> T:
    """Another project's transport may swallow a cancel, or turn it into an error of its own."""
    task = asyncio.current_task()
    assert task
    earlier = task.cancelling()
    try:
        return await request()
    finally:
        if task.cancelling() > earlier:
            raise asyncio.CancelledError
