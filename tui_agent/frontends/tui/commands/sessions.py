"""Commands that leave, change or export the session."""

from __future__ import annotations

import os
import tempfile
import time

from tui_agent.errors import TurnIsRunning, UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.render.blocks import Block, TextBlock
from tui_agent.frontends.tui.views.pager import Pager
from tui_agent.frontends.tui.views.picker import Choice, Picker
from tui_agent.frontends.tui.views.text_dialog import TextDialog
from tui_agent.protocol.requests import Export, ListSessions, OpenSession
from tui_agent.protocol.values import SavedSession
from tui_agent.system.text import counted, one_line


async def quit_app(context: Context, _: str) -> None:
    if (
        await _may_stop_subagents(context)
        and await _offer_export(context)
        and (keep := await _ask_to_keep_tasks(context, "Quit")) is not None
    ):
        context.terminal.leave(keep)


async def clear(context: Context, _: str) -> None:
    if await _may_stop_subagents(context) and await _offer_export(context):
        async with context.session.switching():
            await context.client.request(OpenSession(keep_settings=True, takes_tasks=True))


async def fork(context: Context, _: str) -> None:
    status = context.client.status
    if status.busy:
        raise TurnIsRunning
    if not status.saved:
        raise UserError("There is nothing to copy yet.")
    if await _may_stop_subagents(context) and await _offer_export(context):
        async with context.session.switching():
            await context.client.request(
                OpenSession(status.session_id, keep_settings=True, takes_tasks=True, fork=True)
            )
        context.session.notice(f"This is now a copy, with the same files. /resume {status.session_id[:8]} goes back.")


async def resume(context: Context, session_id: str) -> None:
    client = context.client
    if not session_id:
        saved = [session for session in await client.request(ListSessions()) if session.id != client.status.session_id]
        if not saved:
            raise UserError("This project has no other sessions.")
        session_id = await context.views.show(Picker("Resume a session", list(map(_choice, saved)))) or ""
    if session_id and not client.status.session_id.startswith(session_id):
        await _change_session(context, session_id)


async def export(context: Context, name: str) -> None:
    path = await context.client.request(Export(name.strip("\"'")))
    context.session.notice(f"Exported to {path}")


def _choice(session: SavedSession) -> Choice:
    updated = time.strftime("%b %d %H:%M", time.localtime(session.updated))
    return Choice(session.id, session.title, f"{updated}  {session.id[:8]}", session.preview)


async def _change_session(context: Context, session_id: str) -> None:
    if (
        await _may_stop_subagents(context)
        and await _offer_export(context)
        and (keep := await _ask_to_keep_tasks(context, "Leave this session")) is not None
    ):
        async with context.session.switching():
            await context.client.request(OpenSession(session_id, keep_tasks=keep))


async def _ask_to_keep_tasks(context: Context, title: str) -> bool | None:
    """Whether running tasks outlive the session; None if the user would rather stay."""
    running = [task for task in context.client.status.running_tasks if not task.is_agent]
    if not running or context.client.preferences.touring:
        return False
    if any(view.heading == title for view in context.views.open):
        return None
    blocks: list[Block] = [TextBlock(f"{counted(len(running), 'background task')} still running:", gap=True)]
    blocks += [TextBlock(f"{task.id}  {one_line(task.command)}", "muted", "    ") for task in running]
    blocks.append(TextBlock("Stop them, keep them running, or stay? Kept tasks show again when you resume.", gap=True))
    choice = await context.views.show(Pager(title, blocks, {"s": "stop them", "k": "keep them"}, marked="s"))
    return None if choice is None else choice == "k"


async def _may_stop_subagents(context: Context) -> bool:
    if not (running := [task for task in context.client.status.running_tasks if task.is_agent]):
        return True
    blocks: list[Block] = [TextBlock(f"This stops {counted(len(running), 'subagent')} in the background:", gap=True)]
    blocks += [TextBlock(f"{task.id}  {one_line(task.name)}", "muted", "    ") for task in running]
    return await context.views.show(Pager("Subagents at work", blocks, {"s": "stop them"})) == "s"


async def _offer_export(context: Context) -> bool:
    """Only if the journal lacks turns. False if the user would rather stay."""
    problem = "The latest turns are not saved, because the journal cannot be written."
    while context.client.status.save_failed:
        blocks: list[Block] = [
            TextBlock(problem, "warn", gap=True),
            TextBlock("Free some space, or export to another disk."),
        ]
        actions = {"e": "export the conversation", "l": "leave, and lose them"}
        if (choice := await context.views.show(Pager("Unsaved turns", blocks, actions, marked="e"))) != "e":
            return choice == "l"
        suggested = os.path.join(tempfile.gettempdir(), f"session-{context.client.status.session_id[:8]}.md")
        if name := await context.views.show(TextDialog("Export to", "A file on a disk that has room.", suggested)):
            try:
                await export(context, name)
            except UserError as error:
                problem = str(error)
            else:
                context.terminal.exit_message = f"The turns that could not be saved are in {name}"
                break
    return True
