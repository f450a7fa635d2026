"""Attaches the files that a message mentions as @path."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from tui_agent.system.regex import regex
from tui_agent.system.text import Json

MAX_MENTIONS = 20
_MAX_CANDIDATES = 1000  # each costs a look at the disk
_PART = regex(r"(.+)#L([1-9]\d{0,8})(?:-L?([1-9]\d{0,8}))?")
_MENTION = regex(r'(?<!\S)@(?:"([^"\n]{1,1000})"|((?:\\ |\S){1,1000}))')
_PUNCTUATION = ".,;:!?)'\"，。"


class Mentions(NamedTuple):
    found: dict[str, Json]  # by name, the arguments that read it; a folder's name ends in a slash
    missing: list[str]


def mentioned(text: str, project: Path) -> Mentions:
    """`path#L10-20` is a part of a file. A name with spaces is quoted, or has a backslash before each."""
    mentions = Mentions({}, [])
    for quoted, bare in dict.fromkeys(_MENTION.findall(text)[:_MAX_CANDIDATES]):
        written = (quoted,) if quoted else (bare, bare.rstrip(_PUNCTUATION))
        for name in (*written, *(re.sub(r"\\(.)", r"\1", each) for each in written)):
            arguments: Json = {"path": name}
            if part := _PART.fullmatch(name):
                first, last = sorted((int(part[2]), int(part[3] or part[2])))
                arguments = {"path": part[1], "offset": first, "limit": last - first + 1}
            path = os.path.join(project, os.path.expanduser(arguments["path"])) if "\0" not in name else ""
            if os.path.isfile(path):
                mentions.found[name] = arguments
                break
            if not part and (name.endswith("/") or name.strip(".~")) and os.path.isdir(path):
                mentions.found[f"{name.rstrip('/')}/"] = arguments
                break
        else:
            if written[-1]:
                mentions.missing.append(written[-1])
    return mentions
