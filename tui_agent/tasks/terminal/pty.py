"""The pseudo-terminal of a command: starts it there, and passes bytes to and from it."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import struct
import termios
from contextlib import suppress
from typing import Any

from tui_agent.tasks import processes
from tui_agent.tasks.terminal.readers import Reader, foreground_reader

MAX_UNSENT_BYTES = 16_000_000
_IUTF8 = 0x4000  # Backspace then erases a whole character
_READ_BYTES = 4096


class Pty:
    def __init__(self) -> None:
        """The supervisor leads the session, so the terminal is its own. It keeps both ends open."""
        self.master, self._slave = os.openpty()
        self.unsent = bytearray()
        os.set_blocking(self.master, False)
        modes = termios.tcgetattr(self._slave)
        modes[0] |= _IUTF8
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)
        fcntl.ioctl(self._slave, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it changes the terminal from the background

    def spawn(self, request: dict[str, Any], more: dict[int, int]) -> int:
        """`more` are further descriptors for it, by their number there."""
        env = {**request["env"], b"GPG_TTY": os.fsencode(os.ttyname(self._slave))}
        if pid := os.fork():
            return pid
        try:
            signal.set_wakeup_fd(-1)
            os.setpgid(0, 0)
            os.tcsetpgrp(self._slave, os.getpid())
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                with suppress(OSError):
                    signal.signal(number, signal.SIG_DFL)
            for target, source in {0: self._slave, 1: self._slave, 2: self._slave, **more}.items():
                os.dup2(source, target)
            os.execve(request["argv"][0], request["argv"], env)
        except (OSError, ValueError) as error:
            os.write(2, f"The command could not start: {error}\n".encode(errors="replace"))
        finally:
            os._exit(127)

    def read(self) -> bytes:
        try:
            return os.read(self.master, _READ_BYTES)
        except OSError:
            return b""

    def send(self, data: bytes) -> None:
        if len(self.unsent) < MAX_UNSENT_BYTES:  # a program may ask questions and never read the answers
            self.unsent += data
        self.flush()

    def flush(self) -> None:
        with suppress(OSError):
            del self.unsent[: os.write(self.master, self.unsent)]

    def make_way_for_interrupt(self) -> None:
        """The terminal drops unread input at Ctrl-C, but only once that key has got past it."""
        if termios.tcgetattr(self.master)[3] & termios.ISIG:
            self.unsent.clear()
            termios.tcflush(self._slave, termios.TCIFLUSH)

    def resume(self) -> None:
        if (group := os.tcgetpgrp(self.master)) > 1 and processes.session_of(group) == os.getpid():
            processes.send(-group, signal.SIGCONT)

    def resize(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def has_line_mode(self) -> bool:
        return bool(termios.tcgetattr(self.master)[3] & termios.ICANON)

    @property
    def hides_a_line(self) -> bool:
        """A REPL turns echo off too, but leaves line mode."""
        return bool(termios.tcgetattr(self.master)[3] & (termios.ICANON | termios.ECHO) == termios.ICANON)

    def reader(self) -> Reader:
        """Whatever is on its way in or out counts as work."""
        found = foreground_reader(os.tcgetpgrp(self.master), os.fstat(self._slave).st_rdev)
        in_transit = self.unsent or select.select([self._slave, self.master], [], [], 0)[0]
        return found._replace(activity="works") if in_transit else found
