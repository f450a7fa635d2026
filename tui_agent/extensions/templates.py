"""Fills in the text of a command or skill, and finds the shell commands in it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from tui_agent.system.regex import regex

_FENCE = r"^[ \t]*(?P<fence>`{3,}|~{3,})(?P<info>[^\n`]*)\n(?P<code>(?s:.*?))(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)"
_FENCES = regex(_FENCE, re.M)
_COMMAND_OR_FENCE = regex(rf"{_FENCE}|(?<!\S)!`(?P<command>[^`\n]+)`", re.M)
_PLACEHOLDER = regex(
    r"(?P<escape>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<all>ARGUMENTS)|(?P<digit>\d)(?!\d|[.,]\d)"
    r"|\{(?P<variable>CLAUDE_\w+)\}|(?P<name>[A-Za-z_]\w*))"
)


def prose_of(text: str) -> str:
    return re.sub(r"`[^`\n]*`", "", _FENCES.sub("", text))


def fill(template: str, arguments: str, names: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    """Its texts, with a command between each two. Arguments that it has no place for are added at the end."""
    filler = _Filler(template, arguments.strip(), names, variables)
    parts, position = [""], 0
    for found in _COMMAND_OR_FENCE.finditer(template):  # before the arguments go in, so that they add no command
        parts[-1] += filler.fill(template[position : found.start()])
        if found["command"] or found["info"].strip() == "!":
            parts += [filler.fill(found["command"] or found["code"].strip()), ""]
        else:
            parts[-1] += filler.fill(found[0], is_code=True)
        position = found.end()
    parts[-1] += filler.fill(template[position:])
    if arguments.strip() and not filler.used:
        parts[-1] += f"\n\nArguments: {arguments.strip()}"
    return parts


class _Filler:
    def __init__(self, template: str, arguments: str, names: Sequence[str], variables: Mapping[str, str]) -> None:
        self.used = False  # the last argument has found a place
        self._arguments, self._names, self._variables = arguments, names, variables
        try:
            self._words = shlex.split(arguments)
        except ValueError:  # an apostrophe
            self._words = arguments.split()
        self._spares_code = "$ARGUMENTS" in template or bool(names)  # its `$1` is then awk's or a shell's
        counted = _FENCES.sub("", template) if self._spares_code else template
        # Older commands count from $1, and newer ones from $0.
        self._first = 0 if any(found["digit"] == "0" for found in _PLACEHOLDER.finditer(counted)) else 1

    def fill(self, text: str, is_code: bool = False) -> str:
        return _PLACEHOLDER.sub(lambda found: self._value(found, is_code), text)

    def _value(self, found: re.Match[str], is_code: bool) -> str:
        is_named = found["name"] in self._names
        if (found["name"] and not is_named) or (found["digit"] and is_code and self._spares_code):
            return found[0]
        if found["escape"]:
            return found[0] if is_code else found[0][1:]
        if found["variable"]:
            return self._variables.get(found["variable"], found[0])
        if found["all"]:
            self.used = True
            return self._arguments
        if is_named:
            index = self._names.index(found["name"])
        else:
            index = int(found["index"]) if found["index"] else int(found["digit"]) - self._first
        self.used |= index == len(self._words) - 1
        return self._words[index] if 0 <= index < len(self._words) else "" if is_named else found[0]
