"""sed and awk, whose scripts can write files and run commands. Only scripts that plainly do not are readers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tui_agent.permissions.effects import Argument, Part
from tui_agent.permissions.programs.editors import edited_by_sed
from tui_agent.permissions.programs.options import Options, ask_for_unknown, flagged, read_options
from tui_agent.system.regex import regex


def _regex(end: str) -> str:
    # Versions of sed disagree on a delimiter inside brackets, so none is accepted there.
    return rf"(?:\\.|\[\^?+\]?+(?:\[:\w+:\]|(?!{end})[^\]\[\n])*+\]|(?!{end})[^\\\[\n])*+"


_ADDRESS = rf"(?:\d++(?:~\d++)?|\$|/{_regex('/')}/I?)"
_SED_COMMAND = regex(
    rf"[\s;]*+(?:{_ADDRESS}(?: *, *(?:{_ADDRESS}|[+~]\d+))?)? *+!? *+"
    rf"(?:\{{|(?:[}}pdnNgGhHxlzPD=]|[qQ]\d*|[sy](?P<end>[/|#,:@!%~_]){_regex('(?P=end)')}(?P=end)"
    r"(?:\\.|(?!(?P=end))[^\\\n])*+(?P=end)[gpiImM\d]*+) *+(?=[;\n}]|\Z)"
    r"|[aic](?:\\[^\\]|[^\\\n])++(?=\n|\Z))"  # text to add; versions disagree on where it ends after two backslashes
)
_SED_PLAIN = "-n -E -r -s -u -z -e --quiet --silent --regexp-extended --separate --null-data --expression --posix"


def _plain_sed(script: str) -> bool:
    position, script = 0, script.rstrip("; \n")
    while position < len(script):
        command = _SED_COMMAND.match(script, position)
        if not command:
            return False
        position = command.end()
    return True


def _plain_awk(program: str) -> bool:
    if re.search(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|extension|@|\\\r?\n", program):
        return False
    if not re.search("[/#]", program):  # a quote in a regex or a comment would be mistaken for a string's
        program = re.sub(r'"(?:[^"\\]|\\.)*+"', "", program)
    return not re.search(r"[>|]", program.partition("print")[2].replace("||", ""))


def _check_options(part: Part, arguments: Sequence[Argument], options: Options, plain: str) -> None:
    ask_for_unknown(part, arguments)
    for name in dict(options.given).keys() - plain.split():
        for argument in flagged(arguments, name):
            part.ask(f"has an option that may write or run something ({name[:30]})", argument.raw)


def sed(part: Part, arguments: Sequence[Argument]) -> None:
    options = read_options(arguments, "-e --expression -f --file")
    scripts = options.values("-e --expression")
    files = options.operands if scripts or options.has("-f --file") else options.operands[1:]
    if in_place := list(flagged(arguments, "-i -I --in-place", "-e -f")):
        part.ask_to_edit("edits files in place", in_place[0].raw, edits=edited_by_sed(part, arguments, files))
        part.record_access("write", files)
    else:
        _check_options(part, arguments, options, _SED_PLAIN)
    ask_for_unknown(part, arguments if in_place else ())
    # Where options end at the first operand, as on macOS, that operand is the script even if -e follows.
    first = [argument for argument in options.operands[:1] if not scripts or _precedes(argument, scripts[0], arguments)]
    for script in [*scripts, *first, *options.values("-f --file")]:
        if script.several or script in options.values("-f --file") or not _plain_sed(script.text):
            part.ask("has a script that may write or run something", script.raw)
    part.record_access("read", files)


def _precedes(first: Argument, second: Argument, arguments: Sequence[Argument]) -> bool:
    typed = [argument.raw for argument in arguments]
    return typed.index(first.raw) < typed.index(second.raw)


def awk(part: Part, arguments: Sequence[Argument]) -> None:
    options = read_options(arguments, "-F -v", in_order=True)
    _check_options(part, arguments, options, "-F -v")
    for program in options.operands[:1]:
        if program.several or not options.certain or not _plain_awk(program.text):
            part.ask("has a script that may write or run something", program.raw)
    part.record_access("read", options.operands[1:])
