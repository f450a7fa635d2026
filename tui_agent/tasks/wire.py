"""What a supervisor and its clients agree on. Supervisors outlive upgrades, so orders and file names never change."""

from __future__ import annotations

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1

# Orders that a packed message follows. The first release would read that as more orders, so it must never get one.
RUN = b"R"
TYPE = b"T"  # into the command's terminal
VIEW = b"V"  # this connection shows the terminal at a size, and has its keyboard until it closes

# Orders of one byte
STOP = b"s"  # INT now, then TERM, then KILL; a second one kills
BY_USER = b"u"  # sent with STOP
KILL = b"k"
DETACH = b"d"  # keep running when the app is gone
LIFT_TIMEOUT = b"l"
ATTACH = b"a"  # this connection is an app that manages the task

# The files in a command's folder
RECORD = "task.json"  # what was asked for
MARKER = "exit.json"  # which process it is, then how it ended
POSITION = "read.json"  # how far the model has read the output
MATCHED = "matched.json"  # how far it has heard of the lines that it watches for
SOCKET = "control"  # takes connections exactly as long as the command is supervised
LOG = "output.log"
RING = "output.tail"  # the latest output, once the log is full
SCREEN = "screen.txt"  # what a terminal shows, while a full-screen program is in it

# The ring file is two counts (bytes of output in the log, bytes in all), then RING_BYTES that are written in a circle.
COUNT_BYTES = 8
RING_START = 2 * COUNT_BYTES
RING_BYTES = 4_400_000

LENGTH_BYTES = 4
LINE_MODE_BYTES = 4095 if sys.platform == "linux" else 1023  # a terminal in line mode drops the rest of a line
STATUS_DESCRIPTOR = 6  # where a sandbox that outlives its command reports the exit code, and asks whether to stay
_MARSHAL_VERSION = 4  # the two ends may be different Pythons


def pack(message: dict[str, object]) -> bytes:
    body = marshal.dumps(message, _MARSHAL_VERSION)
    return len(body).to_bytes(LENGTH_BYTES) + body


def unpack(received: bytearray, start: int = 0) -> dict[str, Any] | None:
    """Takes the message at `start`, and all before it, out of `received`. None until it is whole."""
    end = (body := start + LENGTH_BYTES) + int.from_bytes(received[start:body])
    if len(received) < end:
        return None
    message: dict[str, Any] = marshal.loads(received[body:end])
    del received[:end]
    return message


def ring_pieces(start: int, end: int) -> list[tuple[int, int]]:
    """Where in the ring file a stretch of the output beyond the log lies, as places and lengths of modest size."""
    pieces = []
    while start < end:
        place = start % RING_BYTES
        length = min(end - start, RING_BYTES - place, 256 * 1024)
        pieces.append((RING_START + place, length))
        start += length
    return pieces


def gap_marker(size: int) -> bytes:
    return f"\n[… {size:,} bytes left out …]\n".encode()
