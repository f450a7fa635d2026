"""Keeps one attempt: when it ends, or its driver is gone, every process that it started goes, and its folder too."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from tui_agent.jobs.batch import spending
from tui_agent.jobs.batch.worker import is_whole_zip
from tui_agent.jobs.workspace.checkout import PACK
from tui_agent.jobs.workspace.files import delete_tree
from tui_agent.tasks import processes

OUTCOME = "outcome.zip"
_GRACE = 3.0  # seconds from SIGTERM to SIGKILL
_AGENT_FIRST = 1.0  # seconds; an agent that saw its command die would ask the model again


def in_child(work: Callable[[], int]) -> int:
    """Returns the child's pid."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = work()
    except SystemExit as ending:
        print(ending, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


def keep(order_bytes: int, pack_bytes: int, attempt: Callable[[Path, bytes], None]) -> NoReturn:
    """`attempt` gets its folder, in which the pack lies, and its order. It leaves its outcome there.

    Stdout gets that outcome, or else the dollars that were spent without one.
    """
    if os.fork():  # Ray kills a worker's own children outright
        os._exit(0)
    os.setsid()
    processes.subreaper_call()()
    stopped, stop = os.pipe()
    signal.signal(signal.SIGTERM, lambda *_: os.write(stop, b"."))
    folder, outcome = Path(os.path.realpath(tempfile.mkdtemp(prefix="tui-agent-attempt-"))), b""
    dollars = 0.0
    try:
        order = sys.stdin.buffer.read(order_bytes)
        with (folder / PACK).open("wb") as pack:
            while chunk := sys.stdin.buffer.read(min(1 << 20, pack_bytes - pack.tell())):
                pack.write(chunk)
        ended, alive = os.pipe()

        def work() -> int:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for stream in (0, 1):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            attempt(folder, order)
            return 0

        pid = in_child(work)
        os.close(alive)
        tree, watched = processes.Tree(os.getpid()), [0, stopped, ended]
        while not (ready := select.select(watched, [], [], 1)[0]):
            if pid in _reap():
                ready = [ended]
                break
            if not processes.HAS_PROC:  # with no subreaper, only a look shows who leaves the session
                tree.members()
        _end_all(tree)
        if ended in ready:
            with contextlib.suppress(FileNotFoundError):
                outcome = (folder / OUTCOME).read_bytes()
        if not is_whole_zip(outcome):
            outcome = str(dollars := spending.in_journals(folder)).encode()
    finally:
        with contextlib.suppress(OSError):
            delete_tree(folder)
    try:
        sys.stdout.buffer.write(outcome)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        spending.record_without_driver(order, dollars)
    os._exit(0)


def _reap() -> list[int]:
    pids = []
    with contextlib.suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            pids.append(pid)
    return pids


def _end_all(tree: processes.Tree) -> None:
    began, asked = time.monotonic(), set[int]()
    while (members := tree.members()) and (waited := time.monotonic() - began) < 3 * _GRACE:
        agents = [pid for pid in members if waited < _AGENT_FIRST and processes.session_of(pid) == os.getpid()]
        for pid in agents or members:
            if waited > _GRACE or pid not in asked:
                processes.send(pid, signal.SIGKILL if waited > _GRACE else signal.SIGTERM)
        asked.update(agents or members)
        time.sleep(0.01)
    _reap()
