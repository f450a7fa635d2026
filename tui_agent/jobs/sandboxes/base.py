"""The Sandbox protocol, and the checks that its back ends share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from tui_agent.errors import UserError
from tui_agent.system.text import one_line

ExecResult = tuple[int, str, str]
Content = str | bytes | Path

TRANSFER_TIMEOUT = 3600


class SandboxError(UserError, RuntimeError):
    """A failure that a retry will not fix. A broken connection is a ConnectionError instead."""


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


def check_result(result: ExecResult, *, check: bool = True) -> ExecResult:
    code, stdout, stderr = result
    if check and code:
        raise SandboxError(f"The command exited with {code}: {one_line((stderr or stdout)[-400:], 400)}")
    return result
