"""What waits for the model's next request: the user's prompts, and notes about what the user did."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Literal

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.state import SessionState
from tui_agent.system.text import Json, clean, one_draft


def split_command(text: str) -> tuple[str, str]:
    """The name after a slash, and its arguments. Both are empty for a plain message."""
    name, arguments = [*(text[1:].split(maxsplit=1) if text.startswith("/") else ()), "", ""][:2]
    return name, arguments


class PromptQueue:
    def __init__(
        self, state: SessionState, emit: ev.Emit, slash_commands: bool, on_queued: Callable[[ev.PromptQueued], None]
    ) -> None:
        self._state = state
        self._emit = emit
        self._slash_commands = slash_commands
        self._on_queued = on_queued
        self._notes: list[str] = []

    def submit(
        self,
        text: str,
        kind: Literal["message", "shell", "compact"] = "message",
        expanded: str = "",
        attachments: Sequence[Json] = (),
        attached: Sequence[str] = (),
        dropped: Sequence[str] = (),
        typed: str = "",
        prompt_id: str = "",
    ) -> str:
        """Returns the prompt's id."""
        queued = ev.PromptQueued(
            id=prompt_id or os.urandom(6).hex(),
            text=clean(text),
            kind=kind,
            expanded=clean(expanded),
            attachments=attachments,
            attached=attached,
            dropped=dropped,
            typed=clean(typed),
        )
        self._emit(queued)
        self._on_queued(queued)
        return queued.id

    def say(
        self,
        text: str,
        attachments: Sequence[Json] = (),
        attached: Sequence[str] = (),
        *,
        dropped: Sequence[str] = (),
        typed: str = "",
        prompt_id: str = "",
    ) -> str:
        """Like `submit`, but /compact and /init do what they stand for."""
        name, arguments = split_command(text) if self._slash_commands else ("", "")
        if name == "compact":
            return self.submit(text, "compact", arguments, prompt_id=prompt_id)
        expanded = f"{prompts.INIT}\n{arguments}" if name == "init" else ""
        return self.submit(
            text,
            "message",
            expanded,
            attachments=attachments,
            attached=attached,
            dropped=dropped,
            typed=typed,
            prompt_id=prompt_id,
        )

    def has_taken(self, prompt_id: str) -> bool:
        """Lately."""
        return prompt_id in (*self._state.queue, *(prompt.id for prompt in self._state.conversation.latest_prompts))

    def take_back(self, count: int | None = None) -> None:
        """Returns the last `count` queued prompts, or all of them, to the input."""
        taken = list(self._state.queue.values())[-count if count else 0 :]
        for queued in taken:
            self._emit(ev.PromptDequeued(queued.id))
        if typed := [queued.text for queued in taken if not self._state.is_scheduled(queued.id)]:
            self._emit(ev.DraftRestored(one_draft(typed)))

    def add_note(self, text: str) -> None:
        """During a turn it waits for the next request, since one may be under way."""
        self._notes.append(text)
        if not self._state.in_turn:
            self.flush_notes()

    def flush_notes(self) -> None:
        while self._notes:
            self._emit(ev.Note(self._notes.pop(0)))
