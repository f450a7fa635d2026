"""The functions and aliases of the user's own shell, such as nvm.

They are read once, when a command first may need them. A command that calls none of them runs in a plain bash.
"""

from __future__ import annotations

import asyncio
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from tui_agent.engine.ports import CommandOutput
from tui_agent.errors import UserError
from tui_agent.permissions.credentials import SECRET_VARIABLE
from tui_agent.system.spawn import spawn
from tui_agent.tasks.log_writer import MEMORY_BYTES
from tui_agent.tasks.shell import Launch

MAX_SECONDS = 10
_WORD = r"[\w.:+-]+"
_CALL = rf"(?:^|[;&|(){{}}`!\n]|\b(?:if|then|else|elif|while|until|do|time|eval)\b)\s*(?:\w+=\S*\s+)*(?=({_WORD}))"
_LOOKUP = rf"\b(?:type|command -[vV]|declare -F)(?: -\w+)* ({_WORD})"
_START, _END = "\0definitions\0", "end\0"
# Each prints a kind, a name and a text for all that it has defined. What comes before the start is a banner.
_LIST = {
    "bash": r"""
        for n in $(builtin compgen -A function); do p function "$n"; builtin declare -f -- "$n"; p; done
        for n in $(builtin compgen -a); do p alias "$n"; builtin alias -- "$n"; p; done
        for n in $(builtin compgen -v); do p variable "$n" "${!n}"; done
        for n in $(builtin compgen -e); do p export "$n" "${!n}"; done""",
    "zsh": r"""
        for n in ${(k)functions}; do [[ $n = _[^_]* || $n = prompt_* ]] || p function "$n" "$n () {
$functions[$n]
}"; done
        for n in ${(k)aliases}; do p alias "$n" "alias -- ${(qq)n}=${(qq)aliases[$n]}"; done
        for n in ${(k)parameters[(R)scalar]}; do p variable "$n" "${(P)n}"; done
        for n in ${(k)parameters[(R)scalar-export]}; do p export "$n" "${(P)n}"; done""",
}
_SCRIPT = r"""unset HISTFILE; set +eu; __print() {{ builtin printf '%s\0' "$@"; }}
__print "" definitions; {listing}; __print end"""
_PARSES = r"""while IFS= read -rd '' text; do "$BASH" -O extglob -n <<<"$text" 2>/dev/null; echo $?; done"""
_STARTUP_FILES = {"bash": (".bashrc", ".bash_profile"), "zsh": (".zshrc",)}

Capture = Callable[[str, bytes, float, dict[str, str], str], Awaitable[CommandOutput]]


class _Definitions(NamedTuple):
    functions: dict[str, str]
    aliases: dict[str, str]
    variables: dict[str, str]  # by name, the command that sets it


class UserShell:
    def __init__(self, env: Mapping[str, str], is_reserved: Callable[[str], bool], is_secret: Callable[[str], bool]):
        """`is_reserved` tells the names of commands that pass unasked, and `is_secret` a text that holds a secret."""
        self.problem = ""  # why nothing could be read
        self._env, self._is_reserved, self._is_secret = env, is_reserved, is_secret
        self._reading: asyncio.Task[_Definitions] | None = None

    async def prelude(self, launch: Launch, capture: Capture) -> str:
        """Shell text that defines what the command calls, and no more: a definition may hold a password."""
        may_call = launch.approved or launch.confined  # any other holds only commands that we know
        looked_up = set(re.findall(_LOOKUP, launch.command))
        if not (may_call or looked_up):
            return ""
        self._reading = self._reading or spawn(self._read(capture))
        functions, aliases, variables = await asyncio.shield(self._reading)
        called = set(re.findall(_CALL, launch.command)) if may_call else set()
        used_aliases = _with_all_that_they_use(called, aliases) if launch.by_user else {}
        words = called | set(re.findall(_WORD, " ".join(used_aliases.values())))
        used = _with_all_that_they_use(words, functions)
        stubs = [f"{name}() {{ :; }}" for name in looked_up & functions.keys() - used.keys()]
        names = set(re.findall(r"\$\{?(\w+)", "\n".join([*used.values(), *used_aliases.values()])))
        lines = [*(variables[name] for name in names & variables.keys()), *stubs, *used.values()]
        lines += ["shopt -s expand_aliases", *used_aliases.values()] if used_aliases else []
        return "\n".join(["shopt -s extglob", *lines, "shopt -u extglob"]) if lines else ""

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self, capture: Capture) -> _Definitions:
        try:
            listed = await self._listing(capture)
            return await self._usable(listed, capture) if listed else _Definitions({}, {}, {})
        except UserError as error:
            self.problem = str(error)
            return _Definitions({}, {}, {})

    @property
    def _shell(self) -> str:
        return "zsh" if os.path.basename(self._env.get("SHELL", "")) == "zsh" else "bash"

    async def _listing(self, capture: Capture) -> dict[str, dict[str, str]]:
        """The shell starts in the home folder, so that no hook of it acts on the project's files."""
        shell, home = self._shell, self._env.get("HOME", "")
        folder = self._env.get("ZDOTDIR", home) if shell == "zsh" else home
        found = [name for name in _STARTUP_FILES[shell] if home and os.path.isfile(os.path.join(folder, name))]
        if not found:
            return {}
        program = shlex.quote(self._env["SHELL"]) if shell == "zsh" else '"$BASH"'
        script = _SCRIPT.format(listing=re.sub(r"\bp\b", "__print", _LIST[shell]).strip())
        options = "-lic" if found[0] == ".bash_profile" else "-ic"
        done = await capture(f"exec {program} {options} {shlex.quote(script)}", b"", MAX_SECONDS, {}, home)
        body, ended, _ = done.stdout.partition(_START)[2].rpartition(_END)
        if done.exit_code is None:
            raise UserError(f"~/{found[0]} took over {MAX_SECONDS} s")
        if not ended or len(done.stdout.encode()) >= MEMORY_BYTES:
            raise UserError(f"~/{found[0]} {'defines over 1 MB' if ended else 'ends the shell, or starts another'}")
        listed: dict[str, dict[str, str]] = {"function": {}, "alias": {}, "variable": {}, "export": {}}
        fields = iter(body.split("\0"))
        for kind, name, text in zip(fields, fields, fields, strict=False):
            if kind in listed and re.fullmatch(_WORD, name):
                listed[kind][name] = text
        return listed

    async def _usable(self, listed: dict[str, dict[str, str]], capture: Capture) -> _Definitions:
        functions = listed["function"]
        foreign = list(functions) if self._shell != "bash" else []
        texts = "".join(f"{functions[name]}\0" for name in foreign).encode()
        answers = (await capture(f"{_PARSES}; compgen -bk", texts, MAX_SECONDS, {}, "/")).stdout.split()
        if len(answers) <= len(foreign):
            raise UserError(f"checking them took over {MAX_SECONDS} s")
        left_out = {name for name, status in zip(foreign, answers, strict=False) if status != "0"}
        left_out |= {*answers[len(foreign) :], "command_not_found_handle"}
        return await asyncio.to_thread(self._without, listed, left_out)

    def _without(self, listed: dict[str, dict[str, str]], left_out: set[str]) -> _Definitions:
        functions = {
            name: text
            for name, text in listed["function"].items()
            if not (name in left_out or self._is_reserved(name) or self._is_secret(text))
        }
        aliases = {name: text for name, text in listed["alias"].items() if not self._is_secret(text)}
        variables = {
            name: f'[ -n "${{{name}+set}}" ] || {"export " if name in listed["export"] else ""}'
            f"{name}={shlex.quote(value)}"
            for name, value in (listed["variable"] | listed["export"]).items()
            if name not in self._env and _is_plain_setting(name, value)
        }
        return _Definitions(functions, aliases, variables)


def _with_all_that_they_use(names: set[str], definitions: dict[str, str]) -> dict[str, str]:
    """A name that is put together, as in `__sdk_$1`, may be any that begins so."""
    used: dict[str, str] = {}
    while new := names & definitions.keys() - used.keys():
        used |= {name: definitions[name] for name in new}
        text = "\n".join(definitions[name] for name in new)
        starts = tuple(re.findall(r"(\w+[_-])[\"']?\$", text))
        names = {*re.findall(_WORD, text), *(name for name in definitions if name.startswith(starts))}
    return used


def _is_plain_setting(name: str, value: str) -> bool:
    """A path, a word or a small number; and not what tells a function which shell it is in."""
    if not name.isidentifier() or re.match(r"n$|BASH|ZSH|COMP|HIST|PS\d|PROMPT", name):
        return False
    may_be_secret = SECRET_VARIABLE.search(name) or re.search(r"(?:PW|PAT)$", name)
    return not may_be_secret and bool(re.fullmatch(r"/.*|[A-Za-z._ -]{0,20}|\d{1,4}", value))
