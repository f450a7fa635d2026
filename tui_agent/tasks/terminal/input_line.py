"""Follows the line that is being typed into a terminal, and tells when it is, or may be, a password."""

from __future__ import annotations

import re
import time

from tui_agent.tasks import typed
from tui_agent.tasks.terminal.pty import Pty
from tui_agent.tasks.terminal.screen import Screen

SHORTEST_PASSWORD = 4  # a shorter one would be found in any text, which would give it away
_HOLD_SECONDS = 3.0  # after a key of a password, since the echo of a part of it could not be masked
_ASKS_FOR_PASSWORD = re.compile(
    r"(?i)(?:pass(?:word|phrase|code)|\b(?:pin|secret|token|api.key)(?=.*[:›?\]]))"
    r"(?: (?:for|of|again|to)\b.{0,160}[:›?]| [(\[].{0,160}[)\]] ?[:›?]?| ?[:›?]?)(?: \[input is \w+\])? *$"
)
_ASKS_ABOUT_ONE = re.compile(r"(?i)\by(?:es)?/no?\b|\b(?:name|path|file|id)\b.{0,20}\b(?:secret|token|password)\W*$")


class InputLine:
    def __init__(self, pty: Pty, screen: Screen) -> None:
        self._pty, self._screen = pty, screen
        self._text = ""  # since the last Enter
        self._secrecy = ""  # "password", or "ahead" if the user typed it before it was known what would read it
        self._prompt = ""  # at which the password was begun
        self._passwords: set[str] = set()
        self._typed_ahead: set[str] = set()
        self._follows_password = False
        self._reader = (0, False)  # its process, and whether it had the alternate screen
        self._latest_key = 0.0

    @property
    def text(self) -> str:
        return "" if self._secrecy == "password" else typed.UNCLEAR if self._secrecy else self._text

    @property
    def secrets(self) -> list[str]:
        """Longest first."""
        every = {*self._passwords, *self._typed_ahead, *(_parts(self._text) if self._secrecy else ())}
        return sorted((each for each in every if len(each) >= SHORTEST_PASSWORD), key=len, reverse=True)

    @property
    def holds_log(self) -> bool:
        return bool(self._secrecy) and time.monotonic() - self._latest_key < _HOLD_SECONDS

    def wants_password(self) -> bool:
        """The words of the prompt count too, since ssh or sudo may stand between us and the program that asks."""
        if self._pty.hides_a_line:
            return True
        prompt = self._screen.prompt
        if self._secrecy == "password":  # stars may follow it by now
            return bool(prompt) and prompt.startswith(self._prompt[:8])
        is_typed = self._text.strip() and prompt.rstrip().endswith(self._text.rstrip()[-20:])
        asks = _ASKS_FOR_PASSWORD.search(prompt[-400:]) and not _ASKS_ABOUT_ONE.search(prompt[-400:])
        return bool(asks) and not (is_typed or self._screen.is_alternate)

    def add(self, piece: typed.Piece, by_user: bool) -> None:
        if by_user and self._secrecy != "password" and self.wants_password():
            self._passwords |= self._typed_ahead | set(_parts(self._text) if self._secrecy else ())
            self._text, self._secrecy, self._prompt = (
                self._text if self._secrecy else "",
                "password",
                self._screen.prompt,
            )
        elif by_user and not (self._text or self._screen.is_alternate):
            activity = self._pty.reader().activity
            self._secrecy = "ahead" if activity == "works" or (activity == "unknown" and self._follows_password) else ""
        *entered, self._text = typed.lines_after(self._text, [piece], continues=not self._secrecy)
        for line in entered if self._secrecy else ():
            (self._passwords if self._secrecy == "password" else self._typed_ahead).update(_parts(line))
        self._follows_password |= self._secrecy == "password"
        self._secrecy = self._secrecy if self._text else ""
        self._latest_key = time.monotonic()

    def observe(self, waiting: str, reader: int) -> None:
        """The program has come to rest, and is `waiting` for input or a password, or is not."""
        if self._secrecy == "password" and not self.wants_password():  # it has given up on it
            self._passwords.update(_parts(self._text))
            self._text = self._secrecy = ""
        if waiting == "password":
            self._passwords |= self._typed_ahead
        elif waiting:
            self._typed_ahead.clear()
            self._secrecy, self._follows_password = "", False
            self._drop_what_was_taken((reader, self._screen.is_alternate))

    def _drop_what_was_taken(self, reader: tuple[int, bool]) -> None:
        """A pager takes its `q` with no Enter. What is still in the line stands before the cursor."""
        text, shown = self._text, self._screen.prompt
        has_changed, self._reader = reader != self._reader, reader
        if typed.UNCLEAR in text or "\n" in text:
            self._text = "" if has_changed and not reader[1] else text
        elif not (text.endswith(shown) and len(text) > 40):  # else the program has wrapped it itself
            self._text = next((text[start:] for start in range(len(text)) if shown.endswith(text[start:])), "")


def _parts(line: str) -> list[str]:
    return [line, *line.split(typed.UNCLEAR)]
