"""What was typed in a project, for the Up key: one JSON record a line."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from tui_agent.system.paths import make_private, project_key, state_dir, write_private
from tui_agent.system.text import clean
from tui_agent.tasks.processes import birth

VERSION = 1
MAX_ENTRIES = 2000
MAX_CHARACTERS = 100_000  # a longer input gets a file of its own, or it would crowd out the rest
MAX_LONG_ENTRIES = 20
MAX_IMAGES = 50
_MAX_BYTES = 8_000_000


def _path(project: Path, ending: str = "jsonl") -> Path:
    return state_dir() / "inputs" / f"{project_key(project)}.{ending}"


def _records(path: Path, max_bytes: float = math.inf) -> Iterator[str]:
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(int(max(0, os.fstat(file.fileno()).st_size - max_bytes)))
        for line in file.readlines()[-2 * MAX_ENTRIES :]:
            with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
                record = json.loads(line)
                if record["version"] <= VERSION and "file" in record:
                    yield from _records(path.with_name(record["file"]))
                elif record["version"] <= VERSION and isinstance(text := record["text"], str):
                    yield text


def _record(**fields: str) -> bytes:
    return b"\n" + json.dumps({"version": VERSION, **fields}, ensure_ascii=False).encode()


def load(project: Path) -> list[str]:
    """Oldest first, each entry once."""
    newest_first = dict.fromkeys(reversed(list(_records(_path(project), _MAX_BYTES))))
    return list(reversed(newest_first))[-MAX_ENTRIES:]


def _draft_path(project: Path, pid: int) -> Path:
    """Each window has its own. The start time distinguishes a process from a later one with its pid."""
    return _path(project, f"{pid}-{zlib.crc32(birth(pid).encode()):08x}.draft")


_own_draft = functools.cache(_draft_path)


def keep_draft(project: Path, text: str) -> None:
    """Saves what is being typed, replacing the previous draft."""
    path = _own_draft(project, os.getpid())
    with contextlib.suppress(OSError):
        if text.strip():
            write_private(path, _record(text=clean(text)))
        else:
            path.unlink()


def rescue_draft(project: Path) -> bool:
    """Moves the drafts that crashes left into the history; true if there was one."""
    rescued = False
    for path in _path(project).parent.glob(f"{project_key(project)}.*draft"):
        pid = path.stem.rpartition(".")[2].partition("-")[0]
        if not (pid.isdecimal() and path == _draft_path(project, int(pid))):
            texts = list(_records(path))
            if texts and all(remember(project, text) for text in texts):
                path.unlink(missing_ok=True)
                rescued = True
    return rescued


def remember(project: Path, text: str) -> bool:
    """False if it could not be saved. The journal reports a full disk."""
    path, record = _path(project), _record(text=clean(text))
    try:
        if len(text) > MAX_CHARACTERS:
            write_private(own := _path(project, f"{time.time_ns()}.long"), record)
            record = _record(file=own.name)
            for old in sorted(path.parent.glob(f"{project_key(project)}.*.long"))[:-MAX_LONG_ENTRIES]:
                old.unlink(missing_ok=True)
        make_private(path.parent)
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write(record)
        if path.stat().st_size > 2 * _MAX_BYTES:  # only the end is ever read
            write_private(path, b"\n" + path.read_bytes()[-_MAX_BYTES:].partition(b"\n")[2])
    except OSError:
        return False
    return True


def save_image(project: Path, png: bytes) -> Path:
    """For an image from the clipboard, which an input then mentions."""
    write_private(path := _path(project, f"{time.time_ns()}.png"), png)
    for old in sorted(path.parent.glob(f"{project_key(project)}.*.png"))[:-MAX_IMAGES]:
        old.unlink(missing_ok=True)
    return path


def forget(project: Path, texts: set[str]) -> None:
    path = _path(project)
    for own in path.parent.glob(f"{project_key(project)}.*.long"):
        if texts.issuperset(_records(own)):
            own.unlink()
    for image in path.parent.glob(f"{project_key(project)}.*.png"):
        if any(image.name in text for text in texts):
            image.unlink()
    if path.exists():
        gone = {_record(text=text).strip() for text in texts}
        write_private(path, b"\n".join(line for line in path.read_bytes().split(b"\n") if line not in gone))
