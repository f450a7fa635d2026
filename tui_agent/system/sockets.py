"""Unix sockets in folders with long paths."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_ADDRESS_BYTES = 100


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A name for it that is short enough to bind or connect to."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
    elif sys.platform == "linux":
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{path.name}"
        finally:
            os.close(descriptor)
    else:
        import tempfile

        with tempfile.TemporaryDirectory() as scratch:
            os.symlink(path.parent, f"{scratch}/t")
            yield f"{scratch}/t/{path.name}"
