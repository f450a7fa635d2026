"""The codec with which the file tools read a file and write it back."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

from tui_agent.engine.tool import ToolError
from tui_agent.system.decoding import unicode_encoding
from tui_agent.system.text import one_line

SAMPLE_BYTES = 8192
ENCODING_SCHEMA = {"type": "string", "description": "A Python codec. Omit it for UTF-8"}
# The codecs that drop a byte order mark would write it back in this machine's byte order, so edits use these.
_EXACT_CODECS = {"utf-8-sig": ["utf-8"], "utf-16": ["utf-16-le", "utf-16-be"], "utf-32": ["utf-32-le", "utf-32-be"]}


class Codec(NamedTuple):
    name: str = "utf-8"
    bom: bytes = b""
    assumed: bool = True  # neither a byte order mark nor the model named it

    @classmethod
    def for_file(cls, data: bytes, requested: str | None = None) -> Codec:
        """A byte order mark wins over the `requested` encoding."""
        codec = cls(_canonical_name(requested), assumed=False) if requested else cls()
        for name in _EXACT_CODECS.get(unicode_encoding(data), ()):
            if data.startswith(bom := "\ufeff".encode(name)):
                return cls(name, bom, assumed=False)
        return codec

    @property
    def _errors(self) -> str:
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        """Bytes that are invalid in the encoding become lone surrogates, which `encode` turns back."""
        return data[len(self.bom) :].decode(self.name, self._errors)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.name, self._errors)

    def is_binary(self, data: bytes) -> bool:
        """A stray NUL, with no other control character, does not make text binary."""
        sample = data[:SAMPLE_BYTES].decode(self.name, "replace")
        return "\0" in sample and (sample.count("\0") * 50 > len(sample) or bool(re.search("[\1-\6\x0e-\x1a]", sample)))


def _canonical_name(encoding: str) -> str:
    try:
        "a".encode(encoding, "surrogateescape").decode(encoding, "surrogateescape")  # refuses base64, idna and the like
    except (LookupError, ValueError):
        raise ToolError(f"Unknown encoding {one_line(encoding)!r}. Give a Python codec, such as cp1252.") from None
    return codecs.lookup(encoding).name
