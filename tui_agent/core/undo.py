"""Takes checkpoints around the agent's changes, and goes back to them."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from tui_agent.core import events as ev
from tui_agent.core.conversation import TurnRecord
from tui_agent.core.ports import Checkpoints, RevertPlan, Span
from tui_agent.core.spawn import spawn
from tui_agent.core.state import State
from tui_agent.errors import UserError

TURN_IS_RUNNING = "A turn is running. Wait for it, or cancel it with Ctrl-C, and try again."
_NO_REDO = "There is nothing to redo. A redo is possible from an undo until the next turn."


class Undo:
    """A span is open only while the agent works, so that edits made while a card waits count as the user's."""

    def __init__(self, checkpoints: Checkpoints, state: State, emit: ev.Emit) -> None:
        self.reverting = False  # no turn may start meanwhile
        self.on_reverted: Callable[[], None] = lambda: None
        self._checkpoints = checkpoints
        self._state = state
        self._emit = emit
        self._open = False
        self._changes_under_way = 0
        self._warm = False
        self._complaint = ""
        self._working: asyncio.Task[None] | None = None
        self._opening = asyncio.Lock()

    def warm_up(self) -> None:
        """The first snapshot reads every file, so it is taken while the model thinks."""
        if not self._warm:
            self._warm = True
            self._working = spawn(self._take_quietly())

    async def _take_quietly(self) -> None:
        with contextlib.suppress(UserError, OSError):  # the snapshot that counts reports the same fault
            await self._checkpoints.snapshot()

    @contextlib.asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Held around each call that may change files."""
        self._changes_under_way += 1
        try:
            async with self._opening:
                if not self._open:
                    self._emit(ev.Activity("Saving a checkpoint"))
                    await self.settle()
                    await self._take(closes=False)
                    self._open = True
            yield
        finally:
            self._changes_under_way -= 1

    async def hand_over(self) -> None:
        """Returns once further changes count as the user's."""
        self.pause()
        if self._has_recent_spans():
            await self.settle()

    def pause(self) -> None:
        if self._open and not self._changes_under_way:  # one subagent may be at work while another's card waits
            self._open = False
            if not self._complaint:
                self._working = spawn(self._take(closes=True))

    async def _take(self, closes: bool) -> None:
        try:
            self._emit(ev.Checkpoint(await self._checkpoints.snapshot(), closes))
            self._complaint = ""
        except (UserError, OSError) as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                self._emit(ev.Notice(f"No checkpoint, so these changes cannot be undone: {error}", "warning"))

    async def settle(self) -> None:
        if self._working:
            await asyncio.wait([self._working])

    async def close(self) -> None:
        if self._working and not self._has_recent_spans():
            self._working.cancel()
        await self.settle()

    def _has_recent_spans(self) -> bool:
        """If not, any snapshot that is being taken is only the warm-up."""
        return any(turn.spans for turn in self._state.conversation.turns[-2:])

    def turns(self) -> list[TurnRecord]:
        return [turn for turn in self._state.conversation.turns if turn.prompts]

    async def _spans_since(self, turn_id: str) -> list[Span]:
        await self.settle()
        return [span for turn in self._state.conversation.turns_since(turn_id) for span in turn.spans]

    async def diff(self, turn_id: str) -> str:
        spans = await self._spans_since(turn_id)
        return await self._checkpoints.diff(spans) if spans else ""

    async def plan(self, turn_id: str) -> RevertPlan:
        return await self._plan(await self._spans_since(turn_id))

    async def plan_redo(self) -> RevertPlan:
        if not self._state.redo:
            raise UserError(_NO_REDO)
        span = self._state.redo[-1][1]
        return await self._plan([span] if span else [])

    async def _plan(self, spans: Sequence[Span]) -> RevertPlan:
        return await self._checkpoints.plan(spans) if spans else RevertPlan((), (), "", "")

    async def rewind(self, turn_id: str, files: RevertPlan | None, conversation: bool, overwrite: bool) -> list[str]:
        """Goes back to before the turn, and returns the files that were left alone."""
        async with self._between_turns():
            undone = self._state.conversation.turns_since(turn_id)
            span, skipped = await self._revert(files, overwrite)
            self._emit(ev.Rewound(turn_id, conversation, span if span and span.before != span.after else ()))
            if undone:
                self._emit(ev.Returned(undone[0].text))
        return skipped

    async def redo(self, files: RevertPlan, overwrite: bool) -> list[str]:
        async with self._between_turns():
            if not self._state.redo:  # a turn has run since the preview
                raise UserError(_NO_REDO)
            _, skipped = await self._revert(files, overwrite)
            self._emit(ev.Redone())
        return skipped

    @contextlib.asynccontextmanager
    async def _between_turns(self) -> AsyncIterator[None]:
        if self._state.in_turn:
            raise UserError(TURN_IS_RUNNING)
        if self.reverting:
            raise UserError("Files are still being restored. Try again in a moment.")
        self.reverting = True
        try:
            await self.hand_over()
            yield
        finally:
            self.reverting = False
            self.on_reverted()

    async def _revert(self, plan: RevertPlan | None, overwrite: bool) -> tuple[Span | None, list[str]]:
        return await self._checkpoints.revert(plan, overwrite) if plan and plan.files else (None, [])
