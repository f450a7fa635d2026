"""The project's secrets: which files hold them, and their values, which are masked in what passes unasked."""

from __future__ import annotations

import contextlib
import os
import re
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from tui_agent.permissions import credentials
from tui_agent.permissions.files import CREDENTIAL_STORES, Places, is_fixture, repository, secret_name, within
from tui_agent.permissions.programs.git_output import query_git, unignored_files

MAX_ENTRIES = 100_000  # looked at, nearest first
_SKIPPED = {".git", "node_modules", "__pycache__", "site-packages"}
_MASK = re.compile(r"\[masked:[0-9a-f]{6}\]")
_FRESH_PER_COST = 20  # a listing lasts this many times as long as it took


def _mask_of(value: str) -> str:
    return f"[masked:{zlib.crc32(value.encode(errors='replace')) & 0xFFFFFF:06x}]"


class ProjectSecrets:
    def __init__(
        self, project: Path, hidden: Callable[[Path], bool], environ: Mapping[str, str], keys: Iterable[str | None]
    ) -> None:
        """`hidden` tells secret and denied files."""
        self._places, self._is_hidden = Places(project, ()), hidden
        root = repository(self._places.project)
        # A dotfiles repository in the home folder is no project.
        self._root = root if root and not within(self._places.home, root) else self._places.project
        named = (value for name, value in environ.items() if credentials.is_credential(name, value))
        inside = (found for value in environ.values() for found in credentials.values_in(value))
        self._fixed = {value for value in (*named, *inside, *keys) if value and not os.path.isabs(value)}
        self._hidden: list[Path] = []  # a folder stands for all that is in it
        self._secret_files: list[str] = []
        self._values: list[str] = []
        self._stale_at = 0.0

    def refresh(self) -> None:
        """Blocks, so call it in a thread."""
        if (began := time.monotonic()) >= self._stale_at:
            self._scan()
            self._stale_at = began + (time.monotonic() - began) * _FRESH_PER_COST
        stores = [Path.home() / name for name in (*CREDENTIAL_STORES, ".aws/credentials") if "history" not in name]
        values = self._fixed.union(
            *(credentials.values_in_file(path, secret_name(os.path.basename(path))) for path in self._secret_files),
            *(credentials.values_in_file(str(path)) for path in (Path(self._root, ".git/config"), *stores)),
        )
        self._values = sorted(filter(credentials.worth_masking, values), key=len, reverse=True)

    def _scan(self) -> None:
        hidden: list[Path] = []
        secret_files: list[str] = []
        covered: set[str] = set()  # hidden folders, and those inside them
        for entry in islice(self._entries(), MAX_ENTRIES):
            is_covered = os.path.dirname(entry.path) in covered
            if not (is_covered or self._is_hidden(Path(entry.path))):
                continue
            if entry.is_dir(follow_symlinks=False):
                if within(self._places.project, entry.path) or os.path.exists(f"{entry.path}/pyvenv.cfg"):
                    continue  # no command could run without it
                covered.add(entry.path)
            elif not os.path.isfile(entry):
                continue
            elif self._places.secret(entry.path):
                secret_files.append(entry.path)
            if not is_covered and not is_fixture(os.path.relpath(entry.path, self._root)):
                hidden.append(Path(entry.path))
        self._hidden, self._secret_files = hidden, secret_files

    def _entries(self) -> Iterator[os.DirEntry[str]]:
        """Those of the project and the rest of its repository, the upper ones first."""
        folders = deque(dict.fromkeys([self._places.project, self._root]))
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.popleft()) as listing:
                entries = list(islice(listing, MAX_ENTRIES))
                if any(entry.name == "pyvenv.cfg" for entry in entries):
                    entries = [entry for entry in entries if secret_name(entry.name)]
                for entry in entries:
                    if entry.name not in _SKIPPED and entry.path != self._places.project:
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                        yield entry

    def to_hide(self, command: str) -> list[Path]:
        """From a confined command. Git would see a hidden file as changed, so it gets all that it does not ignore.

        The policy asks before a line runs other programs beside git with such files in sight.
        """
        if not self._hidden or "git" not in command:
            return self._hidden
        from tui_agent.permissions.analysis import analyse

        if not any(part.uses_work_tree for part in analyse(command, self._places)):
            return self._hidden
        files = unignored_files(self._places.project)
        folders = {parent for folder in {os.path.dirname(path) for path in files} for parent in _and_parents(folder)}
        needed = folders.union(files)
        return [path for path in self._hidden if str(path) not in needed]

    def mask(self, text: str) -> str:
        for value in self._values:
            if value in text and not self._is_public(value):
                text = text.replace(value, _mask_of(value))
        return text

    def holds_mask(self, text: str) -> bool:
        """Any mask counts: its secret may have changed since the model saw it."""
        return bool(_MASK.search(text))

    def _is_public(self, value: str) -> bool:
        """Whether an ordinary tracked file holds it."""
        found = query_git(self._root, "grep", "-lzF", "--no-color", "-f", "-", stdin=value) or ""
        return any(name and not self._is_hidden(Path(self._root, name)) for name in found.split("\0"))


def _and_parents(folder: str) -> list[str]:
    return [folder, *map(str, Path(folder).parents)]
