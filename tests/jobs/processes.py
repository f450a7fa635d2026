"""A tree of processes that is hard to kill, and ways to look at it."""

import shlex
import sys
from pathlib import Path

import psutil

from tests.support.waiting import eventually

_NOTE = "echo $$ >> pids; exec sleep 600"
_OWN_SESSION = f"{shlex.quote(sys.executable)} -S -c 'import os, sys; os.setsid(); os.execvp(\"sh\", sys.argv[1:])'"


def tree(stubborn=False):
    """Four processes, which note their pids: a child, one in its own session, an orphan, and the command."""
    hidden = f"env -i {_OWN_SESSION} sh" if sys.platform == "linux" else "sh"
    trap = 'trap "" TERM; ' if stubborn else ""
    return f"sh -c '{trap}{_NOTE}' & {_OWN_SESSION} sh -c '{_NOTE}' & ({hidden} -c '{_NOTE}' &); {_NOTE}"


def noted(folder):
    """The pids so remote_env. On a slow machine a short budget may be spent before the tree has grown."""
    file = folder / "pids"
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


async def grown(folder, count=4):
    await eventually(lambda: len(noted(folder)) >= count, "the tree to start", timeout=60)
    return noted(folder)


def alive(pids):
    found = []
    for pid in pids:
        try:
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
        except psutil.NoSuchProcess:
            pass
    return found


def command_lines():
    return "\n".join(" ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"]))


def files_holding(secret, *folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return [path for path in files if secret.encode() in path.read_bytes()]
