"""Skills and custom commands: finding them, and filling in their arguments."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tui_agent.extensions.documents import Scope, split_front_matter
from tui_agent.system.text import one_line

MAX_PROMPTS = 500  # in one folder
MAX_ENTRIES = 5_000  # looked at in one folder and below
MAX_DEPTH = 4
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d{1,3})\]|\$ARGUMENTS|\$(\d)(?!\d|[.,]\d)")


class PromptFile(NamedTuple):
    path: Path
    scope: Scope
    description: str
    for_model: bool
    for_user: bool
    arguments: str  # a hint at what to type after the command

    def body(self) -> str:
        return split_front_matter(self.scope.read(self.path))[1]


def find_skills(folders: Iterable[tuple[Path, Scope]]) -> dict[str, PromptFile]:
    """Skills by name. If two share a name, the earlier folder wins."""
    skills: dict[str, PromptFile] = {}
    for folder, scope in folders:
        for path in skill_files(folder, scope):
            fields, body = split_front_matter(scope.read(path))
            if body:
                skills.setdefault(
                    _command_name(fields.get("name") or path.parent.name), _make_prompt(path, scope, fields, body)
                )
    return skills


def skill_files(folder: Path, scope: Scope) -> Iterator[Path]:
    return _limited((path for path in _walk_markdown(folder, scope) if path.name == "SKILL.md"), folder, scope)


def _limited(paths: Iterator[Path], folder: Path, scope: Scope) -> Iterator[Path]:
    yield from islice(paths, MAX_PROMPTS)
    if left_out := next(paths, None):
        scope.warn(f"{folder} holds over {MAX_PROMPTS} entries. Those from {left_out} on are not loaded.")


def find_commands(folders: Iterable[tuple[Path, Scope]]) -> dict[str, PromptFile]:
    commands: dict[str, PromptFile] = {}
    for folder, scope in folders:
        for path in markdown_files(folder, scope):
            fields, body = split_front_matter(scope.read(path))
            if body:
                name = _command_name(":".join(path.relative_to(folder).with_suffix("").parts))
                commands.setdefault(name, _make_prompt(path, scope, fields, body))
    return commands


def markdown_files(folder: Path, scope: Scope) -> Iterator[Path]:
    return _limited(_walk_markdown(folder, scope), folder, scope)


def _walk_markdown(top: Path, scope: Scope) -> Iterator[Path]:
    """Follows links, which is how people share skills, but enters each folder once and none below a skill."""
    pending, seen, budget = [(top, 0)], set(), MAX_ENTRIES
    for folder, depth in pending:
        real = Path(os.path.realpath(folder))
        if real in seen or (scope.boundary and not real.is_relative_to(scope.boundary)):
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as entries:
                names = sorted(entry.name for entry in islice(entries, budget) if not entry.name.startswith("."))
        except OSError:
            continue
        budget -= len(names)
        for name in ["SKILL.md"] if "SKILL.md" in names else names:
            if name.lower().endswith(".md"):
                yield folder / name
            elif depth < MAX_DEPTH:
                pending.append((folder / name, depth + 1))


def _command_name(text: str) -> str:
    return re.sub(r"[^\w:.-]+", "-", text)[:100]


def _make_prompt(path: Path, scope: Scope, fields: dict[str, str], body: str) -> PromptFile:
    return PromptFile(
        path,
        scope,
        one_line(fields.get("description") or body.partition("\n")[0].lstrip("# "), 1024),
        for_model=not fields.get("disable-model-invocation", "").lower().startswith("true"),
        for_user=not fields.get("user-invocable", "").lower().startswith("false"),
        arguments=one_line(fields.get("argument-hint", ""), 60),
    )


def fill_arguments(template: str, arguments: str) -> str:
    """Substitutes the placeholders. Arguments that the template does not use are appended."""
    arguments = arguments.strip()
    try:
        words = shlex.split(arguments)
    except ValueError:  # an apostrophe
        words = arguments.split()
    used = False
    # Older commands count from $1, and newer ones from $0.
    first = 0 if any(found[2] == "0" for found in _PLACEHOLDER.finditer(template)) else 1

    def replace(found: re.Match[str]) -> str:
        nonlocal used
        if not found[1] and not found[2]:
            used = True
            return arguments
        index = int(found[1]) if found[1] else int(found[2]) - first
        used |= index == len(words) - 1
        return words[index] if index < len(words) else found[0]

    text = _PLACEHOLDER.sub(replace, template)
    return text if used or not arguments else f"{text}\n\nArguments: {arguments}"
