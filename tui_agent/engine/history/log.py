"""A conversation's events. Large ones stay on disk, so that memory does not grow with the session's age."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tui_agent.engine.events import Event

Loader = Callable[[], Event]  # reads one event from the journal


class EventLog:
    def __init__(self, entries: Iterable[Event | Loader] = ()) -> None:
        self._entries = list(entries)

    def append(self, event: Event, loader: Loader | None = None) -> None:
        self._entries.append(loader or event)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, position: int) -> Event:
        entry = self._entries[position]
        return entry() if callable(entry) else entry

    def __iter__(self) -> Iterator[Event]:
        return (event for event, _ in self.with_loaders())

    def with_loaders(self) -> Iterator[tuple[Event, Loader | None]]:
        return ((entry(), entry) if callable(entry) else (entry, None) for entry in self._entries)

    def part(self, start: int, end: int | None = None) -> EventLog:
        return EventLog(self._entries[start:end])
