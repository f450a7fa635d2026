"""Snapshots of the project's files, for diff, undo and redo. What a run seldom needs loads on first use."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from tui_agent.engine.ports import WorkTimes
from tui_agent.errors import UserError
from tui_agent.protocol.values import FileDiff, FileStat, Hunk, RevertPlan, Review, Span
from tui_agent.storage.checkpoints import pruning
from tui_agent.storage.checkpoints.activity import Activity
from tui_agent.storage.checkpoints.blame import blame, during
from tui_agent.storage.checkpoints.changes import Changes, changed_paths, describe_unrestorable, trace
from tui_agent.storage.checkpoints.snapshots import Snapshots
from tui_agent.storage.checkpoints.store import Store
from tui_agent.system.gitignore import HISTORY_FOLDERS
from tui_agent.system.paths import make_private, project_key, state_dir

T = TypeVar("T")


class GitCheckpoints:
    def __init__(self, project: Path) -> None:
        self._project = Path(os.path.realpath(project))
        self._folder = state_dir() / "checkpoints" / project_key(self._project)
        self._snapshots = Snapshots(self._project)
        self._activity = Activity(self._project)
        self._lock = asyncio.Lock()
        self._leftovers_removed = False

    async def snapshot(self) -> str:
        """The same files give the same id."""
        return await self._with_store(self._snapshots.take)

    async def close(self, before: str, times: WorkTimes) -> Span:
        def work(store: Store) -> Span:
            if (after := self._snapshots.take(store)) == before:
                return Span(before, after)
            shared = times._replace(user=[*times.user, *self._activity.of_others(times.opened)])
            return Span(before, after, *blame(self._project, *changed_paths(store, before, after), shared))

        return await self._with_store(work)

    def working(self) -> contextlib.AbstractContextManager[None]:
        with contextlib.suppress(OSError):  # the user's command may come before any checkpoint
            if not self._folder.is_dir():
                make_private(self._folder)
        return self._activity.working()

    def cover(self, path: str) -> None:
        self._snapshots.pinned |= {self._name(path)}

    def holds(self, path: str, times: WorkTimes) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return True
        name, changed = self._name(path), status.st_ctime_ns
        changed_by_others = during(changed, [(times.opened, math.inf)]) and not during(changed, times.agent)
        return not changed_by_others and (name in self._snapshots.pinned or self._snapshots.has(name, status))

    def _name(self, path: str) -> str:
        inside = Path(path).is_relative_to(self._project) and HISTORY_FOLDERS.isdisjoint(path.lower().split("/"))
        return os.path.relpath(path, self._project) if inside else path

    async def stats(self, spans: Sequence[Span]) -> list[FileStat]:
        from tui_agent.storage.checkpoints import review

        return await self._with_store(lambda store: review.stats(store, self._trace(store, spans)))

    async def review(self, spans: Sequence[Span] | None) -> Review:
        from tui_agent.storage.checkpoints import review

        def work(store: Store) -> Review:
            if spans is None:
                comparisons, notes = review.uncommitted_changes(store, self._project)
            else:
                comparisons = review.agent_changes(store, self._project, changes := self._trace(store, spans))
                notes = [describe_unrestorable(changes)]
            return review.build(store, comparisons, [*notes, review.describe_staged(self._project, comparisons)])

        return await self._with_store(work)

    async def prepare_revert(self, file: FileDiff, hunk: Hunk | None) -> Span:
        from tui_agent.storage.checkpoints import review

        return await self._with_store(lambda store: review.prepare_revert(store, self._project, file, hunk))

    async def plan(self, spans: Sequence[Span]) -> RevertPlan:
        from tui_agent.storage.checkpoints import reverting

        return await self._with_store(
            lambda store: reverting.plan(store, self._project, spans, self._trace(store, spans))
        )

    async def prepare(self, plan: RevertPlan, overwrite: bool) -> tuple[Span, list[str]]:
        from tui_agent.storage.checkpoints import reverting

        return await self._with_store(
            lambda store: reverting.prepare(
                store, self._project, plan, self._trace(store, plan.spans), overwrite=overwrite
            )
        )

    async def restore(self, span: Span, unstage: bool = False) -> list[str]:
        """Once begun it finishes and returns, and a cancellation arrives at the next await."""

        from tui_agent.storage.checkpoints import reverting

        def work(store: Store) -> list[str]:
            store.forbid_cancel()
            with self.working():
                return reverting.restore(store, self._project, span, unstage=unstage)

        return await self._with_store(work)

    def inherit(self, former: Path) -> None:
        """Copies in the checkpoints that were taken while the project had another path."""
        source, store = Store(self._folder.with_name(project_key(former))), Store(self._folder)
        with contextlib.suppress(OSError, UserError), store.locked():  # an undo then says that they are gone
            for part in ("objects", "refs"):
                with contextlib.suppress(shutil.Error):  # some files exist already
                    shutil.copytree(
                        source.repository / part, store.repository / part, copy_function=os.link, dirs_exist_ok=True
                    )

    async def prune(self) -> None:
        """Costs two stat calls unless a day has passed since the last time."""
        if pruning.is_due(self._folder):
            await self._in_thread(pruning.prune)

    def _trace(self, store: Store, spans: Sequence[Span]) -> Changes:
        if not spans:
            return Changes()
        return trace(store, spans, now="" if spans[-1].after else self._snapshots.take(store))

    async def _with_store(self, work: Callable[[Store], T]) -> T:
        def locked_work(store: Store) -> T:
            if not self._leftovers_removed:  # an earlier session may have been killed
                self._leftovers_removed = True
                _remove_leftovers(store)
            try:
                with store.locked():
                    return work(store)
            except BaseException:
                _remove_leftovers(store)
                raise

        return await self._in_thread(locked_work)

    async def _in_thread(self, work: Callable[[Store], T]) -> T:
        store = Store(self._folder)
        async with self._lock:
            future = asyncio.get_running_loop().run_in_executor(None, work, store)
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError:
                store.cancel()
                while not future.done():
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.wait([future])
                if future.exception() or not store.uncancellable:
                    raise
                if task := asyncio.current_task():
                    task.uncancel()
                    task.cancel()
        try:
            return future.result()
        except OSError as error:
            where = error.filename or self._folder
            advice = "Check the free space and the permissions."
            raise UserError(f"Checkpoints failed at {where}: {error.strerror}. {advice}") from None


def _remove_leftovers(store: Store) -> None:
    with contextlib.suppress(OSError), store.locked(exclusive=True):  # if it is in use, the next session does it
        store.remove_leftovers()
