"""One connection to a host. However slowly it is read, it holds nothing up and little piles up for it."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from tui_agent.host import wire
from tui_agent.host.history import Snapshot
from tui_agent.host.task_terminals import TaskTerminals
from tui_agent.protocol import events as shown
from tui_agent.protocol.client import as_future
from tui_agent.protocol.message import Message, from_json
from tui_agent.protocol.requests import Request
from tui_agent.system.spawn import spawn

MAX_BACKLOG = 1_000_000  # bytes of events; beyond it they are dropped, and a snapshot follows
_FLUSH_SECONDS = 0.5
# Waking a screen costs more than what it is told, so a turn's progress goes out about once a frame.
_BATCH_SECONDS, _LONGEST_WAIT = 0.07, 0.08
_LARGE_RESULT = 4000  # characters; it goes at once, so that a batch stays small
_PROGRESS = (
    shown.ReplyDelta,
    shown.CallStreaming,
    shown.Activity,
    shown.UsageAdded,
    shown.Reply,
    shown.CallStarted,
    shown.SubagentEvent,
)


def _kinds(base: type[Any]) -> dict[str, type[Any]]:
    """By name, the classes at the ends of its family tree."""
    return {
        name: kind for each in base.__subclasses__() for name, kind in (_kinds(each) or {each.__name__: each}).items()
    }


_REQUESTS = _kinds(Request)


def _can_wait(event: shown.Event) -> bool:
    if isinstance(event, shown.StatusChanged):
        return event.status.busy and not event.status.card
    if isinstance(event, shown.CallFinished):
        return len(event.text) + len(event.diff) < _LARGE_RESULT
    return isinstance(event, _PROGRESS)


def _joined(events: list[shown.Event]) -> Iterator[shown.Event]:
    """With one delta for each run of them."""
    for kind, run in itertools.groupby(events, lambda e: isinstance(e, shown.ReplyDelta) and not e.tool and e.kind):
        if kind:
            yield shown.ReplyDelta(kind, "".join([each.text for each in run if isinstance(each, shown.ReplyDelta)]))
        else:
            yield from run


class Peer:
    def __init__(self, writer: asyncio.StreamWriter, catch_up: Callable[[Peer], None]) -> None:
        self.role: wire.Role = "visitor"
        self.holds_wake_ups = False
        self.said_goodbye = False
        self.found_detached = False
        self.snapshot: Snapshot | None = None
        self.terminals = TaskTerminals(self.publish)
        self._writer = writer
        self._catch_up = catch_up
        self._unsent: list[shown.Event] = []
        self._next_flush: asyncio.TimerHandle | None = None
        self._flushed_at = 0.0
        self._streamed_at = 0.0  # kept apart, so that a reply's first words wait for nothing
        self._backlog = 0
        self._behind: asyncio.Task[None] | None = None
        self._frames: dict[str, shown.TerminalFrame] = {}  # the latest of each that it has missed
        self._calls: dict[int, asyncio.Future[Any]] = {}
        writer.transport.set_write_buffer_limits(0)

    async def serve(self, reader: asyncio.StreamReader, handle: Callable[[Request[Any]], Any]) -> None:
        """Returns once the other end has gone. What it began goes on."""
        with contextlib.suppress(OSError):
            while (line := await reader.readline()).endswith(b"\n"):
                message = from_json(line, wire.FromScreen)
                if isinstance(message, wire.Call):
                    self._begin(message, handle)
                elif call := self._calls.get(message.id):
                    call.cancel()

    def _begin(self, call: wire.Call, handle: Callable[[Request[Any]], Any]) -> None:
        future = as_future(lambda: handle(msgspec.convert(call.request, _REQUESTS[call.request["type"]])))
        if future.done():
            return self._reply(call.id, future)
        self._calls[call.id] = future
        return future.add_done_callback(functools.partial(self._reply, call.id))

    def _reply(self, call_id: int, future: asyncio.Future[Any]) -> None:
        self._calls.pop(call_id, None)
        if future.cancelled():
            self.send(wire.Failure(call_id, "", "That was cancelled."))
        elif error := future.exception():
            self.send(wire.failure(call_id, error))
        else:
            self.send(wire.Result(call_id, future.result()))

    def publish(self, event: shown.Event) -> None:
        if not self._behind:
            self._unsent.append(event)
            since = self._streamed_at if isinstance(event, shown.ReplyDelta) else self._flushed_at
            waits = _can_wait(event) and asyncio.get_running_loop().time() < since + _BATCH_SECONDS
            self._flush_by(since + _LONGEST_WAIT if waits else 0)
        elif isinstance(event, shown.TerminalFrame):
            self._frames[event.task_id] = event

    def _flush_by(self, moment: float) -> None:
        if self._next_flush and self._next_flush.when() <= moment:
            return
        if self._next_flush:
            self._next_flush.cancel()
        self._next_flush = asyncio.get_running_loop().call_at(moment, self._flush)

    @property
    def is_behind(self) -> bool:
        return self._behind is not None

    def send(self, message: Message) -> None:
        """After the events so far. It is never dropped."""
        self._flush()
        self._write(wire.line(message))

    def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    def _flush(self) -> None:
        if not self._next_flush:
            return
        self._next_flush.cancel()
        events, self._unsent = self._unsent, []
        self._next_flush, self._flushed_at = None, asyncio.get_running_loop().time()
        if any(isinstance(event, shown.ReplyDelta) and event.text for event in events):
            self._streamed_at = self._flushed_at
        self._backlog = min(self._backlog, self._writer.transport.get_write_buffer_size())
        if self._backlog > MAX_BACKLOG:
            self._behind = spawn(self._wait_for_it())
            for event in events:
                self.publish(event)
        else:
            self._write(line := wire.line(wire.Events(tuple(_joined(events)))))
            self._backlog += len(line)

    async def _wait_for_it(self) -> None:
        with contextlib.suppress(OSError):
            await self._writer.drain()
            self._behind = None
            self._catch_up(self)
            while self._frames:
                self.publish(self._frames.popitem()[1])

    async def say_closed(self, reason: str) -> None:
        self.send(wire.Closed(reason))
        with contextlib.suppress(OSError):  # a timeout is one too
            async with asyncio.timeout(_FLUSH_SECONDS):
                await self._writer.drain()

    def close(self) -> None:
        self.terminals.leave_all()
        self._writer.transport.abort()
