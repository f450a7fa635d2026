"""The header of a skill, command or agent. It is read leniently, as many such headers are not valid YAML."""

from __future__ import annotations

import re

from tui_agent.permissions.rules import split_rules
from tui_agent.system.regex import regex

_HEADER = regex(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_FIELD = regex(r"^([\w-]+)[ \t]*:(.*(?:\n(?:(?:[ \t]|- ).*)?$)*)", re.M)
# After one word or a quoted text only: in a loose sentence, as in "Fix issue # 12", the rest belongs to the value.
_COMMENTED = regex(r"""([^\s"']+|"[^"]*"|'[^']*') +#.*""")


class Fields(dict[str, str]):
    """By name in lower case, as they are written."""

    def text(self, name: str) -> str:
        """As one line."""
        value = " ".join(re.sub(r"\A[ \t]*[|>][-+\d]*[ \t]*\n", "", self.get(name, "")).split())
        if (commented := _COMMENTED.fullmatch(value)) and (name != "description" or value[0] in "\"'"):
            value = commented[1]
        return _unquoted(value)

    def flag(self, name: str, usual: bool) -> bool:
        word = self.text(name).lower().partition(" ")[0]
        return word in ("true", "yes", "on", "1") or (usual and word not in ("false", "no", "off", "0"))

    def listed(self, name: str) -> tuple[str, ...]:
        """Of a YAML list in either form, or of words that commas or spaces part."""
        lines = (re.sub(r"^\s*(?:- |#.*)|\s#[^)]*$", "", line) for line in self.get(name, "").split("\n"))
        words = split_rules(re.sub(r"\A\s*(?:[|>][-+]?,)?\[?|\]\s*\Z", "", ",".join(lines).strip(", ") + " "))
        return tuple(filter(None, (word.strip("\"'") for word in words)))


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return value[1:-1].replace("''", "'") if value[0] == "'" else value[1:-1].replace('\\"', '"')
    return value


def split_front_matter(text: str) -> tuple[Fields, str]:
    """The top-level fields, and the body."""
    if not (header := _HEADER.match(text)):
        return Fields(), text
    return Fields((name.lower(), value) for name, value in _FIELD.findall(header[1])), text[header.end() :].strip()
