"""A command that outlives the connection that started it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from shlex import quote

from tui_agent.jobs.sandboxes import scripts
from tui_agent.jobs.sandboxes.client import SandboxClient, ScriptReply

KILL_GRACE = 2  # seconds from SIGTERM to SIGKILL
BUDGET_STOP = "spent"  # the stop reason when the time budget runs out; running launchers write it too


@dataclass
class DetachedCommand:
    """Its folder and mark are all that another process needs to take it over."""

    client: SandboxClient
    folder: str  # its parent folder stands for the tag
    mark: int

    async def start(
        self, cmd: str, *, env: dict[str, str], out_file: str, workdir: str = "", budget: float = math.inf
    ) -> ScriptReply:
        # Values reach the command through the environment alone, and under other names, so that a PATH
        # or TMPDIR among them cannot break the launcher.
        aliased = {f"TUI_AGENT_VALUE_{index}": value for index, value in enumerate(env.values())}
        steps = ['rm -f "$0"']
        steps += [f'export {name}="${alias}"; unset {alias}' for name, alias in zip(env, aliased, strict=True)]
        if workdir:
            steps.append(f"CDPATH= cd -- {quote(workdir)} || exit")
        watchdog = ""
        if budget < 2**31:
            watchdog = f"sleep {math.ceil(budget)} || exit\n{self._stop_script(BUDGET_STOP, KILL_GRACE)}"
        variables = {
            "run": self.folder,
            "label": str(self.mark // 1024),
            "out_file": out_file,
            "watchdog": watchdog,
            "script": "; ".join([*steps, cmd]),
        }
        # Unset first: one that came from the environment would be passed on to the command with our value.
        assignments = "".join(f"{name}={quote(value)}\n" for name, value in variables.items())
        launcher = f"unset {' '.join(variables)}\n{assignments}{scripts.call('launch')}"
        await self.client.write(f"{self.folder}/launcher", scripts.encode(launcher))
        return await self.client.run_script(scripts.call("start", self.folder), env=aliased or None)

    async def poll(self) -> ScriptReply:
        return await self.client.run_script(scripts.call("poll", self.folder))

    async def stop(self, reason: str, grace: int = KILL_GRACE) -> ScriptReply:
        """Kills the whole process tree. A command that had finished keeps its exit code."""
        return await self.client.run_script(self._stop_script(reason, grace))

    async def clean_up(self) -> None:
        await self.client.run_script(scripts.call("clean_up", self.folder))

    def _stop_script(self, reason: str, grace: int) -> str:
        return scripts.call("stop", self.folder, self.mark, grace, reason)
