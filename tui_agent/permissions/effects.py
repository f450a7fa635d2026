"""What one part of a command would do. Programs fill this in, and the policy checks it against the rules."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

EXACT_COMMAND = "\0"  # a word that no rule can spell out, so only a rule for the exact command resolves its concern
_HARMLESS_TO_WRITE = ("/dev/null", "/dev/stdout", "/dev/stderr")
_HARMLESS_TO_READ = ("/dev/null", "/dev/stdin", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/fd/63", "-", "")


class Scan(NamedTuple):
    """Which files under a folder a recursive program reaches."""

    include: tuple[str, ...] = ()  # globs for names; these win over `hidden` and `ignored`
    exclude: tuple[str, ...] = ()
    skip_folders: tuple[str, ...] = ()
    hidden: bool = True
    ignored: bool = True
    file_links: bool = False
    folder_links: bool = False
    as_words: bool = False  # the names pass through xargs, which splits and unquotes them


class Argument(NamedTuple):
    text: str
    raw: str  # as typed
    known: bool = True
    glob: str = ""  # the glob that it came from
    several: bool = False  # one of a list of files, whose order and length are not certain
    scan: Scan | None = None  # stands for the files under `text`, as `{}` does in find


class Concern(NamedTuple):
    """A reason to ask. A rule with a wildcard resolves it only if the rule spells out each of `words`."""

    reason: str
    words: tuple[str, ...] = ()
    changes: bool = True
    warning: str = ""
    always: bool = False  # no rule resolves it
    unconfined: bool = False  # the sandbox does not stop it
    secret: bool = False  # it would show or change one
    only_writes: bool = False  # it could not show a file
    edits: tuple[str, ...] = ()  # all the paths that it changes, if they are known


class Access(NamedTuple):
    path: str  # absolute, with links as they were named
    word: str
    kind: str  # "write", "read", "list" (names and sizes), "show" (by git) or "mention" (by a program we do not know)
    scan: Scan | None = None
    is_harmless: bool = False  # it is known to hold no secret, whatever its name


class Part(Struct):
    """One simple command, with its wrappers and redirects."""

    folders: tuple[str | None, ...]  # where it may run, the likeliest last; None is a folder that is not known
    outer: Part | None = None  # the `sh -c` or the like that holds it
    spellings: list[str] = field(default_factory=list)  # what allow rules match; the first is as typed
    deny_spellings: list[str] = field(default_factory=list)  # what deny and ask rules match besides
    prefix: str = ""  # the narrow start of it that may be granted
    server: str = ""  # a grant for all that it does, such as "curl localhost:3000"
    self_contained: bool = True  # its text alone says what it does, so an exact rule for it means something
    concerns: list[Concern] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    refusal: str = ""
    lists: list[Argument] = field(default_factory=list)  # the files whose names are its whole output
    is_plain_git: bool = False  # a git command that starts no other program, and whose output is judged
    uses_work_tree: bool = False  # a git command, which would take a hidden file for a changed one
    git_changes: list[str] = field(default_factory=list)  # the line's changing subcommands so far; its parts share it
    prints_after_change: bool = False  # so the files that git would print are only a guess

    def ask(self, reason: str, *words: str, changes: bool = True, warning: str = "", only_writes: bool = False) -> None:
        self.concerns.append(Concern(reason, words, changes, warning, only_writes=only_writes))

    def ask_to_edit(self, reason: str, *words: str, edits: tuple[str, ...]) -> None:
        self.concerns.append(Concern(reason, words, only_writes=True, edits=edits))

    def record_access(self, kind: str, arguments: Iterable[Argument], scan: Scan | None = None) -> None:
        """Records that the part reads, writes, lists or mentions the paths in `arguments`."""
        for argument in arguments:
            if argument.text in (_HARMLESS_TO_WRITE if kind == "write" else _HARMLESS_TO_READ):
                continue
            reach = scan._replace(file_links=True, folder_links=True) if scan and argument.scan else scan
            for folder in ("/",) if argument.text.startswith("/") else self.folders:
                if argument.known and folder is not None:
                    path = os.path.join(folder, argument.text)
                    self.accesses.append(Access(path, argument.raw, kind, argument.scan or reach))
                    if scan and argument.scan:
                        self.accesses.append(Access(path, argument.raw, kind, reach))
                elif kind != "mention":
                    self.ask("names a path that is only known when it runs", argument.raw, changes=kind == "write")


def literal(text: str, source: Argument | None = None) -> Argument:
    """An argument that is implied, or that is a piece of `source`."""
    return source._replace(text=text) if source else Argument(text, text)


def harmless_output(argument: Argument) -> bool:
    return argument.text in _HARMLESS_TO_WRITE
