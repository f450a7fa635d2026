"""What the screen shows of one session: its transcript, its progress and its card."""

from __future__ import annotations

import asyncio
import contextlib
import gc
from collections.abc import AsyncIterator
from pathlib import Path

from tui_agent.errors import Disconnected, UserError
from tui_agent.frontends.tui.draft import Draft
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.lookups import Lookups
from tui_agent.frontends.tui.notifier import Notifier
from tui_agent.frontends.tui.render import prose
from tui_agent.frontends.tui.render.banner import banner
from tui_agent.frontends.tui.render.blocks import Detail
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.transcript import Bookmark, Transcript
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.widgets.card import CardView
from tui_agent.frontends.tui.widgets.status import Progress
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.replies import HistoryPage
from tui_agent.protocol.status import Card

_BRANCH_EVERY = 1.0  # seconds, at most, while commands run
_RELEASE_AFTER = 0.5  # an emptied input may be a message on its way, which then takes the news along
_WARM_UP_AFTER = 0.15  # the first keys and the first prompt go ahead


class SessionView:
    def __init__(self, client: SessionClient, ui: Ui, draft: Draft, notifier: Notifier, keymap: Keymap) -> None:
        self.lookups = Lookups(client, ui)
        self.setting_up = client.preferences.needs_setup  # trust or a model must be settled before a session opens
        self.usable = asyncio.Event()  # not during the set-up, nor while one session gives way to another
        self.progress = Progress()
        self.card: CardView | None = None
        self.context_window: int | None = None
        self.branch = ""
        self._branch_is_stale = False
        self._branch_reader: asyncio.Future[None] | None = None
        self._client = client
        self._ui = ui
        self._draft = draft
        self._notifier = notifier
        self._keymap = keymap
        self._session_id = ""
        self._holds = ""  # the session whose wake-ups are held
        self._release: asyncio.TimerHandle | None = None
        self._notices_shown: set[str] = set()
        self._held_back: list[ev.Event] | None = None  # events that came while the history was being read
        self._reading: asyncio.Future[None] | None = None
        self._bookmarks: dict[str, Bookmark | None] = {}  # by session
        self.transcript = self._empty_transcript()
        self.unsubscribe = client.subscribe(self._on_event)
        if not self.setting_up:
            self.usable.set()

    def notice(self, text: str, level: ev.Level = "info") -> None:
        self._on_event(ev.Notice(text, level))

    @contextlib.asynccontextmanager
    async def switching(self) -> AsyncIterator[None]:
        """Held around a request that opens a session. What is typed meanwhile waits for that session."""
        self.usable.clear()
        try:
            yield
            self.setting_up = False
            self._ui.spawn(self.warm_up())
        finally:
            if not self.setting_up:
                self.usable.set()
            self._ui.draw()

    async def warm_up(self) -> None:
        """Loads what the first turn needs, while the user types."""
        await asyncio.sleep(_WARM_UP_AFTER)
        self.update_branch()
        if self._reading:
            await asyncio.wait([self._reading])
        gc.freeze()  # what is loaded by now stays, so no collection need look at it again
        gc.enable()
        with contextlib.suppress(Disconnected):
            await self._client.request(rq.WarmUp())
            await self._client.request(rq.LoadGuidance())
        await self.update_context_window()
        await asyncio.to_thread(prose.warm_up)  # last, since a prompt that was typed at once waits for the rest

    async def update_context_window(self) -> None:
        session_id = self._client.status.session_id
        with contextlib.suppress(Disconnected):
            window = await self._client.request(rq.GetContextWindow())
            if session_id == self._client.status.session_id:
                self.context_window = window
                self._ui.draw_soon()

    def hold_wake_ups(self, held: bool) -> None:
        session_id = self._client.status.session_id
        if held and self._release:
            self._release.cancel()
            self._release = None
        if held and self._holds != session_id:
            self._holds = session_id
            self._client.request(rq.HoldWakeUps(True))
        elif not held and self._holds and not self._release:
            self._release = asyncio.get_running_loop().call_later(_RELEASE_AFTER, self._release_wake_ups)

    def _release_wake_ups(self) -> None:
        self._holds, self._release = "", None
        if not self._ui.closing:
            self._client.request(rq.HoldWakeUps(False))

    def update_branch(self) -> None:
        self._branch_is_stale = True
        if not self._branch_reader or self._branch_reader.done():
            self._branch_reader = self._ui.spawn(self._read_branch())

    async def _read_branch(self) -> None:
        while self._branch_is_stale:
            self._branch_is_stale = False
            with contextlib.suppress(Disconnected):
                self.branch = await self._client.request(rq.GetBranch())
            self._ui.draw_soon()
            await asyncio.sleep(_BRANCH_EVERY)

    def _empty_transcript(self, detail: Detail = "normal") -> Transcript:
        preferences = self._client.preferences
        links.project = Path(preferences.project)
        return Transcript(self.lookups, [banner(links.project, preferences.touring)], detail)

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.HistoryReplaced):
            return self._replace_history()
        if isinstance(event, ev.DraftRestored):
            return self._draft.give_back(event.text)
        if isinstance(event, ev.StatusChanged):
            self._follow_card(event.status.card)
        elif self._held_back is not None:
            return self._held_back.append(event)
        self.transcript.apply(event)
        self.progress.apply(event)
        match event:
            case ev.ReplyDelta() | ev.TerminalFrame():
                pass
            case ev.CallFinished(category="execute") if "git" in event.subject:  # others wait for the turn's end
                self.update_branch()
            case ev.TurnStarted():
                self._ui.flash("")
            case ev.TurnEnded(outcome):
                self._ui.clear_remark()
                self.update_branch()
                self._notifier.notify(f"Turn {outcome.replace('_', ' ')}")
                self._ui.spawn(self.update_context_window())
                return self._ui.draw()
            case ev.TaskChanged(task) if task.status != "running":
                self._notifier.notify(f"{task.id} {task.status}")
        return self._ui.draw_soon()

    def _follow_card(self, card: Card | None) -> None:
        if (card and card.id) != (self.card and self.card.card.id):
            self.card, self._draft.typed_for = CardView(card, self._keymap.label) if card else None, None
            if card:
                self._notifier.notify(f"{card.title}: waiting for you")
            else:
                self._ui.flash("")
            self._ui.draw_soon(0)

    def _replace_history(self) -> None:
        if self._reading:
            self._reading.cancel()
        session_id = self._client.status.session_id
        self._bookmarks[self._session_id] = self.transcript.bookmark()
        if session_id != self._session_id:
            self.context_window = None
            self.lookups.forget()
            if self._session_id and self.usable.is_set():  # another screen's doing, so no warm-up follows
                self._ui.spawn(self.update_context_window())
        self._holds, self._held_back = "", []
        self.lookups.get(rq.ListCommands(), [])  # so that the first slash offers them
        self._reading = self._ui.spawn(self._read_history(session_id, self._client.request(rq.ReadHistory())))

    async def _read_history(self, session_id: str, reply: asyncio.Future[HistoryPage] | None) -> None:
        """The old transcript stays until the new one is whole."""
        transcript, progress = self._empty_transcript(self.transcript.detail), Progress()
        try:
            while reply:
                page = await reply
                reply = None if page.next is None else self._client.request(rq.ReadHistory(page.next))
                for event in page.events:
                    transcript.apply(event)
                    if not reply:
                        progress.apply(event)
        except UserError as error:
            transcript.notice(f"The history is not whole. {error}", "error")
        if bookmark := self._bookmarks.pop(session_id, None):
            transcript.go_to(bookmark)
        self.transcript, self.progress, self._session_id = transcript, progress, session_id
        self._end_of_history()

    def _end_of_history(self) -> None:
        for notice in (*self._client.preferences.notices, *self._keymap.problems):
            if notice not in self._notices_shown:
                self._notices_shown.add(notice)
                self.transcript.notice(notice, "warning")
        if self._client.status.save_failed:
            self.transcript.notice("The journal cannot be written, so the latest turns are only in memory.", "error")
        held_back, self._held_back = self._held_back or [], None
        for event in held_back:
            self._on_event(event)
        self._ui.draw_soon(0)
