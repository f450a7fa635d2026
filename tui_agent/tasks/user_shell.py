"""The functions and aliases of the user's own shell, such as nvm.

They are read once, when a command first may need them. A command that calls none of them runs in a plain bash.
A function of zsh runs in zsh, and what it does to the environment and the folder is then done in the command's bash.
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
_KEY = r"://[^/\s]*:[^/\s]*@|(?=[A-Za-z]*\d)[A-Za-z0-9]{20}"  # a password in an address, or a long random word
_KINDS = ("function", "alias", "variable", "export", "option")
_START, _END = "\0definitions\0", "end\0"
# Each prints a kind, a name and a text for all that it has defined. What comes before the start is a banner.
_LIST = {
    "bash": r"""
        for n in $(builtin compgen -A function); do p function "$n"; builtin declare -f -- "$n"; p; done
        for n in $(builtin compgen -a); do p alias "$n"; builtin alias -- "$n"; p; done
        for n in $(builtin compgen -v); do p variable "$n"; builtin declare -p -- "$n"; p; done
        for n in $(builtin compgen -e); do p export "$n" "${!n}"; done
        for n in extglob globstar nullglob dotglob nocaseglob nocasematch; do shopt -q $n && p option $n ""; done""",
    "zsh": r"""
        for n in ${(k)functions}; do [[ $n = _[^_]* || $n = prompt_* ]] || p function "$n" "$n () {
$functions[$n]
}"; done
        for n in ${(k)aliases}; do p alias "$n" "alias -- ${(qq)n}=${(qq)aliases[$n]}"; done
        for n in ${(k)parameters[(R)(scalar|array|association|integer)(|-export|-unique)]} FPATH; do
            [[ $n = _[^_]* ]] || { p variable "$n"; builtin typeset -p -- "$n"; p; }; done
        for n in ${(k)parameters[(R)scalar-export]}; do p export "$n" "${(P)n}"; done
        for n in extendedglob kshglob nullglob globdots shwordsplit ksharrays rematchpcre nonomatch nocaseglob; do
            [[ -o $n ]] && p option $n ""; done""",
}
_SCRIPT = r"""unset HISTFILE; set +eu; __print() {{ builtin printf '%s\0' "$@"; }}
__print "" definitions; {listing}; __print end"""
_WITH_OPTIONS = """{name}() {{
    local __were=$(shopt -p {options}); shopt -s {options}
    __own_{name} "$@"; set -- $?; eval "$__were"; return $1
}}"""
_IN_ZSH = """__in_zsh() {{
    local __changes
    {{ __changes=$({zsh} -f <(printf %s {script}) "$@" 9>&1 >&8 8>&-); }} 8>&1
    set -- $?; eval "$__changes"; return $1
}}"""
_RUN_AND_REPORT = r"""typeset -A __were; for __n in ${(k)parameters[(R)*export*]}; do __were[$__n]=${(P)__n}; done
{definitions}
"$@" 9>&-; __status=$?; emulate -R zsh
for __n in ${(k)parameters[(R)*export*]}; do
    [[ $__n = (_|PWD|OLDPWD) || ${__were[$__n]-$'\0'} = "${(P)__n}" ]] || print -ru9 "export $__n=${(qq)${(P)__n}}"
    unset "__were[$__n]"
done
for __n in ${(k)__were}; do print -ru9 "unset $__n"; done
print -ru9 "[ . -ef ${(qq)PWD} ] || cd ${(qq)PWD}"; exit $__status"""
_STARTUP_FILES = {"bash": (".bashrc", ".bash_profile"), "zsh": (".zshrc",)}

Capture = Callable[[str, bytes, float, dict[str, str], str], Awaitable[CommandOutput]]


class _Definitions(NamedTuple):
    functions: Mapping[str, str] = {}
    aliases: Mapping[str, str] = {}
    variables: Mapping[str, str] = {}  # by name, the command that sets it
    settings: tuple[str, ...] = ()  # exported paths, which the programs that a function runs may need
    options: tuple[str, ...] = ()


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
        known = await asyncio.shield(self._reading)
        called = set(re.findall(_CALL, launch.command)) if may_call else set()
        aliases = _with_all_that_they_use(called, known.aliases) if launch.by_user else {}
        called |= set(re.findall(_WORD, " ".join(aliases.values())))
        used = _with_all_that_they_use(called, known.functions)
        called &= used.keys()
        words = set(re.findall(r"\w+", "\n".join([*used.values(), *aliases.values()])))
        names = words | ({*known.settings, "FPATH"} if used else set())
        variables = [known.variables[name] for name in names & known.variables.keys()]
        lines = [f"{name}() {{ : its text is not shown; }}" for name in looked_up & known.functions.keys() - called]
        if self._shell == "bash":
            lines += [*variables, *_for_bash(used, called, " ".join(known.options))]
        elif used or aliases:
            options = [f"setopt {name}" for name in known.options]
            script = _RUN_AND_REPORT.replace("{definitions}", "\n".join([*variables, *options, *used.values()]))
            lines += [_IN_ZSH.format(zsh=shlex.quote(self._env["SHELL"]), script=shlex.quote(script))]
            lines += [f'{name}() {{ __in_zsh {name} "$@"; }}' for name in called]
            lines += [each for each in variables if re.search(r"\|\| (?:export|typeset) \w+=(?!\()", each) and aliases]
        return "\n".join([*lines, *(["shopt -s expand_aliases", *aliases.values()] if aliases else [])])

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self, capture: Capture) -> _Definitions:
        try:
            listed = await self._listing(capture)
            return await self._usable(listed, capture) if listed else _Definitions()
        except UserError as error:
            self.problem = str(error)
            return _Definitions()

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
        script = _SCRIPT.format(listing=re.sub(r"(?<=\s)p\b", "__print", _LIST[shell]).strip())
        options = "-lic" if found[0] == ".bash_profile" else "-ic"
        done = await capture(f"exec {program} {options} {shlex.quote(script)}", b"", MAX_SECONDS, {}, home)
        body, ended, _ = done.stdout.partition(_START)[2].rpartition(_END)
        if done.exit_code is None:
            raise UserError(f"~/{found[0]} took over {MAX_SECONDS} s")
        if not ended or len(done.stdout.encode()) >= MEMORY_BYTES:
            raise UserError(f"~/{found[0]} {'defines over 1 MB' if ended else 'ends the shell, or starts another'}")
        listed: dict[str, dict[str, str]] = {kind: {} for kind in _KINDS}
        fields = iter(body.split("\0"))
        for kind, name, text in zip(fields, fields, fields, strict=False):
            if kind in listed and re.fullmatch(_WORD, name):
                listed[kind][name] = text
        return listed

    async def _usable(self, listed: dict[str, dict[str, str]], capture: Capture) -> _Definitions:
        builtins = (await capture("compgen -bk", b"", MAX_SECONDS, {}, "/")).stdout.split()
        if not builtins:
            raise UserError(f"checking them took over {MAX_SECONDS} s")
        left_out = {*builtins, "command_not_found_handle"}
        return await asyncio.to_thread(self._without, listed, left_out)

    def _without(self, listed: dict[str, dict[str, str]], left_out: set[str]) -> _Definitions:
        functions = {
            name: text
            for name, text in listed["function"].items()
            if not (name in left_out or self._is_reserved(name) or self._is_secret(text))
        }
        aliases = {name: text for name, text in listed["alias"].items() if not self._is_secret(text)}
        variables = {
            name: text if name == "FPATH" else f'[ -n "${{{name}+set}}" ] || {text.strip()}'
            for name, text in listed["variable"].items()
            if name not in self._env and _may_be_shared(name, text) and not self._is_secret(text)
        }
        settings = tuple(name for name, value in listed["export"].items() if value[:1] == "/" and os.path.exists(value))
        return _Definitions(functions, aliases, variables, settings, tuple(listed["option"]))


def _for_bash(used: dict[str, str], called: set[str], options: str) -> list[str]:
    """The user's `options` hold inside their functions, and not in the rest of the command."""
    wrapped = called if options else set()
    texts = [f"__own_{text}" if name in wrapped else text for name, text in used.items()]
    texts += [_WITH_OPTIONS.format(name=name, options=options) for name in wrapped]
    return ["shopt -s extglob", *texts, "shopt -u extglob"] if texts else []


def _with_all_that_they_use(names: set[str], definitions: Mapping[str, str]) -> dict[str, str]:
    """A name that is put together, as in `__sdk_$1`, may be any that begins so."""
    used: dict[str, str] = {}
    while new := names & definitions.keys() - used.keys():
        used |= {name: definitions[name] for name in new}
        text = "\n".join(definitions[name] for name in new)
        starts = tuple(re.findall(r"(\w+[_-])[\"']?\$", text))
        names = {*re.findall(_WORD, text), *(name for name in definitions if name.startswith(starts))}
    return used


def _may_be_shared(name: str, declaration: str) -> bool:
    """Not what may be a secret, and not what tells a function which shell it is in."""
    if not name.isidentifier() or re.match(r"[n_]$|BASH|ZSH|COMP|HIST|PS\d|PROMPT|FUNCNAME|PIPESTATUS|DIRSTACK", name):
        return False
    return not (SECRET_VARIABLE.search(name) or re.search(r"(?:PW|PAT)$", name) or re.search(_KEY, declaration))
