"""The one path that every event takes: to the journal, into the state, then to the listeners."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import Protocol

from tui_agent.engine import events as ev
from tui_agent.engine.session.state import State

_log = logging.getLogger(__name__)
_RETRY_AFTER = 1.0
_SAVE_STREAM_AFTER = 0.2  # seconds of streamed text that a crash can cost


class Journal(Protocol):
    id: str
    path: str

    @property
    def exists(self) -> bool:
        """False until something worth resuming has happened."""

    def append(self, event: ev.Event) -> None:
        """Raises OSError if it cannot write. The record is then kept, and written before the next one."""

    def flush(self) -> None:
        """Writes the records that were kept. Raises OSError if it still cannot."""

    def close(self) -> None: ...


def _note(event: ev.Event) -> None:
    """The log gets no prompt, reply or output: people attach it to bug reports."""
    match event:
        case ev.Nested(_, inner):
            _note(inner)
        case ev.Retrying() | ev.TurnEnded("provider_error" | "provider_timeout"):
            _log.warning("%s", event)
        case ev.ToolStarted():
            _log.debug("%s began as %s", event.name, event.id)
        case ev.ToolFinished():
            _log.debug("%s ended: %s", event.id, event.outcome)
        case ev.Spent() | ev.TurnEnded() | ev.Chosen() | ev.Checkpoint() | ev.Stripped():
            _log.debug("%s", event)
        case _:
            _log.debug("%s", type(event).__name__)


class Recorder:
    def __init__(self, journal: Journal, state: State) -> None:
        self.state = state
        self._journal = journal
        self._listeners: list[ev.Emit] = []
        self._unshown: deque[ev.Event] = deque()
        self._unsaved_text: list[str] = []
        self._timer: asyncio.TimerHandle | None = None
        self._retry: asyncio.TimerHandle | None = None

    def subscribe(self, listener: ev.Emit) -> Callable[[], None]:
        self._listeners = [*self._listeners, listener]

        def unsubscribe() -> None:
            self._listeners = [other for other in self._listeners if other is not listener]

        return unsubscribe

    def emit(self, event: ev.Event) -> None:
        if isinstance(event, ev.Streamed):
            if event.kind == "text":
                self._unsaved_text.append(event.text)
                self._timer = self._timer or asyncio.get_running_loop().call_later(_SAVE_STREAM_AFTER, self._save_text)
        elif ev.is_record(event):
            if isinstance(event, ev.Retrying) and self._unsaved_text:
                self._save_text()
            elif isinstance(event, ev.AssistantMessage | ev.TurnEnded):
                self._take_text()
            _note(event)
            self._write(event)
            self.state.apply(event)
        self.show(event)

    def show(self, event: ev.Event) -> None:
        """Tells the listeners and keeps no record."""
        self._unshown.append(event)
        if len(self._unshown) > 1:
            return  # a listener caused it: every listener must first hear of the cause
        try:
            while self._unshown:
                for listener in self._listeners:
                    listener(self._unshown[0])
                self._unshown.popleft()
        finally:
            self._unshown.clear()

    def _take_text(self) -> str:
        if self._timer:
            self._timer.cancel()
        text, self._unsaved_text, self._timer = "".join(self._unsaved_text), [], None
        return text

    def _save_text(self) -> None:
        self._write(ev.PartialText(self._take_text()))

    @property
    def unsaved(self) -> bool:
        return self._retry is not None

    def _write(self, event: ev.Event | None = None) -> None:
        """Without an event, it tries again with what could not be written."""
        failing, self._retry = self._retry, None
        if failing:
            failing.cancel()
        try:
            self._journal.flush() if event is None else self._journal.append(event)
        except OSError as error:
            self._retry = asyncio.get_running_loop().call_later(_RETRY_AFTER, self._write)
            if not failing:
                cure = "Free some space or mend the folder: the session is held in memory and saved once it can be."
                self.show(ev.Notice(f"Cannot write {self._journal.path}: {error.strerror}. {cure}", "error"))
        else:
            if failing:
                self.show(ev.Notice("The session is being saved again, with nothing missing."))

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._journal.close()
