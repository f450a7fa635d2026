"""What a session knows of one of its commands."""

from __future__ import annotations

import asyncio
import re
from pathlib import Path

from msgspec import Struct, field

from tui_agent.protocol.values import TaskInfo
from tui_agent.tasks import records
from tui_agent.tasks.client import SupervisedCommand
from tui_agent.tasks.log_reader import Log, to_text
from tui_agent.tasks.records import Ending, TaskRecord

_ADDRESS_BYTES = 1_000_000  # a server tells its address early
_HOSTS = (b"localhost", b"127.0.0.1", b"0.0.0.0", b"[::")  # far quicker to look for than the pattern
_ADDRESS = (
    r"(?<![\w./@])(https?://)?(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])(:\d{2,5}(?:/[\w./?=&%#~+-]*)?)(?=[^\w@])"
)


class TaskEntry(Struct):
    record: TaskRecord
    log: Log
    command: SupervisedCommand | None = None
    ending: Ending | None = None  # its shell's
    info: TaskInfo | None = None  # once it is a task
    read_position: int = 0  # how far the model has read
    seen_screen: str = ""  # likewise, of a full-screen program
    told_of_password: bool = False  # its latest read ended at such a prompt
    awaits_prompt: bool = False  # the model left it at work, and has not heard that it waits
    wait_over: asyncio.Event = field(default_factory=asyncio.Event)  # it has ended, or is to move to the background
    move_requested: bool = False
    log_referenced: bool = False  # a result has named its log
    _address: str = ""
    _searched: int = 0  # bytes of the log, for that

    @property
    def folder(self) -> Path:
        return Path(self.log.folder)

    @property
    def is_alive(self) -> bool:
        """It, or what it left running."""
        return self.command is not None and self.command.ending is None

    def describe(self) -> TaskInfo:
        info = records.describe(self.folder, self.record, self.ending, self.is_alive)
        if self.ending or not self.command:
            return info
        return info._replace(waiting=self.command.terminal.waiting, full_screen=self.command.terminal.is_alternate)

    def address(self) -> str:
        if not self._address and self._searched < _ADDRESS_BYTES and (size := self.log.size()) > self._searched:
            start, self._searched = max(0, self._searched - 200), min(size, _ADDRESS_BYTES)
            output = self.log.read(start, self._searched)
            if any(host in output for host in _HOSTS) and (found := re.search(_ADDRESS, to_text(output))):
                host = "localhost" if found[2] in ("0.0.0.0", "[::]") else found[2]
                self._address = f"{found[1] or 'http://'}{host}{found[3]}".rstrip(".,;:")
        return self._address
