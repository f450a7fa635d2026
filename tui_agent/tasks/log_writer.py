"""Where a supervisor puts output: bounded in memory and on disk, with head and tail kept, and never failing."""

import os

from tui_agent.tasks.wire import COUNT_BYTES, LOG, RING, RING_BYTES, gap_marker, ring_pieces

HEAD_BYTES = 55_000_000  # with the ring and its copy at the end of the log, under 64 MB
MEMORY_BYTES = 1_000_000


def create(name: str, folder: int) -> int:
    return os.open(name, os.O_RDWR | os.O_CREAT, 0o600, dir_fd=folder)


class LogWriter:
    """Writes to a log in `folder`. Without a folder, or while the disk is full, output is held in memory."""

    def __init__(self, folder: int | None) -> None:
        self._folder = folder
        self._files: dict[str, int] = {}
        self._total = 0
        self._buffer = bytearray()
        self._dropped = 0
        self._at_line_start = True

    def write(self, data: bytes | memoryview) -> None:
        self._at_line_start = data[-1:] == b"\n"
        if self._buffer and self._write_to_disk(self._buffer[:1]):  # there is room again
            backlog = self._drain_buffer()[1:]
            self._append_to_buffer(backlog[self._write_to_disk(backlog) :])
        self._append_to_buffer(data if self._buffer else data[self._write_to_disk(data) :])

    def write_note(self, text: str) -> None:
        self.write((b"" if self._at_line_start else b"\n") + f"[{text}]\n".encode())

    def close(self) -> bytes:
        """Ends a full log with the latest output, for those who open it as a file. Returns what is not on disk."""
        beyond = self._total - HEAD_BYTES
        try:
            if beyond > 0:
                with open(self._files[LOG], "ab", closefd=False) as log:
                    oldest = max(0, beyond - RING_BYTES)
                    log.write(gap_marker(oldest) if oldest else b"")
                    for place, length in ring_pieces(oldest, beyond):
                        log.write(os.pread(self._files[RING], length, place))
        except OSError:
            pass  # the ring still has it
        for descriptor in self._files.values():
            os.close(descriptor)
        return self._drain_buffer()

    def _append_to_buffer(self, data: bytes | memoryview) -> None:
        self._buffer += data
        excess = len(self._buffer) - MEMORY_BYTES
        if excess > 0:
            del self._buffer[MEMORY_BYTES // 2 : -MEMORY_BYTES // 2]
            self._dropped += excess

    def _drain_buffer(self) -> bytes:
        if self._dropped:
            self._buffer[MEMORY_BYTES // 2 : MEMORY_BYTES // 2] = gap_marker(self._dropped)
        held, self._buffer, self._dropped = bytes(self._buffer), bytearray(), 0
        return held

    def _write_to_disk(self, data: bytes | bytearray | memoryview) -> int:
        """Returns how much reached the disk."""
        if self._folder is None:
            return 0
        before = self._total
        try:
            while rest := data[self._total - before :]:
                name = LOG if self._total < HEAD_BYTES else RING
                if name not in self._files:
                    self._files[name] = create(name, self._folder)
                file = self._files[name]
                if name == LOG:
                    self._total += os.write(file, rest[: HEAD_BYTES - self._total])
                else:
                    beyond = self._total - HEAD_BYTES
                    place, length = ring_pieces(beyond, beyond + len(rest))[0]
                    self._total += os.pwrite(file, rest[:length], place)
                    os.pwrite(file, HEAD_BYTES.to_bytes(COUNT_BYTES) + self._total.to_bytes(COUNT_BYTES), 0)
        except OSError:
            pass  # the caller holds the rest
        return self._total - before
