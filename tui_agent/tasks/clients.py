"""A supervisor's side of a connection. It never waits for a client, which may be suspended."""

from __future__ import annotations

import os

from tui_agent.tasks import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Client:
    def __init__(self, descriptor: int, is_app: bool = False) -> None:
        self.descriptor = descriptor
        self.is_app = is_app  # it manages the task
        self.connected = True
        self.unsent = bytearray()
        self._received = bytearray()
        os.set_blocking(descriptor, False)

    def fileno(self) -> int:
        return self.descriptor

    def receive(self) -> None:
        try:
            data = os.read(self.descriptor, 65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._received += data
        self.connected = bool(data)

    def next_order(self) -> tuple[bytes, dict[str, Any]] | None:
        """With its message, if it has one. None until the whole of it is there."""
        order = bytes(self._received[:1])
        message = wire.unpack(self._received, 1) if order.isupper() else {}
        if not order.isupper():
            del self._received[:1]
        return (order, message) if order and message is not None else None

    def send(self, **message: object) -> None:
        self.unsent += wire.pack(message)
        self.flush()

    def flush(self) -> None:
        try:
            del self.unsent[: os.write(self.descriptor, self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()  # it is gone, which the next read shows
