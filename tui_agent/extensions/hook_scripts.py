"""Which files a hook's command runs. They run unconfined and unasked, so they are protected like settings.

A script can be started in too many ways to list, so every file that a command names counts, unless it is plainly data.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tui_agent.settings.values import Hook
from tui_agent.system.regex import regex

# The files that follow these are what they check, format or print.
_TAKES_DATA = {
    *("ruff", "black", "isort", "flake8", "pylint", "mypy", "pyright", "pytest", "prettier", "eslint", "biome", "tsc"),
    *("jest", "vitest", "gofmt", "rustfmt", "clang-format", "rubocop", "shellcheck", "shfmt", "markdownlint"),
    *("git", "grep", "rg", "cat", "head", "tail", "wc", "diff", "tee", "touch", "echo", "printf", "test", "[", "[["),
}
_SCRIPT_SUFFIX = regex(r"\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|rb|pl|php)$")
_PROJECT = regex(r"\$\{?(?:CLAUDE_PROJECT_DIR|PWD)(?::-[^}]*)?\}?|\$\((?:pwd|git rev-parse --show-toplevel)\)|`pwd`")
_MAX_NESTING = 3


def command_line(hook: Hook, folder: Path) -> str:
    """With `args`, no word is the shell's to read."""
    if hook.headers is not None:
        poster = str(Path(__file__).with_name("http_hook.py"))
        return shlex.join([sys.executable, "-I", poster, hook.command, json.dumps(hook.headers)])
    if hook.arguments is None:
        return hook.command
    return shlex.join(_PROJECT.sub(lambda _: str(folder), word) for word in (hook.command, *hook.arguments))


def scripts_of(hooks: Iterable[Hook], project: Path) -> list[Path]:
    found: list[Path] = []
    for hook in (hook for hook in hooks if hook.headers is None):
        folder = Path(hook.folder or project)
        found += _scripts(_PROJECT.sub(".", command_line(hook, folder)), [folder])
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in found))


def _scripts(text: str, folders: list[Path], depth: int = 0) -> Iterator[Path]:
    """`folders` are those that the shell may be in. Each `cd` adds to them."""
    for words in _simple_commands(text):
        takes_data = False
        for previous, word in zip(["", *words], words, strict=False):
            if depth < _MAX_NESTING and re.search(r"\$\(|`" if takes_data else r"[\s;`]|\$\(", word):
                yield from _scripts(word.replace("`", ";"), folders, depth + 1)  # as in `bash -c '...'`
            if takes_data or ">" in previous:
                continue
            name = word.replace(".", "/") + ".py" if previous == "-m" else re.sub(r"^[\w-]+=", "", word)
            paths = [folder / os.path.expanduser(name) for folder in folders]
            if previous in ("cd", "pushd", "-C", "--directory"):
                folders += [path for path in paths if os.path.isdir(path) and path not in folders]
            is_script = bool(_SCRIPT_SUFFIX.search(word))
            # One that is missing must not be created either.
            expected = "/" in word and (is_script or not previous) and not re.search(r"[\s$]", word)
            yield from (path for path in paths if os.path.isfile(path) or (expected and not os.path.isdir(path)))
            if not previous.startswith("--"):  # or the word may be that option's value
                takes_data = os.path.basename(word) in _TAKES_DATA or (is_script and not previous.startswith("-"))


def _simple_commands(text: str) -> list[list[str]]:
    commands: list[list[str]] = []
    for line in text.replace("\\\n", " ").split("\n"):
        commands.append([])
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with contextlib.suppress(ValueError):  # a quote that goes on in the next line
            for word in lexer:
                if word and not word.strip("();|&"):
                    commands.append([])
                else:
                    commands[-1].append(word)
    return commands
