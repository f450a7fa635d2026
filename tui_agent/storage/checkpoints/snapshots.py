"""Taking a snapshot: only files whose fingerprint has changed since the last one are read."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tui_agent.storage.checkpoints.layout import HEAD, INODE, LEFT_OUT, UNREADABLE, kind_of, split_tree_path, tree_path
from tui_agent.storage.checkpoints.repository import Head, Repository
from tui_agent.storage.checkpoints.scan import ALWAYS_READ, Scan
from tui_agent.storage.checkpoints.store import Store, TreeEdit, ref_age
from tui_agent.storage.checkpoints.worktree import read_content
from tui_agent.system.paths import write_private

_REF_REUSE_SECONDS = 3600  # after this an unchanged snapshot gets a new ref, so that pruning counts from its last use
_MIN_FILES_TO_CACHE = 100  # files that the next session would otherwise read again


class _Snapshot(NamedTuple):
    tree: str
    ref: str
    entries: dict[str, int]


class Snapshots:
    def __init__(self, project: Path) -> None:
        self.pinned: frozenset[str] = frozenset()
        self.repository = Repository(project)
        self._project = project
        self._base: _Snapshot | None = None
        self._uncached = 0

    def take(self, store: Store) -> str:
        cache = store.folder / "cache.json"
        base = self._base or _load(cache)
        if not base or not (store.refs / base.ref).is_file():
            base = _Snapshot("", "", {})
        head = self.repository.refresh()
        entries = Scan(self._project, self.repository.tracks, store.check_cancelled).run(self.pinned)
        if head.commit:
            entries[head_entry(head)] = 0
        removed = base.entries.keys() - entries.keys()
        changed = [
            entry
            for entry, fingerprint in entries.items()
            if fingerprint == ALWAYS_READ or base.entries.get(entry) != fingerprint
        ]
        if removed or changed or not base.ref or ref_age(base.ref) > _REF_REUSE_SECONDS:
            base = _Snapshot(
                *store.write_tree(self._edits(removed, changed, entries), base.tree, reserve_space=True), entries
            )
            self._uncached += len(changed)
            if self._uncached >= _MIN_FILES_TO_CACHE:
                with contextlib.suppress(OSError):  # the cache is optional
                    write_private(cache, json.dumps(base).encode())
                self._uncached = 0
        self._base = base
        return base.tree

    def has(self, path: str, status: os.stat_result) -> bool:
        """Whether the latest snapshot holds some version of the file."""
        return bool(self._base and tree_path(kind_of(status), path) in self._base.entries)

    def _edits(self, removed: set[str], changed: list[str], entries: dict[str, int]) -> Iterator[TreeEdit]:
        yield from (TreeEdit(entry, None) for entry in removed)
        for entry in changed:
            kind, path = split_tree_path(entry)
            if kind in (*LEFT_OUT, INODE):
                content: bytes | None = b"%d" % entries[entry] if entries[entry] else b""
            elif (content := read_content(os.path.join(self._project, path), kind)) is None:
                yield TreeEdit(entry, None)
                del entries[entry]
                entries[entry := tree_path(UNREADABLE, path)] = 0
            yield TreeEdit(entry, content or b"")


def head_entry(head: Head) -> str:
    return f"{HEAD}/{head.commit} {head.branch.replace('/', ' ')}"


def parse_head_entry(path: str) -> Head:
    commit, _, branch = path.partition(" ")
    return Head(commit, branch.replace(" ", "/"))


def _load(cache: Path) -> _Snapshot | None:
    try:
        tree, ref, entries = json.loads(cache.read_bytes())
        return _Snapshot(str(tree), str(ref), dict(entries))
    except (OSError, ValueError, TypeError):
        return None  # the cache is optional
