"""What a supervisor and its clients agree on. Supervisors outlive upgrades, so orders and file names never change."""

import marshal

VERSION = 1

# Orders, of one byte each
RUN = b"r"  # followed by a packed request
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
SOCKET = "control"  # takes connections exactly as long as the command is supervised
LOG = "output.log"
RING = "output.tail"  # the latest output, once the log is full

# The ring file is two counts (bytes of output in the log, bytes in all), then RING_BYTES that are written in a circle.
COUNT_BYTES = 8
RING_START = 2 * COUNT_BYTES
RING_BYTES = 4_400_000

LENGTH_BYTES = 4


def pack(message: dict[str, object]) -> bytes:
    """Only between an app and the supervisor that it started, which share an interpreter."""
    body = marshal.dumps(message)
    return len(body).to_bytes(LENGTH_BYTES) + body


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
