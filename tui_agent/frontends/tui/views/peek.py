"""A look into another session from the list: its card to answer, or its last words to reply to."""

from __future__ import annotations

from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

from tui_agent.frontends.tui import answers
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.render.blocks import TextBlock
from tui_agent.frontends.tui.render.lines import BLANK, Line, hints, justify, width_of
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.views.base import View
from tui_agent.frontends.tui.widgets.canvas import Canvas
from tui_agent.frontends.tui.widgets.card import CardView
from tui_agent.protocol import events as ev
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.screen_requests import AnswerIn, ReadCard, RememberInput, SendTo
from tui_agent.protocol.values import Answer, SessionInfo
from tui_agent.system.text import one_line


class Peek(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send"),
        Binding("left,shift+tab", "cancel"),
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]

    viewport: Viewport

    def __init__(self, session: SessionInfo, client: SessionClient, ui: Ui, keymap: Keymap) -> None:
        super().__init__(session.label or session.id)
        self._session, self._client, self._ui, self._keymap = session, client, ui, keymap
        self._card: CardView | None = None
        self._typed_for_card = False  # and not before it was on the screen
        self._body = Canvas("body")
        self.viewport = self._last_words = Viewport([TextBlock(session.preview, "muted", gap=True)], follow=True)
        if session.status != "closed":
            ui.spawn(self._read_card())

    async def _read_card(self) -> None:
        card = await self._client.request(ReadCard(self._session.id))
        if card != (self._card and self._card.card):
            self._card = CardView(card, self._keymap.label, can_grow=False) if card else None
            self.viewport, self._typed_for_card = self._card.viewport if self._card else self._last_words, False
            self._ui.draw()

    def follow(self, event: ev.Event) -> None:
        if isinstance(event, ev.OtherSessions):
            card_id = next((each.card_id for each in event.sessions if each.id == self._session.id), "")
            if card_id != (self._card.card.id if self._card else ""):
                self._ui.spawn(self._read_card())

    @property
    def left_over(self) -> str:
        return "" if self._answer and not self._answer.text else self.typed.strip()

    @property
    def _answer(self) -> Answer | None:
        return answers.answer_in(self.typed, self._card.card, self._typed_for_card) if self._card else None

    def adopt(self, words: str) -> bool:
        return False

    def paste(self, text: str) -> None:
        if self._card and not answers.may_paste_into(self.typed, self._card.card):
            self._typed_for_card = False
        elif self._card and not self.typed:
            self._typed_for_card = self._card.shown_at is not None
        super().paste(text)

    def press(self, event: events.Key) -> None:
        card = self._card.card if self._card and self._card.was_shown_by(event.time) else None
        if card and (answer := answers.answer_for_key(self._keymap.action(event.key) or "", card)):
            self._ui.spawn(self._send_answer(answer))
            self.close(None)
            return
        if not self.typed:
            self._typed_for_card = card is not None
        super().press(event)

    def action_step(self, step: int) -> None:
        self.viewport.scroll(step)

    def action_page(self, direction: int) -> None:
        self.viewport.page(direction)

    def action_send(self) -> None:
        text, answer = self.typed.strip(), self._answer
        if answer:
            self._ui.spawn(self._send_answer(answer))
        elif len(text) == 1 and self._session.status == "waiting":
            self._ui.flash("That was typed before the card was there. Read it, and type it again.")
            return self.set_typed("")
        elif text.startswith(("!", "/")):
            return self._ui.flash("To run a command there, switch to that session.")
        elif text:
            self._ui.spawn(self._send_prompt(text))
        else:
            return None
        self.set_typed("")
        return self.close(None)

    async def _send_answer(self, answer: Answer) -> None:
        if answer.text:
            await self._client.request(RememberInput(answer.text))
        was_first = await self._client.request(AnswerIn(self._session.id, answer))
        self._ui.flash("Answered." if was_first else "That card was answered elsewhere, or is gone.")

    async def _send_prompt(self, text: str) -> None:
        await self._client.request(RememberInput(text))
        await self._client.request(SendTo(self._session.id, text))
        self._ui.flash(f"Sent to “{one_line(self.heading, 40)}”.")

    def heading_facts(self) -> list[Segment]:
        return [Segment(f" · {one_line(self._session.project[-50:])}", palette.muted)]

    def body(self) -> list[Widget]:
        return [self._body]

    def draw_body(self, width: int, height: int) -> None:
        if self._card:
            self._body.show(self._card.lines(width, height, bool(self.typed.strip()), self._answer))
            self._body.stamp(self._card)
        else:
            self.viewport.resize(width - 1, height)
            self._body.show(self.viewport.lines())

    def footer(self, width: int) -> list[Line]:
        right = hints([("enter", "answer" if self._answer else "send"), ("esc", "back")], width // 2)
        return [BLANK, justify(self.typed_line("❯", width - width_of(right) - 2), right, width - 1)]
