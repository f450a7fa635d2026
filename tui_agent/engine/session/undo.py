"""Shows what turns changed, takes it back, and brings it back again."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from tui_agent.engine import events as ev
from tui_agent.engine.checkpointer import Checkpointer
from tui_agent.engine.history.conversation import TurnRecord
from tui_agent.engine.ports import Checkpoints
from tui_agent.engine.state import SessionState
from tui_agent.errors import TurnIsRunning, UserError
from tui_agent.protocol.values import FileDiff, FileStat, Hunk, RevertPlan, Review, ReviewScope, Span
from tui_agent.system.spawn import spawn
from tui_agent.system.text import clean, one_line

_NO_REDO = "There is nothing to redo: nothing has been undone."


class Undo:
    def __init__(
        self,
        checkpoints: Checkpoints,
        checkpointer: Checkpointer,
        state: SessionState,
        emit: ev.Emit,
        on_reverted: Callable[[], None],
    ) -> None:
        self.reverting = False  # no turn may start meanwhile
        self._on_reverted = on_reverted
        self._checkpoints = checkpoints
        self._checkpointer = checkpointer
        self._state = state
        self._emit = emit
        self._finishing: asyncio.Task[None] | None = None

    def turns(self) -> list[TurnRecord]:
        return [turn for turn in self._state.conversation.turns if turn.prompts]

    async def _spans_since(self, turn_id: str) -> list[Span]:
        await self._checkpointer.settle()
        return self._ended(self._state.conversation.spans_since(turn_id))

    def _ended(self, spans: list[Span]) -> list[Span]:
        return spans[:-1] if spans and not spans[-1].after and self._checkpointer.only_watching else spans

    async def stats(self, turn_id: str) -> list[FileStat]:
        await self._checkpointer.wait_for_snapshots()
        spans = [
            span for turn in self._state.conversation.turns_since(turn_id)[:1] for span in turn.spans if span.after
        ]
        with contextlib.suppress(UserError):  # they were pruned
            return await self._checkpoints.stats(spans) if spans else []
        return []

    async def review(self, scope: ReviewScope) -> Review:
        if scope == "uncommitted":
            return await self._checkpoints.review(None)
        spans = await self._spans_since(self._first_turn(scope))
        return await self._checkpoints.review(spans) if spans else Review()

    def _first_turn(self, scope: ReviewScope) -> str:
        turns = self.turns()
        return turns[-1 if scope == "turn" else 0].id if turns and scope != "uncommitted" else ""

    async def revert(self, scope: ReviewScope, file: FileDiff, hunk: Hunk | None) -> None:
        async with self._between_turns():
            span = await self._checkpoints.prepare_revert(file, hunk)
            what = f"the change to {file.path}"
            if hunk and len(file.hunks) > 1:
                what += f" in lines {hunk.new_start}-{hunk.new_start + max(0, hunk.new_lines - 1)}"
            self._emit(
                restoring := ev.RestoreStarted(
                    span.before, span.after, "", False, reverts=clean(what), since=self._first_turn(scope)
                )
            )
            if await self._carry_out(restoring):
                raise UserError(
                    f"{file.path} could not be written, so it is as it was. Check its folder's permissions."
                )

    async def plan(self, turn_id: str) -> RevertPlan:
        return await self._plan(await self._spans_since(turn_id))

    async def plan_redo(self) -> RevertPlan:
        """It takes back the turns that came after the undo, too."""
        await self._checkpointer.settle()
        if not self._state.redo:
            raise UserError(_NO_REDO)
        return await self._plan(self._ended(self._state.file_changes[self._state.redo[-1].file_changes :]))

    async def _plan(self, spans: Sequence[Span]) -> RevertPlan:
        return await self._checkpoints.plan(spans) if spans else RevertPlan()

    async def rewind(self, turn_id: str, files: RevertPlan | None, conversation: bool, overwrite: bool) -> list[str]:
        """Goes back to before the turn, and returns the files that were left alone."""
        async with self._between_turns():
            return await self._revert(files, overwrite, turn_id, conversation)

    async def redo(self, files: RevertPlan, overwrite: bool) -> list[str]:
        async with self._between_turns():
            if not self._state.redo:
                raise UserError(_NO_REDO)
            return await self._revert(files, overwrite, "", conversation=True)

    def finish_interrupted(self) -> None:
        """Goes on with the undo or redo that an earlier process died in."""
        if self._state.restoring:
            self.reverting = True
            self._finishing = spawn(self._finish(self._state.restoring))

    async def _finish(self, restoring: ev.RestoreStarted) -> None:
        try:
            left = await self._carry_out(restoring)
            changed = f" These have changed since, and stay: {one_line(', '.join(left), 1000)}" if left else ""
            self._emit(ev.Notice(f"The app had ended while it restored files. That is now finished.{changed}"))
        except UserError as error:
            self._emit(ev.Notice(f"The app had ended while it restored files. {error}", "warning"))
        finally:
            self.reverting = False
            self._on_reverted()

    async def close(self) -> None:
        if self._finishing:
            await asyncio.wait([self._finishing])
        await self._checkpointer.close()

    @contextlib.asynccontextmanager
    async def _between_turns(self) -> AsyncIterator[None]:
        if self._checkpointer.agents_run:
            raise UserError("A subagent is at work in the background. Wait for it, or stop it in its panel.")
        if self._state.in_turn:
            raise TurnIsRunning
        if self.reverting:
            raise UserError("Files are still being restored. Try again in a moment.")
        self.reverting = True
        try:
            await self._checkpointer.end()
            yield
        finally:
            self.reverting = False
            self._on_reverted()

    async def _revert(self, plan: RevertPlan | None, overwrite: bool, turn_id: str, conversation: bool) -> list[str]:
        span, spared = await self._checkpoints.prepare(plan, overwrite) if plan and plan.files else (Span("", ""), [])
        self._emit(restoring := ev.RestoreStarted(span.before, span.after, turn_id, conversation))
        return sorted([*spared, *await self._carry_out(restoring)])

    async def _carry_out(self, restoring: ev.RestoreStarted) -> list[str]:
        before, after, turn_id, conversation = restoring.before, restoring.after, restoring.turn, restoring.conversation
        files = (before, after) if before != after else ()
        left = await self._checkpoints.restore(Span(before, after), unstage=bool(turn_id)) if files else []
        if restoring.reverts:
            note = f"[The user reverted {restoring.reverts}. Read the file again before you edit it.]"
            self._emit(ev.Reverted(restoring.reverts, note, () if left else files, restoring.since))
            return left
        undone = self._state.conversation.turns_since(turn_id)
        self._emit(ev.Rewound(turn_id, conversation, files) if turn_id else ev.Redone(files))
        if undone:
            self._emit(ev.DraftRestored(undone[0].text))
        return left
