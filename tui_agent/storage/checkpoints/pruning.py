"""Removing old checkpoints."""

from __future__ import annotations

import contextlib
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.storage.checkpoints.store import VERSION, Store, ref_age, stored_version
from tui_agent.system.paths import write_private

DAY = 86_400
KEEP_SECONDS = 30 * DAY
MAX_STORE_BYTES = 2_000_000_000
_MAX_PACKS = 50


def _untouched_for(path: Path, seconds: float) -> bool:
    try:
        return time.time() - path.stat().st_mtime > seconds
    except FileNotFoundError:
        return True


def is_due(folder: Path) -> bool:
    return folder.parent.is_dir() and _untouched_for(_last_pruned_marker(folder), DAY)


def _last_pruned_marker(folder: Path) -> Path:
    return folder / "pruned"


def prune(store: Store) -> None:
    """Prunes this project's store, and removes those of projects that have no recent checkpoint at all."""
    for folder in store.folder.parent.iterdir():
        store.check_cancelled()
        other = Store(folder)
        with contextlib.suppress(OSError):
            if (
                folder != store.folder
                and stored_version(folder) == VERSION
                and _untouched_for(other.refs, KEEP_SECONDS)
            ):
                with other.locked(exclusive=True):
                    (folder / "version").unlink()
                    shutil.rmtree(other.refs)  # first, so that no ref outlives its objects
                    shutil.rmtree(folder)
    with contextlib.suppress(BlockingIOError), store.locked(exclusive=True):  # a busy store is pruned next time
        _prune_own(store)
        write_private(_last_pruned_marker(store.folder), b"")


def _prune_own(store: Store) -> None:
    store.remove_leftovers()
    refs = sorted(path for path in store.refs.iterdir() if re.fullmatch(r"\d+-\w+", path.name))
    old = [ref for ref in refs if ref_age(ref.name) > KEEP_SECONDS]
    if sum(path.stat().st_size for path in store.repository.glob("objects/*/*")) > MAX_STORE_BYTES:
        old = refs[: max(len(old), len(refs) // 2)]
    if old or len(list(store.repository.glob("objects/pack/*.pack"))) > _MAX_PACKS:
        _drop(store, old)


@contextlib.contextmanager
def keeping_only(folder: Path, trees: set[str]) -> Iterator[None]:
    """Locks a project's store for the block, then removes every checkpoint but `trees`. A busy store is refused."""
    if stored_version(folder) != VERSION:
        yield
        return
    try:
        with (store := Store(folder)).locked(exclusive=True):
            yield
            listed = store.run("for-each-ref", "--format=%(tree) %(refname:lstrip=2)").decode().splitlines()
            (folder / "cache.json").unlink(missing_ok=True)
            _drop(store, [store.refs / ref for tree, ref in map(str.split, listed) if tree not in trees])
    except BlockingIOError:
        raise UserError("Another session of this project is taking a checkpoint. Try again in a moment.") from None


def _drop(store: Store, refs: list[Path]) -> None:
    for ref in refs:
        ref.unlink()
    store.run("repack", "-a", "-d", "-q", "-n", "--no-write-bitmap-index", "--window=0")
    store.run("prune", "--expire=now")
    if not any(store.refs.iterdir()):  # with nothing left to pack, repack keeps the old packs
        for path in store.repository.glob("objects/pack/*"):
            path.unlink()
