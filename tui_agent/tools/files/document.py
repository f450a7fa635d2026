"""A text file as the model sees it, with all that is needed to change it and keep every other byte."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from tui_agent.engine.tool import ToolError
from tui_agent.system.line_diff import common_prefix_and_suffix
from tui_agent.system.regex import regex
from tui_agent.tools.files.codec import Codec

_ENDING = regex(r"(?<!\r)(\r*\n)")
_UNDECODED = regex("[\ud800-\udfff]")


def with_lf_endings(text: str) -> str:
    return _ENDING.sub("\n", text)


def split_lines(text: str) -> list[str]:
    """The lines with their newlines. Unlike `str.splitlines`, it breaks at nothing else."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


class Document(Struct, frozen=True, dict=True):
    codec: Codec
    exact: str  # every line ending is \n here, and undecodable bytes are lone surrogates
    endings: Sequence[str]  # what each \n stands for

    @classmethod
    def parse(cls, data: bytes, codec: Codec) -> Document | None:
        """None for a binary file."""
        try:
            return None if codec.is_binary(data) else cls.from_text(codec.decode(data), codec)
        except UnicodeError:
            if codec.bom:
                return None
            raise ToolError(f"The file is not valid {codec.name}. Try another encoding.") from None

    @classmethod
    def from_text(cls, text: str, codec: Codec) -> Document:
        if "\r" not in text:
            return cls(codec, text, ["\n"] * text.count("\n"))
        if "\n" not in text:
            return cls(codec, text.replace("\r", "\n"), ["\r"] * text.count("\r"))
        parts = _ENDING.split(text)
        return cls(codec, "\n".join(parts[::2]), parts[1::2])

    @cached_property
    def text(self) -> str:
        """What the model sees: `exact`, character for character, with U+FFFD for undecodable bytes."""
        return self.exact if self.exact.isascii() else _UNDECODED.sub("\ufffd", self.exact)

    @cached_property
    def _has_undecodable_bytes(self) -> bool:
        return self.text != self.exact

    @property
    def note(self) -> str:
        """What the model should know of the encoding, if anything."""
        if not self._has_undecodable_bytes:
            return "" if self.codec.name == "utf-8" else f"[Encoding: {self.codec.name}.]"
        advice = " If you can tell the file's encoding, pass it as `encoding`." if self.codec.assumed else ""
        return f"[Not valid {self.codec.name.upper()}: undecodable bytes are shown as \ufffd.{advice}]"

    def check_replacement(self, removed: str, added: str) -> None:
        """Refuses text that could corrupt a file which did not decode cleanly. `removed` is a part of `exact`."""
        if added.isascii():
            return
        if "\ufffd" in added and _UNDECODED.search(removed):
            raise ToolError("That would overwrite undecodable bytes with \ufffd. Edit on either side of them.")
        if self.codec.assumed and self._has_undecodable_bytes:
            raise ToolError(
                "The file is not valid UTF-8, so nothing was written. To add non-ASCII text, pass its `encoding`, "
                "such as cp1252, or utf-8 if it only has stray bytes."
            )

    def replaced(self, starts: Sequence[int], old: str, new: str) -> Document:
        """With `new` in place of the `old` at each of `starts`. What the two share at either end is not touched."""
        head, tail = common_prefix_and_suffix(old, new)
        added = new[head : len(new) - tail]
        pieces: list[str] = []
        endings: list[str] = []
        position = line = 0
        for start in starts:
            kept = self.exact[position : start + head]
            position = start + len(old) - tail
            removed = self.exact[start + head : position]
            self.check_replacement(removed, added)
            if self.codec.assumed and old >= "@" and _UNDECODED.match(self.exact[start - 1 : start]):
                raise ToolError("The match may begin inside a character, so nothing was written. Pass `encoding`.")
            first = line + kept.count("\n")
            endings += [*self.endings[line:first], *self._endings_for(added, removed, first)]
            line = first + removed.count("\n")
            pieces += [kept, added]
        return Document(self.codec, "".join(pieces) + self.exact[position:], [*endings, *self.endings[line:]])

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
            return self.codec.encode("".join([text + ending for text, ending in lines]))
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise ToolError(
                f"The file's encoding ({self.codec.name}) has no {character!r} (U+{ord(character):04X}), so nothing "
                "was written. Use an escape or another character, or first convert the file with iconv."
            ) from None
