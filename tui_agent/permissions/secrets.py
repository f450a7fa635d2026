"""The project's secrets: which files hold them, and their values, which are masked in what passes unasked."""

from __future__ import annotations

import contextlib
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from tui_agent.permissions import credentials
from tui_agent.permissions.files import CREDENTIAL_STORES, is_fixture, repository
from tui_agent.permissions.programs.git_output import ask_git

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
        self._project, self._hidden = project, hidden
        named = (value for name, value in environ.items() if credentials.SECRET_VARIABLE.search(name))
        inside = (found for value in environ.values() for found in credentials.values_in(value))
        self._fixed = {value for value in (*named, *inside, *keys) if value and not value.startswith("/")}
        self._files: list[Path] = []
        self._values: list[str] = []
        self._stale_at = 0.0

    def refresh(self) -> None:
        """Blocks, so call it in a thread."""
        if (began := time.monotonic()) >= self._stale_at:
            self._files = self._find()
            self._stale_at = began + (time.monotonic() - began) * _FRESH_PER_COST
        stores = [Path.home() / name for name in (*CREDENTIAL_STORES, ".aws/credentials") if "history" not in name]
        own = [Path(repository(str(self._project)) or self._project, ".git/config"), *stores]
        values = self._fixed.union(
            *(credentials.values_in_file(str(path), any_name=True) for path in self._files),
            *(credentials.values_in_file(str(path)) for path in own),
        )
        self._values = sorted(filter(credentials.worth_masking, values), key=len, reverse=True)

    def _find(self) -> list[Path]:
        found: list[Path] = []
        folders, budget = [str(self._project)], MAX_ENTRIES
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if (budget := budget - 1) < 0:
                        return found
                    if entry.is_dir(follow_symlinks=False):
                        folders += [entry.path] * (entry.name not in _SKIPPED)
                    elif self._hidden(path := Path(entry.path)) and entry.is_file():
                        found.append(path)
        return found

    def to_hide(self, command: str) -> list[Path]:
        """From a confined command. Git would see a hidden file as changed, so it gets all that it does not ignore."""
        files = [path for path in self._files if not is_fixture(str(path.relative_to(self._project)))]
        if not (files and re.search(r"(?:^|[\s;&|(])git\s", command) and repository(str(self._project))):
            return files
        ignored = ask_git(str(self._project), "check-ignore", "-z", "--stdin", given="\0".join(map(str, files)))
        return files if ignored is None else [Path(name) for name in ignored.split("\0") if name]

    def mask(self, text: str) -> str:
        for value in self._values:
            if value in text and not self._is_public(value):
                text = text.replace(value, _mask_of(value))
        return text

    def holds_mask(self, text: str) -> bool:
        return bool((masks := set(_MASK.findall(text))) and masks.intersection(map(_mask_of, self._values)))

    def _is_public(self, value: str) -> bool:
        """Whether an ordinary tracked file holds it."""
        found = ask_git(str(self._project), "grep", "-lzF", "-f", "-", given=value) or ""
        return any(name and not self._hidden(self._project / name) for name in found.split("\0"))
