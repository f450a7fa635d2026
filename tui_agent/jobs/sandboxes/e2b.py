"""A sandbox hosted by E2B, through its official SDK."""

from __future__ import annotations

import asyncio
import importlib
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tui_agent.jobs.sandboxes import scripts
from tui_agent.jobs.sandboxes.base import (
    TRANSFER_TIMEOUT,
    Content,
    ExecResult,
    SandboxError,
    check_command,
    check_result,
)
from tui_agent.jobs.sandboxes.retry import with_retries
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from e2b import AsyncSandbox


class SandboxGone(SandboxError):
    """The sandbox no longer exists."""


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raises SandboxError for the SDK's permanent errors, and ConnectionError for those worth a retry."""
    from e2b import exceptions as sdk

    try:
        yield
    except sdk.SandboxNotFoundException as error:
        raise SandboxGone(f"E2B: {one_line(str(error))}") from error
    except (
        sdk.AuthenticationException,
        sdk.InvalidArgumentException,
        sdk.NotEnoughSpaceException,
        sdk.NotFoundException,
        sdk.SandboxNotRunningException,
        sdk.TemplateException,
    ) as error:
        raise SandboxError(f"E2B: {one_line(str(error), 400)}") from error
    except (SandboxError, TimeoutError, TypeError):
        raise
    except Exception as error:
        status = getattr(error, "status_code", None) or 0
        if 400 <= status < 500 and status not in (408, 429):
            raise SandboxError(f"E2B: {one_line(str(error), 400)}") from error
        raise ConnectionError(f"E2B: {one_line(str(error)) or type(error).__name__}") from error


class E2BSandbox:
    """Creates a sandbox from `template`, or joins `sandbox_id`. `options` go to the SDK's create or connect.

    The sandbox lasts until `lifetime` seconds after its last use, and no longer than the plan allows. Leaving the
    context destroys one that it created, unless `keep` is set.
    """

    def __init__(
        self,
        template: str | None = None,
        *,
        lifetime: int = 3600,
        sandbox_id: str = "",
        keep: bool = False,
        retry_for: float = 10,
        **options: Any,
    ) -> None:
        self.sandbox_id = sandbox_id
        self._template = template
        self._lifetime = lifetime
        self._keep = keep or bool(sandbox_id)
        self._retry_for = retry_for
        self._options = options
        self._renewed_at = 0.0
        self._sandbox: AsyncSandbox | None = None

    async def __aenter__(self) -> Self:
        try:
            sdk = await asyncio.to_thread(importlib.import_module, "e2b")
        except ImportError:
            raise SandboxError("E2B needs its SDK: install tui-agent with the extra `e2b`.") from None
        options = {"idempotency_key": secrets.token_hex(16), **self._options}  # a repeated request makes one

        async def request() -> Any:
            with _translate_errors():
                if self.sandbox_id:
                    return await sdk.AsyncSandbox.connect(self.sandbox_id, timeout=self._lifetime, **self._options)
                return await sdk.AsyncSandbox.create(self._template, timeout=self._lifetime, **options)

        self._sandbox = sandbox = await with_retries(request, self._retry_for)
        self.sandbox_id, self._renewed_at = sandbox.sandbox_id, time.monotonic()
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._keep:
            with suppress(ConnectionError, SandboxError):  # its lifetime ends it anyway
                await self.destroy()
        self._sandbox = None

    async def destroy(self) -> None:
        async def request() -> None:
            with _translate_errors():
                await self._connected().kill()

        await with_retries(request, self._retry_for)

    async def exec(
        self,
        cmd: str,
        *,
        user: str | None = None,
        env: dict[str, str] | None = None,
        timeout: float = 120,
        check: bool = False,
    ) -> ExecResult:
        from e2b import CommandExitException

        check_command(cmd, env)
        mark = scripts.new_mark(self.sandbox_id)
        result: Any
        with _translate_errors():
            commands = (await self._keep_alive()).commands
            marked = f"ulimit -S -m {mark // 1024} 2>/dev/null; {cmd}"
            handle = await commands.run(marked, background=True, envs=env, user=user, timeout=0)
            try:
                async with asyncio.timeout(timeout or None):
                    result = await handle.wait()
            except CommandExitException as failure:
                result = failure
            except (TimeoutError, asyncio.CancelledError):
                with suppress(Exception):
                    await handle.disconnect()
                    await commands.run(scripts.call("kill_tree", "", mark, 0), user=user, timeout=10)
                raise
        return check_result((result.exit_code, result.stdout, result.stderr), check=check)

    async def write_file(self, path: str, content: Content, *, user: str | None = None) -> None:
        if isinstance(content, Path):
            try:
                content = await asyncio.to_thread(content.read_bytes)
            except OSError as error:
                raise SandboxError(f"Cannot send {error.filename}: {error.strerror}.") from None
        data = scripts.encode(content) if isinstance(content, str) else content
        with _translate_errors():
            files = (await self._keep_alive()).files
            await files.write(path, data, user=user, use_octet_stream=True, request_timeout=TRANSFER_TIMEOUT)

    async def read_file(self, path: str, *, user: str | None = None) -> str:
        with _translate_errors():
            files = (await self._keep_alive()).files
            data = await files.read(path, format="bytes", user=user, request_timeout=TRANSFER_TIMEOUT)
        return data.decode("utf-8", "replace")

    def _connected(self) -> AsyncSandbox:
        if self._sandbox is None:
            raise SandboxError("Use an E2BSandbox inside `async with`.")
        return self._sandbox

    async def _keep_alive(self) -> AsyncSandbox:
        sandbox = self._connected()
        if time.monotonic() - self._renewed_at > min(60, self._lifetime / 4):
            await sandbox.set_timeout(self._lifetime)
            self._renewed_at = time.monotonic()
        return sandbox
