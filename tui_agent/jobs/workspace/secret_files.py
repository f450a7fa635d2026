"""Decides which of a project's files must not be sent to a remote."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

from tui_agent.jobs.workspace.repository import Repository
from tui_agent.permissions import credentials
from tui_agent.permissions.files import is_fixture, may_hold_credential, secret_name
from tui_agent.permissions.policy import RulePolicy
from tui_agent.settings.endpoint import key_files
from tui_agent.settings.files import repository_root
from tui_agent.settings.values import Settings


class SecretFiles:
    """Secret files, and those that a rule keeps from being read."""

    def __init__(self, settings: Settings) -> None:
        self._policy = RulePolicy(settings.project, settings.rules, originals=settings.originals)
        self._root = repository_root(settings.project)
        self._key_files = set(key_files(settings))

    def on_disk(self, path: Path) -> bool:
        return path in self._key_files or (self._policy.hidden(path) and not self._is_fixture(path))

    async def in_commit(self, store: Repository, commit: str, root: Path) -> bool:
        """Judges the committed content too, since the file on disk may have been cleaned or deleted since."""
        listing = os.fsdecode(await store.run("ls-tree", "-rz", commit))
        entries = (entry.split("\t", 1) for entry in listing.split("\0") if entry)
        blobs = {name: fields.split()[2] for fields, name in entries if " blob " in fields}
        if await asyncio.to_thread(any, (self._is_secret_path(root / name) for name in blobs)):
            return True
        for name, blob in blobs.items():
            if may_hold_credential(name):
                # --batch does not fail on a blob that a partial clone lacks, and which is not sent either.
                output = await store.run("cat-file", "--batch", input=f"{blob}\n".encode())
                content = output.partition(b"\n")[2][: credentials.MAX_BYTES]
                if await asyncio.to_thread(credentials.values_in, content.decode("utf-8-sig", "replace")):
                    return True
        return False

    def _is_secret_path(self, path: Path) -> bool:
        """The name counts even if a folder has taken the committed file's place."""
        return self.on_disk(path) or (secret_name(path.name) and not self._is_fixture(path))

    def _is_fixture(self, path: Path) -> bool:
        return is_fixture(os.path.relpath(path, self._root))
