"""A command's output as the model reads it: each part once, bounded, and with hints."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from tui_agent.tasks import excerpt, shell
from tui_agent.tasks.entry import TaskEntry
from tui_agent.tasks.log_reader import to_text
from tui_agent.tasks.user_shell import UserShell


class Results:
    def __init__(self, explain_block: Callable[[str, bool], str] | None, user_shell: UserShell | None) -> None:
        self._explain_block = explain_block
        self._user_shell = user_shell

    async def unread(self, entry: TaskEntry) -> str:
        log, start = entry.log, entry.read_position
        end = log.size_in_whole_characters() if entry.is_alive else log.size()
        if entry.record.is_agent:  # a report is read whole
            entry.read_position = end
            return to_text(log.read(start, end))
        if excerpt.is_quick(start, end):
            text, clipped = excerpt.excerpt(log, start, end)
        else:
            text, clipped = await asyncio.to_thread(excerpt.excerpt, log, start, end)
        entry.read_position = end
        if entry.record.tty and entry.command:
            state, entry.seen_screen = entry.command.terminal, log.screen()
            entry.told_of_password = state.waiting == "password"
            text = _with_screen(text, entry.seen_screen, state.cursor) if entry.seen_screen else text
        return self._with_notes(entry, text, clipped)

    def so_far(self, entry: TaskEntry) -> str:
        return self._with_notes(entry, *excerpt.excerpt(entry.log, 0, entry.log.size(), find_errors=False))

    def _with_notes(self, entry: TaskEntry, text: str, clipped: bool) -> str:
        notes = []
        if clipped and entry.log.unsaved:
            notes.append(f"The rest could not be saved: {entry.folder.parent} is full or cannot be written.")
        elif clipped:
            entry.log_referenced = True
            notes.append(f"The log is in {entry.log.path}")
        failed = bool(entry.ending and entry.ending.status == "failed")
        if entry.ending and entry.ending.cause == "exit" and not entry.record.tty:
            notes.append(shell.terminal_hint(entry.record.command, text, failed))
        if entry.record.confined and self._explain_block:
            notes.append(self._explain_block(text, failed))
        if self._user_shell and self._user_shell.problem and "command not found" in text:
            notes.append(f"The functions of the user's shell are missing here: {self._user_shell.problem}.")
        return "\n".join(filter(None, [text.rstrip("\n"), *(f"[{note}]" for note in notes if note)]))


def _with_screen(unread: str, screen: str, cursor: tuple[int, int] | None) -> str:
    """Before it stand the unread lines that it does not show."""
    rows = [row.rstrip() for row in to_text(screen.encode()).split("\n")]
    earlier = [line for line in unread.split("\n") if line.strip() and line.rstrip() not in rows]
    place = f"; the cursor is in row {cursor[1] + 1}, column {cursor[0] + 1}" if cursor else ""
    return "\n".join([*earlier, f"[The screen{place}]", *rows])
