"""Expands words into arguments as bash would: braces, `~`, known variables and globs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import product

from tui_agent.permissions.effects import Argument
from tui_agent.permissions.files import Budget
from tui_agent.permissions.shell.nodes import UnsupportedSyntaxError, Word
from tui_agent.system.regex import regex

PIPE = "/dev/fd/63"
MAX_WORDS = 2000  # from one word

# Commands hold no surrogates, so these can stand for "a quote was here" and for characters that quotes made plain.
_QUOTE = "\ud800"
_PROTECT = {ord(character): 0xD800 + ord(character) for character in "*?[]{},~"}
_RESTORE: dict[int, int | None] = {**{value: key for key, value in _PROTECT.items()}, ord(_QUOTE): None}
_BRACES = regex(r"(\{[^{},]*+,[^{}]*+\}|\{[-+\w]++\.\.[-+\w.]++\})")
_WILD = regex(r"[*?]|\[[^\[]*\]")


def expand(word: Word, lookup: Callable[[str], str | None], folder: str | None, budget: Budget) -> list[Argument]:
    """One unknown argument stands for the whole word if its value cannot be known."""
    glob = ""
    try:
        arguments = []
        for text in _braces(_template(word, lookup)):
            text = _tilde(text, lookup)
            literal = text.translate(_RESTORE)
            glob = literal if _WILD.search(text) else ""
            matches = _glob(text, folder, budget) if glob else []
            arguments += [Argument(match, word.raw, glob=glob, several=True) for match in matches]
            if text and not matches:
                arguments.append(Argument(literal, word.raw, glob=glob))
            if len(arguments) > MAX_WORDS:
                raise UnsupportedSyntaxError
        return arguments
    except UnsupportedSyntaxError:
        return [Argument(word.raw, word.raw, known=False, glob=glob)]


def value(word: Word, lookup: Callable[[str], str | None]) -> str | None:
    """What the word comes to where neither braces nor globs expand, as in an assignment."""
    try:
        text = _template(word, lookup, splits=False)
        name, equals, rest = text.partition("=")
        return None if ":~" in rest else (name + equals + _tilde(rest, lookup)).translate(_RESTORE)
    except UnsupportedSyntaxError:
        return None


def _template(word: Word, lookup: Callable[[str], str | None], splits: bool = True) -> str:
    template = []
    for kind, text in word.pieces:
        if kind == "bare":
            template.append(text)
            continue
        known = text if kind == "quoted" else None if kind in ("unknown", "pipe") else lookup(text)
        if kind == "pipe" and len(word.pieces) == 1:
            known = PIPE
        if known is None or (splits and kind == "variable" and not re.fullmatch(r"[^\s*?\[\\]+", known)):
            raise UnsupportedSyntaxError
        if kind != "quoted" and len(known) > 4096:
            raise UnsupportedSyntaxError
        template.append(_QUOTE + known.translate(_PROTECT))
    return "".join(template)


def _braces(template: str) -> list[str]:
    if "{" not in template:
        return [template]
    sections = _BRACES.split(template)
    rest = "".join(sections[::2])
    if "{" in rest and (len(sections) > 1 or "," in rest.partition("{")[2]):
        raise UnsupportedSyntaxError  # nested or unbalanced, where bash has rules of its own
    choices, count = [], 1
    for index, section in enumerate(sections):
        choices.append(_alternatives(section[1:-1]) if index % 2 else [section])
        count *= len(choices[-1])
        if count > MAX_WORDS or count * len(template) > 1_000_000:
            raise UnsupportedSyntaxError
    return ["".join(choice) for choice in product(*choices)]


def _alternatives(inside: str) -> list[str]:
    if "," in inside:
        return inside.split(",")
    span = re.fullmatch(r"(0|[1-9][0-9]{0,3})\.\.([1-9][0-9]{0,3})", inside)
    if not span or int(span[1]) > int(span[2]):
        raise UnsupportedSyntaxError
    return [str(number) for number in range(int(span[1]), int(span[2]) + 1)]


def _tilde(text: str, lookup: Callable[[str], str | None]) -> str:
    if not text.startswith("~"):
        return text
    home = lookup("HOME")
    if home is None or text[1:2] not in ("", "/"):
        raise UnsupportedSyntaxError
    return home.translate(_PROTECT) + text[1:]


def _glob(template: str, folder: str | None, budget: Budget) -> list[str]:
    if folder is None and not template.lstrip(_QUOTE).startswith("/"):
        raise UnsupportedSyntaxError
    found = [""]
    for index, component in enumerate(template.split("/")):
        found = [path + "/" for path in found] if index else found
        if not _WILD.search(component):
            found = [path + component.translate(_RESTORE) for path in found]
            continue
        pattern = _name_pattern(component)
        found = [
            path + name
            for path in found
            for name in _names(os.path.join(folder or "/", path), budget)
            if fnmatchcase(name, pattern) and (pattern[0] == "." or name[0] != ".")
        ]
    if any(path.startswith("-") or not path.isprintable() for path in found):
        raise UnsupportedSyntaxError  # a file could pass for an option
    return [path for path in found if os.path.lexists(os.path.join(folder or "/", path))]


def _name_pattern(component: str) -> str:
    plain_sets = re.sub(r"\[[!^]?[\w.-]+\]", "", component, flags=re.ASCII)
    if "[" in plain_sets or len(component) > 255:
        raise UnsupportedSyntaxError
    escaped = {key: f"[{chr(plain)}]" if plain else "" for key, plain in _RESTORE.items()}
    return component.replace("[^", "[!").translate(escaped)


def _names(folder: str, budget: Budget) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    if not budget.spend(len(names) + 1):
        raise UnsupportedSyntaxError
    return [".", "..", *names]  # before bash 5.2, `.*` matches these two
