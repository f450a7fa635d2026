"""The text in the input: keeping it safe, giving text back to it, and whether it was typed for a card."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Sequence

from tui_agent.errors import UserError
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.widgets.prompt import PromptInput
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.screen_requests import RememberInput, SaveDraft, SaveImage
from tui_agent.protocol.status import Card
from tui_agent.system.text import one_draft


class Draft:
    def __init__(self, client: SessionClient, ui: Ui) -> None:
        self.prompt = PromptInput(self._save)
        self.typed_for: Card | None = None  # the card that it was begun for
        self.mid_sentence = False  # the latest key went into it
        self.held_back = ""  # a word that was not sent, since it may be a password
        self._suspect = ""  # it stays so when the prompt is gone
        self._put_aside: dict[str, str] = {}  # by session
        self._client = client
        self._ui = ui

    @property
    def text(self) -> str:
        return self.prompt.full_text

    def may_be_password(self, text: str) -> bool:
        """A task asks for one, and this may have been typed for it in the wrong place."""
        is_one_word = len(text.split()) == 1 and not text.startswith(("/", "!"))
        if is_one_word and any(task.waiting == "password" for task in self._client.status.tasks):
            self._suspect = text
        return is_one_word and text == self._suspect

    def drop_password(self) -> None:
        """The user has gone to type it in the right place."""
        if self.held_back and self.held_back == self.prompt.text:
            self.prompt.take()
        self.held_back = ""

    def give_back(self, text: str, at_end: bool = False) -> None:
        """Puts text in the input, beside whatever is being typed."""
        self.typed_for = None
        with self._ui.app_context():
            self.prompt.set_draft(one_draft([self.text, text] if at_end else [text, self.text]))
        self._ui.draw_soon()

    def put_aside(self, session_id: str) -> None:
        """Until that session is shown again. Unless it may be a password, it goes to the input history too."""
        if self.text.strip():
            is_secret, self.held_back = self.may_be_password(self.text), ""
            with self._ui.app_context():
                self._put_aside[session_id] = text = self.prompt.take()
            if not is_secret:
                self.remember(text)

    def bring_back(self, session_id: str) -> None:
        if text := self._put_aside.pop(session_id, ""):
            self.give_back(text)

    async def paste_image(self) -> None:
        """From the clipboard."""
        from tui_agent.frontends.tui.clipboard import clipboard_image

        prompt = self.prompt
        try:
            found = await asyncio.to_thread(clipboard_image)
        except UserError as error:
            return self._ui.flash(str(error), error=True)
        if isinstance(found, bytes):
            path = await self._client.request(SaveImage(base64.b64encode(found).decode()))
            prompt.type(f"{prompt.chips.for_image(path, 'clipboard')} ")
        elif found:
            prompt.paste("\n".join(found))
        else:
            self._ui.flash("The clipboard holds no image. For text, use your terminal's paste key.")
        return self._ui.draw()

    def remember(self, text: str) -> None:
        """Adds it to the input history."""
        self._ui.watch(self._client.request(RememberInput(text)))

    async def save_on_exit(self, unsent: Sequence[str]) -> None:
        texts = filter(str.strip, [*unsent, "" if self.may_be_password(self.text) else self.text])
        unsaved = [text for text in texts if not await self._client.request(RememberInput(text))]
        await self._client.request(SaveDraft(one_draft(unsaved)))

    def _save(self, text: str) -> None:
        self._ui.watch(self._client.request(SaveDraft("" if self.may_be_password(text) else text)))
