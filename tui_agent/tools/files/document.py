"""A text file as the model sees it, with all that is needed to change it and keep every other byte."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tui_agent.engine.tool import ToolError
from tui_agent.tools.files.encoding import Encoding, detect

_ENDING = re.compile(r"(?<!\r)(\r*\n)")
_UNDECODED = re.compile("[\ud800-\udfff]")


def with_newlines(text: str) -> str:
    return _ENDING.sub("\n", text)


def split_lines(text: str) -> list[str]:
    """The lines with their newlines. Unlike `str.splitlines`, it breaks at nothing else."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two have in common at the start, and of the rest at the end."""

    def run(left: Sequence[str], right: Sequence[str]) -> int:
        differences = (at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
        return next(differences, min(len(left), len(right)))

    head = run(old, new)
    return head, run(old[head:][::-1], new[head:][::-1])


@dataclass(frozen=True)
class Document:
    encoding: Encoding
    exact: str  # every line ending is \n here, and undecodable bytes are lone surrogates
    endings: Sequence[str]  # what each \n stands for

    @classmethod
    def parse(cls, data: bytes) -> Document | None:
        """None for a binary file."""
        encoding = detect(data)
        return cls.of(encoding.decode(data), encoding) if encoding else None

    @classmethod
    def of(cls, text: str, encoding: Encoding) -> Document:
        if "\r" not in text:
            return cls(encoding, text, ["\n"] * text.count("\n"))
        if "\n" not in text:
            return cls(encoding, text.replace("\r", "\n"), ["\r"] * text.count("\r"))
        parts = _ENDING.split(text)
        return cls(encoding, "\n".join(parts[::2]), parts[1::2])

    @cached_property
    def text(self) -> str:
        """What the model sees: `exact`, character for character, with U+FFFD for undecodable bytes."""
        return self.exact if self.exact.isascii() else _UNDECODED.sub("\ufffd", self.exact)

    @property
    def note(self) -> str:
        """What the model should know of the encoding, if anything."""
        if self.encoding.name == "utf-8":
            return "" if self.text == self.exact else "[Bytes that are not valid UTF-8 are shown as \ufffd.]"
        if self.encoding.doubtful:
            return f"[Encoding: unclear, shown as {self.encoding.name}. Edits keep the bytes that they do not change.]"
        return f"[Encoding: {self.encoding.name}{', a guess' if self.encoding.guessed else ''}. Edits keep it.]"

    def replaced(self, starts: Sequence[int], old: str, new: str) -> Document:
        """With `new` in place of the `old` at each of `starts`. What the two share at either end is not touched."""
        head, tail = shared_ends(old, new)
        added = new[head : len(new) - tail]
        if self.encoding.doubtful and not all(each.isascii() or each in self.text for each in set(added)):
            raise ToolError(
                "The file is not UTF-8 and its encoding is unclear, so new characters beyond ASCII could come out "
                "wrong. Nothing was written. Use ASCII, or ask the user for the encoding and convert it with iconv."
            )
        pieces: list[str] = []
        endings: list[str] = []
        position = line = 0
        for start in starts:
            kept = self.exact[position : start + head]
            position = start + len(old) - tail
            removed = self.exact[start + head : position]
            if "\ufffd" in added and _UNDECODED.search(removed):
                raise ToolError("That would overwrite undecodable bytes with \ufffd. Edit on either side of them.")
            first = line + kept.count("\n")
            endings += [*self.endings[line:first], *self._endings_for(added, removed, first)]
            line = first + removed.count("\n")
            pieces += [kept, added]
        return Document(self.encoding, "".join(pieces) + self.exact[position:], [*endings, *self.endings[line:]])

    def _endings_for(self, added: str, removed: str, line: int) -> Sequence[str]:
        """A line that survives keeps its ending, and a new one takes that of the line where it goes."""
        old = self.endings[line : line + removed.count("\n")]
        if added.count("\n") == len(old):
            return old
        local = self.endings[min(line, len(self.endings) - 1)] if self.endings else "\n"
        known = dict(zip(removed.split("\n"), old, strict=False))
        return [known.get(text, local) for text in added.split("\n")[:-1]]

    def to_bytes(self) -> bytes:
        lines = zip(self.exact.split("\n"), [*self.endings, ""], strict=True)
        try:
            return self.encoding.encode("".join([text + ending for text, ending in lines]))
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise ToolError(
                f"The file's encoding ({self.encoding.name}) has no {character!r} (U+{ord(character):04X}), so nothing "
                "was written. Use an escape or another character, or first convert the file with iconv."
            ) from None
