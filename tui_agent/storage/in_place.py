"""Writes into a file itself, to keep its hard links or its owner. The old bytes are recorded first."""

from __future__ import annotations

import bisect
import contextlib
import fcntl
import json
import os
from pathlib import Path

from tui_agent.system import atomic
from tui_agent.system.paths import make_private, state_dir

VERSION = 1


def _folder() -> Path:
    return state_dir() / "writes"


def _write(path: Path, data: bytes) -> None:
    with open(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
        file.write(data)
        file.truncate()


def overwrite(path: Path, old: bytes, new: bytes) -> None:
    """If this process dies in the middle, `recover` puts the old bytes back."""
    record = make_private(_folder()) / os.urandom(8).hex()
    header = json.dumps({"version": VERSION, "path": str(path), "old": len(old), "new": len(new)})
    try:
        with atomic.create(record) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.writelines([header.encode(), b"\n", old, new])
            file.flush()
            try:
                _write(path, new)
            except OSError:
                with contextlib.suppress(OSError):
                    _write(path, old)  # needs no new space, so it works on a full disk
                raise
    finally:
        record.unlink(missing_ok=True)


def recover() -> list[Path]:
    """Returns the files that a dead process had left half written."""
    restored = []
    for record in _folder().glob("*"):
        with contextlib.suppress(OSError), record.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails if its writer lives
            with contextlib.suppress(ValueError, KeyError, FileNotFoundError):  # cut short, so the write never began
                header = json.loads(file.readline())
                if header["version"] > VERSION:
                    continue
                path, old, new = Path(header["path"]), file.read(header["old"]), file.read()
                if len(new) == header["new"] and _is_torn(path.read_bytes(), old, new):
                    _write(path, old)
                    restored.append(path)
            record.unlink()
    return restored


def _is_torn(found: bytes, old: bytes, new: bytes) -> bool:
    """The start of the new bytes, and the rest of the old. Anything else is somebody's later work."""
    written = bisect.bisect_left(range(len(new)), True, key=lambda last: found[: last + 1] != new[: last + 1])
    return found not in (old, new) and found[written:] == old[written:]
