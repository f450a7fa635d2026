"""A sandbox on another machine, through the user's own OpenSSH client and its config."""

from __future__ import annotations

import asyncio
import re
import shutil
import tempfile
from collections.abc import Sequence
from shlex import quote
from subprocess import DEVNULL, PIPE
from typing import Self

from tui_agent.jobs.sandboxes.base import SandboxError
from tui_agent.jobs.sandboxes.retry import with_retries
from tui_agent.jobs.sandboxes.shell import BOOTSTRAP, ShellSandbox

_OPTIONS = (
    "BatchMode=yes",  # nobody is there to type a password
    "LogLevel=ERROR",  # under QUIET, a refusal would look like an outage
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
)
_PERMANENT_ERROR = re.compile(
    r"Permission denied|Host key verification failed|Too many authentication|[Bb]ad configuration|Bad owner"
    r"|Can't open user config|invalid characters|no matching"
)


class SSHSandbox(ShellSandbox):
    """`destination` is what ssh takes: `host`, `user@host` or `ssh://user@host:port`. `options` go to ssh as is."""

    def __init__(
        self, destination: str, *, options: Sequence[str] = (), keep: bool = False, retry_for: float = 10
    ) -> None:
        if not re.fullmatch(r"[\w\[][\w.@:/%+\[\]-]*", destination):
            raise SandboxError(f"{destination!r} is not an SSH destination; write ssh://USER@HOST:PORT.")
        super().__init__(keep=keep)
        self._destination = destination
        self._retry_for = retry_for
        self._options = [*options, "-T", *(f"-o{option}" for option in _OPTIONS)]
        self._control_folder: str | None = None  # the folder of our shared connection's socket

    def _ssh_command(self, *options: str) -> list[str]:
        shared = ["-oControlMaster=auto", "-oControlPersist=60", f"-oControlPath={self._control_folder}/socket"]
        return ["ssh", *self._options, *(shared if self._control_folder else []), *options, "--", self._destination]

    def _argv(self) -> list[str]:
        return [*self._ssh_command(), f"sh -c {quote(BOOTSTRAP)}"]

    def _failure(self, code: int | None, stderr: str) -> Exception:
        if _PERMANENT_ERROR.search(stderr):
            return SandboxError(f"{stderr} (`ssh {self._destination}` must work without asking anything)")
        if code in (0, 1, 126, 127) and stderr:  # the remote shell's own exit status
            return super()._failure(code, stderr)
        return ConnectionError(stderr or f"the connection to {self._destination} was lost")

    async def __aenter__(self) -> Self:
        # A shared connection of the user's own may be the only way in, as with a second factor.
        if not re.search(rb"(?m)^controlpath (?!none$)", await self._run_offline("-G")):
            # In /tmp, since a socket's path must be short.
            self._control_folder = tempfile.mkdtemp(prefix="tui-agent-ssh-", dir="/tmp")
        try:
            await with_retries(lambda: self._run(":", None, 30), self._retry_for)
        except BaseException:
            await self._disconnect()
            raise
        return self

    async def __aexit__(self, *details: object) -> None:
        try:
            await super().__aexit__(*details)
        finally:
            await self._disconnect()

    async def _disconnect(self) -> None:
        if self._control_folder:
            try:
                await self._run_offline("-O", "exit")
            finally:
                shutil.rmtree(self._control_folder, ignore_errors=True)
                self._control_folder = None

    async def _run_offline(self, *options: str) -> bytes:
        """Runs an ssh command that opens no connection."""
        try:
            process = await asyncio.create_subprocess_exec(
                *self._ssh_command(*options), stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
            )
        except FileNotFoundError:
            raise SandboxError("ssh is not on PATH; install the OpenSSH client.") from None
        return (await process.communicate())[0]
