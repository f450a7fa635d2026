"""Keeps the project's secrets from what passes unasked: their values are masked, and their files are hidden."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tui_agent.permissions import credentials
from tui_agent.permissions.files import CREDENTIAL_STORES, ProjectPaths, secret_name, within
from tui_agent.permissions.hidden_files import HiddenFiles
from tui_agent.permissions.policy import RulePolicy
from tui_agent.permissions.programs.git_output import query_git
from tui_agent.system.regex import regex

_MASK = regex(r"\[masked:[0-9a-f]{6}\]")
_CACHE_FACTOR = 20  # a listing lasts this many times as long as it took


def _mask_of(value: str) -> str:
    return f"[masked:{zlib.crc32(value.encode(errors='replace')) & 0xFFFFFF:06x}]"


class ProjectSecrets:
    def __init__(self, policy: RulePolicy, environ: Mapping[str, str], keys: Iterable[str | None]) -> None:
        self._policy, self._root = policy, policy.places.root
        self._fixed: set[str] = set()
        self.add(environ, keys)
        self._files: HiddenFiles | None = None
        self._in_originals: list[HiddenFiles] = []
        self._values: list[str] = []
        self._stale_at = 0.0

    def add(self, environ: Mapping[str, str], keys: Iterable[str | None] = ()) -> None:
        named = (value for name, value in environ.items() if credentials.is_credential(name, value))
        inside = (found for value in environ.values() for found in credentials.values_in(value))
        self._fixed = self._fixed | {value for value in (*named, *inside, *keys) if value and not os.path.isabs(value)}

    def refresh(self) -> None:
        """Blocks, so call it in a thread."""
        began = time.monotonic()
        if self._files is None or began >= self._stale_at:
            self._files = HiddenFiles(self._policy.places, self._policy.hidden)
            originals = (ProjectPaths(Path(root), ()) for root in self._policy.places.originals)
            self._in_originals = [HiddenFiles(places, self._policy.hidden) for places in originals]
            self._stale_at = began + (time.monotonic() - began) * _CACHE_FACTOR
        stores = [Path.home() / name for name in (*CREDENTIAL_STORES, ".aws/credentials") if "history" not in name]
        for folder in {self._root, self._policy.places.project, *self._policy.places.originals, str(Path.home())}:
            stores += [Path(folder, ".claude", name) for name in ("settings.json", "settings.local.json")]
        values = set(self._fixed)
        for path in (path for files in (self._files, *self._in_originals) for path in files.secret_files):
            values |= credentials.values_in_file(path, any_name=secret_name(os.path.basename(path)))
        for store in (Path(self._root, ".git/config"), *stores):
            values |= credentials.values_in_file(str(store))
        self._values = sorted(filter(credentials.worth_masking, values), key=len, reverse=True)

    def to_hide(self, command: str, grants: Sequence[str] = ()) -> list[Path]:
        """From a confined command. Git would see a hidden file as changed, so it gets all that it does not ignore.

        The policy asks before a line runs other programs beside git with such files in sight.
        """
        if not self._files:
            return []
        root = self._root  # a worktree may lie inside its main checkout
        outside = (path for files in self._in_originals for path in files.to_hide())
        found = [*self._files.to_hide(), *(path for path in outside if not (within(path, root) or within(root, path)))]
        paths = self._policy.not_allowed(found, grants)
        if paths and "git" in command:
            from tui_agent.permissions.analysis import analyse

            if any(part.uses_work_tree for part in analyse(command, self._policy.places)):
                paths = sorted(set(paths) - self._files.seen_by_git())
        return list(map(Path, paths))

    def mask(self, text: str) -> str:
        for value in self._values:
            if value in text and not self._is_public(value):
                text = text.replace(value, _mask_of(value))
        return text

    def found_in(self, text: str) -> bool:
        """Whether it holds the agent's key, a secret of the environment, or a setting that looks like one."""
        known = (value for value in self._fixed if credentials.worth_masking(value))
        return any(value in text for value in known) or any(map(credentials.worth_masking, credentials.values_in(text)))

    def holds_mask(self, text: str) -> bool:
        """Any mask counts: its secret may have changed since the model saw it."""
        return bool(_MASK.search(text))

    def _is_public(self, value: str) -> bool:
        """Whether an ordinary tracked file holds it."""
        found = query_git(self._root, "grep", "-lzF", "--no-color", "-f", "-", stdin=value) or ""
        return any(name and not self._policy.hidden(Path(self._root, name)) for name in found.split("\0"))
