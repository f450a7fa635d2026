"""grep, rg, fd and find: which files they reach, and the options that make them more than readers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tui_agent.permissions.effects import Argument, Part, Scan, literal
from tui_agent.permissions.programs.options import Options, ask_for_flags, ask_for_unknown, flagged, read_options
from tui_agent.system.regex import regex

_GREP_FILES = "-f --file --exclude-from"
_GREP_VALUED = (
    f"{_GREP_FILES} -e -m -A -B -C -d -D -X --regexp --max-count --after-context --before-context --context --label "
    "--directories --devices --binary-files --include --exclude --exclude-dir --include-dir --group-separator"
)
_RG_FILES = "-f --file --ignore-file"
_RG_VALUED = (
    f"{_RG_FILES} -e -m -A -B -C -d -E -g -j -M -r -t -T --regexp --max-count --after-context --before-context "
    "--context --max-depth --maxdepth --encoding --glob --iglob --threads --max-columns --replace --type --type-not "
    "--type-add --type-clear --color --colors --sort --sortr --engine --max-filesize --pre --pre-glob --hostname-bin "
    "--context-separator --path-separator --field-context-separator --field-match-separator --hyperlink-format "
    "--dfa-size-limit --regex-size-limit --generate"
)
_RG_WIDENS = regex(r"-[u.]|--(?:unrestricted|hidden|ignore-file|type-add|no-ignore.*)")
# With only these options, the output is file names and nothing else.
_KEEP_A_LIST = {
    *("-l", "-r", "-i", "-w", "-e", "-E", "-F", "-g", "-t", "-0", "-Z"),
    *("--files", "--files-with-matches", "--include", "--exclude", "--exclude-dir", "--glob", "--type", "--null"),
}
_FIND_VALUED = regex(
    r"-(?:i?name|i?path|i?wholename|i?regex|i?lname|regextype|x?type|m(?:ax|in)depth|size|perm|user|group|[ug]id|"
    r"[acm](?:time|min)|links|inum|fstype|used|newer[acmB]t|printf)"
)
_FIND_PLAIN = regex(
    r"[(),!]|-(?:not|o|or|a|and|print0?|ls|prune|quit|empty|depth|xdev|mount|daystart|true|false|readable|writable|"
    r"executable|nouser|nogroup|noleaf|follow)"
)


def _searched(part: Part, arguments: Sequence[Argument], options: Options, has_pattern: bool) -> list[Argument]:
    ask_for_unknown(part, arguments)
    if not options.certain or (not has_pattern and any(first.several for first in options.operands[:1])):
        part.ask("has options that are unclear", *(argument.raw for argument in arguments), changes=False)
    return options.operands if has_pattern else options.operands[1:]


def _globs(values: Sequence[Argument]) -> tuple[str, ...]:
    """Globs for names, widened to everything where programs differ in what they mean."""
    return tuple("*" if re.search(r"[\[\\{/]|^$", value.text) else value.text for value in values)


def _narrow_globs(values: Sequence[Argument]) -> tuple[str, ...]:
    return tuple(value.text for value in values if not re.search(r"[\[\\{/]", value.text))


def grep(part: Part, arguments: Sequence[Argument]) -> None:
    options = read_options(arguments, _GREP_VALUED, plain="--binary")
    paths = _searched(part, arguments, options, bool(options.values("-e --regexp -f --file")))
    part.record_access("read", options.values(_GREP_FILES))
    if not options.has("-r -R -d --recursive --dereference-recursive --directories"):
        part.record_access("read", paths)
        return
    order = [name for name, _ in options.given if name in ("--include", "--exclude", "--exclude-from")]
    follows = options.has("-R -S --dereference-recursive")
    scan = Scan(
        include=_globs(options.values("--include")) if order[:1] == ["--include"] else (),
        exclude=() if "--include" in order else _narrow_globs(options.values("--exclude")),
        skip_folders=_narrow_globs(options.values("--exclude-dir")),
        file_links=follows,
        folder_links=follows,
    )
    _search(part, options, paths or [literal(".")], scan)


def rg(part: Part, arguments: Sequence[Argument], piped: bool) -> None:
    options = read_options(arguments, _RG_VALUED, plain="--ignore")
    ask_for_flags(part, arguments, "--pre --hostname-bin", "runs another program")
    if any(name in ("-z", "--search-zip") for name, _ in options.given):
        part.ask("runs another program (-z)", *(each.raw for each in flagged(arguments, "-z --search-zip", _RG_VALUED)))
    modes = [name for name, _ in options.given if re.match(r"-[cl]$|--(?:files|count|json|no-json)", name)]
    names_only = modes == ["--files"]
    paths = _searched(part, arguments, options, names_only or bool(options.values("-e --regexp -f --file")))
    part.record_access("read", options.values(_RG_FILES))
    globs = [
        literal(glob.text.rpartition("/")[2]) for glob in options.values("-g --glob --iglob") if glob.text[:1] != "!"
    ]
    types = {value.text for value in options.values("-t --type")}
    # rg takes no shortened options, so --type is not --type-add.
    hidden = bool(types & {"sh", "all"}) or any(_RG_WIDENS.fullmatch(name) for name, _ in options.given)
    follows = options.has("-L --follow")
    scan = Scan(
        include=("*",)
        if any("/" in glob.text for glob in options.values("-g --glob") if glob.text[:1] != "!")
        else _globs(globs),
        hidden=hidden,
        ignored=hidden,
        file_links=follows,
        folder_links=follows,
    )
    if names_only:
        part.record_access("list", paths, scan if follows else None)
        if all(name in _KEEP_A_LIST for name, _ in options.given):
            part.lists = _listing(paths or [literal(".")], scan)
    elif paths or not piped or options.values("-f --file"):
        _search(part, options, paths or [literal(".")], scan)


def _search(part: Part, options: Options, roots: list[Argument], scan: Scan) -> None:
    part.record_access("read", roots, scan)
    if options.has("-l --files-with-matches") and all(name in _KEEP_A_LIST for name, _ in options.given):
        part.lists = _listing(roots, scan)


def _listing(roots: Sequence[Argument], scan: Scan) -> list[Argument]:
    if not all(root.known and not root.scan and re.fullmatch(r"[\w./][\w./-]*", root.text) for root in roots):
        return []
    return [root._replace(several=True, scan=scan._replace(file_links=True)) for root in roots]


def fd(part: Part, arguments: Sequence[Argument]) -> None:
    ask_for_unknown(part, arguments)
    valued = "-e -t -d -E -S --extension --type --max-depth --exclude --size"
    ask_for_flags(part, arguments, "-x -X --exec --exec-batch", "runs another program", valued)
    options = read_options(arguments, valued)
    roots = options.operands + [value for name, value in options.given if value and name not in valued.split()]
    part.record_access("list", roots, Scan(folder_links=True) if options.has("-L --follow") else None)


def find(part: Part, arguments: Sequence[Argument]) -> tuple[list[list[Argument]], list[Argument]]:
    """Returns the commands that it runs, and the folders of which it acts on every file."""
    ask_for_unknown(part, arguments)
    rest = list(arguments)
    follows = any(argument.text in ("-L", "-follow") for argument in rest)
    while rest and rest[0].text in ("-H", "-L", "-P", "-E"):
        rest.pop(0)
    count = next((i for i, item in enumerate(rest) if item.text.startswith("-") or item.text in ("(", "!")), len(rest))
    roots, expression = rest[:count] or [literal(".")], iter(rest[count:])
    branches = any(argument.text in ("-o", "-or", ",", "(") for argument in rest)
    scan = Scan(folder_links=follows)
    commands: list[list[Argument]] = []
    selective = prints_more = wipes = False
    previous = ""
    for argument in expression:
        text = argument.text
        if text in ("-exec", "-execdir", "-ok", "-okdir"):
            command = _find_command(expression, _listing(roots, scan) if text == "-exec" else [])
            commands.append(command)
            wipes |= not (selective or text.startswith("-ok")) and any(
                first.text.rpartition("/")[2] == "rm" for first in command[:1]
            )
            if text != "-exec":
                part.ask(f"runs another program ({text})", argument.raw)
        elif _FIND_VALUED.fullmatch(text):
            value = next(expression, literal(""))
            if value.several:
                part.ask("has an unquoted pattern that the shell expands", value.raw)
            if text in ("-name", "-iname") and not branches and not prints_more and previous not in ("!", "-not"):
                scan = scan._replace(include=_globs([value]))
            selective |= not re.fullmatch(r"-(?:type|m..depth)", text) and value.text != "*"
            selective |= text == "-type" and value.text not in ("f", "d")
        elif text in ("-newer", "-anewer", "-cnewer", "-samefile"):
            part.record_access("list", [next(expression, literal(""))])
            selective = True
        elif text == "-delete":
            part.ask("deletes files (-delete)", argument.raw, warning="Deletes every file that it finds.")
            part.record_access("write", roots)
            wipes |= not selective
        elif not _FIND_PLAIN.fullmatch(text):
            part.ask(f"has an option that may write ({text[:30]})", argument.raw)
        selective |= text == "-empty"
        prints_more |= text in ("-print", "-print0")
        previous = text
    part.record_access("list", roots, Scan(folder_links=True) if follows else None)
    if not commands and not any(argument.text in ("-printf", "-ls") for argument in rest):
        part.lists = _listing(roots, scan)
    return commands, roots if wipes else []


def _find_command(expression: Iterator[Argument], files: list[Argument]) -> list[Argument]:
    command: list[Argument] = []
    previous = ""
    for argument in expression:
        if argument.text == ";" or (argument.text == "+" and previous == "{}"):
            break
        previous = argument.text
        command += fill_in(argument, "{}", files)
    return command


def fill_in(argument: Argument, placeholder: str, files: list[Argument]) -> list[Argument]:
    """What an argument becomes where find or xargs puts file names for `placeholder`."""
    if placeholder not in argument.text:
        return [argument]
    if argument.text == placeholder and files:
        return files * 2  # there can be many, and some programs write to their second
    return [argument._replace(known=False)]
