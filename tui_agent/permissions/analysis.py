"""Follows a command from part to part, keeping track of the folder and the variables."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tui_agent.permissions.effects import EXACT_COMMAND, Argument, Part, Scan, harmless_output, literal
from tui_agent.permissions.files import MAX_SCANNED_FILES, Budget, ProjectPaths, repository, resolve
from tui_agent.permissions.invocation import ASSIGNMENT, Input, Invocation
from tui_agent.permissions.programs.options import read_options
from tui_agent.permissions.programs.readers import secret_variable
from tui_agent.permissions.programs.writers import refuse_devices
from tui_agent.permissions.shell.expansion import PIPE, expand, value
from tui_agent.permissions.shell.lexer import REPOSITORY
from tui_agent.permissions.shell.nodes import (
    ForEach,
    Group,
    Node,
    Redirect,
    Simple,
    Unparsed,
    UnsupportedSyntaxError,
    Word,
)
from tui_agent.permissions.shell.parser import parse
from tui_agent.permissions.shell.recovery import MAX_RECOVERED_CHARACTERS, guess_commands
from tui_agent.system.regex import regex

MAX_WORDS = 5000  # in all parts, after expansion, with loops unrolled
MAX_LOOP_VALUES = 200
MAX_FOLDERS = 8
MAX_SCRIPT_DEPTH = 4

Folders = tuple[str | None, ...]

# With few exceptions, names that matter to bash or to programs are in capitals. Scripts often use the capitals here.
_OWN_VARIABLE = regex(r"(?!npm_|.*_proxy$|histchars|auto_resume)[a-z][a-z0-9_]*|[A-Z]|(?:FILE|DIR|NAME|SRC|OUT)S?")
# These only drop or reorder lines, so a list of files stays one.
_KEEPS_LINES = regex(
    r"""sort(?: -[ru])?|(?:head|tail)(?: -(?:n ?)?\d+)?|grep(?: -[viE]+)* (?:\w[\w./]*|'[^'-][^']*')"""
)


def analyse(command: str, places: ProjectPaths, folder: str = "") -> list[Part]:
    """`folder` is where it starts, if not at the project's top."""
    walk = _Analyzer(places, MAX_WORDS, folder)
    try:
        walk.run(parse(command), None)
    except UnsupportedSyntaxError:
        guess = _Analyzer(places, 2 * MAX_RECOVERED_CHARACTERS, folder)
        with suppress(UnsupportedSyntaxError):
            guess.run(Unparsed(command), None)
        return walk.parts + guess.parts
    return walk.parts


class _Analyzer:
    def __init__(self, places: ProjectPaths, words: int, folder: str) -> None:
        self.parts: list[Part] = []
        self._places = places
        self._folders: Folders = (places.project,)
        # Each value is boxed anew, so that an assignment shows even if it repeats the value.
        self._variables: dict[str, list[str | None]] = {"HOME": [places.home]}
        self._outer: Part | None = None
        self._depth = 0
        self._git_changes: list[str] = []
        self._words, self._files = Budget(words), Budget(MAX_SCANNED_FILES)
        if folder:
            self._folders = self._change_folder(self._part(f"cd {shlex.quote(folder)}"), [literal(folder)])

    def run(self, node: Node, stdin: Input | None) -> Folders:
        """Returns the folders that the shell may be in if `node` succeeded."""
        self._spend(1)
        if isinstance(node, Simple):
            return self._simple(node, stdin)
        stdin = stdin and Input()
        if isinstance(node, Unparsed):
            self._unparsed(node.text)
        elif isinstance(node, ForEach):
            self._for_each(node, stdin)
        else:
            self._group(node, stdin)
        return self._folders

    def _spend(self, amount: int) -> None:
        if not self._words.spend(amount):
            raise UnsupportedSyntaxError

    def _part(self, text: str = "") -> Part:
        self.parts.append(Part(self._folders, self._outer, [text] if text else [], git_changes=self._git_changes))
        return self.parts[-1]

    def _add_folders(self, folders: Folders) -> None:
        merged = (*(folder for folder in self._folders if folder not in folders), *folders)
        self._folders = merged if len(merged) <= MAX_FOLDERS else (None, merged[-1])

    @contextmanager
    def _conditional(self) -> Iterator[None]:
        """For code that may not run: what it assigns is unknown afterwards."""
        before = dict(self._variables)
        yield
        self._variables = {name: box if before.get(name) is box else [None] for name, box in self._variables.items()}

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        before = self._folders, dict(self._variables)
        yield
        self._folders, self._variables = before

    def _unparsed(self, text: str) -> None:
        part = self._part()
        part.self_contained = False
        part.ask("cannot be parsed with certainty", EXACT_COMMAND)
        for simple in guess_commands(text):
            self._spend(1)
            with suppress(UnsupportedSyntaxError):
                self._simple(simple, Input())

    def _group(self, group: Group, stdin: Input | None) -> None:
        if group.redirects:
            part = self._part()
            part.self_contained = False
            stdin = self._redirect(part, group.redirects, stdin)[0] and Input()
        if group.kind == "pipeline":
            self._pipeline(group.children, stdin)
        elif group.kind == "and":
            self._and(group.children, stdin)
        elif group.kind == "subshell":
            with self._subshell():
                self._group(Group("sequence", group.children), stdin)
        elif group.kind == "sequence":
            for child in group.children:
                self.run(child, stdin)
        else:
            self._branches(group, stdin)

    def _branches(self, group: Group, stdin: Input | None) -> None:
        folders, variables = self._folders, self._variables.copy()
        for child in group.children:
            with self._conditional():
                self.run(child, stdin)
        if group.kind == "loop" and (self._folders != folders or self._variables != variables):
            if self._folders != folders:
                self._add_folders((None,))
            self._branches(group._replace(kind="branches"), stdin)  # the next round starts from what this one left

    def _and(self, children: Sequence[Node], stdin: Input | None) -> None:
        succeeded = self.run(children[0], stdin)
        with self._conditional():
            for child in children[1:]:
                stopped, self._folders = self._folders, succeeded
                succeeded = self.run(child, stdin)
                reached, self._folders = self._folders, stopped
                self._add_folders(reached)

    def _pipeline(self, stages: Sequence[Node], stdin: Input | None) -> None:
        for stage in stages:
            first = len(self.parts)
            with self._subshell():
                self.run(stage, stdin)
            if isinstance(stage, Simple) and len(self.parts) == first + 1:
                stdin = self._output(stage, self.parts[-1], stdin)
            else:
                stdin = Input(piped=True)

    def _output(self, stage: Simple, part: Part, stdin: Input | None) -> Input:
        words = [value(word, self._lookup) or "" for word in stage.words]
        if words[:1] in (["echo"], ["printf"]):
            return Input(text=" ".join(word for word in words[1:] if word not in ("-n", "-e")), piped=True)
        if words == ["cat"] and stage.redirects:
            return Input(text=stage.redirects[0].target.raw, piped=True)
        quiet = all((each.operator, each.target.raw) == ("2>", "/dev/null") for each in stage.redirects)
        files = (
            stdin.files if stdin and _KEEPS_LINES.fullmatch(" ".join(word.raw for word in stage.words)) else part.lists
        )
        return Input(files if quiet else (), piped=True)

    def _for_each(self, loop: ForEach, stdin: Input | None) -> None:
        part = self._part()
        part.self_contained = False
        values = self._expand(part, loop.values)
        part.record_access("list", [each for each in values if each.several])
        known = all(each.known for each in values) and 0 < len(values) <= MAX_LOOP_VALUES
        folders = self._folders
        for text in [each.text for each in values] if known else [None, None]:
            with self._conditional():
                self._assign(part, loop.name, text)
                self.run(loop.body, stdin)
        if self._folders != folders and not known:
            part.ask("changes folder in a loop", EXACT_COMMAND)

    def _lookup(self, name: str) -> str | None:
        if name in ("PWD", REPOSITORY):
            folder = self._folders[0] if len(self._folders) == 1 else None
            return folder if name == "PWD" or folder is None else repository(folder)
        return self._variables.get(name, [None])[0]

    def _assign(self, part: Part, name: str, text: str | None) -> None:
        self._variables[name] = [text]
        if not _OWN_VARIABLE.fullmatch(name) or name in os.environ:
            part.ask(f"sets {name[:40]}")

    def _substitute(self, part: Part, word: Word) -> None:
        """Judges the commands inside a word, and the variables that it shows."""
        for command in word.commands:
            with self._subshell():
                self.run(command, Input())
        for kind, name in word.pieces:
            if kind not in ("bare", "quoted"):
                part.self_contained &= name in ("HOME", "PWD", "PATH", "?")
                if secret_variable(name) and name not in self._variables:
                    part.ask(f"uses ${name[:40]}, which may be a secret", word.raw, changes=False)

    def _expand(self, part: Part, words: Sequence[Word]) -> list[Argument]:
        arguments = []
        for word in words:
            self._substitute(part, word)
            found = [expand(word, self._lookup, folder, self._files) for folder in self._folders]
            matched = [each for each in found if any(argument.several for argument in each)] or found[-1:]
            unknown = [each for each in found if not all(argument.known for argument in each)]
            expanded = unknown[0] if unknown else [argument for each in matched for argument in each]
            self._spend(len(expanded) + len(word.raw) // 200)
            arguments += expanded
        return arguments

    def _redirect(self, part: Part, redirects: Sequence[Redirect], stdin: Input | None) -> tuple[Input | None, str]:
        """Returns the new stdin, and the text of the redirects that an exact rule must include."""
        text = ""
        for operator, word in redirects:
            kind = operator.lstrip("0123456789")
            if kind.startswith("<<"):
                self._substitute(part, word)
                stdin = Input(text=value(word, self._lookup) or word.raw)
                part.self_contained = False
                continue
            targets = self._expand(part, [word])
            if kind == ">&" and word.raw in ("1", "2", "-"):
                continue
            if kind == "<&" or (kind == "<" and operator not in ("<", "0<")):
                part.ask("rearranges file descriptors", operator, word.raw)  # /dev/stdout could then be any file
            elif kind == "<":
                stdin = Input()
                part.record_access("read", targets, Scan())
                if any(not target.known or target.text.startswith(("/dev/tcp", "/dev/udp")) for target in targets):
                    part.ask("may use the network", operator, word.raw)
            elif all(harmless_output(each) or (each.text == PIPE and word.commands) for each in targets):
                continue
            else:
                part.ask("writes a file", operator, word.raw, only_writes=True)
                part.record_access("write", targets)
                refuse_devices(part, targets)
            text += f" {operator} {word.raw}"
        return stdin, text

    def _simple(self, simple: Simple, stdin: Input | None) -> Folders:
        part = self._part(" ".join(word.raw for word in simple.words))
        count = next((i for i, word in enumerate(simple.words) if not ASSIGNMENT.match(word.raw)), len(simple.words))
        assignments, command = simple.words[:count], self._expand(part, simple.words[count:])
        exported = simple.words[1:] if simple.words[:1] and simple.words[0].raw == "export" else ()
        if exported and all(ASSIGNMENT.match(word.raw) for word in exported):
            self._export(part, exported)
            command = []
        settings = []
        for word in assignments:
            self._substitute(part, word)
            settings.append(literal(value(word, self._lookup) or word.raw)._replace(raw=word.raw))
            if not command:
                self._store(part, word)
        stdin, redirects = self._redirect(part, simple.redirects, stdin)
        invocation = Invocation(part, self._places, stdin, lambda text: self._script(part, text, stdin))
        name = command[0].text if command else ""
        if command:
            invocation.set_variables([each for each in settings if name != "read" or not each.raw.startswith("IFS=")])
        succeeded = self._folders
        if name in ("cd", "pushd"):
            succeeded = self._change_folder(part, command[1:])
        elif name == "read":
            self._read(part, command[1:])
        else:
            invocation.run(command)
        part.spellings = [(text + redirects).lstrip() for text in part.spellings or [""]]
        return succeeded

    def _store(self, part: Part, word: Word) -> None:
        name, _, _ = word.raw.partition("=")
        text = value(word, self._lookup)
        self._assign(part, name.rstrip("+"), None if text is None or name.endswith("+") else text.partition("=")[2])

    def _export(self, part: Part, words: Sequence[Word]) -> None:
        settings = [Argument(value(word, self._lookup) or word.raw, word.raw) for word in words]
        Invocation(part, self._places, None, lambda text: None).set_variables(settings)
        for word in words:
            self._store(Part(self._folders), word)

    def _read(self, part: Part, arguments: Sequence[Argument]) -> None:
        options = read_options(arguments, "-d -n -t", in_order=True)
        if any(name not in ("-r", "-d", "-n", "-t") for name, _ in options.given) or not all(
            argument.known and not argument.several for argument in arguments
        ):
            part.ask("may set any variable", *(argument.raw for argument in arguments))
        for name in options.operands:
            self._assign(part, name.text, None)

    def _change_folder(self, part: Part, arguments: Sequence[Argument]) -> Folders:
        target = arguments[-1] if arguments else Argument(self._places.home, "cd")
        part.record_access("list", [target])
        if not target.known or len(arguments) > 1 or target.text.startswith(("-", "+")):
            part.ask("changes to a folder that is not known", target.raw, changes=False)
            folders: Folders = (None,)
        else:
            starts = ("/",) if target.text.startswith("/") else self._folders
            # bash takes `link/..` as text, unless no such folder exists.
            logical = [start and os.path.normpath(os.path.join(start, target.text)) for start in starts]
            real = [start and resolve(os.path.join(start, target.text)) for start in starts]
            others = [path for path, usual in zip(real, logical, strict=True) if usual and path != resolve(usual)]
            folders = tuple(dict.fromkeys([*others, *logical]))
            part.record_access("list", [literal(folder, target) for folder in folders if folder])
        self._add_folders(folders)
        return folders

    def _script(self, outer: Part, text: str, stdin: Input | None) -> None:
        if self._depth >= MAX_SCRIPT_DEPTH:
            raise UnsupportedSyntaxError
        self._spend(len(text) // 100)
        before = self._outer
        self._outer, self._depth = outer, self._depth + 1
        try:
            with self._subshell():
                self._variables = {name: box if name == "HOME" else [None] for name, box in self._variables.items()}
                self.run(parse(text, self._depth * 8), stdin and Input())
        finally:
            self._outer, self._depth = before, self._depth - 1
