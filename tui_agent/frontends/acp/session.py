"""One session as an editor sees it: its updates in order, its cards and its prompts."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from acp import Client, RequestError, schema
from pydantic import ValidationError

from tui_agent.frontends.acp import cards
from tui_agent.frontends.acp.options import SessionOptions
from tui_agent.frontends.acp.prompts import prompt_of
from tui_agent.frontends.acp.updates import Update, Updates, aside, progress
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient, read_history
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer, CustomCommand
from tui_agent.system.spawn import spawn
from tui_agent.system.text import clean

INTERNAL_ERROR = -32603
_OWN_COMMANDS = (
    CustomCommand("compact", "Summarise the conversation to free context", "what to keep"),
    CustomCommand("init", "Draft an AGENTS.md"),
)


class EditorSession:
    def __init__(self, client: SessionClient, editor: Client, forms: bool) -> None:
        """`client` has its session open."""
        self.client = client
        self.id = client.status.session_id
        self.project = Path(client.preferences.project)
        self.options = SessionOptions(client)
        self._editor = editor
        self._forms = forms
        self._notices = list(client.preferences.notices)
        if untrusted := "; ".join(client.preferences.untrusted):
            self._notices.append(f"Run tui-agent in this project once to trust it. Ignored until then: {untrusted}")
        self._mode = client.status.mode
        self._updates = Updates(self.project)
        self._outbox: deque[Update] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._asking: asyncio.Task[None] | None = None
        self._ending = ev.TurnEnded("completed")
        self._stop_reason: str | None = None
        client.subscribe(self._on_event)

    async def replay(self) -> None:
        updates = Updates(self.project)
        async for event in read_history(self.client):
            self._post(updates.replayed(event))
            await self._flush()

    async def offer_commands(self) -> None:
        offered = [*_OWN_COMMANDS, *await self.client.request(rq.ListCommands())]
        commands = [
            schema.AvailableCommand(
                name=clean(name),
                description=clean(text),
                input=schema.AvailableCommandInput(
                    schema.UnstructuredCommandInput(hint=clean(hint) or "any further words")
                ),
            )
            for name, text, hint in offered
        ]
        self._post(
            [schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=commands)]
        )

    async def _offer_options(self) -> None:
        options = await self.options.listed()
        self._post([schema.ConfigOptionUpdate(session_update="config_option_update", config_options=options)])

    async def prompt(self, blocks: Sequence[object]) -> schema.PromptResponse:
        """A prompt that comes during a turn joins it, and both are answered when it ends."""
        await self.client.request(prompt_of(blocks, self.project))
        self._post(map(aside, self._notices))
        self._notices, self._stop_reason = [], None
        try:
            await self.client.request(rq.WaitUntilIdle())
        except asyncio.CancelledError:
            self.client.request(rq.Cancel())
            raise
        ending = self._ending
        if ending.outcome == "completed" and self._stop_reason:
            await self._report_usage()
        elif ending.outcome in ("limit", "blocked"):
            self._post([aside(ending.detail)])
        await self._flush()
        return schema.PromptResponse(stop_reason=self._reason(ending))

    def _reason(self, ending: ev.TurnEnded) -> schema.StopReason:
        match ending.outcome:
            case "completed":
                return "end_turn"
            case "cancelled":
                return "cancelled"
            case "limit":
                return "max_tokens" if self._stop_reason == "max_tokens" else "max_turn_requests"
            case "blocked":
                return "end_turn"
        if self._stop_reason == "refusal":
            return "refusal"
        raise RequestError(INTERNAL_ERROR, ending.detail)

    async def _report_usage(self) -> None:
        size, status = await self.client.request(rq.GetContextWindow()), self.client.status
        cost = None if status.dollars is None else schema.Cost(amount=status.dollars, currency="USD")
        self._post(
            [schema.UsageUpdate(session_update="usage_update", used=status.context_tokens, size=size, cost=cost)]
        )

    def _on_event(self, event: ev.Event) -> None:
        self._post(self._updates.live(event))
        match event:
            case ev.StatusChanged(status) if status.mode != self._mode:
                self._mode = status.mode
                self._post(
                    [schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=status.mode)]
                )
                spawn(self._offer_options())
            case ev.Reply():
                self._stop_reason = event.stop_reason
            case ev.TurnEnded():
                self._ending = event
            case ev.CardOpened(card):
                self._asking = spawn(self._ask(card))
            case ev.CardClosed() if self._asking:
                self._asking.cancel()

    async def _ask(self, card: Card) -> None:
        answer = Answer(card.id, "no")
        if mention := card.call_id not in self._updates.open_calls:  # a request must be about some call
            card = card.replace(call_id=f"mention_{os.urandom(6).hex()}")
            call = ev.ToolCall(card.call_id, "read_file", card.body, "read", {"path": card.body})
            self._post([self._updates.start(call)])
        try:
            await self._flush()
            with contextlib.suppress(RequestError, ConnectionError, ValidationError):
                answer = await cards.ask(self._editor, self.id, card, self._updates, self._forms)
        finally:
            self.client.request(rq.AnswerCard(answer))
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
                await self._editor.session_update(session_id=self.id, update=self._outbox.popleft())

    async def _flush(self) -> None:
        if self._sending and not self._sending.done():
            await asyncio.wait([self._sending])
