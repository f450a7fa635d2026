"""What the pattern of a rule matches: commands, paths, hosts and tool names."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from tui_agent.permissions.files import ProjectPaths, resolve
from tui_agent.permissions.rules import ParsedRule
from tui_agent.system.regex import regex

_PATH_TOKEN = regex(r"\\.|/\*\*(?=/|$)|\*+|\?|\{[^{}*]*,[^{}*]*\}|.", re.DOTALL)
_LETTERS = regex(r"\[([^\]/]+)\]")


def escape_command(text: str) -> str:
    return re.sub(r"\\(?=[\\*])|\*", r"\\\g<0>", text)


def escape_path(text: str) -> str:
    return re.sub(r"[\\*?{]|^~", r"\\\g<0>", text)


@lru_cache(maxsize=4096)
def literals(pattern: str) -> tuple[str, ...]:
    """The text between the wildcards of a command pattern."""
    pieces = [""]
    for token in re.findall(r"\\[\\*]|.", pattern, re.DOTALL):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += token[-1]
    return tuple(pieces)


def matches_text(pattern: str, text: str) -> bool:
    """`*` stands for anything, and a final ` *` for nothing too."""
    first, *rest = literals(pattern)
    if not rest:
        return text == first
    if pattern.endswith(" *") and matches_text(pattern[:-2], text):
        return True
    position = len(first)
    for piece in rest[:-1]:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(rest[-1])


@lru_cache(maxsize=4096)
def usual_spelling(command: str, project: str) -> str:
    """One spelling for those that mean the same, in a command or in a pattern."""
    venv = rf"(?:{re.escape(project)}/|\./)?\.?venv/bin/"
    return re.sub(
        rf"^((?:\w+=\S* )*)(?:{venv})?(?:python[\d.]* -m )?pytest(?= |$)",
        r"\1pytest",
        re.sub(r"^\. ", "source ", command),
    )


def spells_out(pattern: str, word: str) -> bool:
    """Whether the pattern names `word`, rather than leaving it to a lone wildcard."""
    if any(f" {word} " in f" {piece} " for piece in literals(pattern)):
        return True
    plain = re.fullmatch(r"[\w./~=+-]+", word) and ".." not in word
    return bool(plain) and any(token.strip("*") and matches_text(token, word) for token in pattern.split())


def matches_host(pattern: str, host: str) -> bool:
    return host.endswith(pattern[1:]) if pattern.startswith("*.") else host == pattern


def matches_tool(name: str, tool: str) -> bool:
    if name.endswith("*"):
        return tool.startswith(name[:-1])
    return tool == name or (name.count("__") == 1 and tool.startswith(f"{name}__"))


class RulePath:
    """Much as in .gitignore, but brackets are plain: folders such as `[id]` are commoner than sets of letters."""

    def __init__(self, rule: ParsedRule, allows: bool, places: ProjectPaths, base: str = "") -> None:
        pattern, project = rule.pattern.rstrip("/") or "/", base or places.project
        strict = rule.from_claude_code and not allows  # so it must match all that it would in Claude Code
        if pattern.startswith("//"):
            readings = [("/", pattern)]
        elif pattern == "~" or pattern.startswith("~/"):
            readings = [(places.home, pattern[1:])]
        elif pattern.startswith("/"):
            readings = [(project if rule.from_claude_code else "/", pattern)]
            readings += [] if allows else [("/" if rule.from_claude_code else project, pattern)]
        else:
            anywhere = "/" not in pattern and pattern not in (".", "..")
            readings = [(project, f"/**/{pattern}" if anywhere else f"/{pattern}")]
            readings += [(project, f"/{pattern}")] if anywhere and not allows else []
            inner = pattern.removeprefix("./")
            if strict and inner.strip(".") and "/" not in inner.removesuffix("/**").removesuffix("/*"):
                readings.append((project, f"/**/{inner}"))
        if strict:
            readings += [(start, _LETTERS.sub(_as_braces, rest)) for start, rest in readings if _LETTERS.search(rest)]
        self._stems: list[str] = []
        choices = []
        for start, rest in readings:
            fixed, wild = _split(rest)
            stem = os.path.normpath(f"{start}/{fixed}".replace("//", "/").replace("//", "/"))
            # A link in the project must not carry an allow rule out of it.
            stems = {stem} if allows and start == project else {stem, resolve(stem)}
            choices += [re.escape(each.rstrip("/")) + _regex(wild) for each in stems]
            self._stems += [each.rstrip("/") + wild.replace("/**", "").replace("*", "") for each in stems]
        self._places, self._allows = places, allows
        self._regex = re.compile(f"(?:{'|'.join(choices)})(?:/|\\Z)", re.DOTALL | (0 if allows else re.IGNORECASE))

    def matches(self, path: str) -> bool:
        """A restriction holds for the same file in each checkout, unless it shuts out one checkout as a whole."""
        if self._regex.match(path):
            return True
        twins = () if self._allows else self._places.twins(path)
        return any(self._regex.match(twin) and not self._regex.match(f"{root}/\0") for root, twin in twins)

    def names_secrets(self) -> bool:
        return any(self._places.secret(stem) for stem in self._stems)


def _as_braces(found: re.Match[str]) -> str:
    """A set of letters. One that braces cannot say stands for any letter."""
    spans = re.findall(r"(\w)(?:-(\w))?", found[1], re.A)
    letters = [chr(code) for first, last in spans for code in range(ord(first), ord(last or first) + 1)]
    plain = re.fullmatch(r"(?:\w(?:-\w)?)+", found[1], re.A) and letters and all(map(str.isalnum, letters))
    return "{" + ",".join([*letters, letters[0]]) + "}" if plain else "?"


def _split(pattern: str) -> tuple[str, str]:
    """The leading folders that hold no wildcard, unescaped, and the rest."""
    components = pattern.split("/")
    tokens = [_PATH_TOKEN.findall(component) for component in components]
    count = next((i for i, each in enumerate(tokens) if any(_wild(token) for token in each)), len(components))
    fixed = "/".join("".join(token[-1] for token in each) for each in tokens[:count])
    return fixed, "".join(f"/{component}" for component in components[count:])


def _wild(token: str) -> bool:
    return token[0] in "*?" or (token[0] == "{" and len(token) > 1)


def _regex(pattern: str) -> str:
    def translate(token: str) -> str:
        if token == "/**":
            return "(?:/[^/]+)*"
        if not _wild(token):
            return re.escape(token[-1])
        if token[0] == "{":
            return f"(?:{'|'.join(map(re.escape, token[1:-1].split(',')))})"
        return "[^/]" if token == "?" else "[^/]*"

    return "".join(map(translate, _PATH_TOKEN.findall(pattern)))
