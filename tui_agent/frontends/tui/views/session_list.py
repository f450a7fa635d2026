"""The sessions: those that wait for the user, then those at work, then the recent ones."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType

from tui_agent.frontends.tui.other_sessions import ORDER
from tui_agent.frontends.tui.render.lines import BLANK, Line, dollars, truncate
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.views.base import key_hints
from tui_agent.frontends.tui.views.picker import Choice, Picker
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import SessionInfo
from tui_agent.system.paths import project_name
from tui_agent.system.text import one_line

_STYLES = {"waiting": "warn", "working": "accent", "idle": "good", "closed": "muted"}
_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))
_AROUND_A_MATCH = 100  # characters


def _age(updated: float) -> str:
    seconds = time.time() - updated
    return next((f"{int(seconds // size)}{unit}" for size, unit in _UNITS if seconds >= size), "now")


def _folder(session: SessionInfo) -> str:
    folder = project_name(session.project)
    return f"{folder} ({session.branch})" if session.branch else folder


class SessionList(Picker):
    """It closes with a session's id."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab,right", "peek")]

    def __init__(self, project: str, only_here: bool, peek: Callable[[SessionInfo], None]) -> None:
        super().__init__("Resume a session" if only_here else "Sessions", [])
        self.is_loading = True
        self._project, self._only_here, self._peek = project, only_here, peek
        self._saved: dict[str, SessionInfo] = {}
        self._live: dict[str, SessionInfo] = {}
        self._sessions: dict[str, SessionInfo] = {}
        self._own = ""
        self._has_moved = False

    def add_saved(self, sessions: Iterable[SessionInfo]) -> None:
        self._saved |= {each.id: each for each in sessions}
        self._update()

    def set_live(self, others: Iterable[SessionInfo], own: Status) -> bool:
        """True if the state of one has changed."""
        self._own, live = own.session_id, {each.id: each for each in others}
        if own.saved and own.screens:
            shown = SessionInfo(own.session_id, self._project, time.time(), "", "", "", own.name, dollars=own.dollars)
            live[self._own] = shown._replace(status=own.state, card_id=own.card.id if own.card else "")
        for gone in self._live.keys() - live.keys():  # its journal was read while it ran
            if last := self._sessions.get(gone):
                self._saved[gone] = last._replace(status="closed", step="", preview=self._saved.get(gone, last).preview)
        before, self._live = self._live, live
        self._update()
        return {each.id: each.status for each in before.values()} != {each.id: each.status for each in live.values()}

    def _update(self) -> None:
        self._sessions = dict(self._saved)
        for each in self._live.values():
            saved = self._saved.get(each.id, each)
            known = {
                name: getattr(each, name) or getattr(saved, name)
                for name in ("title", "preview", "branch", "step", "said")
            }
            self._sessions[each.id] = each._replace(**known)
        listed = [each for each in self._sessions.values() if self._is_listed(each)]
        listed.sort(
            key=lambda each: (
                ORDER.index(each.status),
                each.id == self._own,
                -each.updated if each.status == "closed" else 0,
            )
        )
        # What is under the cursor stays there, or Enter could open another session than the one that was meant.
        chosen = self.chosen if self.chosen != self._own or self._has_moved else ""
        chosen = chosen or next((each.id for each in listed if each.id != self._own), "")
        self.offer(
            [(self._choice(each), f"{each.label} {_folder(each)} {each.id} {each.status}".lower()) for each in listed],
            chosen,
        )

    def action_move(self, step: int) -> None:
        self._has_moved = True
        super().action_move(step)

    def _is_listed(self, session: SessionInfo) -> bool:
        return not self._only_here or (session.project == self._project and session.id != self._own)

    def _choice(self, session: SessionInfo) -> Choice:
        facts = (session.status, session.branch, session.step, _age(session.updated), session.dollars)
        return Choice(
            session.id, session.label or "(nothing said yet)", str(facts)
        )  # a row is drawn again when they change

    def matching(self, text: str) -> list[Choice]:
        words = text.lower().split()
        return [
            choice
            for choice, about in self._searchable
            if all(word in about or word in self._sessions[choice.value].said for word in words)
        ]

    def action_peek(self) -> None:
        if self.chosen and self._sessions[self.chosen].asks_for_password:
            self.close(self.chosen)  # a reply from here would go to the model
        elif self.chosen:
            self._peek(self._sessions[self.chosen])

    def intro(self, width: int) -> list[Line]:
        if self._matches or (self.typed and not self.is_loading):
            return super().intro(width)
        words = "Reading the sessions…" if self.is_loading else "There are no other sessions."
        return [
            Line(self.typed_line("filter", width)) if self.typed else BLANK,
            Line([Segment(f"  {words}", palette.muted)]),
        ]

    def cells_of(self, choice: Choice, chosen: bool, width: int) -> list[Segment]:
        session, room = self._sessions[choice.value], max(30, width - 21)
        label_width, folder_width = min(50, room * 2 // 5), min(32, room * 3 // 10)
        here = "here: " if session.id == self._own else ""
        cells = (
            (session.status, getattr(palette, _STYLES[session.status]), 8),
            (f"{here}{choice.label}", palette.key if chosen else None, label_width),
            (_folder(session), palette.muted, folder_width),
            (session.step, palette.muted, room - label_width - folder_width),
            (_age(session.updated), palette.muted, 5),
            (dollars(session.dollars) if session.dollars else "", palette.muted, 8),
        )
        lines = (Line(truncate([Segment(one_line(text), style)], size - 1)).padded(size) for text, style, size in cells)
        return [segment for line in lines for segment in line]

    def preview_of(self, choice: Choice) -> str:
        session = self._sessions[choice.value]
        folder = session.project.replace(os.path.expanduser("~") + "/", "~/", 1)
        heading = " · ".join(filter(None, (session.id[:8], folder, session.branch)))
        hidden = (
            word for word in self.typed.lower().split() if word not in f"{choice.label} {session.preview}".lower()
        )
        place = next((found for word in hidden if (found := session.said.find(word)) >= 0), None)
        match = (
            ""
            if place is None
            else f"…{one_line(session.said[max(0, place - _AROUND_A_MATCH) : place + _AROUND_A_MATCH])}…"
        )
        return "\n".join(filter(None, (heading, match, session.preview.replace("\n\n", "\n"))))

    def footer(self, width: int) -> list[Line]:
        if self.left_over:
            return super().footer(width)
        is_waiting = self.chosen and self._sessions[self.chosen].status == "waiting"
        keys = [
            ("↑↓", "move"),
            ("enter", "switch"),
            ("tab", "answer" if is_waiting else "reply"),
            ("type", "to search"),
        ]
        return key_hints([*keys, ("esc", "back")], width)
