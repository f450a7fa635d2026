"""Gives each key to whatever has the keyboard: a view, the panels or the input."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from textual import events

from tui_agent.errors import UserError
from tui_agent.frontends.tui import answers
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.commands.runner import SlashCommands
from tui_agent.frontends.tui.completion import Completer
from tui_agent.frontends.tui.input_worker import Submitted
from tui_agent.frontends.tui.render.blocks import Detail, log_blocks
from tui_agent.frontends.tui.render.viewport import Place, Viewport
from tui_agent.protocol import requests as rq
from tui_agent.protocol.screen_requests import ReadInputHistory
from tui_agent.protocol.status import Card
from tui_agent.protocol.values import Answer, Mode
from tui_agent.system.text import one_draft

_BURST_FRAME = 0.02  # seconds between frames while keys pour into a view
_KEY_REPEAT = 0.7  # seconds that a keyboard may wait before it repeats a held key
_CATCH_UP_SECONDS = 1.0
_DEPEND_ON_STATUS = ("interrupt", "back", "mode", "quit", "previous", "tasks", "background")
_BRING_TEXT_BACK = (
    "ctrl+v",
    "ctrl+y",
    "alt+y",
    "ctrl+underscore",
    "alt+_",
    "alt+/",
    "ctrl+shift+z",
    "super+z",
    "super+y",
)
_NEXT_DETAIL: dict[Detail, tuple[Detail, str]] = {
    "normal": ("everything", "Showing everything."),
    "everything": ("compact", "Showing one line for each call."),
    "compact": ("normal", "Showing the usual detail."),
}
_NEXT_MODE: dict[Mode, Mode] = {"default": "acceptEdits", "acceptEdits": "plan"}


class Keyboard:
    def __init__(
        self, context: Context, commands: SlashCommands, completer: Completer, lines: asyncio.Queue[Submitted]
    ) -> None:
        self.mouse_down_at = 0.0
        self._client, self._ui, self._terminal = context.client, context.ui, context.terminal
        self._session, self._views, self._panel_list = context.session, context.views, context.panel_list
        self._draft, self._prompt, self._keymap = context.draft, context.draft.prompt, context.keymap
        self._commands = commands
        self._completer = completer
        self._lines = lines
        self._others = context.others
        self._latest_key = ("", 0.0)
        self._expects_text = False  # queued messages are on their way back to the input
        self._overtaken: list[str] | None = None  # lines that a Ctrl-C still in the queue has kept from being sent

    def pending_answer(self) -> Answer | None:
        """What Enter would answer."""
        view, text = self._session.card, self._draft.text if self._session.card else ""
        if not view or text.startswith("!") or (text.startswith("/") and self._commands.is_command(text)):
            return None
        return answers.answer_in(text, view.card, self._draft.typed_for is view.card)

    def click_card(self, event: events.Click) -> None:
        view = self._session.card
        if view and view.offers_more_at(event.y):
            view.full_screen = not view.full_screen
            self._ui.draw()
        elif view and view.was_shown_by(self.mouse_down_at) and (answer := view.answer_at(event.x, event.y)):
            if event.chain > 1:
                self._ui.flash("A double click answers only one card.")
            else:
                self._send(rq.AnswerCard(answer))

    def paste(self, event: events.Paste) -> None:
        draft, view = self._draft, self._views.top
        if not (view and view.takes_every_key):
            self._cancel_early(event.time)
        draft.mid_sentence = view is None
        if view:
            view.paste(event.text)
        else:
            self._panel_list.leave()
            card = draft.typed_for if draft.text else self._card_shown_by(event.time)
            draft.typed_for = card if card and answers.may_paste_into(draft.text, card) else None
            if not event.text:  # what some terminals send when the clipboard holds an image
                self._ui.spawn(draft.paste_image())
            self._prompt.paste(event.text)
            self._prompt.keep()
            self._completer.update()
        self._ui.draw()

    async def press(self, event: events.Key) -> None:
        action = self._keymap.action(event.key)
        self._draft.mid_sentence = False
        if (view := self._views.top) and view.takes_every_key and self._overtaken is None:
            view.press(event)
            self._ui.draw_soon(_BURST_FRAME)
            await asyncio.sleep(0)  # so that it is gone before the key after the one that closes it
            return
        (previous, pressed), self._latest_key = self._latest_key, (event.key, event.time)
        held = event.key == previous and event.time - pressed < _KEY_REPEAT
        if self._cancel_early(event.time):
            await asyncio.sleep(0)
        elif (action in _DEPEND_ON_STATUS and not view) or self._expects_text:
            await self._catch_up(action)
        view = self._views.top
        if action == "interrupt" and self._overtaken is not None:
            lines, self._overtaken = self._overtaken, None
            if lines:
                self._draft.give_back(one_draft(lines))
        elif action == "interrupt" and self._cancel_turn():
            await asyncio.sleep(0)  # the command is signalled before a frame is drawn
            await asyncio.sleep(0)
        elif action == "interrupt":
            self.interrupt()
        elif action == "quit" and not self._prompt.text and (self._session.setting_up or not view):
            self._commands.run("/quit")
        elif action == "suspend":
            self._terminal.go_to_shell()
        elif held and action in ("once", "always", "project"):
            self._ui.flash("A key that is held down answers only one card.")
        elif view:
            view.press(event)
            if event.is_printable:  # it sets nothing off, so a burst needs no frame for each
                self._ui.draw_soon(_BURST_FRAME)
                return
        elif self._panel_list.selected and self._panel_list.press(event, action):
            pass
        elif not (action and self._session.usable.is_set() and await self._act(action, event.time)):
            await self._edit(event, action)
            if not (self._prompt.aside or self._session.card):
                return
        self._ui.draw()
        await asyncio.sleep(0)  # what this key set off begins before the next key is handled

    async def _catch_up(self, action: str | None) -> None:
        """Waits until the status shows what earlier keys did, so that Ctrl-C right after Enter finds the turn."""
        self._expects_text = False
        with contextlib.suppress(TimeoutError, UserError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                if self._session.usable.is_set():
                    await self._lines.join()
                if not (action == "interrupt" and self._client.status.busy):
                    await self._client.request(rq.Ping())

    def interrupt(self) -> None:
        if self._cancel_turn():
            return
        prompt, view = self._prompt, self._views.top
        viewport = view.viewport if view else self._session.transcript.viewport
        if selected := (viewport.selected_text() if viewport else "") or prompt.selected_text:
            self._terminal.copy(prompt.chips.expand(selected) if selected == prompt.selected_text else selected)
            prompt.move_cursor(prompt.cursor_location)
            if viewport:
                viewport.selection = None
        elif view:
            view.close(None)
        elif prompt.text:
            if not self._draft.may_be_password(text := prompt.take()):
                self._draft.remember(text)
            prompt.keep()
            self._completer.update()
        else:
            self._panel_list.leave()
            idle = "Only tasks are" if self._client.status.running_tasks else "Nothing is"
            self._ui.flash(f"{idle} running. {self._keymap.label('quit')} or /quit leaves.")

    def _send(self, request: rq.Request[Any]) -> None:
        self._expects_text = isinstance(request, rq.Cancel | rq.TakeBackPrompt)
        self._ui.watch(self._client.request(request))

    def _cancel_turn(self) -> bool:
        """False if there is none."""
        status = self._client.status  # with no turn, a card is that of a subagent in the background
        if busy := (status.busy or status.card is not None) and self._session.usable.is_set():
            self._send(rq.Cancel())
        return busy

    def _cancel_early(self, now: float) -> bool:
        """Cancels the turn at once for a Ctrl-C that waits behind other input. True until that key's turn comes."""
        if self._overtaken is None and now < self._terminal.last_interrupt and self._cancel_turn():
            self._overtaken = []
        return self._overtaken is not None

    def _card_shown_by(self, when: float) -> Card | None:
        view = self._session.card
        return view.card if view and view.was_shown_by(when) else None

    async def _edit(self, event: events.Key, action: str | None) -> None:
        draft, prompt = self._draft, self._prompt
        begins = not prompt.text
        if action == "send":  # only while a session is being opened
            self._enter()
        elif action == "newline":
            prompt.type("\n")
        else:
            await prompt.press(event)
        draft.mid_sentence = action != "send"
        if begins:
            draft.typed_for = self._card_shown_by(event.time) if event.is_printable else None
        elif event.key in _BRING_TEXT_BACK:
            draft.typed_for = None
        if self._completer.update() or begins or len(prompt.text) < 3 or prompt.chips.in_use:
            self._ui.draw()

    def _enter(self) -> None:
        prompt = self._prompt
        if prompt.before_cursor.endswith("\\"):
            prompt.action_delete_left()
            prompt.type("\n")
        elif (
            self._draft.may_be_password(prompt.text)
            and not self.pending_answer()
            and self._draft.held_back != prompt.text
        ):
            self._draft.held_back = prompt.text
            self._ui.flash("Not sent: the model would see this. If it is no password, press Enter again.")
            self._ui.draw()
        elif prompt.text.strip():
            line = Submitted(prompt.full_text, self.pending_answer())
            self._draft.typed_for = None
            prompt.take()
            if self._overtaken is None:
                self._lines.put_nowait(line)
            else:
                self._overtaken.append(line.text)
            self._completer.update()
        elif self._others.offered:
            self._commands.run(f"/resume {self._others.offered}")
        elif self._session.usable.is_set() and self._client.status.session_id:
            self._session.transcript.viewport.to_end()
            self._send(rq.SendQueue())

    def _in_view(self) -> Viewport:
        card = self._session.card
        return card.viewport if card and card.full_screen else self._session.transcript.viewport

    def _page(self, direction: int) -> None:
        """A long card stands below the transcript's end, as if it were the next page."""
        card, transcript = self._session.card, self._session.transcript.viewport
        if card and card.full_screen:
            card.full_screen = direction > 0 or not card.viewport.at_start
            card.viewport.page(direction)
        elif card and card.scrolls and direction > 0 and transcript.at_end:
            card.full_screen = True
        else:
            transcript.page(direction)

    def _back(self) -> None:
        card, viewport = self._session.card, self._session.transcript.viewport
        if self._prompt.text == "?":
            self._prompt.take()
        elif self._completer.dismiss():
            return
        elif card and card.full_screen:
            card.full_screen = False
        elif not self._cancel_turn():
            viewport.selection = None
            viewport.to_end()

    def _expand_paste(self) -> None:
        if text := self._prompt.expand_paste():
            from tui_agent.frontends.tui.views.pager import Pager

            heading = f"Too long for the input. To edit it, close this and press {self._keymap.label('editor')}"
            self._ui.spawn(self._views.show(Pager(heading, log_blocks(text))))

    async def _act(self, action: str, when: float) -> bool:
        """False if the key is left to the input."""
        transcript = self._session.transcript
        match action:
            case "send":
                if not self._completer.accept(on_enter=True):
                    self._enter()
            case "complete":
                if not self._completer.accept(on_enter=False):
                    self._expand_paste()
            case "paste_image":
                self._draft.typed_for = None
                self._ui.spawn(self._draft.paste_image())
            case "previous" | "next":
                return await self._step(-1 if action == "previous" else 1)
            case "back":
                self._back()
            case "background":
                if not (self._client.status.busy and await self._move_to_background()):
                    if self._prompt.text:
                        return False
                    self._ui.flash("No command is running.")
            case "tasks":
                self._panel_list.focus()
            case "panels":
                self._panel_list.toggle()
            case "mode":
                self._send(rq.ChangeSettings(mode=_NEXT_MODE.get(self._client.status.mode, "default")))
            case "details":
                detail, remark = _NEXT_DETAIL[transcript.detail]
                transcript.set_detail(detail)
                self._ui.flash(remark)
            case "page_up" | "page_down":
                self._page(-1 if action == "page_up" else 1)
            case "top":
                self._in_view().top = Place(0)
            case "bottom":
                self._in_view().to_end()
            case "palette":
                self._ui.spawn(self._commands.show_palette())
            case "find" if not self._prompt.cursor_at_end_of_text:
                return False
            case "find" | "history" | "editor" | "sessions":
                self._draft.typed_for = None
                self._commands.run(f"/{action}")
            case _ if action in ("once", "always", "project", "no") or action.startswith("choice_"):
                if not ((card := self._card_shown_by(when)) and (answer := answers.answer_for_key(action, card))):
                    return False
                self._send(rq.AnswerCard(answer))
            case _:
                return False
        return True

    async def _move_to_background(self) -> bool:
        """Keys wait for this, so a host that is stuck gets only so long."""
        reply = self._ui.watch(self._client.request(rq.MoveToBackground()))
        await asyncio.wait([reply], timeout=_CATCH_UP_SECONDS)
        return not reply.done() or reply.cancelled() or bool(reply.exception()) or reply.result()

    async def _step(self, step: int) -> bool:
        """Up or Down. False if it only moves the cursor."""
        prompt, card = self._prompt, self._session.card
        if self._completer.move(step):
            return True
        if not (prompt.on_first_line if step < 0 else prompt.on_last_line):
            return False
        self._draft.typed_for = None
        if step < 0 and self._client.status.queue and not prompt.text:
            self._send(rq.TakeBackPrompt())
        elif card and card.scrolls and not prompt.text:
            card.viewport.scroll(step)
        else:
            if step < 0 and not prompt.recalling:
                prompt.start_recall(await self._client.request(ReadInputHistory()))
            prompt.recall(step)
        return True
