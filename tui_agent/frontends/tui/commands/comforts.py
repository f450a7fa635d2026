"""Commands for the screen and the input."""

from __future__ import annotations

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_of
from tui_agent.errors import UserError
from tui_agent.frontends.tui.views import Choice, Picker, Reader
from tui_agent.system.text import one_line, plain

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


async def tasks(app: AgentApp, _: str) -> None:
    app.board.focus()
    app.draw()


async def find(app: AgentApp, query: str) -> None:
    await app.show(Reader("Search the transcript", app.transcript.viewport).searching(query))


async def history(app: AgentApp, _: str) -> None:
    choices = [Choice(text, one_line(text), "", text * ("\n" in text)) for text in reversed(app.host.input_history())]
    if chosen := await app.show(Picker("Earlier input", choices)):
        app.prompt.set_draft(chosen)


async def copy(app: AgentApp, _: str) -> None:
    log = reversed(app.session.state.conversation.log)
    replies = (text_of(event.message["content"]) for event in log if isinstance(event, ev.AssistantMessage))
    if not (reply := next(filter(None, replies), "")):
        raise UserError("There is no reply to copy yet.")
    app.copy(plain(reply))


async def theme(app: AgentApp, name: str) -> None:
    names = {"auto": "follow the terminal", "dark": "for a dark terminal", "light": "for a light terminal"}
    name = name or await app.show(Picker("Theme", [Choice(key, key, note) for key, note in names.items()])) or ""
    if name:
        app.choose_theme(name)


async def editor(app: AgentApp, _: str) -> None:
    """The turn and the tasks go on meanwhile."""
    if app.suspended:  # the key came twice
        return
    program = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="tui-agent-") as folder:
        draft = Path(folder, "message.md")
        draft.write_text(app.prompt.text, encoding="utf-8")
        with app.suspend():
            app.draw()  # so that a card counts as unseen
            try:
                status = await _edit(program, draft)
            except OSError:
                status = 126
            except asyncio.CancelledError:  # the app is ending
                with contextlib.suppress(OSError):
                    app.host.remember_input(_read(draft))
                raise
        app.draw()
        if status:
            raise UserError(f"{program} ended with status {status}, so the draft is as it was. Check EDITOR.")
        app.prompt.set_draft(_read(draft))


def _read(draft: Path) -> str:
    return draft.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")


async def _edit(program: str, draft: Path) -> int:
    # Through the shell, as git does it: the variable may hold arguments.
    process = await asyncio.create_subprocess_exec("sh", "-c", f'{program} "$1"', "sh", draft)
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            process.terminate()
