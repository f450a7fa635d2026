"""Skills and custom commands: finding them, and reading their headers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.extensions.documents import Scope
from tui_agent.extensions.front_matter import Fields, split_front_matter
from tui_agent.permissions.rules import check_claude_code_rule
from tui_agent.settings.files import short
from tui_agent.system.text import one_line

MAX_PROMPTS = 500  # in one folder
MAX_ENTRIES = 5_000  # looked at in one folder and below
MAX_DEPTH = 4
_UNUSED = ("context", "agent", "hooks", "effort", "paths", "shell", "disallowed-tools")  # Claude Code acts on these


class PromptFile(NamedTuple):
    path: Path
    scope: Scope
    other_names: tuple[str, ...]
    description: str
    for_model: bool
    for_user: bool
    hint: str  # at what to type after the command
    argument_names: tuple[str, ...]
    rules: tuple[str, ...]  # that allow, while it is at work
    model: str

    @property
    def is_skill(self) -> bool:
        return self.path.name == "SKILL.md"

    def body(self) -> str:
        return split_front_matter(self.scope.read(self.path))[1]


def find_skills(folders: Iterable[tuple[Path, Scope]]) -> dict[str, PromptFile]:
    """Skills by name. If two share a name, the earlier folder wins."""
    skills: dict[str, PromptFile] = {}
    for folder, scope in folders:
        for path in skill_files(folder, scope):
            fields, body = split_front_matter(scope.read(path))
            names = [_command_name(fields.text("name") or path.parent.name), _command_name(path.parent.name)]
            name = names[0] if names[0] == fields.text("name") else names[1]  # a title is no name to type
            if body and name not in skills:
                skills[name] = _make_prompt(path, scope, fields, body, names)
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
            parts = [_command_name(part) for part in path.relative_to(folder).with_suffix("").parts]
            if body and (name := ":".join(parts)[:100]) not in commands:
                short_forms = [":".join(parts[place:]) for place in range(1, len(parts))]
                commands[name] = _make_prompt(path, scope, fields, body, short_forms)
    return commands


def markdown_files(folder: Path, scope: Scope) -> Iterator[Path]:
    return _limited(_walk_markdown(folder, scope), folder, scope)


def _walk_markdown(top: Path, scope: Scope) -> Iterator[Path]:
    """Follows links, which is how people share skills, but enters each folder once and none below a skill."""
    pending, seen, budget = [(top, 0)], set(), MAX_ENTRIES
    for folder, depth in pending:
        real = Path(os.path.realpath(folder))
        if real in seen:
            continue
        if scope.boundary and not real.is_relative_to(scope.boundary):
            if os.path.isdir(real):
                scope.warn(f"{folder} leads outside the repository, so nothing in it is loaded.")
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


def report_unused(fields: Fields, names: Sequence[str], source: str, scope: Scope) -> None:
    if unused := [name for name in names if fields.text(name.lower()) not in ("", "default", "bash")]:
        scope.warn(f"In {source}, these have no effect here: {', '.join(unused)}.")


def _make_prompt(path: Path, scope: Scope, fields: Fields, body: str, other_names: Sequence[str]) -> PromptFile:
    report_unused(fields, _UNUSED, short(path), scope)
    rules = []
    for rule in fields.listed("allowed-tools"):
        try:
            check_claude_code_rule(rule)
            rules.append(rule)
        except UserError as error:
            scope.warn(f"allowed-tools in {short(path)}: {error} It does not hold.")
    description = fields.text("description") or body.partition("\n")[0].lstrip("# ")
    return PromptFile(
        path,
        scope,
        other_names=tuple(other_names),
        description=one_line(f"{description} {fields.text('when_to_use')}", 1024),
        for_model=not fields.flag("disable-model-invocation", False),
        for_user=fields.flag("user-invocable", True),
        hint=one_line(fields.text("argument-hint"), 60),
        argument_names=fields.listed("arguments"),
        rules=tuple(rules),
        model=fields.text("model").replace("inherit", ""),
    )
