"""Commands for the screen and the input."""

from __future__ import annotations

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.views.pager import Pager
from tui_agent.frontends.tui.views.picker import Choice, Picker
from tui_agent.protocol.screen_requests import ReadInputHistory
from tui_agent.system.text import one_line, plain


async def tasks(context: Context, _: str) -> None:
    context.panel_list.focus()
    context.ui.draw()


async def find(context: Context, query: str) -> None:
    await context.views.show(Pager("Search the transcript", context.session.transcript.viewport).searching(query))


async def history(context: Context, _: str) -> None:
    earlier = reversed(await context.client.request(ReadInputHistory()))
    choices = [Choice(text, one_line(text), "", text if "\n" in text else "") for text in earlier]
    if chosen := await context.views.show(Picker("Earlier input", choices)):
        context.draft.prompt.set_draft(chosen)


async def copy(context: Context, _: str) -> None:
    if not (reply := context.session.transcript.last_reply):
        raise UserError("There is no reply to copy yet.")
    context.terminal.copy(plain(reply))


async def theme(context: Context, name: str) -> None:
    names = {"auto": "follow the terminal", "dark": "for a dark terminal", "light": "for a light terminal"}
    name = (
        name or await context.views.show(Picker("Theme", [Choice(key, key, note) for key, note in names.items()])) or ""
    )
    if name:
        context.terminal.choose_theme(name)


async def editor(context: Context, _: str) -> None:
    """The turn and the tasks go on meanwhile."""
    if context.terminal.suspended:  # the key came twice
        return
    program = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="tui-agent-") as folder:
        draft = Path(folder, "message.md")
        draft.write_text(context.draft.text, encoding="utf-8")
        with context.terminal.suspend():
            context.ui.draw()  # so that a card counts as unseen
            try:
                status = await _edit(program, draft)
            except OSError:
                status = 126
            except asyncio.CancelledError:  # the app is ending
                with contextlib.suppress(OSError):
                    context.draft.remember(_read(draft))
                raise
        context.ui.draw()
        if status:
            raise UserError(f"{program} ended with status {status}, so the draft is as it was. Check EDITOR.")
        context.draft.prompt.set_draft(_read(draft))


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
