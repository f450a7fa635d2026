"""Each job's folder and its record, job.json."""

from __future__ import annotations

import asyncio
import dataclasses
import fcntl
import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args, get_type_hints

from tui_agent.errors import UserError
from tui_agent.protocol.values import TaskStatus
from tui_agent.system.paths import state_dir, write_private
from tui_agent.system.text import one_line

VERSION = 1
# Files in a job's folder
PROMPT = "prompt.txt"
OPTIONS = "options.json"
TRAJECTORY = "trajectory.jsonl"
STDERR = "stderr.log"
DIFF = "changes.diff"

RESUMED = "resumed"
STATE = "state"  # the agent's own state folder
_ID = re.compile(r"job_[0-9a-f]{6}")


@dataclass
class JobRecord:
    """The content of job.json. The field names are its keys, except that `host_folder` is stored as `far_folder`."""

    id: str
    prompt: str  # its beginning; the whole is in prompt.txt
    project: str
    where: str  # the value of --on
    started: float
    mark: int  # labels its processes
    root: str = ""  # the folder that was copied: the project, or the top of its repository
    tree: str = ""  # the snapshot of it
    sandbox_id: str = ""
    host_folder: str = ""  # its folder on the host; empty before provisioning and after release
    python: str = ""
    keep_tasks: bool = False
    status: TaskStatus = "running"
    ended: float | None = None
    exit_code: int | None = None
    collected: bool = False  # the final changes are here
    merged: dict[str, str] = field(default_factory=dict)  # what `apply` remembers of each file

    @property
    def folder(self) -> Path:
        return jobs_dir() / self.id

    @property
    def remote(self) -> bool:
        return self.where != "local"

    @property
    def workdir(self) -> Path:
        """The project's place in the copy."""
        return Path(self.host_folder, "copy", Path(self.project).relative_to(self.root))

    def save(self) -> None:
        fields = {"version": VERSION, **dataclasses.asdict(self)}
        fields["far_folder"] = fields.pop("host_folder")
        write_private(self.folder / "job.json", json.dumps(fields, indent=2).encode() + b"\n")


def jobs_dir() -> Path:
    return Path(os.path.realpath(state_dir() / "jobs"))


def job_ids() -> list[str]:
    return [path.parent.name for path in jobs_dir().glob("*/job.json") if _ID.fullmatch(path.parent.name)]


def folder_of(job_id: str) -> Path:
    if not _ID.fullmatch(job_id) or not (jobs_dir() / job_id).is_dir():
        raise UserError(f"There is no job {one_line(job_id, 40)!r}; `tui-agent job list` shows the ids.")
    return jobs_dir() / job_id


class NewerRecord(UserError):
    """The job was started by a later release, and must be left alone."""


def load(job_id: str) -> JobRecord:
    path = folder_of(job_id) / "job.json"
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("version") > VERSION:
            raise NewerRecord(f"{job_id} was started by a newer tui-agent; upgrade to use it.")
        fields["host_folder"] = fields.pop("far_folder", "")
        record = JobRecord(**{**fields, "id": job_id})
        for name, kind in _FIELD_TYPES.items():
            value = getattr(record, name)
            if not (value in get_args(kind) if name == "status" else isinstance(value, kind)):
                raise ValueError(name)
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        raise UserError(f"{path} cannot be read; `tui-agent job rm --force {job_id}` removes the job.") from None
    return record


_FIELD_TYPES = get_type_hints(JobRecord) | {"merged": dict}


@asynccontextmanager
async def locked(job_id: str, wait: bool = True) -> AsyncIterator[bool]:
    """One process at a time works on a job. Yields whether the lock was acquired."""
    descriptor = os.open(folder_of(job_id), os.O_RDONLY)
    try:
        while not (acquired := _try_lock(descriptor)) and wait:
            await asyncio.sleep(0.02)
        yield acquired
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
