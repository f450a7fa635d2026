"""The user's side of a task's terminal: a connection that gets its screen, and has its keyboard."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.tasks import records, wire
from tui_agent.tasks.typed import Piece


def connect(folder: Path) -> socket.socket:
    if not records.read_record(folder).tty:
        raise UserError(f"{folder.name} has no terminal. `tui-agent tasks logs -f {folder.name}` follows its output.")
    if not (connection := records.connect(folder)):
        raise UserError(f"{folder.name} has ended. `tui-agent tasks logs {folder.name}` prints its output.")
    return connection


def view_order(columns: int, rows: int) -> bytes:
    return wire.VIEW + wire.pack({"columns": columns, "rows": rows})


def type_order(pieces: Sequence[Piece]) -> bytes:
    return wire.TYPE + wire.pack({"pieces": list(pieces)})
