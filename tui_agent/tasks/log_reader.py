"""Reading a command's output while it is being written. Positions count all its bytes, kept or not."""

from __future__ import annotations

import codecs
import os

from tui_agent.system.text import coloured, plain
from tui_agent.tasks.wire import COUNT_BYTES, LOG, RING, RING_BYTES, RING_START, SCREEN, gap_marker, ring_pieces

_BYTES_PER_CHARACTER = 4
_LARGEST_SCREEN = 1_000_000
_RING_READABLE = RING_BYTES - 300_000  # the oldest part is where the next write lands


def to_text(output: bytes) -> str:
    return plain(output.decode(errors="replace"))


class Log:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = os.fspath(folder)
        self.unsaved = b""  # the end of the output, if the disk had no room for it

    @property
    def path(self) -> str:
        return os.path.join(self.folder, LOG)

    def size(self) -> int:
        return self._extent()[1] + len(self.unsaved)

    def size_in_whole_characters(self) -> int:
        """The size, less the first bytes of a character whose rest is still to come."""
        size = self.size()
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        decoder.decode(self.read(max(0, size - _BYTES_PER_CHARACTER), size))
        return size - len(decoder.getstate()[0])

    def next_kept(self, position: int) -> int:
        """The first position from this one on whose output can still be read."""
        head, total = self._extent()
        return position if position < head else max(position, total - _RING_READABLE)

    def read(self, start: int, end: int) -> bytes:
        """The output between two positions, with a line in place of what is no longer kept."""
        head, total = self._extent()
        parts = [self._slice(LOG, start, min(end, head))]
        first, last = max(start, head), min(end, total)
        kept = min(max(first, total - _RING_READABLE), last)
        if kept > first:
            parts.append(gap_marker(kept - first))
        parts += [self._slice(RING, place, place + length) for place, length in ring_pieces(kept - head, last - head)]
        parts.append(self.unsaved[max(0, start - total) : max(0, end - total)])
        return b"".join(parts)

    def tail(self, characters: int, after: int = 0) -> str:
        size = self.size()
        start = max(after, size - characters * _BYTES_PER_CHARACTER - 1024)
        text = to_text(self.read(start, size))
        if start > after and len(text) < characters + 100:  # the cut may have split a character or an escape code
            text = text.partition("\n")[2] or text
        return text[max(0, len(text) - characters) :]

    def screen(self) -> str:
        """Empty unless a full-screen program is in the command's terminal."""
        return self._slice(SCREEN, 0, _LARGEST_SCREEN).decode(errors="replace")

    def last_lines(self, characters: int) -> str:
        """With their colours."""
        size = self.size()
        text = self.read(start := max(0, size - characters), size).decode(errors="replace")
        return self.screen() or coloured((text.partition("\n")[2] or text) if start else text)

    def head_and_tail(self, each: int) -> str:
        """All the output, or its first and last `each` bytes, with its colours."""
        size = self.size()
        parts = (
            [self.read(0, size)]
            if size <= 2 * each
            else [self.read(0, each), gap_marker(size - 2 * each), self.read(size - each, size)]
        )
        return coloured(b"".join(parts).decode(errors="replace")) + (f"\n{screen}" if (screen := self.screen()) else "")

    def head_size(self) -> int:
        """How much of the output is kept from its start, with no gap."""
        return self._extent()[0]

    def _extent(self) -> tuple[int, int]:
        """How much output the log file has, and how much there has been in all."""
        try:
            size = os.stat(self.path).st_size  # before the ring is read: a full log grows again when it is closed
        except OSError:
            return 0, 0
        counts = self._slice(RING, 0, RING_START)
        head, total = int.from_bytes(counts[:COUNT_BYTES]), int.from_bytes(counts[COUNT_BYTES:])
        return (head, total) if total else (size, size)

    def _slice(self, name: str, start: int, end: int) -> bytes:
        if start >= end:
            return b""
        try:
            with open(os.path.join(self.folder, name), "rb", buffering=0) as file:
                return os.pread(file.fileno(), end - start, start)
        except OSError:
            return b""
