"""Commands that leave, change or export the session."""

from __future__ import annotations

import asyncio
import errno
import os
import tempfile
import time
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.engine.session.export import as_markdown
from tui_agent.errors import UserError
from tui_agent.frontends.tui.render.blocks import Block, Text
from tui_agent.frontends.tui.views import Choice, Field, Picker, Reader
from tui_agent.system.text import counted, one_line

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


async def _keep_tasks(app: AgentApp, title: str) -> bool | None:
    """Whether running tasks outlive the session; None if the user would rather stay."""
    running = [task for task in app.session.tasks.background() if task.status == "running"] if app.current else []
    if not running or app.host.touring:
        return False
    if any(view.title == title for view in app.views):
        return None
    blocks: list[Block] = [Text(f"{counted(len(running), 'background task')} still running:", gap=True)]
    blocks += [Text(f"{task.id}  {one_line(task.command)}", "muted", "    ") for task in running]
    blocks.append(Text("Stop them, keep them running, or stay? Kept tasks show again when you resume.", gap=True))
    choice = await app.show(Reader(title, blocks, {"s": "stop them", "k": "keep them"}, marked="s"))
    return None if choice is None else choice == "k"


async def _nothing_is_lost(app: AgentApp) -> bool:
    """Offers an export if the journal lacks turns. False if the user would rather stay."""
    problem = "The latest turns are not saved, because the journal cannot be written."
    while app.current and app.session.unsaved:
        blocks: list[Block] = [Text(problem, "warn", gap=True), Text("Free some space, or export to another disk.")]
        actions = {"e": "export the conversation", "l": "leave, and lose them"}
        if (choice := await app.show(Reader("Unsaved turns", blocks, actions, marked="e"))) != "e":
            return choice == "l"
        suggested = os.path.join(tempfile.gettempdir(), f"session-{app.session.id[:8]}.md")
        if name := await app.show(Field("Export to", "A file on a disk that has room.", suggested)):
            try:
                await export(app, name)
            except UserError as error:
                problem = str(error)
            else:
                app.farewell = f"The turns that could not be saved are in {name}"
                break
    return True


async def quit_app(app: AgentApp, _: str) -> None:
    if await _nothing_is_lost(app) and (keep := await _keep_tasks(app, "Quit")) is not None:
        app.leave(keep)


async def change_session(app: AgentApp, session_id: str | None) -> None:
    if await _nothing_is_lost(app) and (keep := await _keep_tasks(app, "Leave this session")) is not None:
        await app.switch(app.host.open(session_id), keep)


async def clear(app: AgentApp, _: str) -> None:
    before = app.session
    await change_session(app, None)
    if app.session is not before:
        state = before.state
        app.session.emit(ev.Chosen(state.mode, state.model, state.effort or "", state.sandbox))


async def resume(app: AgentApp, session_id: str) -> None:
    if not session_id:
        saved = [session for session in await asyncio.to_thread(app.host.sessions) if session.id != app.session.id]
        if not saved:
            raise UserError("This project has no other sessions.")
        choices = [
            Choice(id_, title, f"{time.strftime('%b %d %H:%M', time.localtime(updated))}  {id_[:8]}", preview)
            for id_, _, updated, title, preview, _ in saved
        ]
        session_id = await app.show(Picker("Resume a session", choices)) or ""
    if session_id and not app.session.id.startswith(session_id):
        await change_session(app, session_id)


async def export(app: AgentApp, name: str) -> None:
    session, name = app.session, name.strip("\"'")
    path = session.parts.project / os.path.expanduser(name or f"session-{session.id[:8]}-{time.strftime('%H%M%S')}.md")
    try:
        with path.open("x", encoding="utf-8") as file:
            log, tasks = session.state.conversation.log, session.tasks.background()
            file.write(as_markdown(session.id, log, tasks, session.parts.policy.hidden))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            path.unlink(missing_ok=True)  # half an export would pass for a whole one
        raise UserError(f"Cannot write {path}: {error.strerror}. Give /export another name.") from error
    app.notice(f"Exported to {path}")
