"""Quitting and detaching, and the questions that come before a session is closed."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence

from tui_agent.errors import UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.render.blocks import Block, TextBlock
from tui_agent.frontends.tui.views.pager import Pager
from tui_agent.frontends.tui.views.text_dialog import TextDialog
from tui_agent.protocol.requests import Export
from tui_agent.protocol.screen_requests import FinishWorktree, GetWorktree, Leave, ListOwnSessions, Worktree
from tui_agent.protocol.status import Status
from tui_agent.system.text import counted, one_line

_QUIT = "Quit"
_MOST_LINES = 200


async def quit_app(context: Context, _: str) -> None:
    client = context.client
    if any(view.heading == _QUIT for view in context.views.open):
        return
    own = [] if client.preferences.touring else await client.request(ListOwnSessions())
    hidden = [status for status in own if status.schedules and status.session_id != client.status.session_id]
    if working := [status for status in own if status.is_at_work or status in hidden]:
        it = "it" if len(working) == 1 else "them"
        choice = await ask_about_work(context, _QUIT, working, {"s": f"stop {it}", "l": f"leave {it} running"})
        if choice == "l":
            context.terminal.leave(Leave("detach" if hidden else "finish"))
        if choice != "s":
            return
    if not await offer_export(context) or (keep := await _ask_to_keep_tasks(context, own)) is None:
        return
    then = None
    if own and not keep and (worktree := await _worktree_if_readable(context)):
        if (choice := await ask_about_worktree(context, worktree)) is None:
            return
        then = None if choice == "k" else FinishWorktree(worktree, merge=choice == "m")
    context.terminal.leave(Leave("close", keep_tasks=keep), then=then)


async def detach(context: Context, _: str) -> None:
    if context.client.preferences.touring:
        raise UserError("The tour ends with its screen. /quit leaves it.")
    context.terminal.leave(Leave("detach"))


async def _worktree_if_readable(context: Context) -> Worktree | None:
    try:
        return await context.client.request(GetWorktree())
    except UserError as error:  # which must not keep the user from quitting
        context.terminal.exit_message = f"The worktree is kept. {error}"
        return None


def _listed(opening: str, lines: Sequence[str], style: str = "muted") -> list[Block]:
    rest = [f"and {len(lines) - _MOST_LINES:,} more"] if lines[_MOST_LINES:] else []
    shown = [TextBlock(one_line(line), style, "    ") for line in (*lines[:_MOST_LINES], *rest)]
    return [TextBlock(opening, gap=True), *shown] if lines else []


async def ask_about_work(
    context: Context, title: str, working: Sequence[Status], choices: Mapping[str, str]
) -> str | None:
    """None if the user would rather stay."""
    labels = {each.id: each.label for each in context.others.live}
    blocks: list[Block] = []
    for status in working:
        agents = [f"{task.id}  {task.name}" for task in status.running_tasks if task.is_agent]
        if status.session_id != context.client.status.session_id:
            state = "waits for you" if status.card else "is working" if status.is_at_work else "has a schedule"
            name = one_line(labels.get(status.session_id) or status.session_id[:8], 50)
            blocks.append(TextBlock(f"The session “{name}” {state}.", gap=True))
        elif status.busy:
            blocks.append(TextBlock("A turn is running.", gap=True))
        blocks += _listed(f"{counted(len(agents), 'subagent')} at work in the background:", agents)
    choice = await context.views.show(Pager(title, blocks, {**choices, "n": "stay"}, marked="s"))
    return choice if choice in choices else None


async def _ask_to_keep_tasks(context: Context, own: Sequence[Status]) -> bool | None:
    """Whether running tasks outlive their sessions; None if the user would rather stay."""
    running = [f"{task.id}  {task.command}" for status in own for task in status.running_tasks if not task.is_agent]
    if not running:
        return False
    blocks = _listed(f"{counted(len(running), 'background task')} still running:", running)
    blocks.append(TextBlock("Stop them, keep them running, or stay? Kept tasks show again when you resume.", gap=True))
    choice = await context.views.show(Pager(_QUIT, blocks, {"s": "stop them", "k": "keep them"}, marked="s"))
    return None if choice is None else choice == "k"


async def ask_about_worktree(context: Context, worktree: Worktree) -> str | None:
    """The letter of merge, keep or remove. None if the user would rather stay."""
    commits, changes = worktree.commits, worktree.changes
    blocks: list[Block] = [TextBlock(f"This session works on the branch {one_line(worktree.branch)}.", gap=True)]
    blocks += _listed("Not committed. A merge commits these, and removing deletes them:", changes, "warn")
    blocks += _listed("Ignored by git. Both a merge and removing delete these:", worktree.ignored, "warn")
    stay = "Removing keeps the branch" if worktree.branch else "They are on no branch, so removing loses them"
    blocks += _listed(f"{counted(len(commits), 'commit')} that {one_line(worktree.target)} lacks. {stay}:", commits)
    if not (commits or changes):
        blocks.append(TextBlock("There is nothing to merge.", "muted", gap=True))
    choices = {"m": f"merge into {one_line(worktree.target, 20)}"} if (commits or changes) and worktree.target else {}
    choices |= {"k": "keep it", "r": f"remove, and lose {counted(len(changes), 'change')}" if changes else "remove it"}
    return await context.views.show(Pager("Worktree", blocks, choices, marked="k"))


async def export(context: Context, name: str) -> None:
    path = await context.client.request(Export(name.strip("\"'")))
    context.session.notice(f"Exported to {path}")


async def offer_export(context: Context) -> bool:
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
