"""Types the model's input at a pace, and in a way, that programs take as it is meant."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable

from tui_agent.tasks.terminal.pty import Pty
from tui_agent.tasks.terminal.screen import Screen
from tui_agent.tasks.typed import Piece

KEY_SECONDS = 0.01  # or a program takes text and Enter for a paste
_ESCAPE_SECONDS = 0.15  # or it takes Escape and the next key for Alt
_LINE_SECONDS = 0.3  # at most, for it to be ready for the next line; some drop what comes earlier
_MOST_PACED_LINES = 30
_INDENTED_LINES = re.compile(r"(?=.*\n[ \t])[^\x00-\x08\x0b-\x1f\x7f]+", re.DOTALL)


class Typist:
    def __init__(self, pty: Pty, screen: Screen) -> None:
        self.pieces: deque[Piece] = deque()  # still to be typed
        self._pty, self._screen = pty, screen
        self._earliest = self._latest = 0.0  # for the next one

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self.pieces += self._split(piece[1]) if piece[0] == "text" else [piece]

    def _split(self, text: str) -> list[Piece]:
        """Indented code is pasted where that can be marked, or a REPL would indent it again."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        body, screen = text.rstrip("\n"), self._screen
        if screen.marks_pastes and not screen.is_alternate and _INDENTED_LINES.fullmatch(body):
            return [("paste", body, 0), *self._split(text[len(body) :])]
        paced = text.count("\n") <= _MOST_PACED_LINES
        return [("text", part, 0) for part in (re.split("(\n)", text) if paced else (body, text[len(body) :])) if part]

    def next_piece(self, now: float) -> Piece | None:
        """If one is due."""
        if not self.pieces or now < self._earliest or (now < self._latest and self._pty.reader().activity == "works"):
            return None
        piece = self.pieces.popleft()
        self._earliest = now + (_ESCAPE_SECONDS if piece[1] in ("escape", "\x1b") else KEY_SECONDS)
        self._latest = now + _LINE_SECONDS * (piece[1] in ("enter", "\n"))
        return piece
