"""Questions to the project's own git repository. None of them writes there, or runs a program that it names."""

from __future__ import annotations

import bisect
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from tui_agent.storage.checkpoints.layout import MAX_FILE_BYTES

_PATIENCE = 30  # seconds


class Head(NamedTuple):
    commit: str = ""  # empty before the first
    branch: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.branch, self.commit[:8]))) or "no commit"


class Repository:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._index = Path()
        self._index_seen: tuple[int, ...] = ()
        self._tracked: list[str] = []

    def _ask(self, *arguments: str, given: bytes = b"") -> bytes:
        """Empty if there is no repository, or git cannot say."""
        if not any((folder / ".git").exists() for folder in (self._project, *self._project.parents)):
            return b""
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
        command = ["git", "-c", "core.fsmonitor=false", *arguments]
        try:
            return subprocess.run(
                command, cwd=self._project, env=env, input=given, capture_output=True, timeout=_PATIENCE
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return b""

    def look(self) -> Head:
        """Where HEAD is. It also brings `tracks` up to date."""
        answer = self._ask("rev-parse", "--git-path", "index", "HEAD", "--abbrev-ref", "HEAD")
        index, commit, branch = [*os.fsdecode(answer).split("\n"), "", ""][:3]
        try:
            status = (self._project / index).stat()
            seen: tuple[int, ...] = (status.st_ino, status.st_size, status.st_mtime_ns) if index else ()
        except OSError:
            seen = ()
        if seen != self._index_seen:
            listed = self._ask("ls-files", "-z", "--recurse-submodules") if seen else b""
            self._index_seen, self._tracked = seen, sorted(os.fsdecode(listed).split("\0"))
        return Head(commit, "" if branch == "HEAD" else branch) if branch else Head()

    def tracks(self, path: str) -> bool:
        """The path itself, or anything below it."""
        for start in (path, f"{path}/"):
            place = bisect.bisect_left(self._tracked, start)
            found = "".join(self._tracked[place : place + 1])
            if found == path or found.startswith(f"{path}/"):
                return True
        return False

    def committed(self, old: Head, new: Head) -> dict[str, tuple[str, str]]:
        """The project's files that differ between two commits, with their blob in each, or "" for none."""
        empty = self._ask("hash-object", "-t", "tree", "--stdin").decode().strip()
        raw = self._ask("diff-tree", "-r", "-z", "--no-renames", "--relative", old.commit or empty, new.commit or empty)
        fields = os.fsdecode(raw).split("\0")
        blobs = ([blob if blob.strip("0") else "" for blob in row.split()[2:4]] for row in fields[:-1:2])
        return {path: (before, after) for path, (before, after) in zip(fields[1::2], blobs, strict=True)}

    def content(self, path: str, blob: str) -> bytes | None:
        """None if a checkout may hold something else, as with Git LFS."""
        settings = self._ask("check-attr", "-z", "filter", "ident", "working-tree-encoding", "--", path)
        size = self._ask("cat-file", "-s", blob)
        if settings.count(b"\0unspecified\0") < 3 or not size or int(size) > MAX_FILE_BYTES:
            return None
        return self._ask("cat-file", "blob", blob)
