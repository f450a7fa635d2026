"""A session's journal: one JSON record a line, only ever appended to, with one writer at a time."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tui_agent.engine import events as ev
from tui_agent.engine.history.log import Loader
from tui_agent.engine.history.messages import encode
from tui_agent.errors import SessionInUse, UserError
from tui_agent.storage.journal_upgrade import add_missing_fields
from tui_agent.system.paths import make_private

VERSION = 1
_LARGE = 4096  # bytes of a record that is read from the disk again when needed, and not kept in memory
DAMAGED = ev.Notice("A damaged record of this session was passed over.", "warning")
_WORTH_RESUMING = (ev.PromptQueued, ev.ScheduleSet, ev.JobStarted)
_WORTH_SYNCING = (*_WORTH_RESUMING, ev.TurnEnded, ev.RestoreStarted, ev.Rewound, ev.Redone)


def to_line(event: ev.Event) -> bytes:
    parent = {}
    if isinstance(event, ev.SubagentEvent):
        parent, event = {"parent": event.parent}, event.event
    return encode({"type": ev.RECORD_NAMES[type(event)], **parent, **msgspec.structs.asdict(event)}) + b"\n"


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        try:
            record = msgspec.json.decode(line)
        except ValueError:  # the slower parser also takes NaN, which a server can send
            record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _event_in(line: bytes) -> ev.Event | None:
    """None for a line that a crash cut short, or a record of a later release. Fields that one added are ignored."""
    record = _parsed(line)
    try:
        kind = ev.RECORDS[record["type"]]
        add_missing_fields(record)
        event = kind(**{name: record[name] for name in kind.__struct_fields__ if name in record})
    except (KeyError, TypeError, AttributeError):
        return None
    return event if record.get("parent") is None else ev.SubagentEvent(record["parent"], event)


def events_in(lines: Iterable[bytes]) -> Iterator[ev.Event]:
    return filter(None, map(_event_in, lines))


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


def is_open(path: Path) -> bool:
    """In any process."""
    try:
        os.close(lock(path))
    except (SessionInUse, OSError) as error:
        return isinstance(error, SessionInUse)
    return False


def hold(descriptor: int, path: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SessionInUse(f"Session {path.stem} is open in another tui-agent. Quit that one first.") from None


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
        self._written = 0  # bytes
        header = {"type": "session", "version": VERSION, "id": self.id, "project": str(project), "created": time.time()}
        self._unwritten = bytearray(encode(header) + b"\n")

    def resume(self) -> None:
        """Becomes the writer of an existing journal."""
        path = Path(self.path)
        try:
            self._descriptor = lock(path)
            with path.open("rb") as file:
                first_line = file.readline()
            if not header_of(first_line, path) and not first_line.endswith(b"\n"):  # cut inside its header
                os.ftruncate(self._descriptor, 0)
            else:
                self._written = os.fstat(self._descriptor).st_size
                torn = os.pread(self._descriptor, 1, self._written - 1) != b"\n"
                self._unwritten[:] = b"\n" if torn else b""  # a torn last line must not swallow the next record
        except (OSError, UserError) as error:
            self.close()
            if isinstance(error, OSError):
                raise UserError(f"Cannot open {path}: {error.strerror}. Check its owner and mode.") from error
            raise
        self.exists = True

    def read(self) -> Iterator[tuple[ev.Event, Loader | None]]:
        with open(self.path, "rb") as file:
            offset = 0
            for line in file:
                if event := _event_in(line):
                    yield event, self._loader(offset, len(line))
                offset += len(line)

    def keep(self) -> None:
        self.exists = True

    def append(self, event: ev.Event) -> Loader | None:
        if self._closed:
            return None
        offset = self._written + len(self._unwritten)
        self._unwritten += (line := to_line(event))
        self.exists = self.exists or isinstance(event, _WORTH_RESUMING)
        self._sync_due = self._sync_due or isinstance(event, _WORTH_SYNCING)
        return self._loader(offset, len(line))

    def _loader(self, offset: int, length: int) -> Loader | None:
        return functools.partial(self._load, offset, length) if length > _LARGE else None

    def _load(self, offset: int, length: int) -> ev.Event:
        line = b""
        if offset < self._written and self._descriptor is not None:
            line = os.pread(self._descriptor, length, offset)
        elif self._descriptor is None and os.path.exists(self.path):
            with open(self.path, "rb") as file:
                line = os.pread(file.fileno(), length, offset)
        start = max(0, offset - self._written)  # on a full disk, its end is still in memory
        line += self._unwritten[start : start + length - len(line)]
        return _event_in(line) or DAMAGED

    def flush(self) -> None:
        if not self.exists or self._closed:
            return
        if self._descriptor is None:
            path = Path(self.path)
            make_private(path.parent)
            self._descriptor = lock(path, os.O_CREAT)
        while self._unwritten:  # after a short write the rest follows later, so the line still ends whole
            count = os.write(self._descriptor, self._unwritten)
            del self._unwritten[:count]
            self._written += count
        if self._sync_due:
            self._sync_due = False
            self._syncer.request()
        if failure := self._syncer.failure:
            self._syncer.failure = None
            raise failure

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the recorder has told of it
            self.flush()
        self._closed = True
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
