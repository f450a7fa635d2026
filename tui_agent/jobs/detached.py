"""Commands that outlive the connection that started them."""

from __future__ import annotations

import asyncio
import math
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from shlex import quote
from typing import Any, NamedTuple

from tui_agent.jobs import far_side
from tui_agent.jobs.sandbox import Content, Sandbox, SandboxError, check_command, pauses, persistently
from tui_agent.system.text import one_line

BUDGET_SPENT = -1
LAUNCHER_LOST = -2
TAIL_BYTES = 4096
GRACE = 2  # seconds from SIGTERM to SIGKILL
PATIENCE = 60.0  # seconds of outage that one request sits out
POLL_PATIENCE = 600.0
CANCEL_PATIENCE = 15.0

_live: set[tuple[int, str]] = set()


class State(NamedTuple):
    word: str  # "running", "exited", "busy", "lost", or the reason that `stop` was given
    detail: str = ""  # after "exited": the exit code and the time


@dataclass
class Link:
    """Short requests to a sandbox, each safe to repeat."""

    sandbox: Sandbox
    user: str | None = None
    patience: float = PATIENCE

    @property
    def _as_user(self) -> dict[str, Any]:
        return {"user": self.user} if self.user else {}

    async def ask(self, script: str, env: dict[str, str] | None = None, timeout: int = 30) -> State:
        """Runs a script that ends in a `reply`. Some transports show a cut only by the lack of one."""

        async def request() -> State:
            code, stdout, stderr = await self.sandbox.exec(script, env=env, timeout=timeout, **self._as_user)
            if not (found := re.search(r"(?ms)^tui-agent-reply (\w+) ?(.*?)\r?$", stdout or "")):
                raise ConnectionError(f"the sandbox gave no answer (exit {code}): {one_line(stderr or '')}")
            return State(found[1], found[2])

        state = await persistently(request, self.patience)
        if state.word == "refused":
            raise SandboxError(state.detail)
        return state

    async def write(self, path: str, content: Content) -> None:
        await persistently(lambda: self.sandbox.write_file(path, content, **self._as_user), self.patience)

    async def read(self, path: str) -> str:
        return await persistently(lambda: self.sandbox.read_file(path, **self._as_user), self.patience)

    async def tail(self, path: str) -> str:
        async def request() -> str:
            script = f"tail -c {TAIL_BYTES} 2>/dev/null <{quote(path)} || :"
            return (await self.sandbox.exec(script, timeout=30, check=True, **self._as_user))[1]

        return await persistently(request, self.patience)


@dataclass
class Run:
    """One detached command. Its folder and mark are all that another process needs to take it over."""

    link: Link
    folder: str  # its parent stands for the tag
    mark: int

    async def start(
        self, cmd: str, env: dict[str, str], workdir: str | None, out_file: str, budget: float = math.inf
    ) -> State:
        # Values reach the command through the environment alone, and under other names, so that a PATH
        # or TMPDIR among them cannot upset the launcher.
        carried = {f"TUI_AGENT_VALUE_{index}": value for index, value in enumerate(env.values())}
        script = ['rm -f "$0"']
        script += [f'export {name}="${alias}"; unset {alias}' for name, alias in zip(env, carried, strict=True)]
        script += [f"CDPATH= cd -- {quote(workdir)} || exit"] if workdir else []
        watchdog = ""
        if budget < 2**31:
            watchdog = f"sleep {math.ceil(budget)} || exit\n{self._stop_script('spent', GRACE)}"
        values = {
            "run": self.folder,
            "label": str(self.mark // 1024),
            "out_file": out_file,
            "watchdog": watchdog,
            "script": "; ".join([*script, cmd]),
        }
        # Unset first: one that came from the environment would be passed on to the command with our value.
        launcher = f"unset {' '.join(values)}\n" + "".join(f"{k}={quote(v)}\n" for k, v in values.items())
        await self.link.write(f"{self.folder}/launcher", far_side.encode(launcher + far_side.call("launch")))
        return await self.link.ask(far_side.call("start", self.folder), carried or None)

    async def poll(self) -> State:
        return await self.link.ask(far_side.call("poll", self.folder))

    async def stop(self, reason: str, grace: int = GRACE) -> State:
        """Ends the whole tree. A command that had finished keeps its exit code."""
        return await self.link.ask(self._stop_script(reason, grace))

    async def forget(self) -> None:
        await self.link.ask(far_side.call("forget", self.folder))

    def _stop_script(self, reason: str, grace: int) -> str:
        return far_side.call("stop", self.folder, self.mark, grace, reason)


async def exec_and_wait(
    sb: Sandbox,
    *,
    cmd: str,
    time_budget_sec: float,
    tag: str,
    user: str | None = None,
    env: dict[str, str] | None = None,
    workdir: str | PurePath | None = None,
    out_file: str | PurePath | None = None,
    want_output: bool = False,
) -> tuple[int, str]:
    """Runs `cmd` detached in `sb`, exactly once, and returns its exit code and output.

    The output is whole with `want_output`; without, it is empty on success and the tail on failure. The code is
    -1 if the budget ran out and -2 if the launcher died. Those two and a cancel end the command's whole tree.
    """
    check_command(f"{cmd}{workdir}{out_file}", env)
    if not time_budget_sec > 0:
        raise SandboxError(f"time_budget_sec must be above 0, not {time_budget_sec}; math.inf means no limit.")
    call = (id(sb), tag)
    if call in _live:
        raise _busy(tag)
    _live.add(call)
    try:
        run = await _prepare(Link(sb, user), tag)
        out_file = str(out_file or f"{run.folder}/output")
        try:
            state = await run.start(cmd, env or {}, str(workdir or ""), out_file, time_budget_sec)
            code = await _wait(run, state, time_budget_sec, tag)
            output = await run.link.read(out_file) if want_output else await run.link.tail(out_file) if code else ""
        except BaseException:
            with suppress(Exception):
                async with asyncio.timeout(CANCEL_PATIENCE):
                    await run.stop("cancelled")
                    await run.forget()
            raise
        run.link.patience = 0  # the result is in hand, and tidying up must not cost it
        with suppress(ConnectionError, SandboxError):
            await run.forget()
        return code, output
    finally:
        _live.discard(call)


def _busy(tag: str) -> SandboxError:
    return SandboxError(f"A command with the tag {tag!r} is still running in this sandbox; wait, or use another tag.")


async def _prepare(link: Link, tag: str) -> Run:
    sandbox_id, name = str(getattr(link.sandbox, "sandbox_id", "")), secrets.token_hex(8)
    state = await link.ask(far_side.call("prepare", far_side.digest(sandbox_id), f"{far_side.digest(tag)}/{name}"))
    return Run(link, state.detail, far_side.new_mark(sandbox_id or name))


async def _wait(run: Run, state: State, budget: float, tag: str) -> int:
    deadline = time.monotonic() + budget
    waits = pauses()
    while state.word == "running" and (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(next(waits), left))
        run.link.patience = min(POLL_PATIENCE, left + PATIENCE)
        state = await run.poll()
    run.link.patience = PATIENCE
    if state.word == "busy":
        raise _busy(tag)
    if state.word != "exited":
        state = await run.stop("spent" if state.word == "running" else "lost")
    if state.word == "exited":
        return int(state.detail.split()[0])
    return BUDGET_SPENT if state.word == "spent" else LAUNCHER_LOST
