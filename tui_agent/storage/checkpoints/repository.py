"""The project's own git repository. Only `unstage` writes there, and nothing runs a program that it names."""

from __future__ import annotations

import bisect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.storage.checkpoints.layout import MAX_FILE_BYTES
from tui_agent.system.git import Git, GitError

_TIMEOUT_SECONDS = 30
_FILTER_PARTS = ("clean", "smudge", "process", "required")
_OPERATIONS = {
    **dict.fromkeys(("rebase-merge", "rebase-apply"), "rebase"),
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Head(NamedTuple):
    commit: str = ""  # empty before the first commit
    branch: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.branch, self.commit[:8]))) or "no commit"


class StagedEntry(NamedTuple):
    """A path for which the index differs from HEAD. A blob is "" for none."""

    committed: str
    blob: str
    reset: str  # the line that gives the index HEAD's entry
    conflicted: bool


class CommittedEntry(NamedTuple):
    mode: str = ""
    blob: str = ""


def _blob_or_empty(blob: str) -> str:
    """Git writes zeros for a missing blob."""
    return blob if blob.strip("0") else ""


class Repository:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._index_signature: tuple[int, ...] = ()
        self._tracked: list[str] = []

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        """git's output; empty if there is no repository or git fails."""
        if not any((folder / ".git").exists() for folder in (self._project, *self._project.parents)):
            return b""
        try:
            return Git(self._project, timeout=_TIMEOUT_SECONDS).run(*arguments, input=input, check=False).stdout
        except GitError:
            return b""

    def refresh(self) -> Head:
        """Reloads the list of tracked files if the index changed, and returns HEAD."""
        answer = self._git("rev-parse", "--git-path", "index", "HEAD", "--abbrev-ref", "HEAD")
        index, commit, branch = [*os.fsdecode(answer).split("\n"), "", ""][:3]
        try:
            status = (self._project / index).stat()
            signature: tuple[int, ...] = (status.st_ino, status.st_size, status.st_mtime_ns) if index else ()
        except OSError:
            signature = ()
        if signature != self._index_signature:
            listed = self._git("ls-files", "-z", "--recurse-submodules") if signature else b""
            self._index_signature, self._tracked = signature, sorted(os.fsdecode(listed).split("\0"))
        return Head(commit, "" if branch == "HEAD" else branch) if branch else Head()

    def tracks(self, path: str) -> bool:
        """Whether git tracks the path, or anything below it."""
        for start in (path, f"{path}/"):
            place = bisect.bisect_left(self._tracked, start)
            found = "".join(self._tracked[place : place + 1])
            if found == path or found.startswith(f"{path}/"):
                return True
        return False

    def committed(self, old: Head, new: Head) -> dict[str, tuple[str, str]]:
        """The project's files that differ between two commits, with their blob in each, or "" for none."""
        empty = self._git("hash-object", "-t", "tree", "--stdin").decode().strip()
        raw = self._git("diff-tree", "-r", "-z", "--no-renames", "--relative", old.commit or empty, new.commit or empty)
        fields = os.fsdecode(raw).split("\0")
        blobs = ([_blob_or_empty(blob) for blob in row.split()[2:4]] for row in fields[:-1:2])
        return {path: (before, after) for path, (before, after) in zip(fields[1::2], blobs, strict=True)}

    def is_on_a_remote(self, head: Head) -> bool:
        return bool(self._git("for-each-ref", "--count=1", f"--contains={head.commit}", "refs/remotes"))

    def operation(self) -> str:
        """The git command that waits for its conflicts to be resolved, if any."""
        places = self._git("rev-parse", *(word for mark in _OPERATIONS for word in ("--git-path", mark)))
        found = zip(_OPERATIONS.values(), os.fsdecode(places).splitlines(), strict=False)
        return next((name for name, place in found if (self._project / place).exists()), "")

    def staged(self) -> dict[str, StagedEntry]:
        raw = self._git("diff-index", "--cached", "-z", "--no-renames", "--relative", "HEAD")
        fields = os.fsdecode(raw).split("\0")
        prefix = os.fsdecode(self._git("rev-parse", "--show-prefix")).removesuffix("\n") if fields[0] else ""
        found = {}
        for row, path in zip(fields[:-1:2], fields[1::2], strict=True):
            mode, _, old, new, status = row[1:].split()
            found[path] = StagedEntry(
                _blob_or_empty(old), _blob_or_empty(new), f"{mode} {old}\t{prefix}{path}\0", status == "U"
            )
        return found

    def unstage(self, blobs: Mapping[str, str]) -> None:
        """Takes these versions out of the index, so that the next commit does not bring them back."""
        lines = [staged.reset for path, staged in self.staged().items() if blobs.get(path) == staged.blob]
        if lines and not self.operation():
            self._git("update-index", "-z", "--index-info", input=os.fsencode("".join(lines)))

    def uncommitted(self) -> dict[str, CommittedEntry]:
        """The files that `git status` names, untracked ones too, with what HEAD holds of each."""
        if not self._git("rev-parse", "--git-dir"):
            raise UserError("This project is not in a git repository, so nothing counts as uncommitted.")
        # Git would pass the files through the filters that its config names.
        drivers = self._git("config", "-z", "--name-only", "--get-regexp", r"^filter\.").split(b"\0")[:-1]
        keys = {f"{os.fsdecode(key).rpartition('.')[0]}.{part}" for key in drivers for part in _FILTER_PARTS}
        env = {"GIT_CONFIG_COUNT": str(len(keys))}
        for number, key in enumerate(keys):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
        options = ("--porcelain=v2", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
        status = Git(self._project, env=env, timeout=_TIMEOUT_SECONDS).run("status", *options, "--", ".").stdout
        prefix = os.fsdecode(self._git("rev-parse", "--show-prefix")).removesuffix("\n")
        found: dict[str, CommittedEntry] = {}
        for row in os.fsdecode(status).split("\0"):
            if row.startswith("? "):
                found.setdefault(row[2:].removeprefix(prefix).removesuffix("/"), CommittedEntry())
            elif row.startswith(("1 ", "u ")):
                mode, blob, path = (3, 6, 8) if row[0] == "1" else (4, 8, 10)  # of a conflict, our side
                fields = row.split(" ", path)
                found[fields[path].removeprefix(prefix)] = CommittedEntry(fields[mode], _blob_or_empty(fields[blob]))
        return found

    def content(self, path: str, blob: str, *, checked_out: bool = False) -> bytes | None:
        """None if a checkout may hold something else, as with Git LFS. `checked_out` gives its line endings."""
        settings = self._git("check-attr", "-z", "filter", "ident", "working-tree-encoding", "--", path)
        size = self._git("cat-file", "-s", blob)
        if settings.count(b"\0unspecified\0") < 3 or not size or int(size) > MAX_FILE_BYTES:
            return None
        if checked_out:
            prefix = os.fsdecode(self._git("rev-parse", "--show-prefix")).removesuffix("\n")
            return self._git("cat-file", "--filters", f"--path={prefix}{path}", blob)
        return self._git("cat-file", "blob", blob)
