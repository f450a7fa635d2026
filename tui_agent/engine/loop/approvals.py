"""The one card that is open, and the queue of answers to it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import NamedTuple

from tui_agent.engine import events as ev
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer

_MODE_SETTLES = 0.7  # seconds; the key that cycles the modes passes acceptEdits on its way to plan


class Refusal(NamedTuple):
    card: Card
    reason: str


class Approvals:
    def __init__(self, emit: ev.Emit, attended: bool, before_card: Callable[[], None]) -> None:
        self.attended = attended
        self.card: Card | None = None
        self.refusals: list[Refusal] = []  # the calls and plans that the user has said no to
        self.prompt_lock = asyncio.Lock()  # held around `ask`, so that cards wait their turn
        self._answers: asyncio.Queue[Answer] = asyncio.Queue()
        self._answered = ""
        self._passes_now: Callable[[], bool] | None = None
        self._settling: asyncio.TimerHandle | None = None
        self._emit = emit
        self._before_card = before_card

    def awaits(self, card_id: str) -> bool:
        return self.card is not None and self.card.id == card_id != self._answered

    def answer(self, answer: Answer) -> bool:
        """False if it comes too late: the first answer wins."""
        if is_first := self.awaits(answer.card_id):
            self._answered = answer.card_id
            self._answers.put_nowait(answer)
        return is_first

    def reconsider(self) -> None:
        """Settles the open card, if its call needs no approval in the mode that the user stops at."""
        if self._settling:
            self._settling.cancel()
        if self.card:
            self._settling = asyncio.get_running_loop().call_later(_MODE_SETTLES, self._settle, self.card)

    def _settle(self, card: Card) -> None:
        if card is self.card and self._passes_now and self._passes_now():
            self.answer(Answer(card.id, "once"))

    async def ask_in_turn(self, card: Card) -> Answer:
        async with self.prompt_lock:
            return await self.ask(card)

    async def ask(self, card: Card, passes_now: Callable[[], bool] | None = None) -> Answer:
        self._before_card()
        self._passes_now = passes_now
        self.card = card = card.replace(id=f"card_{os.urandom(6).hex()}")
        self._emit(ev.CardOpened(card))
        try:
            while (answer := await self._answers.get()).card_id != card.id:
                pass  # to a card that was cancelled as it was answered
            if answer.choice == "no" and card.kind != "question" and card.call_id:
                self.refusals.append(Refusal(card, answer.text))
            return answer
        finally:
            self.card = None
            self._emit(ev.CardClosed(card.id))
