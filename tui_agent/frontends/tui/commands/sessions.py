"""Commands that go to another session."""

from __future__ import annotations

from tui_agent.errors import TurnIsRunning, UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.commands.leaving import ask_about_work, offer_export
from tui_agent.frontends.tui.views.peek import Peek
from tui_agent.frontends.tui.views.session_list import SessionList
from tui_agent.protocol import events as ev
from tui_agent.protocol.requests import Cancel, OpenSession, Rename
from tui_agent.protocol.screen_requests import ListSessions, SwitchSession
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import SessionInfo
from tui_agent.system.text import counted

MAX_LISTED = 2000
_PAGE = 20


async def _may_close(context: Context, title: str) -> bool:
    status = context.client.status
    if status.is_at_work and not await ask_about_work(context, title, [status], {"s": "stop it"}):
        return False
    return await offer_export(context)


async def clear(context: Context, _: str) -> None:
    if not context.client.status.screens:  # its host is gone
        await new(context, "")
    elif await _may_close(context, "Clear"):
        before = context.client.status
        async with context.session.switching():
            if context.client.status.queue and context.client.status.busy:
                await context.client.request(Cancel())  # which returns the queued messages to the input
            await context.client.request(OpenSession(keep_settings=True, takes_tasks=True))
        _tell_of_what_stayed(context, before, is_closed=True)


async def new(context: Context, _: str) -> None:
    if context.client.preferences.touring:
        raise UserError("The tour has one session. /clear starts it anew.")
    before = context.client.status
    await switch(context, SwitchSession())
    _tell_of_what_stayed(context, before, is_closed=False)


def _tell_of_what_stayed(context: Context, before: Status, is_closed: bool) -> None:
    back = f"/resume {before.session_id[:8]}"
    if is_closed and before.schedules:
        stopped = counted(len(before.schedules), "schedule")
        context.session.notice(f"That stopped {stopped}, which {back} starts again.", "warning")
    if jobs := [job for job in before.jobs if job not in {*before.dismissed, *context.client.status.jobs}]:
        context.session.notice(f"{back} shows {', '.join(jobs)}, and so does `tui-agent job list`.")


async def fork(context: Context, _: str) -> None:
    status = context.client.status
    if status.busy:
        raise TurnIsRunning
    if not status.saved:
        raise UserError("There is nothing to copy yet.")
    if await _may_close(context, "Fork"):
        async with context.session.switching():
            await context.client.request(
                OpenSession(status.session_id, keep_settings=True, takes_tasks=True, fork=True)
            )
        context.session.notice(f"This is now a copy, with the same files. /resume {status.session_id[:8]} goes back.")
        _tell_of_what_stayed(context, status, is_closed=True)


async def rename(context: Context, name: str) -> None:
    if not (name := name.strip("\"' ")):
        raise UserError("Give the name, as in /rename fix the cart.")
    await context.client.request(Rename(name))
    context.session.notice(f"This session is now called “{context.client.status.name}”.")


async def switch(context: Context, request: SwitchSession) -> None:
    client, before = context.client, context.client.preferences
    context.ui.flash("Opening the session…")
    try:
        async with context.session.switching():
            await client.request(request)
    finally:
        context.ui.flash("")
        context.draft.bring_back(client.status.session_id)
    if (untrusted := client.preferences.untrusted) and untrusted != before.untrusted:
        left_out = f"{counted(len(untrusted), 'thing')} that this project's settings ask for"
        context.session.notice(f"Not trusted, and so left out: {left_out}. Start tui-agent there to decide.", "warning")


async def resume(context: Context, session_id: str) -> None:
    if context.client.preferences.touring:
        raise UserError("Quit the tour first.")
    await (switch(context, SwitchSession(session_id)) if session_id else _choose(context, only_here=True))


async def pick_first(context: Context) -> None:
    """For `--resume` with no id."""
    if not context.client.preferences.touring:
        await _choose(context, only_here=True, with_flags=True)


async def show_all(context: Context, _: str) -> None:
    if context.client.preferences.touring:
        raise UserError("Quit the tour first.")
    await _choose(context, only_here=False)


async def _choose(context: Context, only_here: bool, with_flags: bool = False) -> None:
    client, ui = context.client, context.ui

    def peek(session: SessionInfo) -> None:
        ui.spawn(show_peek(Peek(session, client, ui, context.keymap)))

    async def show_peek(view: Peek) -> None:
        unsubscribe = client.subscribe(view.follow)
        try:
            await context.views.show(view)
        finally:
            unsubscribe()

    async def load(count: int) -> None:
        for start in range(0, count, _PAGE):
            if not (page := await client.request(ListSessions(start, _PAGE))):
                break
            view.add_saved(page)
            ui.draw_soon()
        view.is_loading = False
        ui.draw_soon()

    def follow(event: ev.Event) -> None:
        if not isinstance(event, ev.OtherSessions | ev.StatusChanged):
            return
        if view.set_live(context.others.live, client.status) and not view.is_loading:
            ui.spawn(load(_PAGE))  # one whose state has changed is among the latest

    view = SessionList(client.preferences.project, only_here, peek)
    view.set_live(context.others.live, client.status)
    unsubscribe, loading = client.subscribe(follow), ui.spawn(load(MAX_LISTED))
    try:
        chosen = await context.views.show(view)
    finally:
        unsubscribe()
        loading.cancel()
    if chosen and chosen != client.status.session_id:
        if client.status.saved:  # one in which nothing was said is not kept, so its draft comes along
            context.draft.put_aside(client.status.session_id)
        await switch(context, SwitchSession(chosen, with_flags=with_flags))
