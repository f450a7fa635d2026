"""Sandboxes that are reached by starting a shell: the local one, and the base of SSH."""

from __future__ import annotations

import asyncio
import os
import secrets
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote
from subprocess import PIPE
from typing import Self

from tui_agent.jobs import far_side
from tui_agent.jobs.sandbox import (
    TRANSFER_TIMEOUT,
    Content,
    ExecResult,
    SandboxError,
    check_command,
    checked,
    persistently,
)
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_line

MAX_OUTPUT = 512 << 20
RELEASE_PATIENCE = 10.0
_CHUNK = 1 << 18

# The only text that ever shows in a command line. The script follows on stdin as one line, so one that is
# cut short never runs, and the rest of stdin is left for the script to read.
BOOT = 'IFS= read -r line && eval "$(printf %b "$line")"'


def _line(script: str) -> bytes:
    return far_side.encode(script.replace("\\", "\\\\").replace("\n", "\\n") + "\n")


def _become(user: str) -> str:
    return f"""set -- {quote(user)} {quote(BOOT)}; PATH=$PATH:/usr/sbin:/sbin
        [ "$(id -un)" != "$1" ] || exec sh -c "$2"
        [ "$(id -u)" != 0 ] || ! command -v runuser >/dev/null || exec runuser -u "$1" -- sh -c "$2"
        command -v sudo >/dev/null && exec sudo -n -H -u "$1" sh -c "$2"
        echo "becoming $1 takes root or sudo; leave out user= to run as $(id -un)" >&2"""


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield chunk


async def _feed(stdin: asyncio.StreamWriter, chunks: Iterable[bytes]) -> None:
    with suppress(BrokenPipeError, ConnectionResetError):  # its output will say why it stopped reading
        for chunk in chunks:
            stdin.write(chunk)
            await stdin.drain()
    stdin.close()


async def _read(stream: asyncio.StreamReader, ending: bytes) -> bytes:
    """Reads up to `ending`, not to the end of the pipe, which a background process may hold open."""
    data = bytearray()
    while chunk := await stream.read(_CHUNK):
        data += chunk
        if ending in data[-len(chunk) - len(ending) :]:
            break
        if len(data) > MAX_OUTPUT:
            raise SandboxError(f"More than {MAX_OUTPUT >> 20} MB came from the sandbox at once; fetch it in parts.")
    return bytes(data)


class ShellSandbox:
    """With `keep`, leaving the context ends no process and removes no file."""

    def __init__(self, *, keep: bool = False) -> None:
        self.sandbox_id = secrets.token_hex(8)
        self._keep = keep
        self._users: set[str | None] = set()

    def _argv(self) -> list[str]:
        """The command that runs BOOT in the sandbox."""
        raise NotImplementedError

    def _failure(self, code: int | None, complaint: str) -> Exception:
        """The error for a shell that did not finish its script."""
        return SandboxError(f"The sandbox's shell ended early: {complaint or f'exit {code}'}")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        script = far_side.call("release", far_side.digest(self.sandbox_id), far_side.any_mark(self.sandbox_id))
        while self._users and not self._keep:
            await self._tidy(script, self._users.pop())

    async def exec(
        self,
        cmd: str,
        *,
        user: str | None = None,
        env: dict[str, str] | None = None,
        timeout: float = 120,
        check: bool = False,
    ) -> ExecResult:
        check_command(cmd, env)
        self._users.add(user)
        mark = far_side.new_mark(self.sandbox_id)
        text = "".join(f"export {name}={quote(value)}; " for name, value in (env or {}).items()) + cmd
        script = far_side.call("mark", mark // 1024) + (
            "\nif command -v bash >/dev/null; then set -- bash --norc; else set -- sh; fi\n"
            f"""printf %s {quote(text)} | "$@" -c 'eval "$(cat)"'"""
        )
        try:
            return checked(await self._run(script, user, timeout), check)
        except (TimeoutError, asyncio.CancelledError):
            await self._tidy(far_side.call("end_family", "", mark, 0), user)
            raise

    async def write_file(self, path: str, content: Content, *, user: str | None = None) -> None:
        chunks: Iterable[bytes]
        if isinstance(content, Path):
            if not content.is_file() or not os.access(content, os.R_OK):
                raise SandboxError(f"Cannot send {content}: it is not a readable file.")
            chunks, size = _chunks(content), content.stat().st_size
        else:
            data = far_side.encode(content) if isinstance(content, str) else content
            chunks, size = [data], len(data)
        # To the far side a cut connection looks like the end of the file, so a draft is written and measured.
        script = f"""file={quote(path)}; folder=$(dirname -- "$file"); draft=$folder/.{secrets.token_hex(8)}
            trap 'rm -f -- "$draft"' EXIT
            mkdir -p -- "$folder" && cat >"$draft" && [ $(wc -c <"$draft") -eq {size} ] || exit
            if [ -e "$file" ] || [ -L "$file" ]; then cat <"$draft" >"$file"; else mv -- "$draft" "$file"; fi"""
        checked(await self._run(script, user, TRANSFER_TIMEOUT, chunks), True)

    async def read_file(self, path: str, *, user: str | None = None) -> str:
        return checked(await self._run(f"cat <{quote(path)}", user, TRANSFER_TIMEOUT), True)[1]

    async def _tidy(self, script: str, user: str | None) -> None:
        """Does its best for a bounded time, and never hides the error that led here."""
        with suppress(OSError, SandboxError):
            async with asyncio.timeout(RELEASE_PATIENCE):
                await persistently(lambda: self._run(script, user, RELEASE_PATIENCE), RELEASE_PATIENCE)

    async def _run(self, script: str, user: str | None, timeout: float, data: Iterable[bytes] = ()) -> ExecResult:
        # The fences set the script's output apart from login banners, and its exit code from the transport's.
        begin, end = secrets.token_hex(8), secrets.token_hex(8)
        fenced = f"printf {begin}; printf {begin} >&2\n({script}\n)\nprintf '%03d{end}' $?; printf 000{end} >&2"
        lines = (_line(_become(user)) if user else b"") + _line(fenced)
        status, *streams = await self._converse(lines, data, end.encode(), timeout)
        out, err = (stream.decode("utf-8", "replace") for stream in streams)
        if end not in out or end not in err:
            raise self._failure(status, one_line(err.replace(begin, "")[-400:], 400))
        out, err = (text.partition(begin)[2].partition(end)[0] for text in (out, err))
        return int(out[-3:]), out[:-3], err[:-3]

    async def _converse(
        self, lines: bytes, data: Iterable[bytes], ending: bytes, timeout: float
    ) -> tuple[int | None, bytes, bytes]:
        loop = asyncio.get_running_loop()
        argv = self._argv()
        try:
            transport, protocol = await loop.subprocess_exec(
                lambda: asyncio.subprocess.SubprocessStreamProtocol(_CHUNK, loop),
                *argv,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SandboxError(f"{argv[0]} is not installed, or not on PATH.") from None
        process = asyncio.subprocess.Process(transport, protocol, loop)
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(lines)
        feeding = spawn(_feed(process.stdin, data))
        out, err = (spawn(_read(stream, ending)) for stream in (process.stdout, process.stderr))
        finished = False
        try:
            async with asyncio.timeout(timeout or None):
                await asyncio.gather(feeding, out, err)
            finished = True
        except TimeoutError:
            raise TimeoutError(f"the sandbox did not finish a request within {timeout:g} s") from None
        finally:
            for task in (feeding, out, err):
                task.cancel()
            await self._hang_up(transport, process, finished)
        return process.returncode, out.result(), err.result()

    async def _hang_up(
        self, transport: asyncio.SubprocessTransport, process: asyncio.subprocess.Process, finished: bool
    ) -> None:
        try:
            for number in (0, 1, 2):
                if pipe := transport.get_pipe_transport(number):
                    pipe.close()
            if finished:
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.5):
                        await process.wait()
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    self._interrupt(process.pid, finished)
                with suppress(TimeoutError):
                    async with asyncio.timeout(2):
                        await process.wait()
        finally:
            transport.close()

    def _interrupt(self, pid: int, finished: bool) -> None:
        os.kill(pid, signal.SIGTERM)


class LocalSandbox(ShellSandbox):
    """This machine, with this process's environment and working folder. It confines nothing."""

    def _argv(self) -> list[str]:
        return ["/bin/sh", "-c", BOOT]

    def _interrupt(self, pid: int, finished: bool) -> None:
        if not finished:
            os.killpg(pid, signal.SIGKILL)
