"""Reading and restoring single paths of the project, never through a link."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from tui_agent.storage import in_place
from tui_agent.storage.checkpoints.layout import ABSENT, LINK, MAX_FILE_BYTES, UNREADABLE, PathState, kind_of
from tui_agent.storage.checkpoints.store import blob_id
from tui_agent.system import atomic
from tui_agent.system.reading import read_regular


def read_content(path: str | Path, kind: str) -> bytes | None:
    """None if the path is no longer of that kind, or cannot be read whole."""
    if kind == LINK:
        with contextlib.suppress(OSError):
            return os.fsencode(os.readlink(path))
        return None
    content = read_regular(path, MAX_FILE_BYTES + 1) if kind.isdigit() else b""
    return content if content is not None and len(content) <= MAX_FILE_BYTES else None


def _has_symlink_parent(path: Path) -> bool:
    return any(map(os.path.islink, path.parents))


def read(path: Path) -> tuple[PathState, bytes]:
    try:
        if _has_symlink_parent(path):
            return ABSENT, b""
        kind = kind_of(path.lstat())
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT, b""
    except OSError:
        return PathState(UNREADABLE), b""
    content = read_content(path, kind)
    return (PathState(UNREADABLE), b"") if content is None else (PathState(kind, blob_id(content)), content)


def remove(path: Path, expected: PathState) -> bool:
    """True if it is gone. A folder goes only if it is empty."""
    with contextlib.suppress(OSError):
        if (found := read(path)[0]) == expected:
            (os.rmdir if expected.is_folder else os.unlink)(path)
        return found in (expected, ABSENT)
    return False


def write(path: Path, expected: PathState, wanted: PathState, content: bytes, *, unlink: bool = False) -> bool:
    """Sets `path` to the `wanted` state if it is still in the `expected` one. The caller sets a folder's mode.

    A file with hard links is written in place, unless `unlink` asks for a separate file.
    """
    if _has_symlink_parent(path):
        return False
    # The same name each time, so that a restore which is repeated after a crash clears it away.
    temporary = path.with_name(f".tui-agent-{blob_id(os.fsencode(path))[:12]}.tmp")
    try:
        temporary.unlink(missing_ok=True)
        found, old = read(path)
        if found == wanted or (found.is_folder and wanted.is_folder):
            return True
        if found != expected:
            return False
        if found.kind.isdigit() and wanted.kind.isdigit() and not unlink and path.stat().st_nlink > 1:
            in_place.overwrite(path, old, content)
            path.chmod(wanted.mode)
            return True
        path.parent.mkdir(parents=True, exist_ok=True)
        if wanted.is_folder:
            path.mkdir(wanted.mode | 0o700, exist_ok=True)
            return True
        with atomic.replacing(path, temporary):
            _create(temporary, wanted, content, owner_of=path.parent if expected == ABSENT else path)
            if read(path)[0] != expected:
                raise FileExistsError(path)  # it changed while the new content was being written
    except OSError:
        return False
    return True


def _create(path: Path, state: PathState, content: bytes, owner_of: Path) -> None:
    if state.kind == LINK:
        os.symlink(content, path)
        return
    with atomic.create(path) as file:
        file.write(content)
    with contextlib.suppress(OSError):
        owner = owner_of.lstat()
        os.chown(path, owner.st_uid, owner.st_gid)
    path.chmod(state.mode)
