"""Attaches the files that a message mentions as @path."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tui_agent.system.text import Json

MAX_MENTIONS = 20
_MAX_CANDIDATES = 1000  # each costs a look at the disk
_PART = re.compile(r"(.+)#L([1-9]\d{0,8})(?:-L?([1-9]\d{0,8}))?")
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]{1,1000})"|(\S{1,1000}))')


def mentioned(text: str, project: Path) -> dict[str, Json]:
    """By mention, the arguments that read it. `path#L10-20` is a part of a file."""
    found: dict[str, Json] = {}
    for quoted, bare in _MENTION.findall(text)[:_MAX_CANDIDATES]:
        for name in (quoted,) if quoted else (bare, bare.rstrip(".,;:!?)'\"，。")):
            arguments: Json = {"path": name}
            if part := _PART.fullmatch(name):
                first, last = sorted((int(part[2]), int(part[3] or part[2])))
                arguments = {"path": part[1], "offset": first, "limit": last - first + 1}
            is_there = os.path.isdir if name.endswith("/") else os.path.isfile
            if "\0" not in name and is_there(project / os.path.expanduser(arguments["path"])):
                found[name] = arguments
                break
    return found
