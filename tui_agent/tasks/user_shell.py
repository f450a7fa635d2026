"""The functions and aliases of the user's own shell, such as nvm.

They are read once, when a command first may need them. A command that names none of them runs in a plain bash.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.ports import CommandOutput
from tui_agent.errors import UserError
from tui_agent.system.paths import write_private
from tui_agent.system.spawn import spawn
from tui_agent.tasks.log_writer import MEMORY_BYTES

MAX_SECONDS = 10
_WORD = r"[\w.:+-]+"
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
    variables: list[str]  # as commands


class UserShell:
    def __init__(self, env: Mapping[str, str], is_reserved: Callable[[str], bool], is_secret: Callable[[str], bool]):
        """`is_reserved` tells the names of commands that pass unasked, and `is_secret` a text that holds a secret."""
        self.problem = ""  # why nothing could be read
        self._env, self._is_reserved, self._is_secret = env, is_reserved, is_secret
        self._reading: asyncio.Task[_Definitions] | None = None
        self._files: set[Path] = set()

    async def environment(self, command: str, with_aliases: bool, folder: Path, capture: Capture) -> dict[str, str]:
        """What makes bash load the definitions, from a file in `folder`; nothing if `command` names none."""
        self._reading = self._reading or spawn(self._read(capture))
        functions, aliases, variables = await asyncio.shield(self._reading)
        aliases = aliases if with_aliases else {}
        if not any(word in functions or word in aliases for word in re.findall(_WORD, command)):
            return {}
        earlier = shlex.quote(self._env.get("BASH_ENV", ""))
        lines = ["shopt -s extglob", *variables, *functions.values(), "shopt -u extglob"]
        lines += [
            f"BASH_ENV={earlier}; [ ! -f {earlier} ] || . {earlier}" if "BASH_ENV" in self._env else "unset BASH_ENV"
        ]
        lines += ["shopt -s expand_aliases", *aliases.values()] if aliases else []
        if (path := folder / f"shell{'-aliases' if aliases else ''}.sh") not in self._files or not path.exists():
            try:
                write_private(path, "\n".join([*lines, ""]).encode(errors="replace"))
            except OSError as error:
                self.problem = f"{path} cannot be written ({error.strerror})"
                return {}
            self._files.add(path)
        return {"BASH_ENV": re.sub(r"[\\$`]", r"\\\g<0>", str(path))}  # bash expands it

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()
        for path in self._files:
            with contextlib.suppress(OSError):
                path.unlink()

    async def _read(self, capture: Capture) -> _Definitions:
        try:
            listed = await self._listing(capture)
            return await self._usable(listed, capture) if listed else _Definitions({}, {}, [])
        except UserError as error:
            self.problem = str(error)
            return _Definitions({}, {}, [])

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
        used = set(re.findall(r"\$\{?(\w+)", "\n".join([*functions.values(), *aliases.values()])))
        variables = [
            f'[ -n "${{{name}+set}}" ] || {"export " if name in listed["export"] else ""}{name}={shlex.quote(value)}'
            for name, value in (listed["variable"] | listed["export"]).items()
            if name in used and name not in self._env and _is_setting(name) and not self._is_secret(f"{name}={value}")
        ]
        return _Definitions(functions, aliases, variables)


def _is_setting(name: str) -> bool:
    """And not what tells a function which shell it is in, or that the shell is interactive."""
    return name.isidentifier() and not re.match(r"n$|BASH|ZSH|COMP|HIST|PS\d|PROMPT|ANTHROPIC_|E2B_", name)
