"""Commands that show and take back what turns changed."""

from __future__ import annotations

from tui_agent.errors import TurnIsRunning, UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.render.blocks import Block, TextBlock
from tui_agent.frontends.tui.render.diff import diff_blocks
from tui_agent.frontends.tui.views.pager import Pager
from tui_agent.frontends.tui.views.picker import Choice, Picker
from tui_agent.protocol import requests as rq
from tui_agent.protocol.replies import RestorePreview, TurnInfo
from tui_agent.protocol.values import ReviewScope
from tui_agent.system.text import one_line, visible_name

_SCOPES: dict[str, ReviewScope] = {"turn": "turn", "session": "session", "all": "uncommitted"}
_NOTHING = {
    "turn": "The last turn changed no file. Try /diff session or /diff all.",
    "session": "This session changed no file. Try /diff all.",
    "uncommitted": "Everything is committed.",
}
_HEADINGS = {False: "Files:", True: "Left alone unless you overwrite them; they may hold others' changes:"}


async def diff(context: Context, words: str) -> None:
    from tui_agent.frontends.tui.views.review import ReviewView

    scope = _SCOPES.get(words, "turn" if context.client.status.has_turns else "uncommitted")
    review = await context.client.request(rq.GetReview(scope))
    if review.files or review.notes:
        await context.views.show(ReviewView(scope, review, context.client, context.ui, context.draft))
    else:
        context.session.notice(_NOTHING[scope])


async def undo(context: Context, _: str) -> None:
    _require_idle(context)
    await _go_back(context, (await _turns(context, "undo"))[-1])


async def rewind(context: Context, _: str) -> None:
    _require_idle(context)
    turns = {turn.id: turn for turn in reversed(await _turns(context, "rewind to"))}
    choices = [
        Choice(turn.id, one_line(turn.prompt), "changed files" if turn.changed_files else "", turn.prompt)
        for turn in turns.values()
    ]
    if chosen := await context.views.show(Picker("Rewind to before", choices)):
        await _go_back(context, turns[chosen])


async def redo(context: Context, _: str) -> None:
    preview = await context.client.request(rq.PreviewRedo())
    wanted = await context.views.show(Pager("Redo", _blocks(preview), {"r": "redo"}, marked="r"))
    if wanted and (overwrite := await _ask_to_overwrite(context, preview)) is not None:
        _report_skipped(context, await context.client.request(rq.Redo(overwrite)))
        context.session.notice("Redone.")


def _require_idle(context: Context) -> None:
    if context.client.status.busy:
        raise TurnIsRunning


async def _turns(context: Context, verb: str) -> list[TurnInfo]:
    if not (turns := await context.client.request(rq.ListTurns())):
        raise UserError(f"There is no turn to {verb} yet.")
    return turns


async def _go_back(context: Context, turn: TurnInfo) -> None:
    try:
        preview = await context.client.request(rq.PreviewUndo(turn.id))
    except UserError as error:  # the conversation can still go back
        preview = RestorePreview(warnings=(str(error),))
    actions = {"b": "restore both", "f": "files only", "c": "conversation only"}
    actions = actions if preview.files else {"b": "restore the conversation"}
    title = f"Back to before: {one_line(turn.prompt, 50)}"
    if not (choice := await context.views.show(Pager(title, _blocks(preview), actions, marked="b"))):
        return
    files = bool(preview.files) and choice != "c"
    overwrite = files and await _ask_to_overwrite(context, preview)
    if overwrite is not None:
        request = rq.Undo(turn.id, files=files, conversation=choice != "f", overwrite=overwrite)
        _report_skipped(context, await context.client.request(request))


def _blocks(preview: RestorePreview) -> list[Block]:
    blocks: list[Block] = [TextBlock(warning, "warn", gap=True) for warning in preview.warnings]
    if not preview.files:
        blocks.append(TextBlock("No file would change.", gap=True))
    for marked, heading in _HEADINGS.items():
        if files := [change for change in preview.files if change.changed_since == marked]:
            blocks.append(TextBlock(heading, "warn" if marked else "text", gap=True))
            blocks += [TextBlock(f"{change.action:<9}{visible_name(change.path)}", mark="    ") for change in files]
    if preview.left_out:
        blocks.append(TextBlock(preview.left_out, "muted", gap=True))
    return [*blocks, TextBlock(""), *diff_blocks(preview.diff, margin="  ")] if preview.diff else blocks


async def _ask_to_overwrite(context: Context, preview: RestorePreview) -> bool | None:
    """None if the user backs out."""
    marked = [change.path for change in preview.files if change.changed_since]
    if not marked:
        return False
    blocks: list[Block] = [TextBlock("These files may hold changes that are not the agent's:", "warn", gap=True)]
    blocks += [TextBlock(visible_name(path), mark="    ") for path in marked]
    actions = {"k": "keep them as they are", "o": "overwrite them too"}
    choice = await context.views.show(Pager("Overwrite?", blocks, actions, marked="k"))
    return None if choice is None else choice == "o"


def _report_skipped(context: Context, skipped: list[str]) -> None:
    if skipped:
        context.session.notice(f"Left as they are: {one_line(', '.join(skipped), 1000)}", "warning")
