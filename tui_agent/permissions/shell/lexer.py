"""Splits one simple command into words and redirects.

tree-sitter finds the structure, but its words are not always bash's: it splits at an escaped line break, and misses
substitutions in here-documents. So words are read here, and whatever is not understood raises UnsupportedSyntaxError.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from tui_agent.permissions.shell.nodes import Node, Piece, Redirect, Simple, UnsupportedSyntaxError, Word
from tui_agent.system.regex import regex

REPOSITORY = "the top of the repository"  # stands in as the name of a variable

_BLANKS = regex(r"(?:[ \t]|\\\n)*")
_TEST_BLANKS = regex(r"(?:[ \t()<>]|&&|\|\|?|\\\n)*")
_OPERATOR = regex(r"&>>?|[0-9]*(?:<<<|<<-?|<>|<&|>&|>>|>\||[<>](?!\())")
_BARE = regex(r"[^ \t\n;&|()<>'\"\\$`]+")
_IN_QUOTES = regex(r'[^"\\$`]+')
_VARIABLE = regex(r"\$(?:([A-Za-z_]\w*|[0-9?$!#@*-])|\{([A-Za-z_]\w*)\})", re.ASCII)
# Only forms that evaluate nothing: an index, an offset, `!` and `@P` can all run a command held in a variable.
_ALTERED = regex(r"\$\{#?([A-Za-z_]\w*)(?:\[[0-9@]+\])?(?:(?:[%#/^,]|:?[-+])[^$`\\'\"{}<>()\n]*)?\}", re.ASCII)
_SUM = regex(r"\$\(\((?:[-0-9 +*/%]|\([-0-9 +*/%]*\))*\)\)")
_BACKTICKS = regex(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_ANSI = regex(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_ANSI_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'"}


class Lexer:
    def __init__(
        self,
        source: str,
        parse: Callable[[str], Node],
        substitutions: Mapping[int, Callable[[], tuple[Node, int]]],
    ) -> None:
        """`substitutions` gives, by where each `$(` or `<(` starts, its command and its end."""
        self._source, self._parse, self._substitutions = source, parse, substitutions
        self._at = self._end = 0
        self._pieces: list[Piece] = []
        self._commands: list[Node] = []

    def simple(self, start: int, end: int, heredoc: Word | None = None, in_test: bool = False) -> Simple:
        self._at, self._end = start, end
        words, redirects = [], []
        while self._take(_TEST_BLANKS if in_test else _BLANKS) and self._at < end:
            operator = self._take(_OPERATOR)
            self._take(_BLANKS)
            word = self._word()
            if not operator:
                words.append(word)
                continue
            if operator[0].lstrip("0123456789") in ("<<", "<<-"):
                if heredoc is None:
                    raise UnsupportedSyntaxError
                word, heredoc = heredoc, None
            redirects.append(Redirect(operator[0], word))
        if heredoc or (in_test and ("<(" in self._source[start:end] or ">(" in self._source[start:end])):
            raise UnsupportedSyntaxError
        return Simple(tuple(words), tuple(redirects))

    def heredoc(self, start: int, end: int) -> Word:
        """The body of a here-document whose delimiter is not quoted."""
        self._at, self._end, self._pieces, self._commands = start, end, [], []
        while self._quoted_text():
            self._pieces.append(Piece("quoted", '"'))
        return Word(self._source[start:end], tuple(self._pieces), tuple(self._commands))

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self._source, self._at, self._end)
        if found:
            self._at = found.end()
        return found

    def _peek(self, length: int = 1) -> str:
        return self._source[self._at : min(self._at + length, self._end)]

    def _word(self) -> Word:
        start, self._pieces, self._commands = self._at, [], []
        while character := self._peek():
            if bare := self._take(_BARE):
                self._pieces.append(Piece("bare", bare[0]))
            elif character == "'":
                close = self._source.find("'", self._at + 1, self._end)
                if close < 0:
                    raise UnsupportedSyntaxError
                self._pieces.append(Piece("quoted", self._source[self._at + 1 : close]))
                self._at = close + 1
            elif character == '"':
                self._at += 1
                self._pieces.append(Piece("quoted"))
                if not self._quoted_text():
                    raise UnsupportedSyntaxError
            elif character == "\\":
                self._escape()
            elif character in "$`":
                self._expansion(quoted=False)
            elif self._peek(2) in ("<(", ">("):
                self._substitution()
                self._pieces.append(Piece("pipe"))
            else:
                break
        raw = self._source[start : self._at]
        bare_text = "".join(piece.text for piece in self._pieces if piece.kind == "bare")
        if not raw or raw[0] == "#" or (raw[0] == "{" and self._peek() in ("<", ">")):
            raise UnsupportedSyntaxError
        if re.search(r",|\.\.", bare_text.partition("{")[2]) and (
            "$" in bare_text or any(piece.kind == "variable" for piece in self._pieces)
        ):
            raise UnsupportedSyntaxError  # braces expand first, and can so build a new expansion
        return Word(raw, tuple(self._pieces), tuple(self._commands))

    def _escape(self) -> None:
        escaped = self._peek(2)[1:]
        if not escaped:
            raise UnsupportedSyntaxError
        if escaped != "\n":
            self._pieces.append(Piece("quoted", escaped))
        elif self._source[self._at + 2 : self._at + 3] not in " \t":
            raise UnsupportedSyntaxError  # the two halves of a joined word can make a name, a keyword or an operator
        self._at += 2

    def _quoted_text(self) -> bool:
        """Reads up to and past a double quote; false if the text ends first."""
        while character := self._peek():
            if text := self._take(_IN_QUOTES):
                self._pieces.append(Piece("quoted", text[0]))
            elif character == '"':
                self._at += 1
                return True
            elif character != "\\":
                self._expansion(quoted=True)
            elif self._peek(2)[1:] in ("$", "`", '"', "\\", "\n"):
                self._escape()
            else:
                self._pieces.append(Piece("quoted", "\\"))
                self._at += 1
        return False

    def _expansion(self, quoted: bool) -> None:
        start = self._at
        if variable := self._take(_VARIABLE):
            piece = Piece("quoted variable" if quoted else "variable", variable[1] or variable[2])
        elif altered := self._take(_ALTERED):
            piece = Piece("unknown", altered[1])
        elif self._take(_SUM):
            piece = Piece("unknown")
        elif backticks := self._take(_BACKTICKS):
            if '\\"' in backticks[1] or "\\\n" in backticks[1]:
                raise UnsupportedSyntaxError
            self._commands.append(self._parse(re.sub(r"\\([$`\\])", r"\1", backticks[1])))
            piece = self._output(start, quoted)
        elif self._peek(2) == "$(" and self._peek(3) != "$((":
            self._substitution()
            piece = self._output(start, quoted)
        elif not quoted and (ansi := self._take(_ANSI)):
            plain = all(letter in _ANSI_ESCAPES for letter in re.findall(r"(?s)\\(.)", ansi[1]))
            text = re.sub(r"(?s)\\(.)", lambda found: _ANSI_ESCAPES.get(found[1], ""), ansi[1])
            piece = Piece("quoted", text) if plain else Piece("unknown")
        elif self._peek(3).startswith(("`", "$(", "${", "$[", "$\\\n", *(() if quoted else ("$'", '$"')))):
            raise UnsupportedSyntaxError
        else:
            piece = Piece("quoted" if quoted else "bare", "$")
            self._at += 1
        self._pieces.append(piece)

    def _output(self, start: int, quoted: bool) -> Piece:
        if self._source[start : self._at] in ("$(pwd)", "`pwd`"):
            return Piece("quoted variable" if quoted else "variable", "PWD")
        if self._source[start : self._at] == "$(git rev-parse --show-toplevel)":
            return Piece("quoted variable" if quoted else "variable", REPOSITORY)
        return Piece("unknown")

    def _substitution(self) -> None:
        if self._at not in self._substitutions:
            raise UnsupportedSyntaxError
        command, self._at = self._substitutions[self._at]()
        if self._at > self._end:
            raise UnsupportedSyntaxError
        self._commands.append(command)
