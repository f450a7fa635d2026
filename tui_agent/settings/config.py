"""Reads one config.toml or .mcp.json into checked values."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, Literal, get_args

from tui_agent.errors import UserError
from tui_agent.protocol.values import HookEvent, Rule
from tui_agent.settings.files import read_text, short
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.schema import (
    COUNT,
    HOOK,
    NON_EMPTY_TEXT,
    PROVIDER,
    SECTIONS,
    SERVER,
    TABLE,
    WORD,
    Validator,
    ValueType,
)
from tui_agent.settings.values import ANTHROPIC, Hook
from tui_agent.system.paths import config_dir, project_key
from tui_agent.system.regex import regex
from tui_agent.system.text import Json, one_line

VERSION = 1
PROJECT_CONFIG = ".tui-agent/config.toml"
DECISIONS: tuple[Literal["allow", "ask", "deny"], ...] = ("deny", "ask", "allow")
_LAST_HOOK_SECONDS = 5  # the user waits for it to quit
_JSON_EXTRAS = regex(r'("(?:[^"\\\n]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
_JSON_LAST_COMMA = regex(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*+[\]}])')


class Config:
    def __init__(self, where: str) -> None:
        self.where = where
        self.from_project = False  # so what it widens needs trust
        self.folder = ""  # of its own project, if that is above ours
        self.values: Json = {}  # by dotted name: "model.effort"
        self.hooks: list[Hook] = []
        self.keys: dict[str, str] = {}
        self.servers: dict[str, Json] = {}
        self.providers: dict[str, Json] = {}


def local_config(project: Path) -> Path:
    """The user's own MCP servers for one project. They may hold tokens, so they are kept outside it."""
    return config_dir() / "projects" / f"{project_key(in_main_checkout(project) or project)}.toml"


def parse_toml(text: str, where: str) -> Json:
    import tomllib

    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where} is not valid TOML: {one_line(str(error))}. {_syntax_hint(text)}") from None
    if Validator(where, []).value("version", document.pop("version", VERSION), COUNT) > VERSION:
        raise UserError(f"{where} is for a newer tui-agent than this one, which reads version {VERSION}. Upgrade.")
    return document


def _syntax_hint(text: str) -> str:
    if text.lstrip().startswith("```"):
        return "Delete the ``` lines that were copied with it."
    if re.search("[“”‘’]", text):
        return "Use straight quotes in place of curly ones."
    if re.search("[\u00a0\u200b\u3000]", text):
        return "Use plain spaces in place of non-breaking or invisible ones."
    return "Fix the syntax error on that line."


def read_config(path: Path, notices: list[str]) -> Config:
    config = Config(short(path))
    if not (text := read_text(path)):
        return config
    check = Validator(config.where, notices)
    for section, table in parse_toml(text, config.where).items():
        if section == "hooks":
            config.hooks = _hooks(table, check)
        elif section == "keys":
            for action, keys in check.value(section, table, TABLE).items():
                config.keys[action] = check.value(f"keys.{action}", keys, NON_EMPTY_TEXT).replace(" ", "")
        elif section == "providers":
            for name, fields in check.value(section, table, TABLE).items():
                if name == ANTHROPIC or not re.fullmatch(r"[\w.-]+", name):
                    raise check.error(f"providers.{name}", "needs another name: one word, and not anthropic")
                config.providers[name] = check.table(f"providers.{name}", fields, PROVIDER)
        elif section in SECTIONS:
            known = check.table(section, table, SECTIONS[section])
            config.values |= {f"{section}.{key}": value for key, value in known.items()}
        else:
            check.unknown(section, [*SECTIONS, "hooks", "keys", "providers"])
    config.servers = checked_servers("mcp.servers", config.values.pop("mcp.servers", {}), check)
    return config


def _hooks(table: Any, check: Validator) -> list[Hook]:
    tables = ValueType(lambda value: isinstance(value, list | dict), "a list of tables, each headed [[hooks.EVENT]]")
    hooks = []
    for event, entries in check.table("hooks", table, dict.fromkeys(get_args(HookEvent), tables)).items():
        hooks += [checked_hook(event, entry, check) for entry in (entries if isinstance(entries, list) else [entries])]
    return hooks


def checked_rule(rule: Rule, origin: str) -> Rule:
    from tui_agent.permissions.rules import check_rule

    try:
        check_rule(rule.text)
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None
    return rule


def checked_hook(event: str, entry: Any, check: Validator, timeout: float = 60) -> Hook:
    known = check.table(f"hooks.{event}", entry, HOOK)
    known.pop("type", None)
    if "command" not in known:
        raise check.error(f"hooks.{event}", 'has an entry without a command. Add command = "..."')
    known.setdefault("timeout", _LAST_HOOK_SECONDS if event == "SessionEnd" else timeout)
    hook = Hook(event, **known)  # type: ignore[arg-type]
    try:
        re.compile("" if hook.matcher.strip() == "*" else hook.matcher)
    except (re.error, OverflowError, RecursionError) as error:
        problem = f'is not a regular expression ({error}). Write it like "edit_file|write_file"'
        raise check.error(f"hooks.{event}.matcher", problem) from None
    return hook


def checked_servers(prefix: str, table: Any, check: Validator, lenient: bool = False) -> dict[str, Json]:
    """If `lenient`, a wrong entry is left out with a notice."""
    servers = {}
    for name, entry in check.value(prefix, table, TABLE).items():
        try:
            servers[name] = _server(f"{prefix}.{name}", entry, check)
        except UserError as error:
            if not lenient:
                raise
            check.notices.append(f"{error} That server is not started.")
    return servers


def _server(key: str, entry: Any, check: Validator) -> Json:
    if check.value(key, entry, TABLE).get("disabled") is True:
        return {"disabled": True}
    server = check.table(key, entry | ({"type": str(entry["type"]).lower()} if "type" in entry else {}), SERVER)
    for pairs in ("env", "headers"):
        for inner, value in server.get(pairs, {}).items():
            check.value(f"{key}.{pairs}.{inner}", value, WORD)
    needed = "command" if server.get("type", "http" if "url" in server else "stdio") == "stdio" else "url"
    if needed not in server:
        raise check.error(key, f"has no {needed}. Give it a command to run, or the url of a server")
    return server


def parse_json(text: str, where: str) -> Any:
    """Comments and trailing commas are accepted."""
    if not text:
        return {}
    for extra in (_JSON_EXTRAS, _JSON_LAST_COMMA):  # blanked, so that line and column stay right
        text = extra.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    try:
        return json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where} is not valid JSON: {one_line(str(error))}. {_syntax_hint(text)}") from None


def read_json_flag(flag: str, value: str) -> tuple[Any, str, Path | None]:
    """It is the JSON itself, or a file's name. Returns the document, what to call it, and the file."""
    if value.lstrip().startswith("{"):
        return parse_json(value, flag), flag, None
    path = Path(os.path.expanduser(value)).absolute()
    return parse_json(read_text(path, named=True) or "", short(path)), short(path), path
