"""Keeps a host's entry in the list of live sessions up to date."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable
from pathlib import Path

from tui_agent.engine.session.session import Session
from tui_agent.protocol import events as shown
from tui_agent.protocol.status import Card, Status
from tui_agent.protocol.values import SessionInfo
from tui_agent.storage import hosts
from tui_agent.system.sockets import socket_address
from tui_agent.system.text import clip, one_line

_EVERY = 0.5  # seconds between writes, unless the state changes
_RETRY_AFTER = 5.0
_SAY_NOTHING_NEW = (shown.Activity, shown.UsageAdded, shown.CallFinished, shown.CallStreaming)


class Listing:
    def __init__(self, on_socket: Callable[[socket.socket], None]) -> None:
        self._on_socket = on_socket
        self._registration: hosts.Registration | None = None
        self._listening = False
        self._info: SessionInfo | None = None
        self._step = ""
        self._timer: asyncio.TimerHandle | None = None

    def announce(self, journal: Path, project: Path) -> None:
        """Before the journal is locked, so that whoever finds it locked finds this host too."""
        self._info = SessionInfo(journal.stem, str(project), time.time(), "", "", str(journal), status="idle")
        self._write()

    def follow(self, event: shown.Event, session: Session, status: Status) -> None:
        """`status` comes with its number of screens."""
        if isinstance(event, shown.HistoryReplaced):
            self._step = ""
        elif isinstance(event, _SAY_NOTHING_NEW):
            return
        self._step = _step_of(event) or self._step
        before, state, card = self._info, session.state, status.card
        prompts = (prompt.text for turn in state.conversation.turns for prompt in turn.prompts)
        self._info = info = SessionInfo(
            id=status.session_id,
            project=str(session.dependencies.project),
            updated=time.time(),
            title=one_line(next(prompts, next(iter(status.queue), ""))[:1000]),
            preview=_summary(card) if card else "",
            path=session.dependencies.journal.path,
            name=status.name,
            status=status.state,
            branch=((state.prepared.facts if state.prepared else {}) | state.conversation.known.facts).get(
                "Git branch", ""
            ),
            step=one_line(f"{card.title}: {card.body[:500]}")
            if card
            else _asking(status) or _scheduled(status) or self._step,
            dollars=status.dollars,
            screens=status.screens,
            tasks=len(status.running_tasks),
            card_id=card.id if card else "",
        )
        if not before or _outline(before) != _outline(info):
            self._write()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_EVERY, self._write)

    def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        try:
            self._registration = self._registration or hosts.Registration()
            if not self._listening:
                self._listen(self._registration.socket)
            if self._info:
                self._registration.write(self._info)
        except OSError:  # as on a full disk: the session goes on for the screen that it has
            self._timer = asyncio.get_running_loop().call_later(_RETRY_AFTER, self._write)

    def _listen(self, path: Path) -> None:
        with contextlib.ExitStack() as on_failure, socket_address(path) as address:
            listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            path.chmod(0o600)
            listener.listen()
            on_failure.pop_all()
        self._listening = True
        self._on_socket(listener)

    def remove(self) -> None:
        self._info = None
        if self._registration:
            self._registration.remove()


def _outline(info: SessionInfo) -> tuple[object, ...]:
    return info.id, info.status, info.card_id, info.screens, info.name, info.title


def _asking(status: Status) -> str:
    return next((f"{task.id} asks for a password" for task in status.tasks if task.waiting == "password"), "")


def _scheduled(status: Status) -> str:
    return "" if status.busy else next((one_line(f"Every {each.when}: {each.text}") for each in status.schedules), "")


def _summary(card: Card) -> str:
    return clip("\n".join(filter(None, (card.title, card.warning, card.body, *card.choices))), 2000)


def _step_of(event: shown.Event) -> str:
    match event:
        case shown.CallStarted(_, name, subject, _, verbs):
            return one_line(f"{verbs.ongoing} {subject[:500] or name}")
        case shown.Reply() if event.text:
            return one_line(event.text[:500])
        case shown.PromptSent(text):
            return one_line(f"> {text[:500]}")
        case shown.TurnEnded(outcome, detail) if outcome != "completed":
            return "Cancelled" if outcome == "cancelled" else one_line(f"Failed: {detail}")
    return ""
