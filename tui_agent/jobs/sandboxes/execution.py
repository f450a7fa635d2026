"""`exec_and_wait`: start a detached command, poll it to its end, and return its result."""

from __future__ import annotations

import asyncio
import secrets
import time
from contextlib import suppress
from pathlib import PurePath

from tui_agent.jobs.sandboxes import scripts
from tui_agent.jobs.sandboxes.base import Sandbox, SandboxError, check_command
from tui_agent.jobs.sandboxes.client import RETRY_SECONDS, SandboxClient, ScriptReply
from tui_agent.jobs.sandboxes.detached import BUDGET_STOP, DetachedCommand
from tui_agent.jobs.sandboxes.retry import backoff_delays

BUDGET_SPENT = -1
LAUNCHER_LOST = -2
POLL_RETRY_SECONDS = 600.0
CANCEL_TIMEOUT = 15.0

_running_tags: set[tuple[int, str]] = set()  # with the id of their sandbox object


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
    -1 if the budget ran out and -2 if the launcher died. Those two and a cancel kill the command's process tree.
    """
    check_command(f"{cmd}{workdir}{out_file}", env)
    if not time_budget_sec > 0:
        raise SandboxError(f"time_budget_sec must be above 0, not {time_budget_sec}; math.inf means no limit.")
    key = (id(sb), tag)
    if key in _running_tags:
        raise _tag_in_use(tag)
    _running_tags.add(key)
    try:
        client = SandboxClient(sb, user)
        command = await _prepare(client, tag)
        out_file = str(out_file or f"{command.folder}/output")
        try:
            reply = await command.start(
                cmd, env=env or {}, out_file=out_file, workdir=str(workdir or ""), budget=time_budget_sec
            )
            code = await _wait(command, reply, time_budget_sec, tag)
            if want_output:
                output = await client.read(out_file)
            else:
                output = await client.tail(out_file) if code else ""
        except BaseException:
            with suppress(Exception):
                async with asyncio.timeout(CANCEL_TIMEOUT):
                    await command.stop("cancelled")
                    await command.clean_up()
            raise
        client.retry_for = 0  # the result must not wait for the clean-up, or be lost to it
        with suppress(ConnectionError, SandboxError):
            await command.clean_up()
        return code, output
    finally:
        _running_tags.discard(key)


def _tag_in_use(tag: str) -> SandboxError:
    return SandboxError(f"A command with the tag {tag!r} is still running in this sandbox; wait, or use another tag.")


async def _prepare(client: SandboxClient, tag: str) -> DetachedCommand:
    sandbox_id, name = str(getattr(client.sandbox, "sandbox_id", "")), secrets.token_hex(8)
    script = scripts.call("prepare", scripts.digest(sandbox_id), f"{scripts.digest(tag)}/{name}")
    reply = await client.run_script(script)
    return DetachedCommand(client, folder=reply.detail, mark=scripts.new_mark(sandbox_id or name))


async def _wait(command: DetachedCommand, reply: ScriptReply, budget: float, tag: str) -> int:
    deadline = time.monotonic() + budget
    delays = backoff_delays()
    while reply.status == "running" and (remaining := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(next(delays), remaining))
        command.client.retry_for = min(POLL_RETRY_SECONDS, remaining + RETRY_SECONDS)
        reply = await command.poll()
    command.client.retry_for = RETRY_SECONDS
    if reply.status == "busy":
        raise _tag_in_use(tag)
    if reply.status != "exited":
        reply = await command.stop(BUDGET_STOP if reply.status == "running" else "lost")
    if reply.status == "exited":
        return int(reply.detail.split()[0])
    return BUDGET_SPENT if reply.status == BUDGET_STOP else LAUNCHER_LOST
