"""Gives each key to whatever has the keyboard: a view, the panels or the input."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from textual import events

from tui_agent.engine import events as ev
from tui_agent.engine.loop.approvals import Answer
from tui_agent.frontends.tui import answers
from tui_agent.frontends.tui.input_worker import Submitted
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.render.viewport import Place, Viewport
from tui_agent.frontends.tui.views import View
from tui_agent.protocol.values import Mode
from tui_agent.system.text import one_draft

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp

_KEY_REPEAT = 0.7  # seconds that a keyboard may wait before it repeats a held key
_NEXT_MODE: dict[Mode, Mode] = {"default": "acceptEdits", "acceptEdits": "plan"}


class Keyboard:
    def __init__(self, app: AgentApp) -> None:
        self.keymap = Keymap(app.host.settings.keys)
        self._app = app
        self.mouse_down_at = 0.0
        self._latest_key = ("", 0.0)
        self._typed_for: ev.Card | None = None  # the card that the draft was begun for
        self._mid_sentence = False  # the latest key went into the draft
        self._overtaken: list[str] | None = None  # lines that a Ctrl-C still in the queue has kept from being sent

    def forget_card(self) -> None:
        """The draft no longer counts as typed for the card."""
        self._typed_for = None

    def hand_to(self, view: View) -> None:
        """A view that opens in the middle of a sentence gets all of it, so that its end cannot pass for a choice."""
        self.forget_card()
        if self._mid_sentence and self._app.prompt.text and view.adopt(self._app.prompt.text):
            self._app.prompt.take()
            self._app.completer.update()

    def answer(self) -> Answer | None:
        """What Enter would answer."""
        app, text = self._app, self._app.prompt.text
        if not app.card or text.startswith("!"):
            return None
        if text.startswith("/"):
            from tui_agent.frontends.tui.commands.table import is_command

            if is_command(app, text):
                return None
        return answers.answer_in(text, app.card.card, self._typed_for is app.card.card)

    def click_card(self, event: events.Click) -> None:
        app = self._app
        if app.card and self._readable_card(self.mouse_down_at) and (answer := app.card.answer_at(event.x, event.y)):
            if event.chain > 1:
                app.flash("A double click answers only one card.")
            else:
                app.session.approvals.answer(answer)

    def paste(self, event: events.Paste) -> None:
        app = self._app
        self._heed_interrupt(event.time)
        self._mid_sentence = not app.views
        if app.views:
            app.views[-1].paste(event.text)
        else:
            app.board.leave()
            card = self._typed_for if app.prompt.text else self._readable_card(event.time)
            self._typed_for = card if card and answers.may_paste_into(app.prompt.text, card) else None
            app.prompt.type(event.text)
            app.prompt.keep()
            app.completer.update()
        app.draw()

    async def press(self, event: events.Key) -> None:
        app, action = self._app, self.keymap.action(event.key)
        self._mid_sentence = False
        (previous, pressed), self._latest_key = self._latest_key, (event.key, event.time)
        held = event.key == previous and event.time - pressed < _KEY_REPEAT
        if self._heed_interrupt(event.time):
            await asyncio.sleep(0)
        if action == "interrupt" and self._overtaken is not None:
            lines, self._overtaken = self._overtaken, None
            if lines:
                app.give_back(one_draft(lines))
        elif action == "interrupt":
            self.interrupt()
        elif action == "quit" and not app.prompt.text and (app.setting_up or not app.views):
            app.command("/quit")
        elif held and action in ("once", "always"):
            app.flash("A key that is held down answers only one card.")
        elif app.views:
            app.views[-1].press(event)
        elif app.board.selected and app.board.press(event, action):
            pass
        elif not (action and app.usable and await self._act(action, event.time)):
            await self._edit(event, action)
            if not (app.prompt.aside or app.card):
                return
        app.draw()
        await asyncio.sleep(0)  # what this key set off begins before the next key is handled

    def _heed_interrupt(self, now: float) -> bool:
        """Cancels the turn at once for a Ctrl-C that waits behind other input. True until that key's turn comes."""
        app = self._app
        if self._overtaken is None and now < app.last_interrupt and app.ready.is_set() and app.session.cancel():
            self._overtaken = []
        return self._overtaken is not None

    def interrupt(self) -> None:
        app = self._app
        viewport = app.parts.page.viewport
        if app.ready.is_set() and app.session.cancel():
            return
        if selected := (viewport.selected_text() if viewport else "") or app.prompt.selected_text:
            app.copy(selected)
            app.prompt.move_cursor(app.prompt.cursor_location)
            if viewport:
                viewport.selection = None
        elif app.views:
            app.views[-1].close(None)
        elif app.prompt.text:
            app.host.remember_input(app.prompt.take())
            app.prompt.keep()
            app.completer.update()
        else:
            app.board.leave()
            tasks = app.session.tasks.background() if app.ready.is_set() else []
            idle = "Only tasks are" if any(task.status == "running" for task in tasks) else "Nothing is"
            app.flash(f"{idle} running. {self.keymap.label('quit')} or /quit leaves.")

    def _readable_card(self, when: float) -> ev.Card | None:
        view = self._app.card
        return view.card if view and view.shown_at is not None and view.shown_at <= when else None

    async def _edit(self, event: events.Key, action: str | None) -> None:
        app, prompt = self._app, self._app.prompt
        begins = not prompt.text
        if action == "send":  # only while a session is being opened
            self._send()
        elif action == "newline":
            prompt.type("\n")
        else:
            await prompt.press(event)
        self._mid_sentence = action != "send"
        if begins:
            self._typed_for = self._readable_card(event.time) if event.is_printable else None
        elif event.key in ("ctrl+v", "ctrl+z", "ctrl+y"):
            self._typed_for = None
        if app.completer.update() or begins or not prompt.text:
            app.draw()

    def _send(self) -> None:
        app, prompt = self._app, self._app.prompt
        if prompt.before_cursor.endswith("\\"):
            prompt.action_delete_left()
            prompt.type("\n")
        elif prompt.text.strip():
            line = Submitted(prompt.text, self.answer())
            self.forget_card()
            prompt.take()
            if self._overtaken is None:
                app.input_worker.lines.put_nowait(line)
            else:
                self._overtaken.append(line.text)
            app.completer.update()
        elif app.ready.is_set():
            app.transcript.viewport.to_end()
            app.session.send_queue()

    def _scrolled(self) -> Viewport:
        card = self._app.card
        return card.viewport if card and card.scrolls else self._app.transcript.viewport

    async def _act(self, action: str, when: float) -> bool:
        """False if the key is left to the input."""
        app, session = self._app, self._app.session
        match action:
            case "send":
                if not app.completer.accept(on_enter=True):
                    self._send()
            case "complete":
                app.completer.accept(on_enter=False)
            case "previous" | "next":
                return self._step(-1 if action == "previous" else 1)
            case "back":
                if not app.completer.dismiss() and not session.cancel():
                    app.transcript.viewport.selection = None
                    app.transcript.viewport.to_end()
            case "background":
                if not session.tasks.move_to_background():
                    app.flash("No command is running.")
            case "tasks":
                app.board.focus()
            case "mode":
                session.emit(ev.Chosen(mode=_NEXT_MODE.get(session.state.mode, "default")))
            case "details":
                app.transcript.toggle_details()
            case "page_up" | "page_down":
                self._scrolled().page(-1 if action == "page_up" else 1)
            case "top":
                app.transcript.viewport.top = Place(0)
            case "bottom":
                app.transcript.viewport.to_end()
            case "palette":
                from tui_agent.frontends.tui.commands.table import palette

                app.spawn(palette(app))
            case "find" | "history" | "editor":
                self.forget_card()
                app.command(f"/{action}")
            case _ if action in ("once", "always", "no") or action.startswith("choice_"):
                if (card := self._readable_card(when)) and (answer := answers.answer_for_key(action, card)):
                    session.approvals.answer(answer)
                else:
                    return False
            case _:
                return False
        return True

    def _step(self, step: int) -> bool:
        app, prompt = self._app, self._app.prompt
        if app.completer.move(step):
            return True
        if not (prompt.on_first_line if step < 0 else prompt.on_last_line):
            return False
        self.forget_card()
        if step < 0 and app.session.state.queue and not prompt.text:
            app.session.take_back(1)
        elif app.card and app.card.scrolls and not prompt.text:
            app.card.viewport.scroll(step)
        else:
            if step < 0 and not prompt.recalling:
                prompt.start_recall(app.host.input_history())
            prompt.recall(step)
        return True
