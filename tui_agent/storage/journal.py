"""A session's journal: one JSON record a line, only ever appended to, with one writer at a time."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import encode
from tui_agent.errors import UserError
from tui_agent.system.paths import make_private

VERSION = 1
_WORTH_RESUMING = (ev.Queued, ev.Scheduled, ev.JobStarted)
_WORTH_SYNCING = (*_WORTH_RESUMING, ev.TurnEnded, ev.Restoring, ev.Rewound, ev.Redone)


def to_line(event: ev.Event) -> bytes:
    parent = {}
    if isinstance(event, ev.Nested):
        parent, event = {"parent": event.parent}, event.event
    return encode({"type": ev.RECORD_NAMES[type(event)], **parent, **event._asdict()}) + b"\n"


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def events_in(lines: Iterable[bytes]) -> Iterator[ev.Event]:
    """A line that a crash cut short is passed over, and so are records and fields that a later release added."""
    for record in map(_parsed, lines):
        parent = record.get("parent")
        try:
            kind = ev.RECORDS[record["type"]]
            event = kind(**{name: record[name] for name in kind._fields if name in record})
        except (KeyError, TypeError):
            continue
        yield event if parent is None else ev.Nested(parent, event)


def header_of(first_line: bytes, path: Path) -> dict[str, Any]:
    header = _parsed(first_line)
    version = header.get("version", VERSION)
    if not isinstance(version, int) or version > VERSION:
        raise UserError(f"{path} was written by a newer tui-agent (journal version {version}). Upgrade to open it.")
    return header


def lock(path: Path, flags: int = 0) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | flags, 0o600)
    try:
        hold(descriptor, path)
    except UserError:
        os.close(descriptor)
        raise
    return descriptor


def hold(descriptor: int, path: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"Session {path.stem} is open in another tui-agent. Quit that one first.") from None


class _Syncer:
    """Forces a file to the disk from a thread, which lives only while there is something to force."""

    def __init__(self, path: Path) -> None:
        self.failure: OSError | None = None
        self._paths = [path, path.parent]  # the folder only once, for the file's name
        self._guard = threading.Lock()
        self._wanted = self._running = False

    def request(self) -> None:
        with self._guard:
            self._wanted = True
            if not self._running:
                self._running = True
                threading.Thread(target=self._work, name="sync-journal").start()  # no daemon: the exit waits for it

    def _work(self) -> None:
        while self._take_request():
            try:
                for path in self._paths:
                    descriptor = os.open(path, os.O_RDONLY)  # its own, as a copy would hold on to the writer's lock
                    try:
                        os.fsync(descriptor)
                    finally:
                        os.close(descriptor)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):  # others only say that it cannot be forced
                    self.failure = error
            del self._paths[1:]

    def _take_request(self) -> bool:
        with self._guard:
            self._running, self._wanted = self._wanted, False
            return self._running


class FileJournal:
    def __init__(self, path: Path, project: Path) -> None:
        self.id = path.stem
        self.path = str(path)
        self.exists = False
        self._descriptor: int | None = None
        self._closed = False
        self._syncer = _Syncer(path)
        self._sync_due = False
        header = {"type": "session", "version": VERSION, "id": self.id, "project": str(project), "created": time.time()}
        self._unwritten = bytearray(encode(header) + b"\n")

    def resume(self) -> list[ev.Event]:
        """Becomes the writer of an existing journal, and returns what it holds."""
        path = Path(self.path)
        try:
            self._descriptor = lock(path)
            content = path.read_bytes()
            lines = content.split(b"\n")
            if not header_of(lines[0], path) and len(lines) == 1:  # cut inside its header, so it holds nothing
                os.ftruncate(self._descriptor, 0)
            else:
                self._unwritten[:] = b"\n" if lines[-1] else b""  # a torn last line must not swallow the next record
        except (OSError, UserError) as error:
            self.close()
            if isinstance(error, OSError):
                raise UserError(f"Cannot open {path}: {error.strerror}. Check its owner and mode.") from error
            raise
        self.exists = True
        return list(events_in(lines))

    def append(self, event: ev.Event) -> None:
        if self._closed:
            return
        self._unwritten += to_line(event)
        self.exists = self.exists or isinstance(event, _WORTH_RESUMING)
        self._sync_due = self._sync_due or isinstance(event, _WORTH_SYNCING)
        if self.exists:
            self.flush()
        if failure := self._syncer.failure:
            self._syncer.failure = None
            raise failure

    def flush(self) -> None:
        if self._descriptor is None:
            path = Path(self.path)
            make_private(path.parent)
            self._descriptor = lock(path, os.O_CREAT)
        while self._unwritten:  # after a short write the rest follows later, so the line still ends whole
            del self._unwritten[: os.write(self._descriptor, self._unwritten)]
        if self._sync_due:
            self._sync_due = False
            self._syncer.request()

    def close(self) -> None:
        if self.exists and not self._closed:
            with contextlib.suppress(OSError):  # the recorder has told of it
                self.flush()
        self._closed = True
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
