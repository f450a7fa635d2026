"""Finding and signalling the processes of one command. Supervisors load this, so it does without psutil."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

HAS_PROC = sys.platform == "linux"


def subreaper_call() -> Callable[[], bool]:
    """What makes a process the parent of every descendant whose own parent dies, where the system allows it."""
    try:
        import ctypes

        prctl, set_child_subreaper = ctypes.CDLL(None).prctl, 36
    except (ImportError, AttributeError):
        return lambda: False
    return lambda: bool(prctl(set_child_subreaper, 1, 0, 0, 0) == 0)


def _read(path: str, size: int = 4096) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)  # half the cost of a file object, for every process there is
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


_BOOT = _read("/proc/sys/kernel/random/boot_id").decode().strip()


def _from_proc(pid: int | None) -> dict[int, tuple[int, str]]:
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")) if pid is None else [str(pid)]:
        fields = _read(f"/proc/{name}/stat").rpartition(b")")[2].split(maxsplit=20)
        # A zombie with further threads is a process whose main thread alone has ended.
        if fields and (fields[0] != b"Z" or fields[17] != b"1"):
            found[int(name)] = int(fields[1]), f"{_BOOT} {int(fields[19])}"
    return found


def _from_ps(pid: int | None) -> dict[int, tuple[int, str]]:
    import subprocess

    argv = ["/bin/ps", *(["-A"] if pid is None else ["-p", str(pid)]), "-opid=", "-oppid=", "-ostat=", "-olstart="]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env={"TZ": "UTC"}, text=True) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return {int(row[0]): (int(row[1]), " ".join(row[3:])) for row in rows if row[2][0] != "Z" and int(row[0]) != ps.pid}


def process_table(pid: int | None = None) -> dict[int, tuple[int, str]]:
    """The parent and birth of every process, or of one. A birth tells a process from later holders of its pid."""
    return _from_proc(pid) if HAS_PROC else _from_ps(pid)


def birth(pid: int) -> str:
    return process_table(pid).get(pid, (0, ""))[1]


def descendants() -> list[int]:
    """Of this process, and much faster than listing every process. Empty where the system does not tell."""
    found = [os.getpid()]
    for pid in found:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            continue
        for thread in threads:
            found += map(int, _read(f"/proc/{pid}/task/{thread}/children", 1 << 16).split())
    return found[1:]


def ignores(pid: int, number: int) -> bool:
    """False where the system does not tell."""
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return bool(fields and int(fields[30]) >> (number - 1) & 1)


def shell_text(pid: int) -> bytes:
    """A shell's arguments and script; empty for another program, and where the system does not tell."""
    arguments = _read(f"/proc/{pid}/cmdline", 1 << 17)
    if arguments.partition(b"\0")[0].rpartition(b"/")[2] not in (b"bash", b"sh"):
        return b""
    scripts = (f"/proc/{pid}/fd/{number}" for number in (255, 10))  # where bash and dash keep theirs open
    return arguments + b"".join(_read(script, 1 << 20) for script in scripts if os.path.isfile(script))


def input_has_ended(pids: list[int]) -> bool:
    """Whether one of them reads a pipe that none of them writes. False where the system does not tell."""

    def stream(pid: int, number: int) -> str:
        try:
            return os.readlink(f"/proc/{pid}/fd/{number}")
        except OSError:
            return ""

    written = {stream(pid, number) for pid in pids for number in (1, 2)}
    return any((source := stream(pid, 0)).startswith("pipe:") and source not in written for pid in pids)


def session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None


def send(pid: int, number: int) -> bool:
    """Signals a process, or with a negative pid a group; false if it is gone or belongs to another user."""
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


class Tree:
    """The processes in a supervisor's session, and all that descend from them."""

    def __init__(self, session: int) -> None:
        self._session = session
        self._seen: dict[int, str] = {}  # without a subreaper, the only trace of one that left and lost its parent

    def members(self) -> list[int]:
        table = process_table()
        children: dict[int, list[int]] = {}
        pending = []
        for pid, (parent, birth) in table.items():
            children.setdefault(parent, []).append(pid)
            if self._seen.get(pid) == birth or session_of(pid) == self._session:
                pending.append(pid)
        self._seen = {}
        while pending:
            pid = pending.pop()
            if pid not in self._seen:
                self._seen[pid] = table[pid][1]
                pending += children.get(pid, [])
        return [pid for pid in self._seen if pid != os.getpid()]
