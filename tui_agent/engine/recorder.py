"""The one path that every event takes: to the journal, into the state, then to the listeners."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

from tui_agent.engine import events as ev
from tui_agent.engine.history.log import Loader
from tui_agent.engine.state import SessionState

_log = logging.getLogger(__name__)
_RETRY_AFTER = 1.0
_SAVE_STREAM_AFTER = 0.2  # seconds of streamed text that a crash can cost


class Journal(Protocol):
    id: str
    path: str

    @property
    def exists(self) -> bool:
        """False until something worth resuming has happened."""

    def keep(self) -> None:
        """Makes it exist from the next record on."""

    def append(self, event: ev.Event) -> Loader | None:
        """Returns what reads a large event again. The record is kept until `flush` writes it."""

    def flush(self) -> None:
        """Raises OSError if it cannot write. The records are then still kept."""

    def close(self) -> None: ...


def _log_event(event: ev.Event) -> None:
    """The log gets no prompt, reply or output: people attach it to bug reports."""
    match event:
        case ev.SubagentEvent(_, inner):
            _log_event(inner)
        case ev.Retrying() | ev.TurnEnded("provider_error" | "provider_timeout"):
            _log.warning("%s", event)
        case ev.ToolStarted():
            _log.debug("%s began as %s", event.name, event.id)
        case ev.ToolFinished():
            _log.debug("%s ended: %s", event.id, event.outcome)
        case ev.UsageRecorded() | ev.TurnEnded() | ev.SettingsChanged() | ev.Checkpoint() | ev.BlocksStripped():
            _log.debug("%s", event)
        case _:
            _log.debug("%s", type(event).__name__)


class Recorder:
    def __init__(self, journal: Journal, state: SessionState) -> None:
        self.state = state
        self._journal = journal
        self._listeners: list[ev.Emit] = []
        self._unpublished: deque[ev.Event] = deque()
        self._unsaved_text: list[str] = []
        self._timer: asyncio.TimerHandle | None = None
        self._retry: asyncio.TimerHandle | None = None

    def subscribe(self, listener: ev.Emit) -> Callable[[], None]:
        self._listeners = [*self._listeners, listener]

        def unsubscribe() -> None:
            self._listeners = [other for other in self._listeners if other is not listener]

        return unsubscribe

    @contextlib.contextmanager
    def watching(self, *kinds: type[ev.Event]) -> Iterator[asyncio.Event]:
        """Gives a flag that each event of these kinds sets."""
        flag = asyncio.Event()
        unsubscribe = self.subscribe(lambda event: flag.set() if isinstance(event, kinds) else None)
        try:
            yield flag
        finally:
            unsubscribe()

    def emit(self, event: ev.Event) -> None:
        if isinstance(event, ev.ReplyDelta):
            if event.kind == "text":
                self._unsaved_text.append(event.text)
                self._timer = self._timer or asyncio.get_running_loop().call_later(_SAVE_STREAM_AFTER, self._save_text)
        elif ev.is_record(event):
            if isinstance(event, ev.Retrying) and self._unsaved_text:
                self._save_text()
            elif isinstance(event, ev.AssistantMessage | ev.TurnEnded):
                self._take_text()
            _log_event(event)
            loader = self._journal.append(event)
            self._flush()
            self.state.apply(event, loader)
        self.publish(event)

    def publish(self, event: ev.Event) -> None:
        """Tells the listeners and keeps no record."""
        self._unpublished.append(event)
        if len(self._unpublished) > 1:
            return  # a listener caused it: every listener must first hear of the cause
        try:
            while self._unpublished:
                for listener in self._listeners:
                    listener(self._unpublished[0])
                self._unpublished.popleft()
        finally:
            self._unpublished.clear()

    def _take_text(self) -> str:
        if self._timer:
            self._timer.cancel()
        text, self._unsaved_text, self._timer = "".join(self._unsaved_text), [], None
        return text

    def _save_text(self) -> None:
        self._journal.append(ev.PartialText(self._take_text()))
        self._flush()

    @property
    def save_failed(self) -> bool:
        return self._retry is not None

    def _flush(self) -> None:
        failing, self._retry = self._retry, None
        if failing:
            failing.cancel()
        try:
            self._journal.flush()
        except OSError as error:
            self._retry = asyncio.get_running_loop().call_later(_RETRY_AFTER, self._flush)
            if not failing:
                advice = "Free some space or fix the folder: the session is held in memory and saved once it can be."
                self.publish(ev.Notice(f"Cannot write {self._journal.path}: {error.strerror}. {advice}", "error"))
        else:
            if failing:
                self.publish(ev.Notice("The session is being saved again, with nothing missing."))

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._journal.close()
