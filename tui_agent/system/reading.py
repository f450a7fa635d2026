"""Reads a file without following a link or blocking on a pipe."""

from __future__ import annotations

import os
import stat


def read_regular(path: str | os.PathLike[str], limit: int) -> bytes | None:
    """The first `limit` bytes; None for a link, a pipe or whatever else is not a readable, regular file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        data = b""
        while len(data) < limit and (more := os.read(descriptor, min(limit - len(data), status.st_size + 4096))):
            data += more
        return data
    except OSError:
        return None
    finally:
        os.close(descriptor)
