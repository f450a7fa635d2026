"""A guess at the commands in text that could not be parsed.

Such text never passes on the strength of this guess. It serves to find what is denied or refused in it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from tui_agent.permissions.shell.lexer import Lexer
from tui_agent.permissions.shell.nodes import Piece, Simple, Unparsed, UnsupportedSyntaxError, Word
from tui_agent.system.regex import regex

MAX_RECOVERED_CHARACTERS = 8000  # from the head and the tail

_TOKEN = regex(r"""(?:[^\s;&|()`'"\\]|'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.)++|[\n;&|()`]""", re.DOTALL)
_HEREDOC = regex(r"""(?<!<)<<-?[ \t]*(['"\\]?)([A-Za-z_]\w*)""")
_SUBSTITUTION = regex(r"\$\(|`")


def guess_commands(text: str) -> Iterator[Simple]:
    text = _without_heredocs(re.sub("\\\\\n|[\0\ud800-\udfff]", "", text))
    if len(text) > MAX_RECOVERED_CHARACTERS:
        text = f"{text[: MAX_RECOVERED_CHARACTERS // 2]}\n{text[-MAX_RECOVERED_CHARACTERS // 2 :]}"
    words: list[str] = []
    for token in [*_TOKEN.findall(text), ";"]:
        if token in "\n;&|()`":
            if words:
                yield _simple(words)
            words = []
            continue
        words.append(token)
        if '"' in token and (opening := _SUBSTITUTION.search(token)):
            yield from guess_commands(token[opening.end() :].replace('"', ""))


def _without_heredocs(text: str) -> str:
    """Drops the lines of here-documents that are only data."""
    kept, delimiter, expands = [], "", False
    for line in text.split("\n"):
        if not delimiter:
            kept.append(line)
            if (opening := _HEREDOC.search(line)) and not re.search(r"\b(?:ba|z|da)?sh\b", line):
                delimiter, expands = opening[2], not opening[1]
        elif line.strip() == delimiter:
            delimiter = ""
        elif expands and (opening := _SUBSTITUTION.search(line)):
            kept.append(line[opening.end() :])
    return "\n".join(kept)


def _simple(tokens: list[str]) -> Simple:
    if whole := _lex(" ".join(tokens)):
        return whole
    lexed = [_lex(token) or Simple((Word(token, (Piece("unknown"),)),)) for token in tokens]
    return Simple(tuple(word for simple in lexed for word in simple.words))


def _lex(text: str) -> Simple | None:
    try:
        return Lexer(text, Unparsed, {}).simple(0, len(text))
    except UnsupportedSyntaxError:
        return None
