"""Programs that only read, unless given certain options."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tui_agent.permissions.effects import Argument, Part, Scan, literal
from tui_agent.permissions.programs.options import ask_for_flags, ask_for_unknown, flagged, possible_paths, read_options
from tui_agent.system.regex import regex

Arguments = Sequence[Argument]
Program = Callable[[Part, Arguments], None]

_MAX_PIN_BYTES = 10_000
_OPEN_NO_FILE = (
    ": true false echo pwd whoami id groups uname arch nproc uptime free sleep seq basename dirname tr expr yes "
    "which whereis type tty cal getconf locale sw_vers lscpu pgrep exit break continue"
)
_SHOW_CONTENT = "cat tac nl rev head tail fold fmt expand unexpand comm cmp od hexdump"
_SHOW_NAMES = "stat realpath readlink df"
_VERSIONED = regex(
    r"python[\d.]*|pip3?|node|npm|deno|bun|ruby|perl|php|gcc|g\+\+|cc|clang|make|cmake|java|javac|git|uv|ruff|"
    r"docker|bash|zsh|curl|gh|psql|sqlite3"
)


def asks_for_version(name: str, arguments: Arguments) -> bool:
    words = [argument.text for argument in arguments]
    if [name, *words] in (["go", "version"], ["java", "-version"], ["node", "-v"], ["npm", "-v"]):
        return True
    if name in ("pip", "pip3") and words[:1] in (["list"], ["freeze"], ["show"]):
        return all(re.fullmatch(r"\w[\w.-]*", word) for word in words)
    return bool(_VERSIONED.fullmatch(name)) and (words == ["--version"] or (words == ["-V"] and "python" in name))


def may_pass_unasked(name: str) -> bool:
    return name in (*READERS, "go", "tar", "unzip") or bool(_VERSIONED.fullmatch(name))


def lists_archive(name: str, arguments: Arguments) -> bool:
    """Only in the plainest spellings: both programs have options that run commands, and tar reads `host:file`."""
    flags = {"tar": r"-?[vzjJ]*t[vzjJ]*f", "unzip": "-l"}.get(name)
    plain = all(each.known and not re.search(r"^[-@]|[:*?\[]", each.text) for each in arguments[1:])
    return bool(flags and len(arguments) > 1 and plain and re.fullmatch(flags, arguments[0].text))


def pins_program(folder: str, name: str) -> bool:
    """Whether files there may choose which `name` runs: go fetches the toolchain named, and asdf follows `path:`."""
    for parent in (Path(folder), *Path(folder).parents):
        if name == "go" and any(os.path.exists(parent / file) for file in ("go.mod", "go.work")):
            return True
        if os.path.isfile(pins := parent / ".tool-versions"):
            with suppress(OSError), pins.open("rb") as file:
                if b"path:" in file.read(_MAX_PIN_BYTES) or file.read(1):
                    return True
    return False


def _reader(
    part: Part, arguments: Arguments, kind: str = "read", writes: str = "", indirect: str = "", delimiter: str = ""
) -> None:
    """`writes` are options that write or run something; `indirect` ones open files that the command does not name."""
    if writes or indirect:
        ask_for_unknown(part, arguments)
    ask_for_flags(part, arguments, writes, "has an option that writes or runs something", delimiter)
    for argument in flagged(arguments, indirect, delimiter):
        part.ask("reads files that it does not name", argument.raw, changes=False)
    paths = possible_paths(arguments)
    part.record_access(kind, [path for path in paths if not (delimiter and path.text == "/")])


def _sort(part: Part, arguments: Arguments) -> None:
    writes = "-o --output --compress-program -T --temporary-directory"
    _reader(part, arguments, writes=writes, indirect="--files0-from", delimiter="-t")
    part.record_access("write", read_options(arguments, "-o --output -t -k").values("-o --output"))


def _second_is_output(part: Part, arguments: Arguments, valued: str) -> None:
    ask_for_unknown(part, arguments)
    # Stops at the first operand, as xxd does: what follows it may be taken for the output.
    for output in read_options(arguments, valued, in_order=True).operands[1:]:
        part.ask("writes a file", output.raw)
        part.record_access("write", [output])
    part.record_access("read", possible_paths(arguments))


def _xxd(part: Part, arguments: Arguments) -> None:
    for argument in arguments:  # its options do not cluster, so only the plain ones can be read by getopt's rules
        if argument.text.startswith("-") and not re.fullmatch(r"-(?:[abeipru]|ps|[cgls]\d*)", argument.text):
            part.ask("has an option that is not known", argument.raw)
    _second_is_output(part, [argument for argument in arguments if argument.text != "-ps"], "-c -g -l -s")


def _diff(part: Part, arguments: Arguments) -> None:
    ask_for_unknown(part, arguments)
    part.record_access("read", possible_paths(arguments), Scan(file_links=True, folder_links=True))


def _lister(part: Part, arguments: Arguments, follows: str, writes: str = "", indirect: str = "") -> None:
    _reader(part, arguments, "list", writes, indirect)
    if any(flagged(arguments, follows)):
        roots = read_options(arguments, "").operands or [literal(".")]
        part.record_access("list", roots, Scan(folder_links=True))


def _date(part: Part, arguments: Arguments) -> None:
    ask_for_unknown(part, arguments)
    options = read_options(
        [each for each in arguments if each.text[:2] != "-I"], "-d --date -r --reference -f --file -v"
    )
    sets = [operand for operand in options.operands if not operand.text.startswith("+")]
    for argument in [*flagged(arguments, "-s --set", "-d -I -v"), *sets]:
        part.ask("sets the clock", argument.raw)
    if not options.certain:
        part.ask("has options that are unclear", *(argument.raw for argument in arguments))
    part.record_access(
        "read", possible_paths([argument for argument in arguments if not argument.text.startswith("+")])
    )


def _only(part: Part, arguments: Arguments, allowed: str, reason: str, changes: bool = True) -> None:
    if not re.fullmatch(allowed, "".join(f"{argument.text} " for argument in arguments)):
        part.ask(reason, *(argument.raw for argument in arguments), changes=changes)


def _prints(part: Part, arguments: Arguments) -> None:
    part.record_access("list", [argument for argument in arguments if argument.several and argument.glob])


def _printf(part: Part, arguments: Arguments) -> None:
    _prints(part, arguments)
    # -v and %n assign to a variable, and its name can hold a command.
    for first in [argument for argument in arguments if argument.text != "--"][:1]:
        if not first.known or first.text.startswith("-v") or re.search(r"%[^A-Za-z%]*[hjlLtz]*n", first.text):
            part.ask("may set a variable", first.raw)


def _test(part: Part, arguments: Arguments, arithmetic: bool = False) -> None:
    for index, argument in enumerate(arguments):
        before = arguments[index - 1].text if index else ""
        after = arguments[index + 1].text if index + 1 < len(arguments) else ""
        compared = arithmetic and {before, after} & {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
        if argument.text in ("-v", "-R") or (compared and not re.fullmatch(r"\d+|\$[?#]", argument.raw)):
            part.ask("evaluates text as code", argument.raw)
        elif re.fullmatch(r"-[a-hkprsuwxGLNOS]", before) or {before, after} & {"-nt", "-ot", "-ef"}:
            part.record_access("list", [argument])
        if not argument.known and not arithmetic and argument.text != "$?":
            one_word = re.fullmatch(r'"[^"@]*"', argument.raw)
            if not (one_word and len(arguments) <= 4 and (before in ("-z", "-n") or after in ("=", "==", "!="))):
                ask_for_unknown(part, [argument])  # it could turn out to be -v


def _jq(part: Part, arguments: Arguments) -> None:
    ask_for_unknown(part, arguments)
    ask_for_flags(part, arguments, "-f --from-file -L --library-path --run-tests", "runs a program from a file")
    for argument in arguments:
        if re.search(r"(?<![\w.])(?:env|import|include|modulemeta)\b|(?<![\w.])ENV\b", argument.text):
            part.ask("may read the environment or other files", argument.raw, changes=False)
    operands = read_options(arguments, "").operands
    # `..` and `.env` are filters here, but after an option with a value the first operand need not be the filter.
    named = any(re.match(r"--(?:raw|slurp|arg)file|-[^-]*[^-A-Za-z]|-$", argument.text) for argument in arguments)
    part.record_access("read", operands if named or any(first.several for first in operands[:1]) else operands[1:])


def _printenv(part: Part, arguments: Arguments) -> None:
    if not arguments or any(not name.text.isidentifier() or secret_variable(name.text) for name in arguments):
        part.ask("shows the environment, which may hold secrets", changes=False)


def secret_variable(name: str) -> bool:
    if name.islower() and name not in os.environ:
        return False  # the script's own, such as the `key` of a loop
    return bool(re.search(r"KEY|TOKEN|SECRET|PASS|CRED|AUTH|DSN|_UR[LI]|PROXY", name.upper()))


_PS = r"(?!.*environ|(?=.*-e).*\b[afjuw]*x)"  # beside x, ps takes -e to mean the environment
_PS += r"(?:(?:-e?[oO] [\w,=%]+|-[pu] [\w,]+|-[AefFHlw]+|-?[afjuwx]+|--sort[= ][-+\w%,]+|--forest|\d+) )*"
_SET = r"(?:(?:[-+][eux]*o (?:pipefail|errexit|nounset|xtrace)|[-+][eux]+) )+"

READERS: dict[str, Program] = {
    **dict.fromkeys(_OPEN_NO_FILE.split(), _prints),
    **dict.fromkeys(_SHOW_CONTENT.split(), _reader),
    **dict.fromkeys(_SHOW_NAMES.split(), partial(_reader, kind="list")),
    **dict.fromkeys(
        ("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "cksum"), partial(_reader, indirect="-c --check")
    ),
    "wait": partial(_only, allowed=r"(?:(?:\d+|\$!) )*", reason="may set a variable"),
    "cut": partial(_reader, delimiter="-d"),
    "paste": partial(_reader, delimiter="-d"),
    "join": partial(_reader, delimiter="-t"),
    "column": partial(_reader, delimiter="-s"),
    "base64": partial(_reader, writes="-o --output"),
    "strings": lambda part, arguments: _reader(
        part, [argument._replace(known=argument.known and argument.text[:1] != "@") for argument in arguments]
    ),
    "file": partial(_reader, writes="-C --compile -z -Z --uncompress", indirect="-f --files-from -m --magic-file"),
    "wc": partial(_reader, kind="list", indirect="--files0-from"),
    "ls": partial(_lister, follows="-L --dereference"),
    "du": partial(_lister, follows="-L --dereference", indirect="--files0-from"),
    "tree": partial(_lister, follows="-l", writes="-o -R", indirect="--fromfile --fromtabfile --hintro --houtro"),
    "sort": _sort,
    "uniq": partial(_second_is_output, valued="-f -s -w"),
    "xxd": _xxd,
    "diff": _diff,
    "date": _date,
    "hostname": partial(_only, allowed=r"(?:-[sfiI] )*", reason="sets the host's name"),
    "ps": partial(_only, allowed=_PS, reason="may show other programs' environments", changes=False),
    "set": partial(_only, allowed=_SET, reason="changes how the shell behaves"),
    "printf": _printf,
    "printenv": _printenv,
    "test": _test,
    "[": _test,
    "[[": partial(_test, arithmetic=True),
    "jq": _jq,
}
