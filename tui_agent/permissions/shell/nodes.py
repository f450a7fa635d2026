"""The shape of a command, reduced to what matters for judging it."""

from __future__ import annotations

from typing import Literal, NamedTuple


class UnsupportedSyntaxError(Exception):
    """Bash might read this differently from us, or it is beyond a limit."""


class Piece(NamedTuple):
    kind: Literal["bare", "quoted", "variable", "quoted variable", "unknown", "pipe"]
    text: str = ""


class Word(NamedTuple):
    raw: str
    pieces: tuple[Piece, ...]
    commands: tuple[Node, ...] = ()  # of its substitutions


class Redirect(NamedTuple):
    operator: str  # with its descriptor: "2>"
    target: Word  # for a here-document, its body


class Simple(NamedTuple):
    words: tuple[Word, ...]
    redirects: tuple[Redirect, ...] = ()


class Group(NamedTuple):
    """The children of "branches" may each run or not; "subshell" runs them in a shell of their own."""

    kind: Literal["sequence", "and", "branches", "pipeline", "subshell", "loop"]
    children: tuple[Node, ...]
    redirects: tuple[Redirect, ...] = ()


class ForEach(NamedTuple):
    name: str
    values: tuple[Word, ...]
    body: Node


class Unparsed(NamedTuple):
    text: str


Node = Simple | Group | ForEach | Unparsed
