"""Makes a message or a "no" take effect before the model's next change, also in a subagent."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.engine.history.conversation import Conversation
from tui_agent.engine.loop.approvals import Refusal
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.engine.session.session import Session

_AFTER_NO = "Not run, because the user said no to an earlier call."
_AFTER_DENIAL = "Not run, because an earlier call in this reply was denied. Repeat it only if it makes sense alone."
_AFTER_MESSAGE = "Not run, because the user sent a message first. Read it, and repeat this call if it is still wanted."
_AFTER_ANSWER = "Not run, because it was made before the user's answer. Repeat it if the answer allows it."
_FOR_SUBAGENT = "[The user wrote to the agent that you work for. Follow it where it bears on your task.]"


class Steering:
    """What one agent has not heard yet, and so which calls of its reply must not run."""

    def __init__(self, session: Session, conversation: Conversation) -> None:
        self._session = session
        self._conversation = conversation
        self._heard = {prompt.id for prompt in self._prompts()}
        self._heard_refusals = len(session.approvals.refusals)
        self._no_changes = ""  # why, for the rest of this reply

    def catch_up(self) -> list[ev.Note]:
        """Call it before each request. Returns what the agent's own history does not tell it."""
        notes = [_told(no) for no in self._refusals() if no.card.call_id not in self._conversation.history.call_ids]
        if self._conversation is not self._session.state.conversation:
            notes += [f"{_FOR_SUBAGENT}\n{prompt.text}" for prompt in self._prompts() if self._is_news(prompt.id)]
        self._heard |= {prompt.id for prompt in self._prompts()}
        self._heard_refusals = len(self._session.approvals.refusals)
        self._no_changes = ""
        return [ev.Note(note) for note in notes]

    def note_denial(self) -> None:
        self._no_changes = self._no_changes or _AFTER_DENIAL

    def note_answer(self) -> None:
        self._no_changes = self._no_changes or _AFTER_ANSWER

    @property
    def holds_changes(self) -> bool:
        return bool(self._no_changes) or self._message_waits()

    def why_not(self, changes: bool) -> str:
        """Why a call must not run; empty if it may."""
        if self._refusals():
            return _AFTER_NO
        if changes and self.holds_changes:
            # It stays so if the message is taken back: later calls may build on this one.
            self._no_changes = self._no_changes or _AFTER_MESSAGE
            return self._no_changes
        return ""

    async def user_speaks(self) -> None:
        """Returns once there is a message or a "no" for the agent to hear."""
        news = asyncio.Event()
        unsubscribe = self._session.subscribe(
            lambda event: news.set() if isinstance(event, ev.Queued | ev.CardClosed) else None
        )
        try:
            while not (self._message_waits() or self._refusals()):
                await news.wait()
                news.clear()
        finally:
            unsubscribe()

    def _prompts(self) -> list[ev.UserMessage]:
        return [prompt for turn in self._session.state.conversation.turns[-1:] for prompt in turn.prompts]

    def _refusals(self) -> list[Refusal]:
        return self._session.approvals.refusals[self._heard_refusals :]

    def _is_news(self, prompt_id: str) -> bool:
        return prompt_id not in self._heard and not self._session.scheduler.owns(prompt_id)

    def _message_waits(self) -> bool:
        queued = [entry.id for entry in self._session.state.queue.values() if entry.kind == "message"]
        return any(map(self._is_news, [*queued, *(prompt.id for prompt in self._prompts())]))


def _told(no: Refusal) -> str:
    reason = f" Their reason: {no.reason}" if no.reason else ""
    return f"[The user said no to another agent's call ({no.card.title}: {one_line(no.card.body)}).{reason}]"
