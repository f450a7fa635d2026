"""The session client for one host, over its socket."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any

import msgspec

from tui_agent.attach.link import Link
from tui_agent.errors import Disconnected
from tui_agent.host import wire
from tui_agent.protocol import events as shown
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import Listeners
from tui_agent.protocol.message import from_json
from tui_agent.system.spawn import spawn


class RemoteClient(Listeners):
    def __init__(self, link: Link) -> None:
        """Requests may be made once `connect` has returned."""
        super().__init__()
        self.preferences, self.status, self.spec = link.welcome.preferences, link.welcome.status, link.welcome.spec
        self.link = link
        self.close_reason = ""  # empty if the host went without a word
        self.on_end: Callable[[], None] = lambda: None
        self.has_ended = False
        self._numbers = itertools.count(1)
        self._sent = self._answered = 0
        self._calls: dict[int, tuple[asyncio.Future[Any], Any]] = {}  # each with the type of its reply

    async def connect(self) -> RemoteClient:
        reader, self._writer = await asyncio.open_unix_connection(sock=self.link.connection, limit=wire.MAX_LINE)
        self._reading = spawn(self._read(reader))
        return self

    def request(self, request: rq.Request[rq.R]) -> asyncio.Future[rq.R]:
        future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        if self.has_ended:
            self._fail(future, type(request))
        elif isinstance(request, rq.Ping) and self._answered == self._sent:
            future.set_result(None)
        else:
            self._sent = number = next(self._numbers)
            self._calls[number] = future, type(request)
            self._write(wire.Call(number, msgspec.to_builtins(request)))
            future.add_done_callback(functools.partial(self._abort, number))
        return future

    def _abort(self, number: int, future: asyncio.Future[Any]) -> None:
        if future.cancelled() and number in self._calls:
            self._write(wire.Abort(number))

    def _write(self, message: wire.FromScreen) -> None:
        if not self._writer.is_closing():
            self._writer.write(wire.line(message))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(OSError):
                while (line := await reader.readline()).endswith(b"\n"):
                    self._receive(from_json(line, wire.FromHost))
                    await asyncio.sleep(0)  # whoever awaits a reply sees the status that came with it
        finally:
            self.has_ended = True
            self._writer.close()
            for future, kind in self._calls.values():
                self._fail(future, kind)
            self._calls.clear()
        self.on_end()

    def _fail(self, future: asyncio.Future[Any], kind: type[rq.Request[Any]]) -> None:
        if future.done():
            return
        if kind is rq.CloseSession:
            future.set_result(None)
        else:
            future.set_exception(Disconnected("The session is not running, so that was not done."))
            future.exception()  # many requests are sent and never awaited

    def _receive(self, message: wire.FromHost) -> None:
        match message:
            case wire.Events(events):
                for event in events:
                    self._on_event(event)
            case wire.Welcome(preferences, status, spec):
                self.spec, self.preferences = spec, preferences
                self._on_event(shown.StatusChanged(status))
            case wire.Closed(reason):
                self.close_reason = reason
            case wire.Result() | wire.Failure():
                self._answered = max(self._answered, message.id)
                future, kind = self._calls.pop(message.id)
                if future.done():
                    return
                if isinstance(message, wire.Failure):
                    future.set_exception(message.error())
                else:
                    future.set_result(msgspec.convert(message.value, kind.reply_type()))

    def _on_event(self, event: shown.Event) -> None:
        if isinstance(event, shown.StatusChanged):
            self.status = event.status
        elif isinstance(event, shown.PreferencesChanged):
            self.preferences = event.preferences
        try:
            self.publish(event)
        except Exception as error:  # a bug in one listener must not pass for the host's death
            asyncio.get_running_loop().call_exception_handler({"message": "in a listener", "exception": error})

    async def disconnect(self) -> None:
        """What was sent still arrives."""
        self.on_end = lambda: None
        self._writer.close()
        await self.ended()

    async def ended(self) -> None:
        await asyncio.shield(self._reading)
