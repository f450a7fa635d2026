"""Snapshots of the project's files, for diff, undo and redo."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from tui_agent.engine.ports import Times
from tui_agent.errors import UserError
from tui_agent.protocol.values import RevertPlan, Span
from tui_agent.storage.checkpoints import pruning, reverting, worktree
from tui_agent.storage.checkpoints.blame import blame, during
from tui_agent.storage.checkpoints.changes import Changes, changed_paths, patch, some_of, trace, uncovered
from tui_agent.storage.checkpoints.snapshots import Snapshots
from tui_agent.storage.checkpoints.store import Store
from tui_agent.system.gitignore import HISTORY_FOLDERS
from tui_agent.system.paths import project_key, state_dir

T = TypeVar("T")


class GitCheckpoints:
    def __init__(self, project: Path) -> None:
        self._project = Path(os.path.realpath(project))
        self._folder = state_dir() / "checkpoints" / project_key(self._project)
        self._snapshots = Snapshots(self._project)
        self._one_at_a_time = asyncio.Lock()
        self._swept = False

    async def snapshot(self) -> str:
        """The same files give the same id."""
        return await self._with_store(self._snapshots.take)

    async def close(self, before: str, times: Times) -> Span:
        def work(store: Store) -> Span:
            if (after := self._snapshots.take(store)) == before:
                return Span(before, after)
            return Span(before, after, *blame(self._project, *changed_paths(store, before, after), times))

        return await self._with_store(work)

    def cover(self, path: str) -> None:
        self._snapshots.pinned |= {self._name(path)}

    def holds(self, path: str, times: Times) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return True
        name, changed = self._name(path), status.st_ctime_ns
        foreign = during(changed, [(times.opened, math.inf)]) and not during(changed, times.agent)
        return not foreign and (name in self._snapshots.pinned or self._snapshots.has(name, status))

    def _name(self, path: str) -> str:
        inside = Path(path).is_relative_to(self._project) and HISTORY_FOLDERS.isdisjoint(path.lower().split("/"))
        return os.path.relpath(path, self._project) if inside else path

    async def diff(self, spans: Sequence[Span]) -> str:
        def work(store: Store) -> str:
            changes = self._trace(store, spans)
            runs = {  # without what the user has since taken back
                path: each
                for path, each in changes.runs.items()
                if worktree.look(self._project / path)[0] != each[0].before
            }
            doubtful = {path for path, each in runs.items() if not all(run.certain for run in each)}
            # A file that the user changed between two spans appears once for each, without the user's change.
            steps = (
                {path: (runs[path][at].before, runs[path][at].after) for path in paths if at < len(runs[path])}
                for paths in (runs.keys() - doubtful, doubtful)
                for at in range(max((len(runs[path]) for path in paths), default=0))
            )
            notes = (f"Perhaps not the agent's changes: {some_of(doubtful, 20)}." * bool(doubtful), uncovered(changes))
            return "".join(f"[{note}]\n" for note in notes if note) + patch(store, steps)

        return await self._with_store(work)

    async def plan(self, spans: Sequence[Span]) -> RevertPlan:
        return await self._with_store(
            lambda store: reverting.plan(store, self._project, spans, self._trace(store, spans))
        )

    async def prepare(self, plan: RevertPlan, overwrite: bool) -> tuple[Span, list[str]]:
        return await self._with_store(
            lambda store: reverting.prepare(store, self._project, plan, self._trace(store, plan.spans), overwrite)
        )

    async def restore(self, span: Span, unstage: bool = False) -> list[str]:
        """Once begun it finishes and returns, and a cancellation arrives at the next await."""

        def work(store: Store) -> list[str]:
            store.pass_point_of_no_return()
            return reverting.restore(store, self._project, span, unstage)

        return await self._with_store(work)

    def inherit(self, former: Path) -> None:
        """Makes the checkpoints that the project got under another path its own too."""
        source, store = Store(self._folder.with_name(project_key(former))), Store(self._folder)
        with contextlib.suppress(OSError, UserError), store.opened():  # an undo then says that they are gone
            for part in ("objects", "refs"):
                with contextlib.suppress(shutil.Error):  # for those that it has already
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
        def opened(store: Store) -> T:
            swept, self._swept = self._swept, True
            if not swept:
                _sweep(store)  # after a kill
            try:
                with store.opened():
                    return work(store)
            except BaseException:
                _sweep(store)
                raise

        return await self._in_thread(opened)

    async def _in_thread(self, work: Callable[[Store], T]) -> T:
        store = Store(self._folder)
        async with self._one_at_a_time:
            future = asyncio.get_running_loop().run_in_executor(None, work, store)
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError:
                store.stop()
                while not future.done():
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.wait([future])
                if future.exception() or not store.must_finish:
                    raise
                if task := asyncio.current_task():
                    task.uncancel()
                    task.cancel()
        try:
            return future.result()
        except OSError as error:
            where = error.filename or self._folder
            raise UserError(f"Checkpoints failed at {where}: {error.strerror}. Check its space and rights.") from None


def _sweep(store: Store) -> None:
    with contextlib.suppress(OSError), store.opened(alone=True):  # if it is in use, the next session does it
        store.sweep()
