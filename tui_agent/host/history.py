"""A session's past in pages, with what is under way, for a screen that comes late."""

from __future__ import annotations

import time
from collections.abc import Mapping

from tui_agent.engine.history.log import EventLog
from tui_agent.engine.session.session import Session
from tui_agent.engine.tool import Tool
from tui_agent.host.presenter import present
from tui_agent.protocol import events as shown
from tui_agent.protocol.replies import HistoryPage

PAGE_EVENTS = 500
_PAGE_CHARACTERS = 1_000_000  # of results; both processes keep the memory that the largest page took


def history_page(log: EventLog, start: int, tools: Mapping[str, Tool]) -> HistoryPage:
    events, size, end = [], 0, start
    for entry in log.part(start, start + PAGE_EVENTS):
        end += 1
        if event := present(entry, tools):
            events.append(event)
        if (size := size + len(getattr(event, "text", ""))) > _PAGE_CHARACTERS:
            break
    return HistoryPage(tuple(events), end if end < len(log) else None)


class UnderWay:
    """What screens were shown that the log does not hold yet."""

    def __init__(self) -> None:
        self.events: list[shown.Event] = []  # of the reply that is streaming
        self.started: dict[str, float] = {}  # by call

    def apply(self, event: shown.Event) -> None:
        match event:
            case shown.ReplyDelta("call", _, ""):
                pass  # a screen only counts these
            case shown.ReplyDelta() | shown.CallStreaming() | shown.Activity():
                self.events.append(event)
            case shown.Reply() | shown.Retrying() | shown.TurnEnded() | shown.HistoryReplaced():
                self.events = []
            case shown.CallStarted(call_id):
                self.started[call_id] = time.monotonic()
                self.events = [each for each in self.events if not isinstance(each, shown.Activity)]
            case shown.CallFinished(call_id):
                self.started.pop(call_id, None)


class Snapshot:
    """The history as it was at one moment. Whatever comes later reaches the screen as an event, and never twice."""

    def __init__(self, session: Session, under_way: UnderWay) -> None:
        self._log = session.state.conversation.log.part(0)
        self._tools = session.tools
        self._under_way = tuple(under_way.events)
        self._started = dict(under_way.started)

    def page(self, start: int) -> HistoryPage:
        page = history_page(self._log, start, self._tools)
        events = tuple(map(self._with_time, page.events)) if self._started else page.events
        return HistoryPage(events if page.next else (*events, *self._under_way), page.next)

    def _with_time(self, event: shown.Event) -> shown.Event:
        if isinstance(event, shown.CallStarted) and event.id in self._started:
            return event.replace(seconds=time.monotonic() - self._started[event.id])
        return event
