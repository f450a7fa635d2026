"""Reading the small text files that people write by hand, however their editor saved them."""

from __future__ import annotations

import functools
import os
import stat
import time
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.system.decoding import decode, normalize_newlines

MAX_FILE_BYTES = 1_000_000
PIPE_SECONDS, NAMED_PIPE_SECONDS = 5.0, 60.0


def short(path: Path) -> str:
    """A path as people write it."""
    home = Path.home()
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) and home.name else str(path)


def repository_root(project: Path) -> Path:
    """The top of the git checkout that holds `project`, else `project` itself."""
    return next((folder for folder in (project, *project.parents) if os.path.exists(folder / ".git")), project)


def read_text(path: Path, named: bool = False, pipe: bool = False, limit: int = MAX_FILE_BYTES) -> str | None:
    """None if there is no such file. One that the user `named` must exist. That, or with `pipe`, may be a pipe."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISFIFO(mode) and (named or pipe):
            data = _read_pipe(path, NAMED_PIPE_SECONDS if named else PIPE_SECONDS)
        elif named or stat.S_ISREG(mode):
            with path.open("rb") as file:
                data = file.read(limit + 1)
        else:
            return None
    except OSError as error:
        if not named and isinstance(error, FileNotFoundError | NotADirectoryError):
            return None
        raise UserError(f"Cannot read {short(path)}: {error.strerror}. Check its path and permissions.") from None
    if data is None:
        raise UserError(f"{short(path)} is a pipe that gave no answer in time. Unlock the program that fills it.")
    if len(data) > limit:
        raise UserError(f"{short(path)} is over {limit:,} bytes, too large for settings. Shorten it.")
    try:
        text = decode(data, "surrogateescape")  # so that saving the file keeps bytes that are not UTF-8
    except UnicodeDecodeError as error:
        raise UserError(f"{short(path)} is not valid {error.encoding.upper()}. Save it as UTF-8.") from None
    return normalize_newlines(text.lstrip("\ufeff").rstrip("\x1a"))


@functools.cache  # it may answer only once
def _read_pipe(path: Path, seconds: float) -> bytes | None:
    import select

    data, deadline = b"", time.monotonic() + seconds
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        while len(data) <= MAX_FILE_BYTES:
            if not select.select([file], [], [], max(0, deadline - time.monotonic()))[0]:
                return None
            if (more := file.read(65536)) == b"":
                break
            data += more or b""
    return data
