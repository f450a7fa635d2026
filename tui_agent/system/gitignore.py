"""Path patterns and .gitignore files.

Matching goes name by name, so no pattern can backtrack for long. The pathspec library is over ten times slower on a
usual .gitignore, and takes seconds over a pattern such as `*a*a*a*a*a*a*a*b`.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from tui_agent.system.reading import read_regular

HISTORY_FOLDERS = frozenset({".git", ".hg", ".svn", ".jj"})
MAX_IGNORE_FILE_BYTES = 200_000
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "space": " \t"}


def _name_regex(part: str) -> re.Pattern[str]:
    part = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), part).replace("[^", "[!")
    part = re.sub(r"\\(.)", lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], part)
    return re.compile(fnmatch.translate(part))


class PathPattern:
    """Matches a whole relative path. `**` stands for any number of folders, and at the end for all that is inside."""

    def __init__(self, pattern: str) -> None:
        parts = [part for part in pattern.split("/") if part not in ("", ".")] or ["**"]
        if parts[-1] == "**":
            parts.append("*")
        self.depth = None if "**" in parts else len(parts)
        self.last = _name_regex(parts[-1])
        self.tail = "" if "\\" in parts[-1] else re.split(r"[*?\]]", parts[-1])[-1]  # every match ends in this
        self._folders = [None if part == "**" else _name_regex(part) for part in parts[:-1]]

    def matches(self, path: str) -> bool:
        if not self.last.match(path.rpartition("/")[2]):
            return False
        if self._folders == [None]:
            return True
        folders = path.split("/")[:-1]
        reached = {0}
        for part in self._folders:
            if part:
                reached = {at + 1 for at in reached if at < len(folders) and part.match(folders[at])}
            elif reached:
                reached = set(range(min(reached), len(folders) + 1))
        return len(folders) in reached


class _Rule(NamedTuple):
    pattern: PathPattern
    ignores: bool
    folders_only: bool


def _read_rules(path: str) -> list[_Rule]:
    content = os.fsdecode(read_regular(path, MAX_IGNORE_FILE_BYTES) or b"")
    rules = []
    for line in content.removeprefix("\ufeff").replace("\r\n", "\n").split("\n"):
        text = line.rstrip(" ")
        text += " " if text.endswith("\\") else ""
        body = text.removeprefix("!").removesuffix("/")
        if not text.startswith("#") and not {"", "."} & set(body.removeprefix("/").split("/")):
            rules.append(_Rule(PathPattern(body if "/" in body else f"**/{body}"), text[0] != "!", text[-1] == "/"))
    return rules


class _RuleSet:
    def __init__(self, folder: str, rules: list[_Rule]) -> None:
        self.start = len(folder)
        self.latest_first = rules[::-1]
        # A fast check that spares most names the loop over the rules.
        tails = [(rule.pattern.tail, rule.pattern.last.pattern) for rule in rules]
        self.tails = tuple(tail for tail, _ in tails if tail)
        self.others = re.compile("|".join(regex for tail, regex in tails if not tail) or "(?!)")


class Ignores(NamedTuple):
    """The rules in force in one folder. Folders are absolute paths that end in a slash."""

    nearest_first: tuple[_RuleSet, ...] = ()

    @classmethod
    def above(cls, root: Path) -> Ignores:
        """What `root` inherits. A folder that is itself ignored inherits nothing, or it would always seem empty."""
        ignores = cls()
        for parent, name in zip(reversed(root.parents), root.parts[1:], strict=True):
            folder = os.path.join(parent, "")
            ignores = ignores.enter(folder, [each for each in (".git", ".gitignore") if os.path.lexists(folder + each)])
            if ignores.covers(folder, name, True):
                ignores = cls()
        return ignores

    def enter(self, folder: str, names: Container[str]) -> Ignores:
        """The rules inside `folder`, which holds `names`. A repository starts afresh."""
        outer, rules = ((), _read_rules(folder + ".git/info/exclude")) if ".git" in names else (self.nearest_first, [])
        if ".gitignore" in names:
            rules += _read_rules(folder + ".gitignore")
        return Ignores((_RuleSet(folder, rules), *outer) if rules else outer)

    def covers(self, folder: str, name: str, is_folder: bool) -> bool:
        for rules in self.nearest_first:
            if name.endswith(rules.tails) or rules.others.match(name):
                path = folder[rules.start :] + name
                for rule in rules.latest_first:
                    if (is_folder or not rule.folders_only) and rule.pattern.matches(path):
                        return rule.ignores
        return False


def is_ignored(root: Path, path: str) -> bool:
    """For a file below `root`."""
    if os.path.isabs(path):
        return False
    ignores, folder, names = Ignores.above(root), os.path.join(root, ""), path.split("/")
    for depth, name in enumerate(names, 1):
        ignores = ignores.enter(folder, [each for each in (".git", ".gitignore") if os.path.lexists(folder + each)])
        if ignores.covers(folder, name, depth < len(names)):
            return True
        folder += f"{name}/"
    return False
