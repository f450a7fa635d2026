"""The whole output of each call, for opening and searching it. It lies in an unnamed file, to keep memory flat."""

from __future__ import annotations

import contextlib
import marshal
import os
import tempfile
import weakref

from tui_agent.frontends.tui.render.calls import CallOutput

_SMALL = 300  # characters, which stay in memory


class Outputs:
    def __init__(self) -> None:
        self._file: int | None = None
        self._size = 0
        self._kept: dict[str, CallOutput | range] = {}  # by call

    def add(self, call_id: str, output: CallOutput) -> None:
        self._kept[call_id] = output
        if len(output.text) + len(output.diff) > _SMALL:
            with contextlib.suppress(OSError):  # on a full disk, so do large ones
                data = marshal.dumps(tuple(output))
                if os.pwrite(self._open(), data, self._size) == len(data):
                    self._kept[call_id] = range(self._size, self._size + len(data))
                    self._size += len(data)

    def _open(self) -> int:
        if self._file is None:
            with tempfile.TemporaryFile() as file:
                self._file = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._file)
        return self._file

    def read(self, call_id: str) -> CallOutput:
        kept = self._kept.get(call_id, CallOutput())
        return (
            CallOutput(*marshal.loads(os.pread(self._open(), len(kept), kept.start)))
            if isinstance(kept, range)
            else kept
        )
