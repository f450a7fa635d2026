"""Which files a hook's command runs. They run unconfined and unasked, so they are protected like settings."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from tui_agent.settings.values import Hook

_STARTS_ANOTHER = re.compile(
    r"(?:ba|z|da)?sh|source|\.|python[\d.]*|node|deno|bunx?|npx|tsx|ts-node|ruby|perl|php|uvx?|poetry|run|env|exec"
    r"|timeout|then|do|else|if|!|\w+=.*|-.*|\d+"
)
_PROJECT = re.compile(r"\$\{?(?:CLAUDE_PROJECT_DIR|PWD)(?::-[^}]*)?\}?|\$\(git rev-parse --show-toplevel\)")


def command_line(hook: Hook, folder: Path) -> str:
    """With `args`, no word is the shell's to read."""
    if hook.arguments is None:
        return hook.command
    return shlex.join(_PROJECT.sub(lambda _: str(folder), word) for word in (hook.command, *hook.arguments))


def scripts_of(hooks: Iterable[Hook], project: Path) -> list[Path]:
    found = []
    for hook in hooks:
        folder = Path(hook.folder or project)
        for word in _programs(_PROJECT.sub(".", command_line(hook, folder))):
            path = folder / os.path.expanduser(word)
            if "/" in word or os.path.isfile(path):
                found.append(Path(os.path.realpath(path)))
    return [path for path in found if not os.path.isdir(path)]


def _programs(command: str) -> Iterator[str]:
    for line in command.split("\n"):
        words, wanted = shlex.shlex(line, posix=True, punctuation_chars=True), True
        words.whitespace_split = True
        try:
            for word in words:
                if word and not word.strip("();|&"):
                    wanted = True
                elif wanted and not _STARTS_ANOTHER.fullmatch(os.path.basename(word) or word):
                    wanted = False
                    yield word
        except ValueError:  # a quote that goes on in the next line
            continue
