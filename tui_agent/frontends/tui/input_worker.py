"""Takes every submitted line, and routes it to the answers queue, a command or the prompts queue."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from tui_agent.engine.loop.approvals import Answer
from tui_agent.errors import UserError

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


class Submitted(NamedTuple):
    text: str
    answer: Answer | None = None  # what it says to the card, if anything


class InputWorker:
    def __init__(self, app: AgentApp) -> None:
        self.lines: asyncio.Queue[Submitted] = asyncio.Queue()
        self._app = app

    async def run(self) -> None:
        """Never awaits a turn; only the change from one session to another holds it up."""
        while True:
            line = await self.lines.get()
            if not self._app.usable:
                try:
                    await self._app.ready.wait()
                except asyncio.CancelledError:
                    self._app.host.remember_input(line.text)
                    raise
            try:
                self._route(line)
            except Exception as error:  # whatever went wrong, the line is kept and the next one is taken
                self._app.report(error)
                self._app.give_back(line.text)
            self._app.prompt.keep()  # only now is the line safe elsewhere
            await asyncio.sleep(0)  # a command begins before the next line is taken

    def _route(self, line: Submitted) -> None:
        app, text = self._app, line.text
        if (answer := line.answer) and app.card and app.card.card.id == answer.card_id:
            if answer.choice == "no" and answer.text:
                app.host.remember_input(answer.text)
            return app.session.approvals.answer(answer)
        if line.answer:
            app.flash("That card is gone, so your answer is back in the input.")
            return app.give_back(text)
        app.host.remember_input(text)
        app.transcript.viewport.to_end()
        if text.startswith("/"):
            from tui_agent.frontends.tui.commands.table import run_command

            if run_command(app, text):
                return None
        if text.strip() == "!":
            raise UserError("Put a command after the !, as in !git status.")
        if text.startswith("!"):
            app.session.submit(text, "shell")
        else:
            app.session.say(text)
            if app.card:
                app.flash("Queued as a message. The card still waits for its answer.")
        return None
