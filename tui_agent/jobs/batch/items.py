"""Reads a batch file. Every bad line is named before anything starts."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from tui_agent.errors import UserError
from tui_agent.protocol.requests import MAX_PROMPT_CHARACTERS
from tui_agent.system.decoding import decode, normalize_newlines
from tui_agent.system.text import one_line

MAX_BYTES = 1 << 30
MAX_ID_BYTES = 200
MAX_COMMAND_BYTES = 100_000
RESULTS = "results.jsonl"
_KEYS = ("id", "prompt", "project", "setup", "check")
_MOST_NAMED = 20


class Item(NamedTuple):
    id: str
    prompt: str
    project: Path
    setup: str
    check: str
    digest: str  # of the line, to show whether a result is for this very task


def read_items(path: Path, here: Path) -> list[Item]:
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise UserError(f"{path} is over 1 GB. Split it into several batches.")
        text = decode(data, "strict")
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {number}: this is not UTF-8. Save the file as UTF-8.") from None
    items, problems, lines_by_id = [], [], dict[str, int]()
    for number, line in enumerate(normalize_newlines(text).split("\n"), 1):
        if not (line := line.removeprefix("\ufeff").strip()):  # files that were joined have several marks
            continue
        try:
            item = _item(line, number, here)
            if (earlier := lines_by_id.setdefault(item.id.casefold(), number)) != number:
                raise ValueError(f"the id {item.id!r} is that of line {earlier} too")
            items.append(item)
        except ValueError as error:
            problems.append(f"{path}, line {number}: {one_line(str(error), 300)}.")
    if problems:
        more = [f"And {len(problems) - _MOST_NAMED:,} more."] if problems[_MOST_NAMED:] else []
        raise UserError("\n".join([*problems[:_MOST_NAMED], *more, "Nothing was started."]))
    if not items:
        raise UserError(f'{path} has no jobs. Give it a line for each, such as {{"prompt": "Add types to src/cart"}}.')
    return items


def _item(line: str, number: int, here: Path) -> Item:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"this is not JSON ({error.msg}, at column {error.colno}). Write each job on one line"
        ) from None
    except RecursionError:
        raise ValueError("this is nested too deeply") from None
    if not isinstance(fields, dict):
        raise ValueError('this must be an object, such as {"prompt": "…"}')
    if unknown := fields.keys() - _KEYS:
        raise ValueError(f"{min(unknown)!r} is no key of a job. The keys are {', '.join(_KEYS)}")
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    name, prompt, project, setup, check = (_text(fields, key) for key in _KEYS)
    if not prompt.strip() or len(prompt) > MAX_PROMPT_CHARACTERS:
        raise ValueError('"prompt" must say what to do, in at most 10 million characters')
    if name.startswith(".") or "/" in name or name.casefold() == RESULTS or not name.isprintable():
        raise ValueError(f"the id {name!r} cannot name its folder. Leave out slashes, and a dot at its start")
    if len(name.encode()) > MAX_ID_BYTES:
        raise ValueError(f"the id is over {MAX_ID_BYTES} bytes")
    if max(len(command.encode()) for command in (setup, check)) > MAX_COMMAND_BYTES:
        raise ValueError("a command is over 100 KB. Put it in a script")
    if not os.path.isdir(folder := here / os.path.expanduser(project)):
        raise ValueError(f"the project {project} is no folder. A relative path starts at {here}")
    digest = hashlib.sha256(json.dumps([prompt, project, setup, check]).encode()).hexdigest()[:12]
    return Item(name or str(number), prompt, Path(os.path.realpath(folder)), setup.strip(), check.strip(), digest)


def _text(fields: dict[str, Any], key: str) -> str:
    if (value := fields.get(key)) is None:
        return ""
    if not isinstance(value, str) or (key != "prompt" and "\0" in value):
        raise ValueError(f'"{key}" must be text in quotes')
    return value
