"""How a snapshot is laid out as a git tree.

Each path is filed under its kind: `644/src/app.py`, `link/latest`, `folder-755/src%2Flib`, `ignored/build`.
So a tree holds what git would drop (exact modes, empty folders), and it tells a path that was left out from one that
did not exist. A file outside the project is `outside-644/%2Fetc%2Fhosts`.
"""

from __future__ import annotations

import os
import stat
from typing import NamedTuple

from tui_agent.system.generated import LARGEST_SOURCE_BYTES

IGNORED, GENERATED, LARGE, UNREADABLE, SECRET = LEFT_OUT = ("ignored", "generated", "large", "unreadable", "secret")
LINK = "link"
HEAD, INODE = "head", "inode"  # metadata entries: the project's HEAD, and the inode of a hard-linked file
_OUTSIDE = "outside-"
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
MAX_FILE_BYTES = LARGEST_SOURCE_BYTES


class PathState(NamedTuple):
    """The type, mode and content of a path."""

    kind: str
    blob: str = EMPTY_BLOB

    @property
    def is_covered(self) -> bool:
        return self.kind not in LEFT_OUT

    @property
    def is_folder(self) -> bool:
        return self.kind.startswith("folder")

    @property
    def has_content(self) -> bool:
        return self.kind == LINK or self.kind.isdigit()

    @property
    def mode(self) -> int:
        return int(self.kind.removeprefix("folder-"), 8)


ABSENT = PathState("")


def kind_of(status: os.stat_result) -> str:
    mode = status.st_mode
    if stat.S_ISREG(mode):
        return f"{mode & 0o7777:o}" if status.st_size <= MAX_FILE_BYTES else LARGE
    if stat.S_ISDIR(mode):
        return f"folder-{mode & 0o7777:o}"
    return LINK if stat.S_ISLNK(mode) else UNREADABLE


def clock_tick(moment: int) -> int:
    """How coarse, in nanoseconds, the clock may be that gave a file this time."""
    return 10_000_000 if moment % 10_000_000 else 2_000_000_000


def tree_path(kind: str, path: str) -> str:
    if path.startswith("/"):
        kind = _OUTSIDE + kind
    if kind.startswith(("folder", _OUTSIDE)):  # flattened, because an entry cannot have others inside it
        path = path.replace("%", "%25").replace("/", "%2F")
    return f"{kind}/{path}"


def split_tree_path(entry: str) -> tuple[str, str]:
    kind, _, path = entry.partition("/")
    if kind.startswith(("folder", _OUTSIDE)):
        path = path.replace("%2F", "/").replace("%25", "%")
    return kind.removeprefix(_OUTSIDE), path


def ancestors(path: str) -> list[str]:
    return [path[:at] for at, character in enumerate(path) if character == "/" and at]
