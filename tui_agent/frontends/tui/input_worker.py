"""Takes every submitted line, and routes it to the answers queue, a command or the prompts queue."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec import field

from tui_agent.errors import UserError
from tui_agent.frontends.tui.draft import Draft
from tui_agent.frontends.tui.session_view import SessionView
from tui_agent.frontends.tui.ui import Ui
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.requests import AnswerCard, RunCommand, SendPrompt
from tui_agent.protocol.values import Answer
from tui_agent.system.component import Component

_KEEP_THE_PLACE = ("/new", "/resume", "/sessions", "/worktree")  # for when the user comes back


class Submitted(NamedTuple):
    text: str
    answer: Answer | None = None  # what it says to the card, if anything


class InputWorker(Component, kw_only=True):
    client: SessionClient
    ui: Ui
    draft: Draft
    session: SessionView
    run_command: Callable[[str], Awaitable[bool]]  # false if the line is for the model after all
    open_terminal: Callable[[str], object]  # for a !!command
    lines: asyncio.Queue[Submitted] = field(default_factory=asyncio.Queue)

    async def run(self) -> None:
        """Never awaits a turn; only the change from one session to another holds it up."""
        while True:
            line = await self.lines.get()
            try:
                await self.session.usable.wait()
            except asyncio.CancelledError:
                self.draft.remember(line.text)
                raise
            try:
                await self._route(line)
            except Exception as error:  # whatever went wrong, the line is kept and the next one is taken
                self.ui.report(error)
                self.draft.give_back(line.text)
            self.draft.prompt.keep()  # only now is the line safe elsewhere
            self.lines.task_done()
            await asyncio.sleep(0)  # a command begins before the next line is taken

    def take_unsent(self) -> list[str]:
        return [self.lines.get_nowait().text for _ in range(self.lines.qsize())]

    async def _route(self, line: Submitted) -> None:
        text, card = line.text, self.client.status.card
        if (answer := line.answer) and card and card.id == answer.card_id:
            if answer.choice == "no" and answer.text:
                self.draft.remember(answer.text)
            if await self.client.request(AnswerCard(answer)):
                return None
        if line.answer:
            self.ui.flash("That card is gone, so your answer is back in the input.")
            return self.draft.give_back(text)
        self.draft.remember(text)
        if not text.startswith(_KEEP_THE_PLACE):
            self.session.transcript.viewport.to_end()
        if text.startswith("/") and await self.run_command(text):
            return None
        if text.strip() == "!":
            raise UserError("Put a command after the !, as in !git status.")
        if text.strip() == "!!":
            raise UserError("Put a command after the !!, as in !!python3. It runs in a terminal that you type into.")
        if text.startswith("!!"):
            self.open_terminal(text[2:].strip())
            return None
        if text.startswith("!"):
            return await self.client.request(RunCommand(text))
        if card:
            self.ui.flash("Queued as a message. The card still waits for its answer.")
        chips = self.draft.prompt.chips
        typed = chips.without_pastes(text)
        return await self.client.request(
            SendPrompt(text, dropped=chips.images_in(text), typed="" if typed == text else typed)
        )
