"""A command's folder, as its supervisor holds it."""

from __future__ import annotations

import _socket
import os

from tui_agent.tasks import wire
from tui_agent.tasks.log_writer import create

MARKER_BYTES = 256


class CommandFolder:
    """A command's folder, held open because the app renames it when the command becomes a task."""

    def __init__(self, path: bytes | None) -> None:
        self.descriptor: int | None = None
        self.listener: _socket.socket | None = None
        self._marker: int | None = None
        if path is None:
            return
        listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            self.descriptor = os.open(path, os.O_RDONLY)
            self._marker = create(wire.MARKER, self.descriptor)
            os.fchdir(self.descriptor)  # a socket's address is too short for the whole path
            listener.bind(wire.SOCKET)
            os.chmod(wire.SOCKET, 0o600)
            listener.listen(64)
            listener.setblocking(False)
            self.listener = listener
        except OSError:
            listener.close()  # a foreground command runs all the same: it may be the one that frees the disk

    def write_marker(self, fields: str) -> None:
        """Always the same size, so that the ending finds room on a disk that has filled since the start."""
        try:
            if self._marker is not None:
                os.pwrite(self._marker, f'{{"version": {wire.VERSION}, {fields}}}'.ljust(MARKER_BYTES).encode(), 0)
        except OSError:
            pass  # an app that is still there is told of the ending anyway

    def close(self) -> None:
        if self.listener:
            self.listener.close()
        for descriptor in (self._marker, self.descriptor):
            if descriptor is not None:
                os.close(descriptor)
