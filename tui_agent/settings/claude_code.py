"""Claude Code's settings. Each is honoured as it is there, or named in a notice.

The files are another program's, so an error affects only its own entry, and never in a way that lets more through.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from tui_agent.errors import UserError
from tui_agent.protocol.values import Rule
from tui_agent.settings.claude_hooks import HookReader
from tui_agent.settings.config import DECISIONS, Config, parse_json, read_json_flag
from tui_agent.settings.endpoint import NAMES, Source, Variable
from tui_agent.settings.files import read_text, short
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.schema import COUNT, EFFORT, LIST, MODE, NON_EMPTY_TEXT, TABLE, TEXTS, WORD, Validator
from tui_agent.system.paths import claude_dir
from tui_agent.system.regex import regex
from tui_agent.system.text import Json, one_line

SOURCES = ("user", "project", "local")
ALIAS_VARIABLE = regex(r"ANTHROPIC_DEFAULT_(OPUS|SONNET|HAIKU|FABLE)_MODEL")
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_SHARED, _LOCAL = ".claude/settings.json", ".claude/settings.local.json"
_HONOURED = {
    *("$schema", "hooks", "disableAllHooks", "env", "model", "effortLevel", "autoCompactWindow"),
    *("disabledMcpjsonServers", "permissions"),
    *(
        f"permissions.{key}"
        for key in (*DECISIONS, "defaultMode", "additionalDirectories", "disableBypassPermissionsMode")
    ),
}
_AS_IT_IS_HERE = {"autoCompactEnabled": True, "includeCoAuthoredBy": False, "enableAllProjectMcpServers": False}
_FOR_CLAUDE_CODE_ITSELF = regex(
    r"(ANTHROPIC|CLAUDE|MCP)_\w+|(BASH|API)_\w*(TIMEOUT_MS|LENGTH)|MAX_\w+_TOKENS|DISABLE_\w*(CACHING|COMPACT)\w*"
)
PROXY_VARIABLE = regex(r"(?i)(HTTPS?|ALL|NO)_PROXY")


def claude_files(folders: Sequence[Path], sources: Sequence[str] = SOURCES) -> list[tuple[Path, Path | None]]:
    """Each with the folder of its project; None for the user's own."""
    found: dict[Path, Path | None] = {}
    for folder in folders:
        main = in_main_checkout(folder)
        paths = [folder / _SHARED] if "project" in sources else []
        paths += [*([main / _LOCAL] if main else []), folder / _LOCAL] if "local" in sources else []
        found |= dict.fromkeys(paths, folder)
    own = [claude_dir() / "settings.json"] if "user" in sources else []
    managed = [Path(folder, "managed-settings.json") for folder in _MANAGED]
    return list((dict.fromkeys(own) | found | dict.fromkeys([*own, *managed])).items())


def read_files(folders: Sequence[Path], sources: Sequence[str], notices: list[str]) -> list[ClaudeSettings]:
    """What cannot be read may hold restrictions, so that stops the start."""
    project, found = folders[-1], []
    for path, folder in claude_files(folders, sources):
        if text := read_text(path):
            name = str(path.relative_to(project)) if folder and path.is_relative_to(project) else short(path)
            found.append(settings := ClaudeSettings(name, "project" if folder else "user", folder or project, notices))
            settings.folder, settings.path = "" if folder in (None, project) else str(folder), path
            settings.read(parse_json(text, name))
    return found


def read_flag(value: str, project: Path, notices: list[str]) -> ClaudeSettings:
    document, where, path = read_json_flag("--settings", value)
    settings = ClaudeSettings(where, "flag", project, notices)
    settings.path = path
    settings.read(document)
    return settings


class ClaudeSettings(Config):
    """One file. Its `values` go by our own names."""

    def __init__(self, where: str, owner: Literal["user", "project", "flag"], base: Path, notices: list[str]) -> None:
        super().__init__(where)
        self.from_project = owner == "project"
        self.path: Path | None = None
        self.rules: list[Rule] = []
        self.env: dict[str, str] = {}
        self.endpoint_variables: Source = {}
        self.extra_folders: list[Path] = []
        self.disabled_servers: list[str] = []
        self.forbids_bypass = False
        self.disables_hooks: bool | None = None
        self._owner, self._base = owner, base
        self._check = Validator(where, notices)
        self._unused: list[str] = []

    def read(self, document: Any) -> None:
        check = self._check
        check.value("The content", document, TABLE)
        permissions = check.value("permissions", document.get("permissions") or {}, TABLE)
        given = document | {f"permissions.{key}": value for key, value in permissions.items()}
        self._read_rules(permissions)
        self.hooks = HookReader(check).read(document.get("hooks", {}))
        self.disables_hooks = document.get("disableAllHooks")
        for key, value in given.items():
            if key not in _HONOURED and value not in (None, "", [], {}) and _AS_IT_IS_HERE.get(key, ()) != value:
                self._unused.append(key)
            elif value is not None:
                with self._unless_wrong():
                    self._read_value(key, value)
        if self._unused:
            check.notices.append(
                f"In {self.where}, these have no effect here: {one_line(', '.join(self._unused), 1500)}."
            )

    @contextlib.contextmanager
    def _unless_wrong(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self._check.notices.append(f"{error} It is ignored.")

    def _read_value(self, key: str, value: Any) -> None:
        check = self._check.value
        match key:
            case "permissions.defaultMode":
                self.values["permissions.mode"] = check(key, "default" if value == "manual" else value, MODE)
            case "permissions.disableBypassPermissionsMode":
                self.forbids_bypass = value in ("disable", True)
            case "effortLevel":
                self.values["model.effort"] = check(key, value, EFFORT)
            case "autoCompactWindow":
                self.values["model.largest_window"] = check(key, value, COUNT)
            case "model" if value != "default":
                self.values["model.name"] = check(key, "opus" if value == "opusplan" else value, NON_EMPTY_TEXT)
            case "disabledMcpjsonServers":
                self.disabled_servers = check(key, value, TEXTS)
            case "permissions.additionalDirectories":
                for name in check(key, value, TEXTS):
                    with self._unless_wrong():
                        self.extra_folders.append(existing_folder(name, self._base, f"{key} in {self.where}"))
            case "env":
                for name, text in check(key, value, TABLE).items():
                    with self._unless_wrong():
                        self._read_variable(name, check(f"env.{name}", text, WORD))

    def _read_variable(self, name: str, value: object) -> None:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if not name or "=" in name or "\0" in name + text:
            raise self._check.error(f"env.{name}", "cannot be put in the environment")
        self.env[name] = text
        if name in NAMES and not self.from_project:
            if text.strip():
                self.endpoint_variables[name] = Variable(text, f"{name} in {self.where}", name)
        elif _FOR_CLAUDE_CODE_ITSELF.fullmatch(name) and not ALIAS_VARIABLE.fullmatch(name):
            self._unused.append(f"env.{name}")
        elif self.from_project and PROXY_VARIABLE.fullmatch(name):
            self._unused.append(f"env.{name} (for the model's requests)")

    def _read_rules(self, permissions: Json) -> None:
        for decision in DECISIONS:
            texts = permissions.get(decision) or []
            try:
                self._check.value(f"permissions.{decision}", texts, LIST)
            except UserError as error:
                if decision != "allow":
                    raise
                self._check.notices.append(f"{error} They do not hold.")
                continue
            for text in map(str, texts):
                # There, such a path starts beside the user's file. To forbid, we take the safer reading.
                is_beside = self._owner == "user" and decision == "allow" and re.match(r"\w+\(/(?!/)", text)
                self._read_rule(Rule(decision, text, self.where, str(claude_dir()) if is_beside else self.folder))

    def _read_rule(self, rule: Rule) -> None:
        from tui_agent.permissions.rules import check_claude_code_rule, tool_of

        try:
            check_claude_code_rule(rule.text)
            if rule.decision == "allow" and re.fullmatch(r"(?!mcp__.+__)[\w.-]*\*", rule.text.strip()):
                raise UserError(f'Claude Code does not take the allow rule "{rule.text}", which names no one server.')
            self.rules.append(rule._replace(source="flag") if self._owner == "flag" else rule)
        except UserError as error:
            if rule.decision != "allow" and (tool := tool_of(rule.text)):
                self._check.notices.append(f"{rule.source}: {error} So every call of {tool} asks.")
                self.rules.append(rule._replace(unclear_for=tool))
            else:
                self._check.notices.append(f"{rule.source}: {error} It does not hold.")


def existing_folder(name: str, base: Path, origin: str) -> Path:
    if "\0" in name or not os.path.isdir(folder := base / os.path.expanduser(name)):
        raise UserError(f"{origin} names {one_line(name, 200)}, which is not a folder.")
    return Path(os.path.realpath(folder))
