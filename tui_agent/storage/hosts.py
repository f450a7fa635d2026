"""The list of live sessions. Each host keeps three files: its record, its socket, and a lock that shows it lives."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import NamedTuple

from tui_agent.protocol.values import SessionInfo
from tui_agent.system.paths import make_private, state_dir, write_private
from tui_agent.tasks.processes import birth

VERSION = 1  # later versions only add fields, so that any release can list and stop any host


class HostRecord(NamedTuple):
    base: Path  # its files have this name, and an ending each
    pid: int
    birth: str
    machine: str
    session: SessionInfo

    @property
    def socket(self) -> Path:
        return self.base.with_suffix(".sock")

    @property
    def is_here(self) -> bool:
        """A shared state folder lists the hosts of other machines and containers too."""
        return birth(self.pid) == self.birth


def _folder() -> Path:
    return state_dir() / "hosts"


def running() -> list[HostRecord]:
    """Also clears away what dead hosts left."""
    try:
        folder = _folder()
        bases = [folder / name.removesuffix(".lock") for name in os.listdir(folder) if name.endswith(".lock")]
    except OSError:
        return []
    records = []
    for base in bases:
        if not is_alive(base):
            _remove(base)
            continue
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads(base.with_suffix(".json").read_bytes())
            session = SessionInfo(**{name: saved[name] for name in SessionInfo._fields if name in saved})
            records.append(HostRecord(base, saved["pid"], saved["birth"], saved["machine"], session))
    return records


def of_session(session_id: str) -> HostRecord | None:
    return next((host for host in running() if host.session.id == session_id), None)


def is_alive(base: Path) -> bool:
    try:
        with base.with_suffix(".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _remove(base: Path) -> None:
    for ending in (".json", ".sock", ".lock"):
        with contextlib.suppress(OSError):
            base.with_suffix(ending).unlink()


class Registration:
    """This process's entry."""

    def __init__(self) -> None:
        self._base = make_private(_folder()) / os.urandom(4).hex()
        self.socket = self._base.with_suffix(".sock")
        self._own = {
            "version": VERSION,
            "pid": os.getpid(),
            "birth": birth(os.getpid()),
            "machine": os.uname().nodename,
        }
        os.chmod(self._base.parent, 0o700)
        unnamed = self._base.with_suffix(".new")  # a lock that is not held yet would pass for a dead host's
        self._lock = os.open(unnamed, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        unnamed.rename(self._base.with_suffix(".lock"))

    def write(self, session: SessionInfo) -> None:
        write_private(self._base.with_suffix(".json"), json.dumps({**session._asdict(), **self._own}).encode())

    def remove(self) -> None:
        _remove(self._base)
