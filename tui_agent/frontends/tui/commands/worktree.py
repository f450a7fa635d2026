"""/worktree: starts a session on a worktree, or ends the one that is on it."""

from __future__ import annotations

from tui_agent.errors import TurnIsRunning, UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.commands.leaving import ask_about_worktree
from tui_agent.frontends.tui.commands.sessions import switch
from tui_agent.protocol.screen_requests import FinishWorktree, GetWorktree, PrepareWorktree, SwitchSession, Worktree


async def worktree(context: Context, name: str) -> None:
    if context.client.preferences.touring:
        raise UserError("Quit the tour first.")
    if not name and (own := await context.client.request(GetWorktree())):
        return await _finish(context, own)
    await switch(context, SwitchSession(worktree=name))
    return context.session.notice(
        "This session has a worktree and a branch of its own, without the other folder's uncommitted changes. "
        "/worktree or quitting offers to merge it."
    )


async def _finish(context: Context, own: Worktree) -> None:
    status = context.client.status
    if status.is_at_work:
        raise TurnIsRunning
    if status.running_tasks or status.screens > 1:
        raise UserError("Stop this session's tasks and close its other screens first.")
    if (choice := await ask_about_worktree(context, own)) in ("m", "r"):
        own = await context.client.request(PrepareWorktree(own, choice == "m", status.session_id))
        await switch(context, SwitchSession(folder=own.main, close=True))
        context.session.notice(await context.client.request(FinishWorktree(own, merge=choice == "m")))
