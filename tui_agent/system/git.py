"""Runs git, with hooks, the file system monitor and the network turned off."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, CompletedProcess
from typing import IO, Any, NamedTuple

from tui_agent.errors import UserError
from tui_agent.system.text import one_line

_SAFE_CONFIG = ("core.fsmonitor=", "core.hooksPath=/dev/null")
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_NO_SYSTEM_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}


class GitError(UserError):
    """git could not start, timed out or failed."""


class GitNotFoundError(GitError):
    """git is not installed."""


class Git(NamedTuple):
    """Where and how git runs. For example: `Git(folder, timeout=3).run("ls-files").stdout`."""

    cwd: str | Path
    env: Mapping[str, str | Path] = {}  # added to the inherited variables
    config: Sequence[str] = ()  # each is passed with -c
    timeout: float | None = None  # seconds
    isolated: bool = False  # inherit only PATH: no user or system config applies
    allow_fetch: bool = False  # let a partial clone fetch the objects that it lacks

    def run(self, *arguments: str | Path, input: bytes = b"", check: bool = True) -> CompletedProcess[bytes]:
        """Raises GitError if git cannot start or times out, and with `check` if it exits with an error."""
        with self.start(*arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
            try:
                stdout, stderr = process.communicate(input, self.timeout)
            except subprocess.TimeoutExpired:
                raise self._error(arguments, "it timed out") from None
            finally:
                kill(process)
        return self._checked(CompletedProcess(arguments, process.returncode, stdout, stderr), check)

    async def run_async(
        self, *arguments: str | Path, input: bytes = b"", check: bool = True, stdout: IO[bytes] | None = None
    ) -> CompletedProcess[bytes]:
        """Like `run`. Cancelling it kills git. Output goes to the file `stdout` if one is given."""
        command = self._command(arguments)
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=stdout or PIPE, stderr=PIPE, **self._process_options()
            )
        except (OSError, ValueError) as error:
            raise self._error(arguments, str(error)) from None
        try:
            async with asyncio.timeout(self.timeout):
                output, stderr = await process.communicate(input)
        except TimeoutError:
            raise self._error(arguments, "it timed out") from None
        finally:
            kill(process)
            returncode = await process.wait()
        return self._checked(CompletedProcess(arguments, returncode, output or b"", stderr), check)

    def start(self, *arguments: str | Path, **popen_options: Any) -> subprocess.Popen[bytes]:
        """For streaming. The caller waits for the process, and `timeout` does not apply."""
        try:
            return subprocess.Popen(self._command(arguments), **self._process_options(), **popen_options)
        except (OSError, ValueError) as error:
            raise self._error(arguments, str(error)) from None

    def _command(self, arguments: Sequence[str | Path]) -> list[str | Path]:
        if not (program := shutil.which("git")):
            raise GitNotFoundError("git is not on PATH. Install git.")
        options = [word for setting in (*_SAFE_CONFIG, *self.config) for word in ("-c", setting)]
        return [os.path.abspath(program), *options, *arguments]

    def _process_options(self) -> dict[str, Any]:
        if self.isolated:
            env = {"PATH": os.environ.get("PATH", os.defpath), **_NO_SYSTEM_CONFIG}
        else:  # GIT_DIR and the like are set inside git hooks, and would point every command at that repository
            env = {name: value for name, value in os.environ.items() if not _selects_repository(name)}
        env["GIT_OPTIONAL_LOCKS"] = "0"
        if not self.allow_fetch:
            env |= _OFFLINE
        env |= {name: str(value) for name, value in self.env.items()}
        return {"cwd": self.cwd, "env": env, "start_new_session": True}

    def _checked(self, result: CompletedProcess[bytes], check: bool) -> CompletedProcess[bytes]:
        if check and result.returncode:
            raise self._error(result.args, os.fsdecode(result.stderr))
        return result

    def _error(self, arguments: Sequence[str | Path], reason: str) -> GitError:
        subcommand = next((word for word in map(str, arguments) if not word.startswith("-")), "")
        return GitError(f"git {subcommand} failed in {self.cwd}: {one_line(reason, 400)}")


def current_branch(folder: Path) -> str:
    """Or the commit, if HEAD is detached. Empty outside a repository."""
    with contextlib.suppress(GitError):
        git = Git(folder, timeout=5)
        if (branch := git.run("branch", "--show-current").stdout) == b"":
            branch = git.run("rev-parse", "--short", "HEAD").stdout
        return branch.decode(errors="replace").strip()
    return ""


def _selects_repository(variable: str) -> bool:
    return variable.startswith("GIT_") and not variable.startswith("GIT_CONFIG_")


def kill(process: subprocess.Popen[bytes] | asyncio.subprocess.Process) -> None:
    """Kills a git process that has not ended yet, with its children."""
    if process.returncode is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
