"""Writes what a terminal shows to the task's log as lines of text, without the passwords that were typed."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from tui_agent.system.text import plain
from tui_agent.tasks import wire
from tui_agent.tasks.log_writer import LogWriter, create
from tui_agent.tasks.terminal.screen import Screen

_MASK = "[hidden]"


class ScreenLog:
    def __init__(self, screen: Screen, log: LogWriter, folder: int | None, secrets: Callable[[], list[str]]) -> None:
        self._secrets = secrets
        self._screen, self._log, self._folder = screen, log, folder
        self._logged = [""]  # the screen's lines as the log has them; the last is still open
        self._saved = ""  # in the screen's file
        self._redrawn = self._scrolled = False

    @property
    def is_full_screen(self) -> bool:
        """Whether the screen says more than its new lines do, as with an editor or a menu."""
        return self._screen.is_alternate or (self._redrawn and not self._scrolled)

    def note_input(self) -> None:
        self._redrawn = self._scrolled = False

    def update(self) -> None:
        if not self._screen.is_alternate:
            self._log_lines()
        self._save(self._whole_screen() if self.is_full_screen else "")

    def start_again(self) -> None:
        """The screen is about to be cleared."""
        if not self._screen.is_alternate:
            self._log_lines()
            self._write("\n" if self._logged[-1] else "")
            self._logged = [""]
            self.note_input()

    def close(self) -> None:
        if self._screen.is_alternate:
            self._write(f"\n{self._whole_screen()}")
        else:
            self._log_lines()
        self._save("")

    def _log_lines(self) -> None:
        scrolled, old = self._screen.take_scrolled(), self._logged
        new = self._masked([*scrolled, *self._screen.lines()])
        last = len(old) - 1
        changed = [line for line, before in zip(new, old[:-1], strict=False) if line.rstrip() != before.rstrip()]
        if changed:
            self._write("\n" * bool(old[-1]) + "\n".join([*changed, *(new[last:] or [""])]))
            self._redrawn = True
        elif len(new) > last:
            grown = new[last].startswith(old[last]) or new[last] == old[last].rstrip()
            self._write("\n".join([new[last][len(old[last]) :] if grown else f"\r{new[last]}", *new[last + 1 :]]))
        self._logged = new[len(scrolled) :]
        if len(new) <= last:  # the log's open line is no longer the screen's last
            self._write("\n" * bool(old[-1] and not changed))
            self._logged.append("")
        self._scrolled |= bool(scrolled)

    def _whole_screen(self) -> str:
        rows = self._screen.rows() if self._screen.is_alternate else self._screen.lines()
        return "\n".join(self._masked(rows)).rstrip() + "\n"

    def _masked(self, lines: list[str]) -> list[str]:
        for secret in self._secrets():
            lines = [text.replace(secret, _MASK) if secret in (text := plain(line)) else line for line in lines]
        return lines

    def _write(self, text: str) -> None:
        if text:
            self._log.write(text.encode(errors="replace"))

    def _save(self, text: str) -> None:
        if text == self._saved or self._folder is None:
            return
        self._saved, folder = text, self._folder
        with suppress(OSError):  # on a full disk, readers make do with the log
            if not text:
                os.unlink(wire.SCREEN, dir_fd=folder)
                return
            with open(create(partial := f"{wire.SCREEN}.new", folder), "wb") as file:
                file.truncate(file.write(text.encode(errors="replace")))
            os.rename(partial, wire.SCREEN, src_dir_fd=folder, dst_dir_fd=folder)
