"""Highlighted code and diffs."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import LONGEST_LINE, Block
from tui_agent.frontends.tui.render.lines import Line, Segments, gap, wrap
from tui_agent.frontends.tui.render.palette import palette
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
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_SPANS_LINES = re.compile(r"\"\"\"|'''|/\*|<[<!a-z]|`|\\$", re.M)  # may open what a line on its own cannot show
_DIFF_ROWS = 60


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
        gutter = [Segment(" " * self.indent + "│ ", palette.rule)]
        return wrap(
            highlight(plain(code).expandtabs(4), self.language if whole else ""), width, gutter, at_spaces=False
        )

    def source(self) -> str:
        return "\n".join([*self.rows, self.partial])


class _Diff(Block):
    def __init__(
        self, rows: list[tuple[str, str, str]], language: str, sanitize: Callable[[str], str], margin: Segments
    ) -> None:
        self._rows = rows  # sign, line number, text
        self._language = language
        self._sanitize = sanitize
        self._margin = margin

    def lines(self, width: int) -> list[Line]:
        return [line for row in self._rows for line in self._draw(*row, width)]

    def _draw(self, sign: str, number: str, source: str, width: int) -> list[Line]:
        text = self._sanitize(source).expandtabs(4)
        if sign in ("file", "note"):
            return wrap([Segment(text, palette.bold if sign == "file" else palette.muted)], width, self._margin)
        fill, colour = {"+": (palette.added, palette.good), "-": (palette.removed, palette.bad)}.get(
            sign, (palette.text, palette.muted)
        )
        body = Segment.apply_style(highlight(text, self._language), fill)
        first = [*self._margin, Segment(f"{number:>4} {sign} ", colour + fill)]
        return wrap(body, width, first, [*self._margin, Segment(" " * len(first[-1].text), fill)], False, fill)

    def source(self) -> str:
        return "\n".join(row[2] for row in self._rows)


def diff_blocks(
    diff: str, sanitize: Callable[[str], str] = plain, margin: Segments = (), names: bool = True
) -> list[Block]:
    """A unified diff of one file or many, with line numbers. `names` puts each file's name above it."""
    blocks: list[Block] = []
    rows: list[tuple[str, str, str]] = []
    name, old, new, left, hunks = "", 0, 0, 0, 0
    headed = False  # git begins each file with a header, even one that has no hunk

    def cut() -> None:
        if rows:
            blocks.append(_Diff(rows.copy(), f"/{name}", sanitize, margin))
            rows.clear()

    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1]
        if left > 0 and sign in ("+", "-", " ", ""):
            old, new, left = old + (sign != "+"), new + (sign != "-"), left - (1 if sign in ("+", "-") else 2)
            for start in range(1, max(2, len(line)), LONGEST_LINE):
                number = str((old if sign == "-" else new) - 1) if start == 1 else ""
                rows.append((sign or " ", number, line[start : start + LONGEST_LINE]))
                if start > 1:
                    cut()
        elif hunk := _HUNK.match(line):
            old, new, left = int(hunk[1]), int(hunk[3]), int(hunk[2] or 1) + int(hunk[4] or 1)
            if hunks or (names and not headed):
                rows += [("note", "", "   ⋯")] if hunks else [("file", "", name)]
            hunks += 1
        elif line.startswith(("--- ", "+++ ")):
            cut()
            name, hunks = name if line[4:] == "/dev/null" else re.sub("^[ab]/", "", line[4:]), 0
        elif line.startswith("diff --git"):
            if blocks or rows:
                rows.append(("note", "", ""))
            both = line.removeprefix("diff --git ")  # the same name twice, as renames are not detected
            if names:
                rows.append(("file", "", re.sub('^("?)b/', r"\1", both[len(both) // 2 + 1 :])))
            headed = True
        elif not line.startswith("index "):
            rows.append(("note", "", line[:LONGEST_LINE]))
        if len(rows) >= _DIFF_ROWS:
            cut()
    cut()
    return blocks
