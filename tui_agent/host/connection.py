"""One open session, joined to the host's listeners."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

from tui_agent.engine import events as ev
from tui_agent.engine.session.session import Session
from tui_agent.engine.tool import Action
from tui_agent.errors import UserError
from tui_agent.host.call_preview import CallPreview
from tui_agent.host.presenter import present, status_of, wire_message
from tui_agent.host.session_requests import SessionRequests
from tui_agent.host.spec import Choices
from tui_agent.protocol import events as shown
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import Mode
from tui_agent.tools.specs import EDIT_FILE

_CHANGES_NO_STATUS = (ev.ReplyDelta, ev.WireEvent, ev.Activity, ev.ToolStarted, ev.Checkpoint, ev.FileSeen)


class SessionConnection:
    def __init__(self, session: Session, publish: shown.Listener, set_status: Callable[[Status], None]) -> None:
        self.session = session
        self.requests = SessionRequests(session)
        self.disconnect: Callable[[], None] = lambda: None
        self._publish = publish
        self._set_status = set_status
        self._call_preview = CallPreview(session.tools)
        self._edits_unasked = functools.lru_cache(maxsize=1)(self._judge_an_edit)

    def open(self, tasks_from: str = "") -> None:
        self.session.open(tasks_from)
        self.disconnect = self.session.subscribe(self._on_event)
        self._update_status()
        self._publish(shown.HistoryReplaced())

    def restore(self, choices: Choices) -> None:
        self.session.emit(ev.SettingsChanged(choices.mode, None, choices.effort or "", choices.sandbox))
        self.session.use_model(choices.model, choices.provider)

    def _update_status(self) -> None:
        state, rules = self.session.state, self.session.dependencies.policy.rules
        self._set_status(status_of(self.session, self._edits_unasked(state.mode, tuple(state.grants), len(rules))))

    def _judge_an_edit(self, mode: Mode, grants: tuple[str, ...], _rule_count: int) -> bool:
        deps = self.session.dependencies
        with contextlib.suppress(UserError):
            edit = Action(EDIT_FILE.name, "write", str(deps.project / "any file"))
            return deps.policy.judge(edit, mode, grants).decision == "allow"
        return False

    def _on_event(self, event: ev.Event) -> None:
        session = self.session
        if not isinstance(event.event if isinstance(event, ev.SubagentEvent) else event, _CHANGES_NO_STATUS):
            self._update_status()
        if isinstance(event, ev.Rewound | ev.Redone):
            self._publish(shown.HistoryReplaced())
        elif presented := present(event, session.tools):
            self._publish(presented)
        if isinstance(event, ev.ReplyDelta) and event.kind == "call" and (preview := self._call_preview.feed(event)):
            self._publish(preview)
        if session.dependencies.options.wire_messages and (message := wire_message(event)):
            self._publish(message)
