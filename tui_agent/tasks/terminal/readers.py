"""Asks Linux whether the program in a terminal's foreground is waiting for input, or is at work."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from tui_agent.tasks import processes

_CALLS = {
    "x86_64": {"read": (0, 19), "select": (23, 270), "poll": (7, 271), "epoll": (232, 281, 441)},
    "aarch64": {"read": (63, 65), "select": (72,), "poll": (73,), "epoll": (22, 441)},
}.get(os.uname().machine, {})
_OWN_TERMINAL = os.makedev(5, 0)  # /dev/tty
_MOST_WATCHED = 1024
_POLLIN = 1

# "listens": it waits for other things too, as an event loop does, whether or not it has asked anything.
Activity = Literal["reads", "listens", "works", "unknown"]


class Reader(NamedTuple):
    activity: Activity
    program: str = ""
    folder: str = ""
    pid: int = 0


def foreground_reader(group: int, device: int) -> Reader:
    members = [pid for pid in processes.descendants() if processes.group_of(pid) == group]
    if not (processes.HAS_PROC and _CALLS and members):
        return Reader("unknown")
    found = {activity: pid for pid in members for activity in _activities(pid, device)}
    if "runs" in found:
        return Reader("works")
    for activity in ("reads", "listens"):
        if pid := found.get(activity):
            try:
                program, folder = (os.readlink(f"/proc/{pid}/{name}") for name in ("exe", "cwd"))
            except OSError:
                break
            return Reader(activity, os.path.basename(program), folder, pid)
    return Reader("unknown" if "unknown" in found else "works")


def _activities(pid: int, device: int) -> Iterator[str]:
    """Of each thread."""
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            fields = Path(f"/proc/{pid}/task/{thread}/syscall").read_text().split()
            if fields == ["running"]:
                yield "runs"
            elif len(fields) > 3:
                watched = _watched(pid, int(fields[0]), int(fields[1], 16), int(fields[2], 16))
                if any(_is_terminal(pid, number, device) for number in watched):
                    yield "reads" if len(watched) == 1 else "listens"
    except (OSError, ValueError, struct.error):  # another user's, such as sudo, or it has just ended
        yield "unknown"


def _watched(pid: int, call: int, first: int, second: int) -> list[int]:
    """The descriptors that a blocked system call waits to read."""
    if call in _CALLS["read"]:
        return [first]
    if call in _CALLS["select"] and second:
        count = min(first, _MOST_WATCHED)
        bits = int.from_bytes(_memory(pid, second, -(-count // 8)), "little")
        return [number for number in range(count) if bits >> number & 1]
    if call in _CALLS["poll"] and first:
        entries = struct.iter_unpack("ihh", _memory(pid, first, 8 * min(second, _MOST_WATCHED)))
        return [number for number, events, _ in entries if events & _POLLIN and number >= 0]
    if call in _CALLS["epoll"]:
        listed = re.findall(r"tfd: *(\d+) events: *(\w+)", Path(f"/proc/{pid}/fdinfo/{first}").read_text())
        return [int(number) for number, events in listed if int(events, 16) & _POLLIN]
    return []


def _memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _is_terminal(pid: int, number: int, device: int) -> bool:
    try:
        return os.stat(f"/proc/{pid}/fd/{number}").st_rdev in (device, _OWN_TERMINAL)
    except OSError:
        return False
