"""One open session, joined to the host's listeners."""

from __future__ import annotations

from collections.abc import Callable

from tui_agent.engine import events as ev
from tui_agent.engine.session.session import Session
from tui_agent.host.presenter import present, status_of, wire_message
from tui_agent.host.session_requests import SessionRequests
from tui_agent.protocol import events as shown
from tui_agent.protocol.status import Status

_CHANGES_NO_STATUS = (ev.ReplyDelta, ev.WireEvent, ev.Activity, ev.ToolStarted, ev.Checkpoint, ev.FileSeen)


class SessionConnection:
    def __init__(self, session: Session, publish: shown.Listener, set_status: Callable[[Status], None]) -> None:
        self.session = session
        self.requests = SessionRequests(session)
        self.disconnect: Callable[[], None] = lambda: None
        self._publish = publish
        self._set_status = set_status

    def open(self) -> None:
        self.session.open()
        self.disconnect = self.session.subscribe(self._on_event)
        self._set_status(status_of(self.session))
        self._publish(shown.HistoryReplaced())

    def restore_settings(self, status: Status) -> None:
        self.session.emit(ev.SettingsChanged(status.mode, status.model, status.effort or "", status.sandbox))

    def _on_event(self, event: ev.Event) -> None:
        session = self.session
        if not isinstance(event.event if isinstance(event, ev.SubagentEvent) else event, _CHANGES_NO_STATUS):
            self._set_status(status_of(session))
        if isinstance(event, ev.Rewound | ev.Redone):
            self._publish(shown.HistoryReplaced())
        elif presented := present(event, session.tools):
            self._publish(presented)
        if session.dependencies.options.wire_messages and (message := wire_message(event)):
            self._publish(message)
