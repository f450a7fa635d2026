"""The sandbox that runs commands on this machine."""

from __future__ import annotations

import os
import signal

from tui_agent.jobs.sandboxes.shell import BOOTSTRAP, ShellSandbox


class LocalSandbox(ShellSandbox):
    """This machine, with this process's environment and working folder. It confines nothing."""

    def _argv(self) -> list[str]:
        return ["/bin/sh", "-c", BOOTSTRAP]

    def _interrupt(self, pid: int, finished: bool) -> None:
        if not finished:
            os.killpg(pid, signal.SIGKILL)
