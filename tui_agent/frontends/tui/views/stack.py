"""The views that are open. The top one has the keyboard."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from textual.app import App

from tui_agent.frontends.tui.draft import Draft
from tui_agent.frontends.tui.ui import Ui

if TYPE_CHECKING:
    from tui_agent.frontends.tui.views.base import View


class ViewStack:
    def __init__(self, app: App[None], ui: Ui, draft: Draft, on_draft_taken: Callable[[], object]) -> None:
        self.open: list[View] = []
        self._pushed: list[View] = []
        self._changing_screens = asyncio.Lock()
        self._app = app
        self._ui = ui
        self._draft = draft
        self._on_draft_taken = on_draft_taken

    @property
    def top(self) -> View | None:
        return self.open[-1] if self.open else None

    async def show(self, view: View) -> str | None:
        """Returns what it closes with."""
        with self.opened(view):
            return await view.result

    @contextlib.contextmanager
    def opened(self, view: View) -> Iterator[None]:
        self._hand_over_sentence(view)
        self.open.append(view)
        self._ui.flash("")
        self._ui.spawn(self._update_screens())
        try:
            yield
        finally:
            self.open.remove(view)
            self._ui.spawn(self._update_screens())
            if view.left_over and self._ui.closing:
                self._draft.remember(view.left_over)
            elif view.left_over:
                self._draft.give_back(view.left_over, at_end=True)
                self._ui.flash("That chose nothing. Your words are in the input.")
            self._ui.draw_soon(0)

    async def _update_screens(self) -> None:
        """Textual's stack follows ours, one change at a time: a burst of keys can open and close a view in no time."""
        async with self._changing_screens:
            while not self._ui.closing:
                unpushed = next((view for view in self.open if view not in self._pushed), None)
                if self._pushed and self._pushed[-1] not in self.open:
                    self._pushed.pop()
                    await self._app.pop_screen()
                elif unpushed:
                    self._pushed.append(unpushed)
                    await self._app.push_screen(unpushed)
                else:
                    break
        self._ui.draw()

    def _hand_over_sentence(self, view: View) -> None:
        """A view that opens in the middle of a sentence gets all of it, so that its end cannot pass for a choice."""
        draft = self._draft
        draft.typed_for = None
        if view.takes_every_key:
            draft.drop_password()
        if draft.mid_sentence and draft.text and not self._ui.closing and view.adopt(draft.text):
            draft.prompt.take()
            self._on_draft_taken()
