"""Finds the repository's secret and denied files, and decides which of them the sandbox hides."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from tui_agent.permissions import credentials
from tui_agent.permissions.files import ProjectPaths, is_env_file, is_fixture, within
from tui_agent.permissions.programs.git_output import tracked_files, unignored_files
from tui_agent.system import generated, gitignore
from tui_agent.system.regex import regex

MAX_ENTRIES = 100_000  # looked at, nearest first
MAX_TRACKED_TO_HIDE = 200  # each takes a mount, and a script could get any of them from git's history
_NEVER_ENTERED = {".git", "site-packages", *generated.ALWAYS}
_LOCK_FILE = regex(r".*(?:\.lock|-lock\.(?:json|yaml))|go\.sum")


class HiddenFiles:
    """One scan of the disk, which blocks.

    People also deny dependencies, build output and lock files, to save context. Builds need those, so they are shown.
    """

    def __init__(self, places: ProjectPaths, is_restricted: Callable[[Path], bool]) -> None:
        """`is_restricted` tells the files that are secret or denied."""
        self._places, self._is_restricted = places, is_restricted
        self.secret_files: list[str] = []
        self._restricted: list[str] = []  # a folder stands for all that is in it
        self._in_restricted: set[str] = set()  # those folders, and the folders inside them
        self._in_generated: set[str] = set()
        for entry in islice(self._entries(), MAX_ENTRIES):
            if entry.is_dir(follow_symlinks=False):
                self._add_folder(entry, os.path.dirname(entry.path))
            else:
                self._add_file(entry, os.path.dirname(entry.path))

    def _add_folder(self, folder: os.DirEntry[str], parent: str) -> None:
        if parent in self._in_restricted:
            self._in_restricted.add(folder.path)
        elif parent in self._in_generated or self._is_generated(folder):
            self._in_generated.add(folder.path)
        elif self._is_restricted(Path(folder)) and not within(self._places.project, folder.path):
            self._in_restricted.add(folder.path)
            self._restricted.append(folder.path)

    def _add_file(self, file: os.DirEntry[str], parent: str) -> None:
        if parent in self._in_generated or _LOCK_FILE.fullmatch(file.name):
            is_restricted = self._places.secret(file.path)
        else:
            is_restricted = parent in self._in_restricted or self._is_restricted(Path(file))
        if not is_restricted or not os.path.isfile(file):
            return
        if self._places.secret(file.path):
            self.secret_files.append(file.path)
        if parent not in self._in_restricted and not is_fixture(os.path.relpath(file, self._places.root)):
            self._restricted.append(file.path)

    def to_hide(self) -> list[str]:
        """A hidden file that git tracks looks changed to a script that runs git, so one is hidden only for a reason."""
        tracked = set(self._restricted).intersection(tracked_files(self._places.root) if self._restricted else ())
        secret = tracked.intersection(self.secret_files)
        spared = {path for path in secret if is_env_file(path) and not credentials.env_file_holds_secret(path)}
        if len(tracked - secret) > MAX_TRACKED_TO_HIDE:
            spared |= tracked - secret
        return [path for path in self._restricted if path not in spared]

    def seen_by_git(self) -> set[str]:
        """The files that git tracks or would add, and their folders."""
        files = unignored_files(self._places.root)
        folders = {os.path.dirname(path) for path in files}
        return {*files, *folders, *(str(parent) for folder in folders for parent in Path(folder).parents)}

    def _is_generated(self, folder: os.DirEntry[str]) -> bool:
        if any(os.path.exists(os.path.join(folder, mark)) for mark in generated.MARKS):
            return True
        root = self._places.root
        return generated.is_generated_folder(folder.name, ignored=True) and (
            not os.path.exists(f"{root}/.git") or gitignore.is_ignored(Path(root), f"{os.path.relpath(folder, root)}/_")
        )

    def _entries(self) -> Iterator[os.DirEntry[str]]:
        """Those of the project and the rest of its repository, the upper ones first."""
        project = self._places.project
        folders = deque(dict.fromkeys([project, self._places.root]))
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
                for entry in entries:
                    if entry.name not in _NEVER_ENTERED and entry.path != project:
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                        yield entry
