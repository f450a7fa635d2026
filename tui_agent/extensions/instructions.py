"""The instruction files of the user and the project."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from tui_agent.extensions.documents import Scope
from tui_agent.extensions.prompts import markdown_files
from tui_agent.settings.projects import from_root
from tui_agent.settings.values import Settings
from tui_agent.system.paths import claude_dir, config_dir
from tui_agent.system.text import clean, clip

MAX_INSTRUCTION_CHARACTERS = 250_000
MAX_SUBFOLDER_CHARACTERS = 40_000
_DEPENDENCIES = {"node_modules", "site-packages"}


class Instructions:
    def __init__(self, settings: Settings, scope: Scope) -> None:
        self._project, self._scope = settings.project.resolve(), scope
        self._sources, self._reads_project = settings.claude_sources, settings.project_guidance

    def at_start(self) -> str:
        seen: set[Path] = set()
        user, own = self._scope._replace(boundary=None), [config_dir() / "AGENTS.md", config_dir() / "CLAUDE.md"]
        if "user" in self._sources:
            own += [claude_dir() / "CLAUDE.md", *markdown_files(claude_dir() / "rules", user)]
        texts = _read(own, user, seen)
        folders = from_root(self._project)
        for folder in reversed(folders[0].parents) if "project" in self._sources else ():
            above = [path for path in (folder / "CLAUDE.md", folder / "CLAUDE.local.md") if _is_own(path)]
            texts |= _read(above, self._scope._replace(boundary=folder), seen)
        for folder in folders:
            texts |= self._in(folder, self._scope, seen)
        first = {text: path for path, text in reversed(texts.items())}  # one file is often a copy of the other
        parts = [f"Instructions from {path}:\n\n{text}" for path, text in texts.items() if first[text] == path]
        if len(parts) > 1:
            parts.append("Where these disagree, the file nearer to the work wins.")
        return self._truncate("\n\n".join(parts), MAX_INSTRUCTION_CHARACTERS, ", ".join(map(str, texts)))

    def on_the_way_to(self, target: Path) -> dict[str, str]:
        if not target.is_relative_to(self._project):
            return {}
        found: dict[str, str] = {}
        folder, scope = self._project, self._scope
        for name in target.relative_to(self._project).parts:
            folder /= name
            if name in _DEPENDENCIES or not os.path.isdir(folder):
                break
            if os.path.exists(folder / ".git"):  # a checkout of its own
                scope = scope._replace(boundary=folder)
            self.tell_of_skills_in(folder)
            for path, text in self._in(folder, scope, set()).items():
                if (text := self._truncate(text, MAX_SUBFOLDER_CHARACTERS, path)) not in found.values():
                    found[clean(str(path))] = text
        return found

    def tell_of_skills_in(self, folder: Path) -> None:
        if "project" in self._sources and os.path.isdir(skills := folder / ".claude/skills"):
            self._scope.warn(f"The skills in {skills} are loaded only if you start tui-agent in that folder.")

    def _in(self, folder: Path, scope: Scope, seen: set[Path]) -> dict[Path, str]:
        paths = [folder / "AGENTS.md"] if self._reads_project else []
        if "project" in self._sources:
            paths += [
                folder / "CLAUDE.md",
                folder / ".claude/CLAUDE.md",
                *markdown_files(folder / ".claude/rules", scope),
            ]
        return _read([*paths, folder / "CLAUDE.local.md"] if "local" in self._sources else paths, scope, seen)

    def _truncate(self, text: str, limit: int, what: object) -> str:
        if len(text) > limit:
            self._scope.warn(f"{what}: over {limit:,} characters, so the model does not get the middle.")
        return clip(text, limit)


def _is_own(path: Path) -> bool:
    """Anyone may write in a folder such as /tmp."""
    return os.path.isfile(path) and path.lstat().st_uid == os.getuid()


def _read(paths: Sequence[Path], scope: Scope, seen: set[Path]) -> dict[Path, str]:
    return {file: text for path in paths for file, text in scope.read_with_imports(path, seen).items()}
