"""Builds the shell text that is sent to a sandbox."""

from __future__ import annotations

import hashlib
import re
import secrets
import shlex
from functools import cache
from pathlib import Path

# A mark is a number of bytes: nine digits for its sandbox, then ten for its command.
_COMMAND_PART = 10**10


@cache
def functions() -> str:
    """functions.sh, without comments and indentation."""
    text = Path(__file__).with_name("functions.sh").read_text(encoding="utf-8")
    return re.sub(r"(?m)^\s*(#.*\n)*\s*", "", text)


def call(function: str, *arguments: object) -> str:
    return functions() + shlex.join([function, *map(str, arguments)])


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def _sandbox_part(sandbox_id: str) -> int:
    return 10**8 + int(digest(sandbox_id), 16) % (8 * 10**8)


def new_mark(sandbox_id: str) -> int:
    """A label for one command's processes: see `set_mark` in functions.sh, which takes it in KiB."""
    return _sandbox_part(sandbox_id) * _COMMAND_PART + 1024 * secrets.randbelow(_COMMAND_PART // 1024)


def mark_pattern(sandbox_id: str) -> str:
    """A regex for the mark of any command in the sandbox."""
    return f"{_sandbox_part(sandbox_id)}[0-9]{{10}}"
