"""Short, idempotent requests to a sandbox, retried through an outage."""

from __future__ import annotations

import re
from dataclasses import dataclass
from shlex import quote
from typing import Any, NamedTuple

from tui_agent.jobs.sandboxes.base import Content, Sandbox, SandboxError
from tui_agent.jobs.sandboxes.retry import with_retries
from tui_agent.system.text import one_line

RETRY_SECONDS = 60.0
TAIL_BYTES = 4096
_REPLY = re.compile(r"(?ms)^tui-agent-reply (\w+) ?(.*?)\r?$")


class ScriptReply(NamedTuple):
    """What a script passed to `reply` in functions.sh."""

    status: str  # for a command: "running", "exited", "busy", "lost", or the reason that `stop` was given
    detail: str = ""  # after "exited": the exit code and the time


@dataclass
class SandboxClient:
    sandbox: Sandbox
    user: str | None = None
    retry_for: float = RETRY_SECONDS

    @property
    def _user_option(self) -> dict[str, Any]:
        return {"user": self.user} if self.user else {}

    async def run_script(self, script: str, env: dict[str, str] | None = None, timeout: int = 30) -> ScriptReply:
        """The script must end in a `reply`: some transports show a dropped connection only by the lack of one."""

        async def request() -> ScriptReply:
            code, stdout, stderr = await self.sandbox.exec(script, env=env, timeout=timeout, **self._user_option)
            if not (match := _REPLY.search(stdout or "")):
                raise ConnectionError(f"the sandbox gave no answer (exit {code}): {one_line(stderr or '')}")
            return ScriptReply(match[1], match[2])

        reply = await with_retries(request, self.retry_for)
        if reply.status == "refused":
            raise SandboxError(reply.detail)
        return reply

    async def write(self, path: str, content: Content) -> None:
        await with_retries(lambda: self.sandbox.write_file(path, content, **self._user_option), self.retry_for)

    async def read(self, path: str) -> str:
        return await with_retries(lambda: self.sandbox.read_file(path, **self._user_option), self.retry_for)

    async def tail(self, path: str) -> str:
        async def request() -> str:
            script = f"tail -c {TAIL_BYTES} 2>/dev/null <{quote(path)} || :"
            _, stdout, _ = await self.sandbox.exec(script, timeout=30, check=True, **self._user_option)
            return stdout

        return await with_retries(request, self.retry_for)
