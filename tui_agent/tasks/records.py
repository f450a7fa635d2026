"""The files that describe a command, and how any process finds its status from them."""

from __future__ import annotations

import json
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tui_agent.errors import UserError
from tui_agent.protocol.values import TaskInfo, TaskStatus
from tui_agent.system.paths import make_private, state_dir, write_private
from tui_agent.system.regex import regex
from tui_agent.system.sockets import socket_address
from tui_agent.tasks import processes, wire

TASK_ID = regex(r"bg_([0-9]{4,})")
STOP_SECONDS = 15.0  # a supervisor that has not ended its command by then is not working
_REASONS = {
    "timeout": "timeout",
    "lost": "lost",
    "abandoned": "no app attached",
    "moved": "moved to a new session",
    "elsewhere": "it goes on in the session that this is a copy of",
}


class TaskRecord(NamedTuple):
    command: str
    project: str
    started: float
    confined: bool = False
    name: str = ""
    keep_running: bool = False
    folder: str = ""
    by_user: bool = False
    tty: bool = False
    notify_on: str = ""
    is_agent: bool = False


class Ending(NamedTuple):
    cause: str  # "exit", "timeout", "stopped", "abandoned", "moved" or "lost"
    code: int | None  # negative: the signal that ended it
    ended: float
    by_user: bool = False  # the user asked for the stop

    @property
    def exit_code(self) -> int | None:
        """As a shell would give it."""
        return self.code if self.code is None or self.code >= 0 else 128 - self.code

    @property
    def status(self) -> TaskStatus:
        if self.cause in ("stopped", "abandoned", "moved", "elsewhere"):
            return "stopped"
        return "completed" if (self.cause, self.code) == ("exit", 0) else "failed"

    @property
    def reason(self) -> str:
        if self.cause == "exit" and self.code is not None and self.code < 0:
            return next((known.name for known in signal.Signals if known == -self.code), f"signal {-self.code}")
        if self.by_user:
            return "by the user"
        return _REASONS.get(self.cause, "")


def tasks_dir() -> Path:
    return state_dir() / "tasks"


def session_dir(session_id: str) -> Path:
    if session_id in ("", ".", "..") or "/" in session_id or "\0" in session_id:
        raise UserError(f"{session_id!r} is not a session id; `tui-agent sessions` lists them.")
    return tasks_dir() / session_id


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def task_folders(session: Path) -> list[Path]:
    return sorted((folder for folder in subfolders(session) if TASK_ID.fullmatch(folder.name)), key=_number)


def next_task_folder(session: Path) -> Path:
    return session / f"bg_{max(map(_number, task_folders(session)), default=0) + 1:04}"


def _number(folder: Path) -> int:
    return int(folder.name.removeprefix("bg_"))


def _load(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged, as after a power cut."""
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(fields, dict) or not isinstance(fields.get("version"), int):
        return {}
    if fields["version"] > wire.VERSION:
        raise UserError(f"{path.parent} was written by a newer tui-agent; upgrade to use it.")
    return fields


def write_record(folder: Path, record: TaskRecord) -> None:
    write_private(folder / wire.RECORD, json.dumps({"version": wire.VERSION, **record._asdict()}).encode())


def read_record(folder: Path) -> TaskRecord:
    match fields := _load(folder / wire.RECORD):
        case {"command": str(command), "project": str(project), "started": float(started), "confined": bool(confined)}:
            usual = TaskRecord._field_defaults
            later = {name: fields[name] for name in usual if type(fields.get(name)) is type(usual[name])}
            return TaskRecord(command, project, started, confined)._replace(**later)
    return TaskRecord("(unknown: its record is damaged)", "", last_written(folder))


def save_position(folder: Path, position: int, name: str = wire.POSITION) -> None:
    with suppress(OSError):  # the model then reads some of it again
        write_private(folder / name, json.dumps({"version": wire.VERSION, "bytes": position}).encode())


def read_position(folder: Path, name: str = wire.POSITION) -> int:
    return found if isinstance(found := _load(folder / name).get("bytes"), int) else 0


def recorded_ending(folder: Path) -> Ending | None:
    match _load(folder / wire.MARKER):
        case {"cause": str(cause), "code": int() | None as code, "ended": float(ended)} as fields:
            return Ending(cause, code, ended, fields.get("by_user") is True)
    return None


def read_ending(folder: Path) -> Ending:
    """How a command ended that is no longer supervised."""
    return recorded_ending(folder) or Ending("lost", None, last_written(folder))


def has_moved(folder: Path) -> bool:
    return _load(folder / wire.MARKER).get("cause") == "moved"


def move(folder: Path, session: Path) -> None:
    """Gives a task to another session. Its record stays too, so that its id is not given out again."""
    make_private(session)
    if _load(session / folder.name / wire.MARKER).get("cause") == "elsewhere":
        for name in (wire.MARKER, wire.RECORD):
            (session / folder.name / name).unlink()
    folder.rename(moved := session / folder.name)
    write_record(folder, read_record(moved))
    write_ending(folder, Ending("moved", None, time.time()))


def copy_ended_tasks(session_id: str, copy_id: str) -> None:
    """For a fork, whose history names them. One that runs is only marked, so that its id is not given out again."""
    for folder in task_folders(session_dir(session_id)):
        with suppress(OSError, UserError):
            target, is_running = session_dir(copy_id) / folder.name, is_supervised(folder)
            write_record(target, record := read_record(folder))
            write_ending(
                target,
                Ending("stopped" if record.is_agent else "elsewhere", None, time.time())
                if is_running
                else read_ending(folder),
            )
            for name in () if is_running else (wire.LOG, wire.RING, wire.POSITION):
                with suppress(FileNotFoundError):
                    os.link(folder / name, target / name)


def write_ending(folder: Path, ending: Ending) -> None:
    write_private(folder / wire.MARKER, json.dumps({"version": wire.VERSION, **ending._asdict()}).encode())


def last_written(folder: Path) -> float:
    for path in (folder / wire.RING, folder / wire.LOG, folder / wire.RECORD, folder):
        with suppress(OSError):
            return path.stat().st_mtime
    return time.time()


def describe(folder: Path, record: TaskRecord, ending: Ending | None, is_alive: bool = False) -> TaskInfo:
    shared = {name: value for name, value in record._asdict().items() if name in TaskInfo._fields}
    info = TaskInfo(id=folder.name, status="running", log=str(folder / wire.LOG), **shared)
    if ending is None:
        return info
    info = info._replace(ended=max(ending.ended, record.started), left_running=is_alive)
    return info._replace(status=ending.status, exit_code=ending.exit_code, reason=ending.reason)


def read_task(folder: Path) -> TaskInfo:
    record, is_alive = read_record(folder), is_supervised(folder)
    return describe(folder, record, recorded_ending(folder) if is_alive else read_ending(folder), is_alive)


def connect(folder: Path) -> socket.socket | None:
    """A connection that the command's supervisor closes when the command ends; None if there is no supervisor."""
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    try:
        with socket_address(folder / wire.SOCKET) as address:
            connection.connect(address)
    except OSError as error:
        connection.close()
        if isinstance(error, ConnectionRefusedError | FileNotFoundError):
            return None
        raise UserError(f"Cannot reach the supervisor of {folder}: {error.strerror or error}. Try again.") from error
    return connection


def is_supervised(folder: Path) -> bool:
    connection = connect(folder)
    if connection:
        connection.close()
    return connection is not None


def tasks_of(session_id: str) -> list[TaskInfo]:
    return list(map(read_task, task_folders(session_dir(session_id))))


def process_identity(folder: Path) -> tuple[int, str]:
    """The pid and birth of a command that has not been seen to end, or of a process that it left running."""
    match _load(folder / wire.MARKER):
        case {"pid": int(pid), "birth": str(birth)}:
            return pid, birth
    return 0, ""


def confined_processes(session_id: str) -> list[int]:
    """The first process of each of the session's tasks that is running in the sandbox."""
    pids = []
    for folder in task_folders(session_dir(session_id)):
        with suppress(UserError):
            if read_record(folder).confined and _session(*(identity := process_identity(folder))):
                pids.append(identity[0])
    return pids


def _session(pid: int, birth: str) -> int | None:
    """A command's session, which its supervisor leads, provided that the pid still names that very process."""
    return processes.session_of(pid) if birth and processes.birth(pid) == birth else None


def wake_supervisor(pid: int, birth: str) -> None:
    """A suspended supervisor would not act on an order."""
    if supervisor := _session(pid, birth):
        processes.send(supervisor, signal.SIGCONT)


def kill_unsupervised(pid: int, birth: str) -> None:
    """Kills the processes that a dead supervisor left behind, or one that does not answer and then them."""
    if session := _session(pid, birth):
        for member in sorted(processes.Tree(session).members(), key=lambda member: member != session):
            processes.send(member, signal.SIGKILL)


def finalize(folder: Path) -> Ending:
    """Like `read_ending`, but first kills the command if it has outlived its supervisor."""
    kill_unsupervised(*process_identity(folder))
    return read_ending(folder)


def live_task_folders(session_id: str) -> list[Path]:
    return [folder for folder in task_folders(session_dir(session_id)) if is_supervised(folder)]
