"""A command's terminal: takes input from the model and from viewers, and tells them what the program is doing."""

from __future__ import annotations

import math
import re
import time
from typing import Any

from tui_agent.system.text import plain
from tui_agent.tasks import typed, wire
from tui_agent.tasks.clients import Client
from tui_agent.tasks.log_writer import LogWriter
from tui_agent.tasks.terminal.input_line import InputLine
from tui_agent.tasks.terminal.pty import Pty
from tui_agent.tasks.terminal.readers import Reader
from tui_agent.tasks.terminal.screen import Screen
from tui_agent.tasks.terminal.screen_log import ScreenLog
from tui_agent.tasks.terminal.typist import KEY_SECONDS, Typist

USUAL_SIZE = (120, 40)
SMALLEST_KEPT_SIZE = (80, 16)  # once its viewer has left
LARGEST_SIZE = (1000, 500)
FRAME_SECONDS = 0.02
LOG_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 1.0  # between two looks at the program
DRAWN_SECONDS = 2.0  # from the latest input, for a full-screen program that never rests
RESUME_SECONDS = 0.3  # from Ctrl-Z, in case no shell is there to bring the program back
# Seconds of silence after which a program counts as waiting, or else as quiet.
WAITING_AFTER = {"reads": 0.04, "listens": 0.3}
QUIET_IF_UNKNOWN, QUIET_AFTER_OUTPUT, QUIET_WITHOUT_OUTPUT = 1.5, 4.0, 10.0

_WIPES = re.compile(rb"(\x1b\[2J|\x1b\[[01;]*[Hf]\x1b\[0?J|\x1bc)|\x1b\[\?(?:1049|1047|47)h")


class Terminal:
    def __init__(self, log: LogWriter, folder: int | None) -> None:
        self.pty = Pty()
        self.pty.resize(*USUAL_SIZE)
        self.waiting = ""  # for "input", or for a "password"
        self.interrupted_by_user = False  # that was the latest input
        self.due = 0.0  # when `tick` is next needed
        self._screen = Screen(*USUAL_SIZE, self.pty.send)
        self._line = InputLine(self.pty, self._screen)
        self._log = ScreenLog(self._screen, log, folder, lambda: self._line.secrets)
        self._viewers: dict[Client, object] = {}  # each with the frame that it has
        self._told: dict[Client, object] = {}  # likewise for apps and the state
        self._sizes: dict[Client, tuple[int, int]] = {}  # of the viewers; the latest holds
        self._typist = Typist(self.pty, self._screen)
        self._resume_at = math.inf
        self._programs: list[str] = []  # that have been seen to read
        self._receipt = ("", "")  # the id of the model's latest input, and why it was refused
        self._reader = Reader("unknown")
        self._quiet = False
        self._echoed_lines = 0  # still to come, before output counts as the program's own
        self._has_answered = False
        self._active = self._logged = self._typed_at = time.monotonic()

    def read(self) -> bool:
        if not (output := self.pty.read()):
            return False
        start = 0
        for wipe in _WIPES.finditer(output):  # what is wiped must be in the log first
            self._screen.feed(output[start : (start := wipe.start())])
            self._log.start_again() if wipe[1] else self._log.update()
        self._screen.feed(output[start:])
        if not self._has_answered:
            *echoed, rest = output.split(b"\n", self._echoed_lines)
            self._echoed_lines -= len(echoed)
            self._has_answered = not self._echoed_lines and bool(plain(rest.decode(errors="replace")).strip())
        self._stir()
        return True

    def on_order(self, client: Client, order: bytes, message: dict[str, Any]) -> None:
        if order == wire.VIEW:
            self._viewers[client] = None
            self._sizes[client] = message["columns"], message["rows"]
            self._resize(*self._sizes[client])
        elif order == wire.TYPE and client in self._viewers:
            for piece in message["pieces"]:
                self._type(piece, by_user=True)
        elif order == wire.TYPE:
            self._receipt = message["id"], self._reason_to_refuse(message)
            if not self._receipt[1]:
                if typed.is_interrupt(message["pieces"]):
                    self._typist.pieces.clear()
                self._typist.add(message["pieces"])
                self._log.note_input()
                self._typed_at = time.monotonic()
                self._echoed_lines = len(typed.lines_after("", message["pieces"])) - 1
                self._has_answered = False
        self._stir()
        self.due = 0

    def on_leaving(self, client: Client) -> None:
        self._told.pop(client, None)
        if client in self._viewers:
            del self._viewers[client], self._sizes[client]
            if self._sizes:
                self._resize(*list(self._sizes.values())[-1])
            elif any(map(int.__lt__, self._screen.size, SMALLEST_KEPT_SIZE)):
                self._resize(*USUAL_SIZE)
            self.due = 0

    def tick(self, apps: list[Client]) -> None:
        now = time.monotonic()
        if piece := self._typist.next_piece(now):
            self._type(piece, by_user=False)
        if now >= self._resume_at:
            self._resume_at = math.inf
            self.pty.resume()
        silence = now - self._active
        if silence >= FRAME_SECONDS and not self._typist.pieces:
            self._observe(silence)
        is_due = silence >= FRAME_SECONDS or now - self._logged >= LOG_SECONDS
        if self._logged <= self._active and is_due and not (self._viewers and self._line.holds_log):
            self._logged = now
            self._log.update()
        self._send_frames()
        _send_if_new(self._told, apps, "terminal", self._state())
        pause = KEY_SECONDS if self._typist.pieces else min(LONGEST_PAUSE_SECONDS, max(FRAME_SECONDS, silence / 4))
        self.due = now + pause

    def close(self) -> None:
        deadline = time.monotonic() + 1  # a daemon may go on writing
        while self.read() and time.monotonic() < deadline:
            pass
        self._log.close()
        self.waiting, self.due = "", math.inf
        self._send_frames()

    def _stir(self) -> None:
        self._active = time.monotonic()
        self._quiet = False
        self.waiting = "password" if self.waiting == "password" and self._line.holds_log else ""
        self.due = min(self.due, self._active + FRAME_SECONDS)

    def _resize(self, columns: int, rows: int) -> None:
        size = max(2, min(columns, LARGEST_SIZE[0])), max(2, min(rows, LARGEST_SIZE[1]))
        if size != self._screen.size:
            self._screen.resize(*size)
            self.pty.resize(*size)

    def _unfinished_line(self) -> str:
        """Once all of the model's input is typed."""
        return typed.lines_after(self._line.text, self._typist.pieces)[-1]

    def _reason_to_refuse(self, message: dict[str, Any]) -> str:
        """The app has checked the input against a state that may be over."""
        if self._viewers:
            return "held"
        if typed.is_interrupt(message["pieces"]):
            return ""
        if message["attended"] and self._line.wants_password():
            return "password"
        if message["line"] != self._unfinished_line():
            return "changed"
        longest = max(len(line.encode()) for line in typed.lines_after(self._line.text, message["pieces"]))
        return "too long" if longest > wire.LINE_MODE_BYTES and self.pty.has_line_mode else ""

    def _type(self, piece: typed.Piece, by_user: bool) -> None:
        self._typed_at = time.monotonic()
        if interrupts := typed.is_interrupt([piece]):
            self.pty.make_way_for_interrupt()
        elif piece == ("key", "z", typed.CTRL) or piece[1] == "\x1a":
            self._resume_at = self._typed_at + RESUME_SECONDS
        self.interrupted_by_user = interrupts and by_user
        self._line.add(piece, by_user)
        self._screen.type(piece)
        self._stir()

    def _observe(self, silence: float) -> None:
        reader = self.pty.reader()
        activity, screen = reader.activity, self._screen
        has_prompt = screen.is_alternate or screen.cursor[0] > 0 or not screen.shows_cursor
        waits = silence >= WAITING_AFTER.get(activity, math.inf) and (activity == "reads" or has_prompt)
        if (waits or activity == "unknown") and self._line.wants_password():
            self.waiting = "password"
        else:
            self.waiting = "input" if waits else ""
        patience = QUIET_AFTER_OUTPUT if self._has_answered else QUIET_WITHOUT_OUTPUT
        self._quiet = silence >= (QUIET_IF_UNKNOWN if activity == "unknown" else patience)
        self._line.observe(self.waiting or ("input" if self._quiet and activity == "unknown" else ""), reader.pid)
        if reader.program and reader.program not in self._programs:
            self._programs = [*self._programs, reader.program]
        self._reader = reader if reader.program or activity == "unknown" else self._reader._replace(activity=activity)

    def _state(self) -> dict[str, object]:
        """The fields of the app's TerminalState."""
        return {
            "input_id": self._receipt[0],
            "refusal": self._receipt[1],
            "waiting": self.waiting,
            "is_certain": self._reader.activity == "reads" or self.waiting == "password",
            "quiet": self._quiet,
            "has_drawn": self._screen.is_alternate and time.monotonic() - self._typed_at > DRAWN_SECONDS,
            "held": bool(self._viewers),
            "line": self._unfinished_line(),
            "programs": self._programs,
            "program": self._reader.program,
            "folder": self._reader.folder,
            "is_alternate": self._screen.is_alternate,
            "cursor": self._screen.cursor if self.waiting or self._quiet else None,
        }

    def _send_frames(self) -> None:
        if self._viewers:
            screen = self._screen
            cursor = screen.cursor if screen.shows_cursor else None
            frame = {"rows": screen.rows(), "cursor": cursor, "marks_pastes": screen.marks_pastes}
            _send_if_new(self._viewers, list(self._viewers), "frame", {**frame, "waiting": self.waiting})


def _send_if_new(known: dict[Client, object], clients: list[Client], name: str, value: object) -> None:
    """A client that is behind gets only the latest, once it has caught up."""
    for client in clients:
        if known.get(client) != value and not client.unsent:
            known[client] = value
            client.send(**{name: value})
