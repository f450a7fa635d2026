"""What the screen says of the sessions that it does not show."""

from __future__ import annotations

import contextlib
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.notifier import Notifier
from tui_agent.frontends.tui.session_view import SessionView
from tui_agent.frontends.tui.ui import Ui
from tui_agent.protocol import events as ev
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.requests import ListLeftBehind
from tui_agent.protocol.values import SessionInfo
from tui_agent.system.component import Component
from tui_agent.system.paths import project_key
from tui_agent.system.text import one_line

ORDER = ("waiting", "working", "idle", "closed")
_STATES = {"waiting": "waits for you", "working": "is still working", "idle": "is still open"}
_MOST_NAMED = 5


def _quoted(session: SessionInfo) -> str:
    return _name(session.id, session.label)


def _name(session_id: str, label: str) -> str:
    return f"“{one_line(label, 40)}”" if label else f"Session {session_id[:8]}"


class OtherSessions(Component, kw_only=True):
    client: SessionClient
    ui: Ui
    session: SessionView
    notifier: Notifier
    keymap: Keymap

    def __post_init__(self) -> None:
        self.live: tuple[SessionInfo, ...] = ()
        self._offer = ("", "")  # while the first session is shown, a bare Enter goes to the second
        self._told: set[tuple[str, str]] | None = None  # the pairs that share a folder; None until the app has begun
        self._in_view = self.client.status.session_id  # during a switch, the status runs ahead of the transcript
        self._shown = {self._in_view}  # their lists may still count this screen
        self.client.subscribe(self._on_event)

    @property
    def waiting(self) -> int:
        return sum(each.status == "waiting" for each in self.live)

    @property
    def working(self) -> int:
        """Where no screen shows it."""
        return sum(each.status == "working" and not each.screens for each in self.live)

    @property
    def offered(self) -> str:
        status = self.client.status
        return self._offer[1] if self._offer[0] == status.session_id and not status.has_turns else ""

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.OtherSessions):
            before, self.live = {each.id: each for each in self.live}, event.sessions
            if self._told is not None:
                self._tell_of_changes(before)
                self._tell_of_shared_folder(self._told)
            self.ui.draw_soon()
        elif isinstance(event, ev.HistoryReplaced):
            self._in_view = self.client.status.session_id
            if self._told is not None:
                self._tell_of_shared_folder(self._told)

    def _tell_of_changes(self, before: dict[str, SessionInfo]) -> None:
        now = {each.id: each for each in self.live}
        for session_id, was in before.items():
            each = now.get(session_id, was._replace(status="closed"))
            if each.screens or session_id == self.client.status.session_id:
                continue
            if each.status == "waiting" and (was.status, was.card_id) != (each.status, each.card_id):
                news = f"{_quoted(each)} waits for you"
            elif was.status == "working" and each.status in ("idle", "closed"):
                news = f"{_quoted(each)} is no longer at work"
            else:
                continue
            self.notifier.notify(news)
            self.ui.flash(f"{news}. {self.keymap.label('sessions')} lists the sessions.")

    def _tell_of_shared_folder(self, told: set[tuple[str, str]]) -> None:
        own, project = self.client.status.session_id, self.client.preferences.project
        if own != self._in_view:
            return
        self._shown.add(own)
        for each in self.live:
            stays = each.status != "idle" or each.screens > (each.id in self._shown) or each.tasks
            if (
                each.project == project
                and each.title
                and stays
                and own not in ("", each.id)
                and (own, each.id) not in told
            ):
                told.add((own, each.id))
                self.session.notice(
                    f"{_quoted(each)} is open in this folder too. /worktree starts a session with its own files."
                )

    async def tell_of_what_was_left(self) -> None:
        """At the start: the project's sessions that run unseen, and its kept tasks."""
        own, project = self.client.status.session_id, self.client.preferences.project
        worktrees = f"/worktrees/{project_key(Path(project))}/"
        unseen = [
            each for each in self.live if not each.screens and (each.project == project or worktrees in each.project)
        ]
        unseen.sort(key=lambda each: (ORDER.index(each.status), -each.updated))
        self._told = {(own, each.id) for each in unseen}
        self._tell_of_shared_folder(self._told)
        news = {
            each.id: f"{_quoted(each)} {_STATES[each.status]}: {one_line(each.step, 60)}".rstrip(": ")
            for each in unseen
        }
        shown = {own, *(each.id for each in self.live if each.screens)}
        with contextlib.suppress(UserError):
            for session_id, (label, left) in (await self.client.request(ListLeftBehind())).items():
                if session_id not in shown:
                    opening = f"{news[session_id]}, and" if session_id in news else _name(session_id, label)
                    news[session_id] = f"{opening} {one_line(left)}"
        if news and own == self.client.status.session_id:
            self._offer = own, next(iter(news))
            for line in list(news.values())[:_MOST_NAMED]:
                self.session.notice(line, "warning")
            enter = f"Enter goes {'to the first' if len(news) > 1 else 'there'}. " if self.offered else ""
            self.session.notice(f"{enter}{self.keymap.label('sessions')} lists all sessions.")
