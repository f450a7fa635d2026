"""Looks through wrappers to the program that really runs, and records what it does."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tui_agent.permissions.effects import Argument, Part, literal
from tui_agent.permissions.files import ProjectPaths, resolve
from tui_agent.permissions.programs import filters, searchers, writers
from tui_agent.permissions.programs.curl import loopback_server
from tui_agent.permissions.programs.git import git
from tui_agent.permissions.programs.options import Options, ask_for_unknown, read_options
from tui_agent.permissions.programs.prefixes import grantable_prefix
from tui_agent.permissions.programs.readers import (
    READERS,
    Program,
    asks_for_version,
    lists_archive,
    may_pass_unasked,
    pins_program,
)
from tui_agent.permissions.programs.wrappers import RUNNERS, SHELLS, WRAPPERS, Wrapper
from tui_agent.permissions.shell.nodes import UnsupportedSyntaxError
from tui_agent.system.regex import regex

MAX_WRAPPERS = 20
ASSIGNMENT = regex(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)

_HARMLESS_SETTING = regex(
    r"(?:LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM|COLUMNS|LINES|NO_COLOR|FORCE_COLOR|CLICOLOR|CI|RUST_BACKTRACE|"
    r"PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|FAULTHANDLER|UTF8|DEVMODE|ASYNCIODEBUG)|NODE_ENV|NODE_NO_WARNINGS|"
    r"CARGO_TERM_COLOR|CGO_ENABLED|GOOS|GOARCH|GOMAXPROCS|OMP_NUM_THREADS|PORT|VERBOSE)=(?:\w[\w.@/+-]*)?"
    r"|(?:RUST_LOG|LOG_?LEVEL|DEBUG)=[\w*,:=-]*|(?:RAILS|RACK|MIX|APP)_ENV=test|(?:GIT_)?PAGER=(?:cat)?"
)
_PROGRAMS: dict[str, Program] = {
    **READERS,
    **dict.fromkeys(("grep", "egrep", "fgrep"), searchers.grep),
    **dict.fromkeys(("awk", "gawk", "mawk"), filters.awk),
    **dict.fromkeys(("fd", "fdfind"), searchers.fd),
    "sed": filters.sed,
    "git": git,
}


def is_judged_by_name(program: str) -> bool:
    """Whether some use of it passes without a rule, because we know what it does."""
    known = (*_PROGRAMS, "rg", "find", *writers.FILE_WRITERS, *WRAPPERS, *SHELLS)
    return program in known or may_pass_unasked(program)


class Input(NamedTuple):
    """What a command is given on stdin."""

    files: Sequence[Argument] = ()  # if it is a list of file names
    text: str = ""  # if it is known
    piped: bool = False  # it is certain that there is a pipe


class Invocation:
    def __init__(self, part: Part, places: ProjectPaths, stdin: Input | None, script: Callable[[str], None]) -> None:
        """`script` judges shell text that the command runs."""
        self._part, self._places, self._stdin, self._script = part, places, stdin, script
        self._settings: list[str] = []  # variables that change what the program does, so rules must name them
        self._is_direct = True  # no wrapper so far changes what the command means
        self._wrappers = 0

    def set_variables(self, assignments: Sequence[Argument]) -> None:
        for assignment in assignments:
            if not _HARMLESS_SETTING.fullmatch(assignment.text) or ".." in assignment.text:
                self._settings.append(assignment.raw)
                self._part.ask(f"sets {assignment.raw.partition('=')[0][:40]}")

    def run(self, command: Sequence[Argument]) -> None:
        if not command:
            return
        self._wrappers += 1
        if self._wrappers > MAX_WRAPPERS:
            raise UnsupportedSyntaxError
        part, program, arguments = self._part, command[0], command[1:]
        name = program.text.rpartition("/")[2]
        words = _as_typed(command)
        part.deny_spellings += [" ".join(words), " ".join([name, *(argument.text for argument in arguments)])]
        if self._is_direct:
            part.spellings.append(" ".join([*self._settings, *words]))
            prefix = grantable_prefix(words)
            part.prefix = " ".join([*self._settings, *prefix]) if prefix else ""
        writers.refuse_catastrophic(part, name.lower(), arguments, self._places)
        is_system_program = os.path.dirname(program.text) in ("/bin", "/usr/bin") or "/" not in program.text
        if not program.known or program.several:
            part.ask("runs a program that is only known when it runs", program.raw)
        elif not is_system_program:
            part.ask("runs a program")
            self._is_direct = False
        if not (is_system_program and asks_for_version(name, arguments)):
            self._dispatch(program, name, arguments)
        elif any(folder and pins_program(resolve(folder), name) for folder in part.folders):
            part.ask(f"runs whichever {name} the project names")

    def _dispatch(self, program: Argument, name: str, arguments: Sequence[Argument]) -> None:
        part = self._part
        if name == "command" and arguments and arguments[0].text in ("-v", "-V"):
            return
        if name in _PROGRAMS:
            _PROGRAMS[name](part, arguments)
        elif lists_archive(name, arguments):
            part.record_access("read", arguments[1:])
        elif name == "rg":
            searchers.rg(part, arguments, piped=bool(self._stdin and self._stdin.piped))
        elif name == "find":
            self._find(arguments)
        elif name in writers.FILE_WRITERS:
            writers.write_files(part, program, name, arguments)
        elif name in WRAPPERS:
            self._unwrap(name, WRAPPERS[name], arguments)
        elif name in SHELLS:
            self._shell(program, name, arguments)
        else:
            writers.run_unknown(part, program, name, arguments)
            part.self_contained &= self._stdin is None  # its input could be code
            if name == "curl" and self._is_direct and not self._settings and (server := loopback_server(arguments)):
                part.server = f"curl {server}"
            if arguments and (name, arguments[0].text) in RUNNERS:
                self._is_direct = False
                self.run(read_options(arguments[1:], "--with --python -p --project", in_order=True).operands)

    def _find(self, arguments: Sequence[Argument]) -> None:
        part = self._part
        commands, wiped = searchers.find(part, arguments)
        writers.refuse_wiping(part, wiped, self._places)
        self._is_direct, self._stdin = False, self._stdin and Input()
        for command in commands:
            concerns = len(part.concerns)
            self.run(command)
            part.lists = []
            if len(part.concerns) > concerns or any(word.text in SHELLS for word in command):
                part.ask("runs another program (-exec)", "-exec")

    def _unwrap(self, name: str, wrapper: Wrapper, arguments: Sequence[Argument]) -> None:
        part = self._part
        options = read_options(arguments, wrapper.valued, in_order=True)
        command = options.operands[wrapper.skip :]
        own = arguments[: len(arguments) - len(command)]
        if wrapper.plain is None:
            part.ask("runs as another user" if name in ("sudo", "doas", "su") else "runs another command")
            self._is_direct = False
        else:
            ask_for_unknown(part, own)
            unusual = any(option not in wrapper.plain.split() for option, _ in options.given)
            if unusual or any(argument.several for argument in own):
                part.ask(f"gives {name} options that are not known to be harmless", *(each.raw for each in own))
        for script in read_options(arguments, wrapper.valued).values(wrapper.script) if wrapper.script else ():
            self._script(script.text)
        if wrapper.joins:
            part.self_contained &= self._stdin is None
            self._script(" ".join(argument.text for argument in (command[:1] if name == "trap" else command)))
            return
        count = next((i for i, word in enumerate(command) if not ASSIGNMENT.match(word.text)), len(command))
        if count and name not in ("env", "time", "sudo"):
            part.ask("runs a program", command[0].raw)
        self.set_variables(command[:count])
        ask_for_unknown(part, command[:count])
        command = command[count:]
        if name == "xargs":
            command = self._with_input(command or [literal("echo")], options)
        elif not command and name == "env":
            part.ask("shows the environment, which may hold secrets", changes=False)
        elif not command:
            part.self_contained &= self._stdin is None
        self.run(command)

    def _with_input(self, command: list[Argument], options: Options) -> list[Argument]:
        placeholders = options.values("-I -J")
        if placeholders and options.has("-L -n --max-args"):
            self._part.ask("gives xargs options that contradict each other", "-I")
        stdin, self._stdin = self._stdin or Input(), None
        self._part.self_contained = False
        files = [file._replace(scan=file.scan._replace(as_words=True)) for file in stdin.files if file.scan]
        writers.refuse_catastrophic(
            self._part, command[0].text, [*command[1:], *map(literal, stdin.text.split()[:100])], self._places
        )
        if not placeholders:
            self.run(command)  # as it does when there is no input: `grep -r` then searches the whole folder
            return [*command, *searchers.fill_in(literal("{}"), "{}", files)]
        return [filled for word in command for filled in searchers.fill_in(word, placeholders[-1].text, files)]

    def _shell(self, program: Argument, name: str, arguments: Sequence[Argument]) -> None:
        part = self._part
        options = read_options(arguments, "-o -O --rcfile --init-file", in_order=True)
        if not options.has("-c") or not options.operands:
            writers.run_unknown(part, program, name, arguments)
            part.self_contained &= self._stdin is None
            if self._stdin and self._stdin.text and (not options.operands or options.has("-s")):
                self._script(self._stdin.text)
            return
        script = options.operands[0]
        flags = " ".join(argument.text for argument in arguments[: len(arguments) - len(options.operands)])
        # Other shells read some of bash's syntax differently, so only bash's script is taken at its word.
        if name != "bash" or not re.fullmatch(r"(?:-[ceux]+ |-[ceux]*o pipefail )+", flags + " "):
            part.ask("runs another shell")
        if not script.known or script.several or script.text.startswith("+"):
            part.ask("runs a script that is only known when it runs", script.raw)
        part.prefix = ""
        part.self_contained &= self._stdin is None
        self._script(script.text)


def _as_typed(command: Sequence[Argument]) -> list[str]:
    """The words that the arguments came from: one glob or pair of braces makes many arguments."""
    return [
        argument.raw
        for index, argument in enumerate(command)
        if not index or argument.raw is not command[index - 1].raw or argument.raw == argument.text
    ]
