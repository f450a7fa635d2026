"""The keys of config.toml and of an MCP server's entry, and how a wrong one is reported."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, get_args

from tui_agent.errors import UserError
from tui_agent.protocol.values import EFFORTS, Mode
from tui_agent.settings.values import Api
from tui_agent.system.text import Json, one_line


class ValueType(NamedTuple):
    accepts: Callable[[Any], bool]
    description: str


def one_of(*choices: str) -> ValueType:
    return ValueType(lambda value: value in choices, "one of " + ", ".join(f'"{choice}"' for choice in choices))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_word(value: Any) -> bool:
    return _is_text(value) or type(value) is int


TEXT = ValueType(_is_text, "text in quotes")
NON_EMPTY_TEXT = ValueType(lambda value: _is_text(value) and bool(value.strip()), "text in quotes, and not empty")
BOOLEAN = ValueType(lambda value: isinstance(value, bool), "true or false, without quotes")
COUNT = ValueType(lambda value: type(value) is int and value > 0, "a whole number above 0, without quotes")
SECONDS = ValueType(
    lambda value: type(value) in (int, float) and 0 < value <= 86_400, "seconds, from above 0 to 86400, without quotes"
)
TEXTS = ValueType(
    lambda value: isinstance(value, list) and all(map(NON_EMPTY_TEXT.accepts, value)), 'a list such as ["one", "two"]'
)
WORDS = ValueType(
    lambda value: isinstance(value, list) and all(map(_is_word, value)), 'a list such as ["-y", "server"]'
)
WORD = ValueType(_is_word, "text in quotes, without NUL characters")
TABLE = ValueType(lambda value: isinstance(value, dict), "a table of names and values")
EFFORT = one_of(*EFFORTS)

LIST = ValueType(lambda value: isinstance(value, list), "a list in square brackets")
MODE = one_of(*get_args(Mode))
SECTIONS: dict[str, dict[str, ValueType]] = {
    "model": {
        "name": NON_EMPTY_TEXT,
        "provider": NON_EMPTY_TEXT,
        "subagent": NON_EMPTY_TEXT,
        "effort": EFFORT,
        "max_tokens": COUNT,
        "context_window": COUNT,
        "idle_timeout": SECONDS,
    },
    "permissions": {"allow": TEXTS, "ask": TEXTS, "deny": TEXTS, "mode": MODE},
    "sandbox": {"enabled": BOOLEAN, "writable": TEXTS, "network": BOOLEAN},
    "tasks": {"wake": BOOLEAN},
    "session": {"on_hangup": one_of("continue", "cancel")},
    "ui": {"theme": one_of("auto", "dark", "light"), "notify": one_of("bell", "desktop", "off")},
    "claude_code": {"enabled": BOOLEAN},
    "mcp": {"servers": TABLE},
}
PROVIDER = {
    "api": one_of(*get_args(Api)),
    "base_url": NON_EMPTY_TEXT,
    "api_key_env": ValueType(
        lambda value: isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z_]\w{0,39}|[A-Z_][A-Z_\d]*", value, re.A)),
        'the name of a variable, such as "LAB_KEY", and not the key itself',
    ),
    "model": NON_EMPTY_TEXT,
    "context_window": COUNT,
}
HOOK = {"command": NON_EMPTY_TEXT, "matcher": TEXT, "timeout": SECONDS, "type": one_of("command")}
SERVER = {
    "type": one_of("stdio", "http", "streamable-http", "sse"),
    "command": NON_EMPTY_TEXT,
    "args": WORDS,
    "env": TABLE,
    "cwd": NON_EMPTY_TEXT,
    "url": NON_EMPTY_TEXT,
    "headers": TABLE,
    "oauth": TABLE,
    "disabled": BOOLEAN,
}


class Validator:
    """Checks the tables of one file."""

    def __init__(self, where: str, notices: list[str]) -> None:
        self.where = where
        self.notices = notices

    def error(self, key: str, problem: str) -> UserError:
        return UserError(f"{one_line(key)} in {self.where} {problem}.")

    def value(self, key: str, value: Any, kind: ValueType) -> Any:
        if not kind.accepts(value):
            raise self.error(key, f"must be {kind.description}")
        if _has_invalid_utf8(value):
            raise self.error(key, "has characters that are not UTF-8. Save the file as UTF-8")
        return value

    def table(self, prefix: str, table: Any, kinds: Mapping[str, ValueType]) -> Json:
        """The known keys of a table, checked."""
        known = {}
        for key, value in self.value(prefix, table, TABLE).items():
            if key in kinds:
                known[key] = self.value(f"{prefix}.{key}", value, kinds[key])
            else:
                self.unknown(f"{prefix}.{key}", kinds)
        return known

    def unknown(self, key: str, known: Iterable[str]) -> None:
        from difflib import get_close_matches

        names = {f"{section}.{name}": name for section, kinds in SECTIONS.items() for name in kinds}
        spellings = {name: full for full, name in names.items()} | {name.lower(): name for name in known}
        nearest = get_close_matches(key.rpartition(".")[2].lower()[:100], spellings, 1)
        hint = f"Did you mean {spellings[nearest[0]]}?" if nearest else f"Known here: {', '.join(known)}."
        self.notices.append(f"{one_line(key)} in {self.where} is not a setting, and is ignored. {hint}")


def _has_invalid_utf8(value: Any) -> bool:
    """Looks no deeper than a table's own keys, so that the error names the innermost key."""
    texts = value if isinstance(value, list | dict) else [value]
    return any("\ud800" <= letter <= "\udfff" for text in texts if isinstance(text, str) for letter in text)


def checked_agents(document: Any) -> Json:
    """By name, the fields that an agent's file would have, and its `prompt`."""
    check = Validator("--agents", [])
    for name, fields in check.value("The content", document, TABLE).items():
        for key in ("description", "prompt"):
            check.value(f"{name}.{key}", check.value(name, fields, TABLE).get(key), NON_EMPTY_TEXT)
    return dict(document)
