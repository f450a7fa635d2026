"""Textual's terminal driver, made to survive odd bytes and a vanished terminal, and to sleep while nothing is typed."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import termios
import time
from collections.abc import Iterable
from typing import Any

from textual import events
from textual.message import Message

from tui_agent.frontends.tui import extended_keys
from tui_agent.frontends.tui.decoder import Decoder, Kind, split_keys
from tui_agent.frontends.tui.early import ENTER_SCREEN, EarlyInput
from tui_agent.frontends.tui.textual_internals import BaseDriver, XTermParser
from tui_agent.system.regex import regex

ASK_BACKGROUND = "\x1b]11;?\x1b\\"
_BACKGROUND = regex(r"\x1b\]11;rgba?:(\w\w)\w*/(\w\w)\w*/(\w\w)", re.A)
_ALT_KEYS = {"\r": "enter", "\x7f": "backspace", "\x1b[A": "up", "\x1b[B": "down", "\x1b[C": "right", "\x1b[D": "left"}
_LONGEST_RUN_OF_KEYS = 32
_FOCUS_REPORT = "\x1b[I"


class Typed(events.Key):
    """Many characters as one key, since each key costs a fresh wrap of its line."""

    def __init__(self, text: str) -> None:
        super().__init__("text", text)

    @property
    def is_printable(self) -> bool:
        return True


class HungUp(Message):
    """The terminal is gone."""


class Overdrawn(Message):
    """Another program may have written on the screen."""


class Background(Message):
    def __init__(self, dark: bool) -> None:
        super().__init__()
        self.dark = dark


class _Output:
    """Once the terminal is gone, what is written goes nowhere. A dead writer thread would block the whole app."""

    def write(self, text: str) -> None:
        data = text.encode(errors="replace")
        with contextlib.suppress(OSError):
            while data:
                try:
                    data = data[os.write(2, data) :]
                except BlockingIOError:
                    select.select([], [2], [])

    def flush(self) -> None:
        """Nothing is buffered."""


class Driver(BaseDriver):
    last_interrupt = 0.0  # when the newest Ctrl-C was read, which may be long before its turn comes

    def __init__(self, early: EarlyInput | None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._early = early
        self._raw_modes: list[Any] = []
        self._typed_early = early.chunks if early else []
        self.write_to(_Output())
        self._wake, self._waker = os.pipe()

    def write(self, data: str) -> None:
        if self.has_terminal and not (self._early and data == ENTER_SCREEN):  # a second time would blank the screen
            super().write(data)

    def start_application_mode(self) -> None:
        if self.has_terminal:
            self._take_terminal_back()
            return
        if self._early:
            self._early.hand_over()
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.never_block()
        if self._early:
            self.attrs_before, self._early = self._early.modes, None
        self.write(f"\x1b[22;2t{extended_keys.ASK_FOR_THEM}")  # the first saves the window's title
        with contextlib.suppress(termios.error):
            self._raw_modes = termios.tcgetattr(self.fileno)

    def _take_terminal_back(self) -> None:
        """For SIGCONT after a SIGSTOP, since when a shell may have had it. Stopping first would drop typed keys."""
        if not self._raw_modes:  # the terminal was gone from the start
            return
        with contextlib.suppress(termios.error):
            termios.tcsetattr(self.fileno, termios.TCSANOW, self._raw_modes)
        self.write(f"{ENTER_SCREEN}\x1b[?25l\x1b[?1004h\x1b[?2004h\x1b[?7l")  # cursor, focus, pastes, wrapping
        self.write(f"\x1b[<u{extended_keys.ASK_FOR_THEM}")
        self.enable_mouse()
        signal.raise_signal(signal.SIGWINCH)
        self.process_message(Overdrawn())

    def stop_application_mode(self) -> None:
        self.write(f"\x1b[23;2t{extended_keys.STOP_ASKING}")
        super().stop_application_mode()

    def disable_input(self) -> None:
        os.write(self._waker, b".")
        super().disable_input()
        os.read(self._wake, 1)

    def run_input_thread(self) -> None:
        decoder, self._parser = Decoder(), XTermParser()
        while self._typed_early:
            data, when = self._typed_early.pop(0)
            self._deliver(decoder.feed(data, when))
            if self._typed_early and self._typed_early[0][1] - when > (decoder.timeout or 0):
                self._deliver(decoder.flush())
        while self._wake not in (ready := select.select([self.fileno, self._wake], [], [], decoder.timeout)[0]):
            if not ready:
                self._deliver(decoder.flush())
            elif data := self._read():
                self._deliver(decoder.feed(data, time.monotonic()))
            else:
                self.process_message(HungUp())
                return

    def _deliver(self, parts: Iterable[tuple[Kind, str]]) -> None:
        messages: list[Message] = []
        for part in parts:
            try:
                messages += _messages(self._parser, *part)
            except Exception:  # no sequence of bytes may end the app
                self._parser = XTermParser()
        for message in messages:
            if isinstance(message, events.Key) and message.key == "ctrl+c":
                self.last_interrupt = message.time
        for message in messages:
            self.process_message(message)

    def _read(self) -> bytes:
        try:
            return os.read(self.fileno, 1 << 16)
        except OSError:
            return b""


def _messages(parser: XTermParser, kind: Kind, text: str) -> list[Message]:
    if kind == "paste":
        return [events.Paste(text)]
    if kind == "reply":
        colour = _BACKGROUND.match(text)
        return [Background(dark=sum(int(part, 16) for part in colour.groups()) < 384)] if colour else []
    return [message for key in split_keys(text) for message in _key_messages(parser, key)]


def _key_messages(parser: XTermParser, key: str) -> list[Message]:
    """Textual's parser is given whole keys only, so its own guess at Esc never comes into play."""
    if key == "\x1b":
        return [events.Key("escape", key)]
    if key[0] != "\x1b":
        if len(key) > _LONGEST_RUN_OF_KEYS or "\n" in key[1:]:
            return [*parser.feed(key[0]), Typed(key[1:])]  # the first key settles what has the keyboard
        # Textual takes joiners and wide spaces for keys that type nothing.
        return [event for each in key for event in (parser.feed(each) if each < "\xa0" else [Typed(each)])]
    if (rest := key[1:]) in _ALT_KEYS or len(rest) == 1:
        types = rest not in _ALT_KEYS and rest not in "bdf123456789<>_"  # tmux joins Esc to the letter that follows it
        return [events.Key(f"alt+{_ALT_KEYS.get(rest, rest)}", rest if types else None)]
    if extended_keys.is_extended(key):
        name, text = extended_keys.decode(key)
        return [events.Key(name, None)] if name else list(parser.feed(text)) if text else []
    key, held = extended_keys.split_modifiers(key)
    match list(parser.feed(key)) if key else []:
        case [events.Key() as pressed] if held:
            return [events.Key(extended_keys.with_modifiers(pressed.key, held), None)]
        case [message]:
            return [message]
    list(parser.feed(_FOCUS_REPORT))  # the parser still waits for the end of a sequence that it does not know
    return []
