"""`tui-agent tasks attach`: shows a task's terminal in this one, and passes the keys on."""

from __future__ import annotations

import codecs
import os
import select
import signal
import socket
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tui_agent.errors import UserError
from tui_agent.system.text import coloured
from tui_agent.tasks import viewer, wire

LEAVE = "\x1d"  # Ctrl-]
_ENTER, _RESTORE = "\x1b[?1049h\x1b[?7l", "\x1b[0m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def attach(folder: Path, name: str) -> bool:
    """True if it lasted until the task's end."""
    with viewer.connect(folder) as connection:
        if not (os.isatty(0) and os.isatty(1)):
            raise UserError(f"Attaching needs a terminal. `tui-agent tasks logs -f {folder.name}` works without one.")
        connection.setblocking(True)
        with _raw_screen(), _signals() as signals, suppress(ConnectionError):
            return _relay(connection, signals, f" {folder.name} · {name}")
    return True


def _relay(connection: socket.socket, signals: int, title: str) -> bool:
    decode, received = codecs.getincrementaldecoder("utf-8")("replace").decode, bytearray()
    columns, rows = _resize(connection)
    while True:
        ready = select.select([0, signals, connection.fileno()], [], [])[0]
        if signals in ready:
            if set(os.read(signals, 64)) != {signal.SIGWINCH}:
                return False
            columns, rows = _resize(connection)
        if 0 in ready:
            text, leaves, _ = decode(data := os.read(0, 65536)).partition(LEAVE)
            connection.sendall(viewer.type_order([("raw", text, 0)]) if text else b"")
            if leaves or not data:
                return False
        if connection.fileno() in ready:
            if not (data := connection.recv(1 << 20)):
                return True
            received += data
            while message := wire.unpack(received):
                _write(_drawn(message["frame"], title, columns, rows))


def _resize(connection: socket.socket) -> tuple[int, int]:
    """The last row is ours."""
    columns, rows = os.get_terminal_size(1)
    columns, rows = columns or 80, (rows or 24) - 1
    connection.sendall(viewer.view_order(columns, rows))
    return columns, rows


def _drawn(frame: dict[str, Any], title: str, columns: int, rows: int) -> str:
    keys = f"{'password: the model sees none of it · ' if frame['waiting'] == 'password' else ''}Ctrl-] leaves "
    room = max(0, columns - len(keys))
    lines = [*map(coloured, frame["rows"]), *[""] * rows][:rows]
    lines.append(f"\x1b[7m{title[:room].ljust(room)}{keys}")
    text = "".join(f"\x1b[{number}H\x1b[2K{line}\x1b[0m" for number, line in enumerate(lines, 1))
    cursor = f"\x1b[{frame['cursor'][1] + 1};{frame['cursor'][0] + 1}H\x1b[?25h" if frame["cursor"] else ""
    return f"\x1b[?2026h\x1b[?25l{text}{cursor}\x1b[?2004{'h' if frame['marks_pastes'] else 'l'}\x1b[?2026l"


def _write(text: str) -> None:
    with suppress(OSError), open(1, "wb", closefd=False) as screen:  # it may have been closed
        screen.write(text.encode(errors="replace"))


@contextmanager
def _raw_screen() -> Iterator[None]:
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    _write(_ENTER)
    try:
        yield
    finally:
        _write(_RESTORE)
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)  # what is left was typed for the task, not for the shell


@contextmanager
def _signals() -> Iterator[int]:
    """Gives a pipe that their numbers arrive in."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    for number in (signal.SIGWINCH, *_ENDING_SIGNALS):
        signal.signal(number, lambda *_: None)
    try:
        yield reading
    finally:
        signal.set_wakeup_fd(-1)
