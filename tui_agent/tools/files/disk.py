"""Bounded reads and all-or-nothing writes of one real file."""

from __future__ import annotations

import asyncio
import contextlib
import os
import stat
import sys
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tui_agent.engine.tool import ToolError
from tui_agent.storage import in_place
from tui_agent.system import atomic

MAX_FILE_BYTES = 16_000_000
_SPECIAL = {stat.S_IFDIR: "folder; list it with glob", stat.S_IFIFO: "named pipe", stat.S_IFSOCK: "socket"}


class FileContent(NamedTuple):
    """A file's bytes and status when it was read."""

    data: bytes = b""
    status: os.stat_result | None = None  # None: there is no such file

    @property
    def digest(self) -> str:
        return digest(self.data) if self.status else "absent"


def digest(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()[:32]


def load(path: Path, name: str, limit: int = MAX_FILE_BYTES) -> FileContent:
    try:
        # Checked before opening, because opening a pipe or a device has effects of its own.
        _require_regular(os.stat(path), name, limit)
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            status = os.fstat(file.fileno())
            _require_regular(status, name, limit)
            data = file.read(status.st_size + 1) or b""
            if len(data) > status.st_size:  # it is growing, or like those in /proc it states no size
                data += file.read(MAX_FILE_BYTES) or b""
            return FileContent(data, status)
    except FileNotFoundError:
        return FileContent()
    except OSError as error:
        raise ToolError(f"Cannot open {name}: {error.strerror}. Check the path and its permissions.") from None


def _require_regular(status: os.stat_result, name: str, limit: int) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{name} is not a regular file but a {_SPECIAL.get(stat.S_IFMT(status.st_mode), 'device')}.")
    if status.st_size > limit:
        advice = "Use grep, or head, tail or sed through bash." if limit == MAX_FILE_BYTES else "Make a smaller copy."
        raise ToolError(f"{name} is too large: {status.st_size:,} bytes, and the limit is {limit:,}. {advice}")


def stale_error(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you last saw it, so nothing was written. Read it again, then retry.")


async def save(path: Path, name: str, old: FileContent, data: bytes) -> None:
    """Replaces `old` with `data`. Nothing is awaited once the file changes, so a cancelled save did not happen."""
    try:
        temporary = atomic.temporary_path(next(parent for parent in path.parents if parent.exists()))
        if not (file := _create_replacement(temporary, path, old.status)):
            _require_unchanged(path, name, old)
            in_place.overwrite(path, old.data, data)
            return
        with atomic.replacing(path, temporary):
            await asyncio.shield(asyncio.to_thread(_write_and_sync, file, data))
            _require_unchanged(path, name, old)
            if old.status:
                temporary.chmod(stat.S_IMODE(old.status.st_mode))
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ToolError(f"Cannot write {name}: {error.strerror}. Nothing was changed.") from None


def _require_unchanged(path: Path, name: str, old: FileContent) -> None:
    if _signature(_status(path)) != _signature(old.status) or Path(os.path.realpath(path)) != path:
        raise stale_error(name)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except FileNotFoundError:
        return None


def _signature(status: os.stat_result | None) -> tuple[int, ...] | None:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _create_replacement(temporary: Path, path: Path, old: os.stat_result | None) -> BinaryIO | None:
    """A new file that can take the old one's place; None if that would lose its hard links or its owner."""
    if not old:
        return atomic.create(temporary, 0o666)
    if old.st_nlink > 1 or old.st_dev != temporary.parent.stat().st_dev:
        return None
    with contextlib.suppress(PermissionError):
        file = atomic.create(temporary)
        try:
            _copy_attributes(path, old, file.fileno())
        except OSError:
            file.close()
            temporary.unlink()
            raise
        return file
    return None


def _copy_attributes(path: Path, old: os.stat_result, descriptor: int) -> None:
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        os.fchown(descriptor, old.st_uid, old.st_gid)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            for attribute in os.listxattr(path):
                os.setxattr(descriptor, attribute, os.getxattr(path, attribute))


def _write_and_sync(file: BinaryIO, data: bytes) -> None:
    with file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
