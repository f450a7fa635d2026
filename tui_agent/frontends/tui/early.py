"""Takes typing while Textual loads, which is most of the start-up time.

It draws the input where the app will, echoes plain text, and keeps every byte. The app's driver then reads those bytes
as if they had just arrived, so nothing that was typed is interpreted here.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import termios
import threading
import time
import unicodedata
from collections.abc import Iterator
from typing import Any

PLACEHOLDER = "Ask anything"
ENTER_SCREEN = "\x1b[?1049h"
_BRACKET_PASTES, _LEAVE = "\x1b[?2004h", "\x1b[?2004l\x1b[?1049l"


class EarlyInput:
    def __init__(self, status: str) -> None:
        self.chunks: list[tuple[bytes, float]] = []  # with the time of each, which tells typing from a paste
        self.modes: list[Any] = termios.tcgetattr(0)  # as the shell left them
        self._status = status
        self._wake, self._waker = os.pipe()
        self._reader: threading.Thread | None = None
        self.active = False
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._exit)

    def start(self) -> None:
        if self.active:
            return
        raw = termios.tcgetattr(0)
        raw[0] &= ~(termios.IXON | termios.ICRNL | termios.INLCR | termios.IGNCR)
        raw[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
        raw[6][termios.VMIN] = 1
        self.active = True
        termios.tcsetattr(0, termios.TCSANOW, raw)
        self._draw("", ENTER_SCREEN + _BRACKET_PASTES)
        self._start_reading()

    def _start_reading(self) -> None:
        self._reader = threading.Thread(target=self._read, name="early-input", daemon=True)
        self._reader.start()

    def _stop_reading(self) -> None:
        if self._reader and self._reader.is_alive():
            os.write(self._waker, b".")
            self._reader.join()
            os.read(self._wake, 1)

    @contextlib.contextmanager
    def without_thread(self) -> Iterator[None]:
        """For a fork."""
        self._stop_reading()
        yield
        if self.active:
            self._start_reading()

    def hand_over(self) -> None:
        """Stops reading. The terminal stays as it is, for the driver."""
        self.active = False
        self._stop_reading()
        os.close(self._wake)
        os.close(self._waker)

    def abandon(self) -> None:
        """Restores the terminal if no driver ever took it."""
        if self.active:
            self.hand_over()
            with contextlib.suppress(OSError, termios.error):
                os.write(2, _LEAVE.encode())
                termios.tcsetattr(0, termios.TCSANOW, self.modes)

    def _exit(self, number: int, _: object) -> None:
        """An exception would be lost if it came up in a finalizer. Nothing needs saving yet."""
        self.abandon()
        os._exit(128 + number)

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            while self._wake not in select.select([0, self._wake], [], [])[0] and (data := os.read(0, 1 << 16)):
                self.chunks.append((data, time.monotonic()))
                self._draw(_plain_start(b"".join(chunk for chunk, _ in self.chunks[:1000])[:1000]))

    def _draw(self, text: str, before: str = "") -> None:
        width, height = os.get_terminal_size(2)
        if text:
            wide = not text.isascii() and any(unicodedata.east_asian_width(letter) in "WF" for letter in text)
            text = text[-max(1, (width - 5) // (2 if wide else 1)) :]
        rule = "─" * (width - 2)
        rows = (f"╭{rule}╮", f"│ {'' if text else PLACEHOLDER}\x1b[{width}G│", f"╰{rule}╯", self._status[: width - 1])
        frame = "".join(f"\x1b[{height - 3 + number};1H\x1b[2K{row}" for number, row in enumerate(rows))
        os.write(2, f"{before}\x1b[2m{frame}\x1b[0m\x1b[{height - 2};3H{text}".encode())


def _plain_start(data: bytes) -> str:
    """The text up to the first key that only the app can act on."""
    text = ""
    for letter in data.decode(errors="ignore"):
        if letter != "\x7f" and not letter.isprintable():
            break
        text = text[:-1] if letter == "\x7f" else text + letter
    return text
