"""Highlighted code."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import Block
from tui_agent.frontends.tui.render.lines import Line, gap, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.regex import regex
from tui_agent.system.text import plain

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_ROLES = {
    "Comment": "muted",
    "Keyword.Constant": "warn",
    "Keyword": "violet",
    "Operator.Word": "violet",
    "Literal.String": "good",
    "Literal": "warn",
    "Name.Function": "accent",
    "Name.Class": "accent",
    "Name.Tag": "accent",
    "Name.Decorator": "warn",
    "Name.Builtin": "teal",
    "Name.Variable": "teal",
    "Generic.Inserted": "good",
    "Generic.Deleted": "bad",
    "Generic.Heading": "accent",
    "Generic.Subheading": "teal",
}
_LONGEST_HIGHLIGHTED = 500  # characters in a line: some lexers take quadratic time
_SPANS_LINES = regex(r"\"\"\"|'''|/\*|<[<!a-z]|`|\\$", re.M)  # may open what a line on its own cannot show


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    """`language` is a name such as "python", or a file's name after a slash."""
    from pygments import lexers
    from pygments.util import ClassNotFound

    try:
        if not language.startswith("/"):
            return lexers.get_lexer_by_name(language) if language else None
        return _lexer(language.rpartition(".")[2].rpartition("/")[2]) or lexers.get_lexer_for_filename(language)
    except ClassNotFound:
        return None


@lru_cache(maxsize=256)
def _role(token: tuple[str, ...]) -> str:
    name = ".".join(token)
    return next((role for prefix, role in _ROLES.items() if name.startswith(prefix)), "text")


def highlight(code: str, language: str) -> list[Segment]:
    lexer = _lexer(language)
    if lexer is None or max(map(len, code.split("\n"))) > _LONGEST_HIGHLIGHTED:
        return [Segment(code)]
    runs: list[tuple[str, list[str]]] = []
    for _, token, text in lexer.get_tokens_unprocessed(code + "\n"):
        role = _role(token)
        if not runs or (runs[-1][0] != role and not text.isspace()):
            runs.append((role, []))
        runs[-1][1].append(text)
    texts = ["".join(parts) for _, parts in runs]
    if "".join(texts) != code + "\n":  # what is shown must be what was written, whatever the lexer makes of it
        return [Segment(code)]
    texts[-1] = texts[-1][:-1]
    return [Segment(text, getattr(palette, role)) for text, (role, _) in zip(texts, runs, strict=True)]


class Code(Block):
    """A stretch of a code block. While it still grows, each line is highlighted on its own, once it is whole."""

    def __init__(self, language: str, indent: int = 2, gap: bool = False) -> None:
        self.rows: list[str] = []
        self.growing = True
        self.partial = ""
        self.language = language
        self.indent = indent
        self._gap = gap
        self._drawn: list[list[Line]] = []
        self._drawn_for = (0, 0)

    def lines(self, width: int) -> list[Line]:
        if not self.growing and (not self._drawn or _SPANS_LINES.search(self.source())):
            self._drawn = []
            return gap(self._gap) + (self._draw("\n".join(self.rows), width) if self.rows else [])
        if self._drawn_for != (width, palette.generation):
            self._drawn, self._drawn_for = [], (width, palette.generation)
        self._drawn += [self._draw(row, width) for row in self.rows[len(self._drawn) :]]
        last = self._draw(self.partial, width, whole=False) if self.partial else []
        lines = gap(self._gap) + [line for lines in self._drawn for line in lines] + last
        if not self.growing:
            self._drawn = []  # the viewport keeps them from here on
        return lines

    def _draw(self, code: str, width: int, whole: bool = True) -> list[Line]:
        gutter, wrapped = ([Segment(f"{' ' * self.indent}{mark} ", palette.rule)] for mark in "│↪")
        segments = highlight(plain(code).expandtabs(4), self.language if whole else "")
        return wrap(segments, width, gutter, at_spaces=False, wrapped=wrapped)

    def source(self) -> str:
        return "\n".join([*self.rows, self.partial])
