"""Commands that show and take back what turns changed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tui_agent.engine.history.conversation import TurnRecord
from tui_agent.engine.session.undo import TURN_IS_RUNNING
from tui_agent.errors import UserError
from tui_agent.frontends.tui.render.blocks import MARGIN, Block, Text
from tui_agent.frontends.tui.render.code import diff_blocks
from tui_agent.frontends.tui.views import Choice, Picker, Reader
from tui_agent.protocol.values import RevertPlan
from tui_agent.system.text import counted, one_line

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


def _turns(app: AgentApp, to: str) -> list[TurnRecord]:
    if to != "show" and app.session.busy:
        raise UserError(TURN_IS_RUNNING)
    if not (turns := app.session.undo.turns()):
        raise UserError(f"There is no turn to {to} yet.")
    return turns


async def diff(app: AgentApp, scope: str) -> None:
    whole, turns = scope == "session", _turns(app, "show")
    if not (text := await app.session.undo.diff(turns[0 if whole else -1].id)):
        return app.notice(
            "This session changed no file." if whole else "The last turn changed no file. Try /diff session."
        )
    await app.show(
        Reader(f"Changes of {'this session' if whole else 'the last turn'}", diff_blocks(text, margin=MARGIN))
    )
    return None


async def undo(app: AgentApp, _: str) -> None:
    await _go_back(app, _turns(app, "undo")[-1])


async def rewind(app: AgentApp, _: str) -> None:
    turns = {turn.id: turn for turn in reversed(_turns(app, "rewind to"))}
    choices = [Choice(t.id, one_line(t.text), "changed files" * bool(t.spans), t.text) for t in turns.values()]
    if chosen := await app.show(Picker("Rewind to before", choices)):
        await _go_back(app, turns[chosen])


def _preview(plan: RevertPlan) -> list[Block]:
    blocks: list[Block] = [Text(warning, "warn", gap=True) for warning in plan.warnings]
    blocks += [] if plan.files else [Text("No file would change.", gap=True)]
    for marked, heading in enumerate(
        ("Files:", "Left alone unless you overwrite them; they may hold others' changes:")
    ):
        if files := [change for change in plan.files if change.changed_since == marked]:
            blocks.append(Text(heading, "warn" if marked else "text", gap=True))
            blocks += [Text(f"{change.action:<9}{change.path}", mark="    ") for change in files]
    blocks += [Text(plan.left_out, "muted", gap=True)] if plan.left_out else []
    return [*blocks, Text(""), *diff_blocks(plan.diff, margin=MARGIN)] if plan.diff else blocks


async def _may_overwrite(app: AgentApp, plan: RevertPlan) -> bool | None:
    """None if the user backs out."""
    touched = [change.path for change in plan.files if change.changed_since]
    if not touched:
        return False
    blocks: list[Block] = [Text("These files may hold changes that are not the agent's:", "warn", gap=True)]
    blocks += [Text(path, mark="    ") for path in touched]
    actions = {"k": "keep them as they are", "o": "overwrite them too"}
    choice = await app.show(Reader("Overwrite?", blocks, actions, marked="k"))
    return None if choice is None else choice == "o"


def _report(app: AgentApp, skipped: list[str]) -> None:
    if skipped:
        app.notice(f"Left as they are: {one_line(', '.join(skipped), 1000)}", "warning")


async def _go_back(app: AgentApp, turn: TurnRecord) -> None:
    undo_ = app.session.undo
    try:
        plan = await undo_.plan(turn.id)
    except UserError as error:  # the conversation can still go back
        plan = RevertPlan(warnings=(str(error),))
    actions = {"b": "restore both", "f": "files only", "c": "conversation only"}
    title = f"Back to before: {one_line(turn.text, 50)}"
    choice = await app.show(
        Reader(title, _preview(plan), actions if plan.files else {"b": "restore the conversation"}, marked="b")
    )
    overwrite = choice and choice != "c" and await _may_overwrite(app, plan)
    if overwrite is not None:
        _report(app, await undo_.rewind(turn.id, None if choice == "c" else plan, choice != "f", bool(overwrite)))


async def redo(app: AgentApp, _: str) -> None:
    plan = await app.session.undo.plan_redo()
    if later := sum(bool(turn.prompts) for turn in app.session.state.turns_since_undo()):
        aside = f"This sets aside the {counted(later, 'turn')} since the undo. A later /redo brings that work back."
        plan = plan._replace(warnings=(aside, *plan.warnings))
    wanted = await app.show(Reader("Redo", _preview(plan), {"r": "redo"}, marked="r"))
    if wanted and (overwrite := await _may_overwrite(app, plan)) is not None:
        _report(app, await app.session.undo.redo(plan, overwrite))
        app.notice("Redone.")
