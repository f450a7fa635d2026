"""A session's private temp folder. It lies in the state folder, which other confined commands cannot see.

The session and each of its running commands hold a shared lock on it, so a background task keeps it after the app ends.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import time
import weakref
from contextlib import suppress
from pathlib import Path

from tui_agent.system.paths import make_private, state_dir

ABANDONED_SECONDS = 24 * 3600
KEPT_DAYS = 14
_KEEP = "keep"  # the file that marks a folder whose `tmp` may hold results


def create(owner: object, name: str) -> Path:
    """A folder that holds `tmp`, and goes when `owner` does. Also clears what crashes and kept tasks left."""
    parent = make_private(state_dir() / "sandbox").resolve()
    for old in parent.iterdir():
        with suppress(OSError):
            if (age := time.time() - old.stat().st_mtime) > ABANDONED_SECONDS and old.name != name:
                if age > KEPT_DAYS * 24 * 3600:
                    (old / _KEEP).unlink(missing_ok=True)
                _remove_unless_held(old, os.open(old, os.O_RDONLY))
    folder = make_private(parent / name)  # a resume finds the one that its tasks still use
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_SH)
    weakref.finalize(owner, _remove_unless_held, folder, lock)
    (folder / "tmp").mkdir(mode=0o700, exist_ok=True)
    return folder


def keep(folder: Path) -> None:
    (folder / _KEEP).touch()


def _remove_unless_held(folder: Path, lock: int) -> None:
    with suppress(OSError, RecursionError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        caches = [path for path in folder.iterdir() if path.name != "tmp" and path.is_dir()]
        for path in caches if (folder / _KEEP).exists() else [folder]:
            shutil.rmtree(path, ignore_errors=True)
    os.close(lock)
