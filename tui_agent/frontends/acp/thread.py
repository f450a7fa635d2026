"""One session as an editor sees it: its updates in order, its cards and its prompts."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Iterable, Sequence

from acp import Client, RequestError, schema
from pydantic import ValidationError

from tui_agent.engine import events as ev
from tui_agent.engine.loop.approvals import Answer
from tui_agent.engine.session.session import Session
from tui_agent.frontends.acp import cards
from tui_agent.frontends.acp.prompts import prompt_of
from tui_agent.frontends.acp.updates import Update, Updates, aside, progress
from tui_agent.system.spawn import spawn
from tui_agent.system.text import clean

INTERNAL_ERROR = -32603


class Thread:
    def __init__(self, session: Session, client: Client, forms: bool, notices: Sequence[str]) -> None:
        self.session = session
        self._client = client
        self._forms = forms
        self._notices = notices
        self._updates = Updates(session.parts.project)
        self._outbox: deque[Update] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._asking: asyncio.Task[None] | None = None
        self._ending = ev.TurnEnded("completed")
        self._stop_reason: str | None = None

    async def open(self) -> None:
        session = self.session
        session.parts.wake = False  # in this protocol only a prompt starts a turn
        session.open()
        session.warm_up()
        session.subscribe(self._on_event)
        await session.scheduler.close()

    async def replay(self) -> None:
        updates = Updates(self.session.parts.project)
        self._post(update for event in self.session.state.conversation.log for update in updates.replayed(event))
        await self._flush()

    def offer_commands(self) -> None:
        own = [("compact", "Summarise the conversation to free context"), ("init", "Draft an AGENTS.md")]
        offered = [*own, *self.session.parts.guidance.commands()]
        commands = [schema.AvailableCommand(name=clean(name), description=clean(text)) for name, text in offered]
        self._post(
            [schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=commands)]
        )

    async def prompt(self, blocks: Sequence[object]) -> schema.PromptResponse:
        """A prompt that comes during a turn joins it, and both are answered when it ends."""
        session = self.session
        session.say(*prompt_of(blocks, session.parts.project))
        self._post(map(aside, self._notices))
        self._notices, self._stop_reason = (), None
        try:
            await session.idle()
        except asyncio.CancelledError:
            session.cancel()
            raise
        outcome, detail = self._ending
        if outcome == "completed" and self._stop_reason:
            await self._report_usage()
        elif outcome in ("limit", "blocked"):
            self._post([aside(detail)])
        await self._flush()
        return schema.PromptResponse(stop_reason=self._reason(outcome, detail))

    def _reason(self, outcome: ev.TurnOutcome, detail: str) -> schema.StopReason:
        match outcome:
            case "completed":
                return "max_tokens" if self._stop_reason == "max_tokens" else "end_turn"
            case "cancelled":
                return "cancelled"
            case "limit":
                return "max_turn_requests"
            case "blocked":
                return "end_turn"
        if self._stop_reason == "refusal":
            return "refusal"
        raise RequestError(INTERNAL_ERROR, detail)

    async def _report_usage(self) -> None:
        session = self.session
        size, dollars = await session.parts.model.context_window(session.state.model), session.state.spending.dollars
        cost = None if dollars is None else schema.Cost(amount=dollars, currency="USD")
        self._post(
            [schema.UsageUpdate(session_update="usage_update", used=session.context_tokens, size=size, cost=cost)]
        )

    def _on_event(self, event: ev.Event) -> None:
        self._post(self._updates.live(event))
        match event:
            case ev.AssistantMessage(message):
                self._stop_reason = message["stop_reason"]
            case ev.TurnEnded():
                self._ending = event
            case ev.Card():
                self._asking = spawn(self._ask(event))
            case ev.CardClosed() if self._asking:
                self._asking.cancel()

    async def _ask(self, card: ev.Card) -> None:
        answer = Answer(card.id, "no")
        if mention := card.call_id not in self._updates.open_calls:  # a request must be about some call
            card = card._replace(call_id=f"mention_{os.urandom(6).hex()}")
            self._post([self._updates.start({"id": card.call_id, "name": "read_file", "input": {"path": card.body}})])
        try:
            await self._flush()
            with contextlib.suppress(RequestError, ConnectionError, ValidationError):
                answer = await cards.ask(self._client, self.session.id, card, self._updates, self._forms)
        finally:
            self.session.approvals.answer(answer)
            if mention:
                del self._updates.open_calls[card.call_id]
                self._post([progress(card.call_id, status="failed" if answer.choice == "no" else "completed")])

    def _post(self, updates: Iterable[Update]) -> None:
        self._outbox.extend(updates)
        if self._outbox and (self._sending is None or self._sending.done()):
            self._sending = spawn(self._send_all())

    async def _send_all(self) -> None:
        while self._outbox:
            with contextlib.suppress(ConnectionError):  # the end of stdin follows, and ends the server
                await self._client.session_update(session_id=self.session.id, update=self._outbox.popleft())

    async def _flush(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending])
