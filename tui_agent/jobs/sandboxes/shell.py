"""The base of the sandboxes that start a shell for each request: local and SSH."""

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
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_line

MAX_OUTPUT_BYTES = 512 << 20
CLEAN_UP_TIMEOUT = 10.0
_CHUNK_BYTES = 1 << 18

# The only text that ever shows in a command line. The script follows on stdin as one line, so one that is
# cut short never runs, and the rest of stdin is left for the script to read.
BOOTSTRAP = 'IFS= read -r line && eval "$(printf %b "$line")"'


def _as_one_line(script: str) -> bytes:
    return scripts.encode(script.replace("\\", "\\\\").replace("\n", "\\n") + "\n")


def _switch_user_script(user: str) -> str:
    return f"""set -- {quote(user)} {quote(BOOTSTRAP)}; PATH=$PATH:/usr/sbin:/sbin
        [ "$(id -un)" != "$1" ] || exec sh -c "$2"
        [ "$(id -u)" != 0 ] || ! command -v runuser >/dev/null || exec runuser -u "$1" -- sh -c "$2"
        command -v sudo >/dev/null && exec sudo -n -H -u "$1" sh -c "$2"
        echo "becoming $1 takes root or sudo; leave out user= to run as $(id -un)" >&2"""


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


async def _feed(stdin: asyncio.StreamWriter, chunks: Iterable[bytes]) -> None:
    with suppress(BrokenPipeError, ConnectionResetError):  # its output will say why it stopped reading
        for chunk in chunks:
            stdin.write(chunk)
            await stdin.drain()
    stdin.close()


async def _read_until(stream: asyncio.StreamReader, terminator: bytes) -> bytes:
    """Reads up to `terminator`, not to the end of the pipe, which a background process may hold open."""
    data = bytearray()
    while chunk := await stream.read(_CHUNK_BYTES):
        data += chunk
        if terminator in data[-len(chunk) - len(terminator) :]:
            break
        if len(data) > MAX_OUTPUT_BYTES:
            raise SandboxError(f"More than {MAX_OUTPUT_BYTES >> 20} MB came from the sandbox; fetch it in parts.")
    return bytes(data)


class ShellSandbox:
    """With `keep`, leaving the context ends no process and removes no file."""

    def __init__(self, *, keep: bool = False) -> None:
        self.sandbox_id = secrets.token_hex(8)
        self._keep = keep
        self._users: set[str | None] = set()

    def _argv(self) -> list[str]:
        """The command that runs BOOTSTRAP in the sandbox."""
        raise NotImplementedError

    def _failure(self, code: int | None, stderr: str) -> Exception:
        """The error for a shell that did not finish its script."""
        return SandboxError(f"The sandbox's shell ended early: {stderr or f'exit {code}'}")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        script = scripts.call("release", scripts.digest(self.sandbox_id), scripts.mark_pattern(self.sandbox_id))
        while self._users and not self._keep:
            await self._clean_up(script, self._users.pop())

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
        mark = scripts.new_mark(self.sandbox_id)
        text = "".join(f"export {name}={quote(value)}; " for name, value in (env or {}).items()) + cmd
        script = scripts.call("set_mark", mark // 1024) + (
            "\nif command -v bash >/dev/null; then set -- bash --norc; else set -- sh; fi\n"
            f"""printf %s {quote(text)} | "$@" -c 'eval "$(cat)"'"""
        )
        try:
            return check_result(await self._run(script, user, timeout), check=check)
        except (TimeoutError, asyncio.CancelledError):
            await self._clean_up(scripts.call("kill_tree", "", mark, 0), user)
            raise

    async def write_file(self, path: str, content: Content, *, user: str | None = None) -> None:
        chunks: Iterable[bytes]
        if isinstance(content, Path):
            if not content.is_file() or not os.access(content, os.R_OK):
                raise SandboxError(f"Cannot send {content}: it is not a readable file.")
            chunks, size = _chunks(content), content.stat().st_size
        else:
            data = scripts.encode(content) if isinstance(content, str) else content
            chunks, size = [data], len(data)
        # In the sandbox a dropped connection looks like the end of the file, so check a temporary file's size first.
        script = f"""file={quote(path)}; folder=$(dirname -- "$file"); temporary=$folder/.{secrets.token_hex(8)}
            trap 'rm -f -- "$temporary"' EXIT
            mkdir -p -- "$folder" && cat >"$temporary" && [ $(wc -c <"$temporary") -eq {size} ] || exit
            if [ -e "$file" ] || [ -L "$file" ]; then cat <"$temporary" >"$file"; else mv -- "$temporary" "$file"; fi"""
        check_result(await self._run(script, user, TRANSFER_TIMEOUT, stdin=chunks))

    async def read_file(self, path: str, *, user: str | None = None) -> str:
        return check_result(await self._run(f"cat <{quote(path)}", user, TRANSFER_TIMEOUT))[1]

    async def _clean_up(self, script: str, user: str | None) -> None:
        """Best effort, for a bounded time. It never hides the error that led here."""
        with suppress(OSError, SandboxError):
            async with asyncio.timeout(CLEAN_UP_TIMEOUT):
                await with_retries(lambda: self._run(script, user, CLEAN_UP_TIMEOUT), CLEAN_UP_TIMEOUT)

    async def _run(self, script: str, user: str | None, timeout: float, stdin: Iterable[bytes] = ()) -> ExecResult:
        # The delimiters set the script's output apart from login banners, and its exit code from the transport's.
        begin, end = secrets.token_hex(8), secrets.token_hex(8)
        delimited = f"printf {begin}; printf {begin} >&2\n({script}\n)\nprintf '%03d{end}' $?; printf 000{end} >&2"
        lines = (_as_one_line(_switch_user_script(user)) if user else b"") + _as_one_line(delimited)
        status, *streams = await self._communicate(lines, stdin, end.encode(), timeout)
        out, err = (stream.decode("utf-8", "replace") for stream in streams)
        if end not in out or end not in err:
            raise self._failure(status, one_line(err.replace(begin, "")[-400:], 400))
        out, err = (text.partition(begin)[2].partition(end)[0] for text in (out, err))
        return int(out[-3:]), out[:-3], err[:-3]

    async def _communicate(
        self, lines: bytes, stdin: Iterable[bytes], terminator: bytes, timeout: float
    ) -> tuple[int | None, bytes, bytes]:
        loop = asyncio.get_running_loop()
        argv = self._argv()
        try:
            transport, protocol = await loop.subprocess_exec(
                lambda: asyncio.subprocess.SubprocessStreamProtocol(_CHUNK_BYTES, loop),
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
        feeding = spawn(_feed(process.stdin, stdin))
        out, err = (spawn(_read_until(stream, terminator)) for stream in (process.stdout, process.stderr))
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
            await self._close_process(transport, process, finished)
        return process.returncode, out.result(), err.result()

    async def _close_process(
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
