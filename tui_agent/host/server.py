"""A session as a process: serves the screens that attach, and decides how long it lives without one."""

from __future__ import annotations

import asyncio
import functools
import socket
from pathlib import Path
from typing import Any

from tui_agent.bootstrap import Bootstrap
from tui_agent.errors import Disconnected, UserError
from tui_agent.host import wire
from tui_agent.host.history import Snapshot, UnderWay
from tui_agent.host.left_behind import set_unseen
from tui_agent.host.listing import Listing
from tui_agent.host.local import LocalClient
from tui_agent.host.peer import Peer
from tui_agent.host.spec import HostSpec
from tui_agent.protocol import events as shown
from tui_agent.protocol import requests as rq
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import Answer
from tui_agent.storage import input_history
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_draft, one_line

UNSEEN_SECONDS = 12 * 3600.0
_ANSWERS = {"once": "yes", "always": "always", "project": "always, in this project", "sandbox": "in the sandbox"}


class Host:
    def __init__(self, bootstrap: Bootstrap, spec: HostSpec) -> None:
        self.listing = Listing(self._listen)
        self.ended = asyncio.Event()
        self._bootstrap = bootstrap
        self._spec = spec
        self._peers: list[Peer] = []  # the one that the user was at last comes last
        self._under_way = UnderWay()
        self._detached = False
        self._was_visited = False
        self._holds: tuple[str, bool] = ("", False)  # of which session, and whether its wake-ups are held
        self._previewer: Peer | None = None
        self._unclaimed: list[str] = []  # drafts that came back with no screen there
        self._unseen_limit: asyncio.TimerHandle | None = None
        self._closing: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._has_client = asyncio.Event()
        self._client: LocalClient

    def start(self, client: LocalClient) -> None:
        self._client = client
        client.subscribe(self._on_event)
        self._has_client.set()

    def _listen(self, listener: socket.socket) -> None:
        self._tasks.add(spawn(asyncio.start_unix_server(self.serve, sock=listener, limit=wire.MAX_LINE)))

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await self._has_client.wait()
        if self._closing:
            await self.ended.wait()  # the caller then finds the session closed, and opens it anew
            return
        self._was_visited = True
        self._peers.insert(0, peer := Peer(writer, self._catch_up))
        try:
            writer.write(wire.greeting())
            peer.send(self._welcome())
            await peer.serve(reader, functools.partial(self._handle, peer))
        finally:
            self._peers.remove(peer)
            peer.close()
            self._on_left(peer)

    @property
    def _screens(self) -> list[Peer]:
        return [peer for peer in self._peers if peer.role == "screen"]

    @property
    def _is_watched(self) -> bool:
        return any(peer.role != "visitor" for peer in self._peers)

    @property
    def _status(self) -> Status:
        return self._client.status.replace(screens=len(self._screens))

    def _welcome(self) -> wire.Welcome:
        bootstrap = self._bootstrap
        spec = self._spec._replace(
            project=str(bootstrap.settings.project),
            flags=bootstrap.flags,
            dropped=tuple(bootstrap.dropped),
            choices=None,
        )
        return wire.Welcome(self._client.preferences, self._status, spec)

    def _catch_up(self, peer: Peer) -> None:
        if not peer.is_behind:
            peer.send(self._welcome())
            if peer.role == "screen" and (session := self._client.session):
                peer.snapshot = Snapshot(session, self._under_way)
                peer.send(wire.Events((shown.HistoryReplaced(),)))

    def _on_event(self, event: shown.Event) -> None:
        self._under_way.apply(event)
        if (session := self._client.session) and not self._closing and not isinstance(event, shown.ReplyDelta):
            self.listing.follow(event, session, self._status)
        if session and isinstance(event, shown.TurnEnded) and not (self._is_watched or self._closing):
            set_unseen(Path(session.dependencies.journal.path), True)
        if isinstance(event, shown.StatusChanged):
            event = shown.StatusChanged(self._status)
            for peer in self._peers:
                peer.publish(event)
            asyncio.get_running_loop().call_soon(self._review)  # one turn can follow another at once
        elif isinstance(event, shown.HistoryReplaced):
            for peer in self._peers:
                self._catch_up(peer)
        elif isinstance(event, shown.DraftRestored):
            self._unclaimed.append(event.text)
            self._hand_back_drafts()
        else:
            for peer in self._screens:
                peer.publish(event)

    def _hand_back_drafts(self) -> None:
        """To one screen, or the message could be sent twice. With none, it is saved as a crashed screen's would be."""
        if not self._unclaimed:
            return
        text = one_draft(self._unclaimed)
        for peer in self._screens[-1:]:
            peer.send(wire.Events((shown.DraftRestored(text),)))
            self._unclaimed, text = [], ""
        input_history.keep_draft(self._bootstrap.settings.project, text)

    def _handle(self, peer: Peer, request: rq.Request[Any]) -> Any:
        if self._closing and not isinstance(request, rq.Cancel | rq.Ping | rq.CloseSession):
            raise Disconnected("The session is closing.")
        if isinstance(request, rq.SendPrompt | rq.Cancel | rq.TakeBackPrompt | rq.AnswerCard):
            self._peers.sort(key=lambda each: each is peer)
        match request:
            case rq.ReadHistory(start) if peer.snapshot:
                return peer.snapshot.page(start)
            case rq.AnswerCard(answer):
                return self._answer(peer, request, answer)
            case rq.PreviewUndo() | rq.PreviewRedo():
                self._previewer = peer
            case rq.Undo(files=True) | rq.Redo() if self._previewer not in (None, peer):
                raise UserError("Another screen has looked at an undo since. Try again.")
            case rq.OpenSession():
                return self._replace_session(peer, self._client.request(request))
            case rq.ChangeRule():
                changed = self._client.request(request)
                for each in self._peers:  # a screen starts the next host from the spec in it
                    if not each.is_behind:
                        each.send(self._welcome())
                return changed
            case rq.CloseSession(keep_tasks):
                return asyncio.shield(self.close("It was closed in another terminal.", keep_tasks))
            case rq.HoldWakeUps() | rq.TerminalRequest() | wire.HostRequest():
                return self._act_for(peer, request)
        return self._client.request(request)

    async def _replace_session(self, peer: Peer, opening: asyncio.Future[None]) -> None:
        before = self._client.status.session_id[:8]
        await opening
        for other in self._screens:
            if other is not peer and before:
                other.publish(shown.Notice(f"Another screen began this session. /resume {before} goes back."))

    def _act_for(self, peer: Peer, request: rq.Request[Any]) -> None:
        match request:
            case rq.HoldWakeUps(held):
                peer.holds_wake_ups = held
            case rq.ShowTerminal(task_id, columns, rows) if session := self._client.session:
                return peer.terminals.show(session.tasks.info(task_id), columns, rows)
            case rq.TypeInTerminal():
                return peer.terminals.type(request)
            case rq.LeaveTerminal(task_id):
                return peer.terminals.leave(task_id)
            case wire.SetRole(role):
                self._set_role(peer, role)
            case wire.Detach(wakes):
                peer.said_goodbye, self._detached = True, wakes
            case wire.Release():
                self._release()
        return self._review()

    def _set_role(self, peer: Peer, role: wire.Role) -> None:
        peer.role, peer.holds_wake_ups, peer.snapshot = role, False, None
        peer.terminals.leave_all()
        self._on_event(shown.StatusChanged(self._client.status))
        self._detached |= role == "away" and peer.found_detached  # a look from another session changes nothing
        if role == "screen":
            peer.found_detached, self._detached = self._detached, False
            if session := self._client.session:
                set_unseen(Path(session.dependencies.journal.path), False)
            self._peers.sort(key=lambda each: each is peer)
            self._catch_up(peer)
            self._hand_back_drafts()

    def _answer(self, peer: Peer, request: rq.AnswerCard, answer: Answer) -> asyncio.Future[bool]:
        card, future = self._client.status.card, self._client.request(request)
        if card and future.done() and not future.exception() and future.result():
            words = answer.text if card.kind == "question" else _ANSWERS.get(answer.choice, "")
            words = words or ": ".join(filter(None, ("no", answer.text)))
            for other in self._screens:
                if other is not peer:
                    other.publish(shown.Notice(f"{card.title} was answered on another screen: {one_line(words)}"))
        return future

    def _release(self) -> None:
        status = self._client.status
        if self._screens or status.is_at_work:
            state = "is open on a screen" if self._screens else "is still working"
            send = f"`tui-agent sessions send {status.session_id[:8]} TEXT` queues a prompt in it"
            raise UserError(f"Session {status.session_id} {state}. {send}, and `tui-agent sessions stop` closes it.")
        self.close("A headless run has taken it over.")

    def _on_left(self, peer: Peer) -> None:
        if peer.role == "screen":
            self._on_event(shown.StatusChanged(self._client.status))
        cancels = self._bootstrap.touring or (self._bootstrap.settings.on_hangup == "cancel" and not peer.said_goodbye)
        if cancels and peer.role != "visitor" and not self._is_watched:
            self.close("Its terminal was closed.", keep_tasks=not self._bootstrap.touring)
        self._review()

    def _review(self) -> None:
        """Settles what may start a turn now, and whether there is any reason to go on."""
        if self._closing or not self._was_visited:
            return
        session, watched = self._client.session, self._is_watched
        if session:
            session.scheduler.paused = paused = not (watched or self._detached)
            held = paused or any(peer.holds_wake_ups for peer in self._peers)
            if self._holds != (session.id, held):
                self._holds = session.id, held
                session.hold_wake_ups(held)
        if watched and self._unseen_limit:
            self._unseen_limit.cancel()
            self._unseen_limit = None
        elif not watched and not self._unseen_limit:
            self._unseen_limit = asyncio.get_running_loop().call_later(
                UNSEEN_SECONDS, self.close, "It ran out of time."
            )
        status, will_wake = self._client.status, bool(session and session.will_wake)
        if not (
            any(peer.role != "away" for peer in self._peers)
            or status.is_at_work
            or status.save_failed
            or (watched and status.running_tasks)
            or (will_wake and (watched or self._detached))
        ):
            self.close("It had nothing more to do.")

    def report(self, text: str) -> None:
        self._on_event(shown.Notice(text, "error"))

    def close(self, reason: str, keep_tasks: bool = True) -> asyncio.Task[None]:
        self._closing = self._closing or spawn(self._close(reason, keep_tasks))
        return self._closing

    async def _close(self, reason: str, keep_tasks: bool) -> None:
        try:
            await self._has_client.wait()
            await self._client.request(rq.CloseSession(keep_tasks))
            self.listing.remove()
            await asyncio.gather(*(peer.say_closed(reason) for peer in self._peers))
        finally:
            self.ended.set()

    def on_signal(self) -> None:
        """A second one kills what is being stopped."""
        if self._closing and self._has_client.is_set():
            self._client.request(rq.Cancel())
        self.close("It was stopped from outside.", keep_tasks=False)
