"""Atomic file replacement: a reader, or a crash, finds either the old file or the new one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def temporary_path(folder: Path) -> Path:
    return folder / f".tui-agent-{os.urandom(6).hex()}.tmp"


@contextlib.contextmanager
def replacing(path: Path, temporary: Path | None = None) -> Iterator[Path]:
    """Yields a path at which to create the new file or link, and renames that to `path` when the block ends.

    If the block raises, `path` is untouched. A given `temporary` must be on the same file system as `path`.
    """
    temporary = temporary or temporary_path(path.parent)
    try:
        yield temporary
        temporary.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def create(path: Path, mode: int = 0o600) -> BinaryIO:
    """Opens a new file for writing. The umask applies to `mode`."""
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")


def write(path: Path, content: bytes, mode: int = 0o600) -> None:
    with replacing(path) as temporary, create(temporary, mode) as file:
        file.write(content)
