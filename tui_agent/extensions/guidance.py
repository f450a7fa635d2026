"""What the user and the project wrote for the agent: instruction files, skills and commands."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from tui_agent.engine.tool import Action, ToolError
from tui_agent.extensions.documents import Scope
from tui_agent.extensions.prompts import (
    PromptFile,
    fill_arguments,
    find_commands,
    find_skills,
    markdown_files,
    skill_files,
)
from tui_agent.protocol.values import CustomCommand
from tui_agent.settings.projects import from_root
from tui_agent.system.paths import config_dir
from tui_agent.system.text import clean, clip, one_line

MAX_INSTRUCTION_CHARACTERS = 250_000
MAX_SUBFOLDER_CHARACTERS = 40_000
MAX_SKILL_LIST_CHARACTERS = 30_000
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_DEPENDENCIES = {"node_modules", "site-packages"}


class ProjectGuidance:
    def __init__(self, project: Path, hidden: Callable[[Path], bool]) -> None:
        self._project = project.resolve()
        self._hidden = hidden
        self._problems: dict[str, None] = {}
        self._user = Scope(None, hidden, self._warn)

    def problems(self) -> list[str]:
        return list(self._problems)

    def _warn(self, problem: str) -> None:
        self._problems[clean(problem)] = None

    def _truncate(self, text: str, limit: int, what: object) -> str:
        if len(text) > limit:
            self._warn(f"{what}: over {limit:,} characters, so the model does not get the middle.")
        return clip(text, limit)

    def system_text(self) -> str:
        seen: set[Path] = set()
        own = [config_dir() / "AGENTS.md", config_dir() / "CLAUDE.md", Path.home() / ".claude/CLAUDE.md"]
        texts = _first_with_imports(own, self._user, seen)
        for folder in self._from_root:
            texts |= self._instructions(folder, self._scope, seen)
        parts = [f"Instructions from {path}:\n\n{text}" for path, text in texts.items()]
        if len(parts) > 1:
            parts.append("Where these disagree, the file nearer to the work wins.")
        instructions = self._truncate("\n\n".join(parts), MAX_INSTRUCTION_CHARACTERS, ", ".join(map(str, texts)))
        return clean(f"{instructions}\n\n{self._skill_list()}".strip())

    def on_entering(self, action: Action) -> dict[str, str]:
        target = Path(action.target if action.kind in ("read", "write") else action.folder)
        if not target.is_relative_to(self._project):
            return {}
        found: dict[str, str] = {}
        folder, scope = self._project, self._scope
        for name in target.relative_to(self._project).parts:
            folder /= name
            if name in _DEPENDENCIES or not os.path.isdir(folder):
                break
            if os.path.exists(folder / ".git"):  # a checkout of its own
                scope = Scope(folder, self._hidden, self._warn)
            texts = self._instructions(folder, scope, set())
            for path, text in texts.items():
                found[clean(str(path))] = self._truncate(text, MAX_SUBFOLDER_CHARACTERS, path)
        return found

    def commands(self) -> list[CustomCommand]:
        return [
            CustomCommand(name, one_line(f"{prompt.arguments} {prompt.description}"))
            for name, prompt in sorted(self._invocable.items())
        ]

    def expand(self, name: str, arguments: str) -> str | None:
        if name not in self._invocable:
            del self._invocable  # it may have been written a moment ago
        in_subfolders = [full for full in self._invocable if full.endswith(f":{name}")]
        if name not in self._invocable and len(in_subfolders) == 1:
            name = in_subfolders[0]
        prompt = self._invocable.get(name)
        if not prompt or not (body := prompt.body()):
            return None
        text = fill_arguments(body, arguments)
        return _with_folder(prompt, text) if prompt is self._skills.get(name) else text

    def has_skills(self) -> bool:
        return bool(self._model_skills)

    def load_skill(self, name: str) -> str:
        skill = self._model_skills.get(name.strip().lstrip("/"))
        if not skill:
            raise ToolError(f"There is no skill {one_line(name)!r}. The skills: {', '.join(self._model_skills)}.")
        if not (body := skill.body()):
            raise ToolError(f"{skill.path} can no longer be read. Continue without the skill.")
        return _with_folder(skill, body)

    def readable_folders(self) -> list[Path]:
        """The folder of each of the user's skills, with links resolved. It reads no file and never calls `hidden`."""
        own = [folder for folder, scope in self._skill_folders if scope is self._user]
        return [path.parent.resolve() for folder in own for path in skill_files(folder, self._user)]

    @cached_property
    def _from_root(self) -> list[Path]:
        return from_root(self._project)

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self._from_root[0], self._hidden, self._warn)

    @property
    def _skill_folders(self) -> list[tuple[Path, Scope]]:
        return self._folders("skills", ".agents", ".claude")

    @cached_property
    def _skills(self) -> dict[str, PromptFile]:
        return find_skills(self._skill_folders)

    @cached_property
    def _model_skills(self) -> dict[str, PromptFile]:
        return {name: skill for name, skill in self._skills.items() if skill.for_model}

    @cached_property
    def _invocable(self) -> dict[str, PromptFile]:
        skills = {name: skill for name, skill in self._skills.items() if skill.for_user}
        return skills | find_commands(self._folders("commands", ".tui-agent", ".claude"))

    def _folders(self, kind: str, *config_folders: str) -> list[tuple[Path, Scope]]:
        """The nearest first."""
        local = [folder / name for folder in reversed(self._from_root) for name in config_folders]
        own = [config_dir(), *(Path.home() / name for name in config_folders if name != ".tui-agent")]
        return [(folder / kind, self._scope) for folder in local] + [(folder / kind, self._user) for folder in own]

    def _instructions(self, folder: Path, scope: Scope, seen: set[Path]) -> dict[Path, str]:
        texts = _first_with_imports([folder / name for name in _INSTRUCTION_FILES], scope, seen)
        for path in (*markdown_files(folder / ".claude/rules", scope), folder / "CLAUDE.local.md"):
            texts |= scope.read_with_imports(path, seen)
        return texts

    def _skill_list(self) -> str:
        if not self._model_skills:
            return ""
        lines = ["Skills. When one fits the request, load it with the skill tool before you begin:"]
        skills, longest = self._model_skills, MAX_SKILL_LIST_CHARACTERS
        if sum(len(name) + len(skill.description) for name, skill in skills.items()) > longest:
            longest = max(40, (longest - sum(map(len, skills))) // len(skills))
            self._warn(f"With {len(skills)} skills, the model sees only {longest} characters of each description.")
        lines += [f"- {name}: {one_line(skill.description, longest)}" for name, skill in skills.items()]
        return "\n".join(lines)


def _first_with_imports(candidates: list[Path], scope: Scope, seen: set[Path]) -> dict[Path, str]:
    path = next(filter(scope.read, candidates), None)
    return scope.read_with_imports(path, seen) if path else {}


def _with_folder(skill: PromptFile, text: str) -> str:
    folder = str(skill.path.parent.resolve())
    return clean(f"The files that this skill names are in {folder}\n\n{text.replace('${CLAUDE_SKILL_DIR}', folder)}")
