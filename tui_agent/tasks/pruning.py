"""Removing what ended commands left on disk."""

from __future__ import annotations

import shutil
import time
from contextlib import suppress
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.tasks import records, wire

KEEP_SECONDS = 14 * 24 * 3600
KEEP_BYTES = 1_000_000_000
FRESH_SECONDS = 600  # what is this new may be about to start, or to be read


def claim_turn() -> bool:
    """True once a day."""
    stamp = records.tasks_dir().with_name("tasks-pruned")
    if not records.tasks_dir().is_dir() or (stamp.exists() and time.time() - stamp.stat().st_mtime < 24 * 3600):
        return False
    stamp.touch(0o600)
    return True


def prune() -> None:
    """Removes logs after 14 days, and the oldest beyond 1 GB. Records stay, so that no id is given out twice."""
    ended = []
    for session in records.subfolders(records.tasks_dir()):
        for folder in records.subfolders(session):
            with suppress(OSError, UserError):
                size = sum(log.stat().st_size for log in _logs(folder))
                if (size or not records.TASK_ID.fullmatch(folder.name)) and not records.is_supervised(folder):
                    records.read_record(folder)  # refuses a newer format
                    ended.append((time.time() - records.finalize(folder).ended, size, folder))
    total = 0
    for age, size, folder in sorted(ended):
        total += size
        if age > KEEP_SECONDS or (total > KEEP_BYTES and age > FRESH_SECONDS):
            with suppress(OSError):
                _remove_output(folder)


def forget(session_id: str) -> None:
    """Removes all that is kept of a session's commands."""
    session = records.session_dir(session_id)
    for folder in records.task_folders(session):
        records.read_record(folder)  # refuses a newer format
        if records.is_supervised(folder):
            name = f"{session_id}/{folder.name}"
            raise UserError(f"Task {name} is still running; stop it first with `tui-agent tasks stop {name}`.")
        records.finalize(folder)
    shutil.rmtree(session, ignore_errors=True)


def _logs(folder: Path) -> list[Path]:
    return [path for path in (folder / wire.LOG, folder / wire.RING) if path.exists()]


def _remove_output(folder: Path) -> None:
    if records.TASK_ID.fullmatch(folder.name):
        for log in _logs(folder):
            log.unlink()
    else:
        shutil.rmtree(folder)
        folder.parent.rmdir()  # fails unless that was the session's last
