"""One network namespace for all of a session's confined commands, so that they reach each other and nothing else.

No process keeps it alive: the session holds it open, and so does every command in it.
"""

from __future__ import annotations

import fcntl
import os
import subprocess
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NS_GET_USERNS = 0xB701


class Loopback:
    def __init__(self, network: int, nsenter: str) -> None:
        weakref.finalize(self, os.close, network)
        weakref.finalize(self, os.close, owner := fcntl.ioctl(network, _NS_GET_USERNS))
        held = f"/proc/{os.getpid()}/fd"
        self.enter = [nsenter, f"--user={held}/{owner}", f"--net={held}/{network}", "--preserve-credentials", "--"]


def open_loopback(bwrap: str, nsenter: str, tasks: Iterable[int]) -> Loopback | None:
    """That of the `tasks` which an earlier process started, or else a new one."""
    with suppress(OSError, ValueError):
        return Loopback(_of_tasks(tasks) or _new(bwrap), nsenter)
    return None


def _of_tasks(tasks: Iterable[int]) -> int | None:
    for pid in tasks:
        with suppress(OSError):
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                if not os.path.samefile(path := f"/proc/{child}/ns/net", "/proc/self/ns/net"):
                    return os.open(path, os.O_RDONLY)
    return None


def _new(bwrap: str) -> int:
    command = [bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "/bin/sh", "-c", "echo $$; read _"]
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, env={}, cwd="/", stdin=pipe, stdout=pipe, stderr=null) as holder:
        assert holder.stdout
        return os.open(f"/proc/{int(holder.stdout.readline())}/ns/net", os.O_RDONLY)
