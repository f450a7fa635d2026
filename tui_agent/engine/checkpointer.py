"""Takes checkpoints around the agent's work, and notes who was at work between them."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence

from tui_agent.engine import events as ev
from tui_agent.engine.ports import Checkpoints, Tasks, WorkTimes
from tui_agent.errors import UserError
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.spawn import spawn

_PAUSE = 0.1  # seconds between calls that end the span, since a person could act in them
_REQUEST_FIRST = 0.03  # seconds for the first request to leave, before a snapshot competes with it


class Checkpointer:
    def __init__(self, checkpoints: Checkpoints, tasks: Tasks, emit: ev.Emit) -> None:
        self._checkpoints = checkpoints
        self._tasks = tasks
        self._emit = emit
        self._before: str | None = None  # the open span's snapshot; empty if that failed
        self._opened = time.time_ns()
        self._ending = False  # the open span takes no further call, and only watches background tasks
        self._agent: list[list[float]] = []  # the start and end of each call
        self._user: list[list[float]] = []
        self._written: set[str] = set()
        self._last_error = ""
        self._timer: asyncio.TimerHandle | None = None
        self._warming: asyncio.Task[None] | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._lock = asyncio.Lock()

    def begin_turn(self) -> None:
        """The first snapshot reads every file, so it is taken while the model thinks."""
        self._warming = self._warming or spawn(self._warm_up())
        self.pause()

    async def _warm_up(self) -> None:
        await asyncio.sleep(_REQUEST_FIRST)
        with contextlib.suppress(UserError):  # the snapshot that counts reports the same fault
            if self._before is None and not self._lock.locked():
                await self._checkpoints.snapshot()

    @contextlib.asynccontextmanager
    async def changing(self, paths: Sequence[str] = ()) -> AsyncIterator[None]:
        """Held around each call that may change files. `paths` are those that it writes, wherever they are."""
        self._stop_timer()
        async with self._lock:
            unsaved = bool(self._before) and not self._holds(paths)
            if self._before is None or self._ending or unsaved:
                self._emit(ev.Activity("Saving a checkpoint"))
                latest = await self._close()
                reusable = self._holds(paths)
                self._cover(paths)
                await self._open(latest if reusable else "")
            self._cover(paths)
        self._written.update(paths)
        try:
            with _timed(self._agent), self._checkpoints.working():
                yield
        finally:
            self._stop_timer()
            self._timer = asyncio.get_running_loop().call_later(_PAUSE, self.pause)

    @contextlib.contextmanager
    def user_command(self) -> Iterator[None]:
        with _timed(self._user), self._checkpoints.working():
            yield

    def pause(self, watch: bool = True) -> None:
        """Ends the span. With `watch`, another follows if background tasks run."""
        self._stop_timer()
        if not self._calling and (self._before is not None or (watch and self._tasks_run)):
            self._ending = True
            self._closing.add(closing := spawn(self._close_and_watch(watch)))
            closing.add_done_callback(self._closing.discard)

    async def settle(self) -> None:
        """Returns once what has changed so far is in a span that is closed, unless a call is at work."""
        if self._before is not None:
            self.pause()
        await self.wait_for_snapshots()

    async def end(self) -> None:
        """Leaves no span open."""
        await self.wait_for_snapshots()
        self.pause(watch=False)
        await self.wait_for_snapshots()

    async def close(self) -> None:
        if self._warming:
            self._warming.cancel()
            await asyncio.wait([self._warming])
        await self.end()

    async def wait_for_snapshots(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing)

    @property
    def only_watching(self) -> bool:
        return bool(self._before) and self._ending and not self._agent

    @property
    def agents_run(self) -> bool:
        return any(task.is_agent and task.is_alive for task in self._tasks.background())

    @property
    def _calling(self) -> bool:
        return any(end == math.inf for _, end in self._agent)

    @property
    def _tasks_run(self) -> bool:
        """Or did since the latest snapshot began."""
        return any((task.ended or math.inf) * 1e9 > self._opened for task in self._commands)

    @property
    def _commands(self) -> list[TaskInfo]:
        """A subagent changes files only in its calls, which come by here."""
        return [task for task in self._tasks.background() if not task.is_agent]

    def _holds(self, paths: Sequence[str]) -> bool:
        return all(os.path.isdir(path) or self._checkpoints.holds(path, self._times()) for path in paths)

    def _cover(self, paths: Sequence[str]) -> None:
        for path in paths:
            self._checkpoints.cover(path)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _times(self) -> WorkTimes:
        tasks = [(task.started * 1e9, (task.ended or math.inf) * 1e9) for task in self._commands]
        agent, user = ([(start, end) for start, end in each] for each in (self._agent, self._user))
        return WorkTimes(self._opened, agent, tasks, user, frozenset(self._written))

    async def _close_and_watch(self, watch: bool) -> None:
        async with self._lock:
            if self._ending and not self._calling:
                latest = await self._close()
                if watch and self._tasks_run:
                    await self._open(latest)
                    self._ending = True

    async def _open(self, snapshot: str) -> None:
        if not snapshot:
            with self._attempt():
                snapshot = await self._checkpoints.snapshot()
        if snapshot:
            self._emit(ev.Checkpoint(snapshot))
        self._before, self._ending = snapshot, False

    async def _close(self) -> str:
        """Returns the snapshot that it took, if any."""
        after, began = "", time.time_ns()
        if self._before:
            with self._attempt():
                _, after, yours, doubtful = await self._checkpoints.close(self._before, self._times())
                self._emit(ev.Checkpoint(after, True, yours, doubtful))
        self._before, self._opened = None, began
        self._agent[:] = [each for each in self._agent if each[1] > began]
        self._user[:] = [each for each in self._user if each[1] > began]
        if not self._agent:
            self._written.clear()
        return after

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            yield
            self._last_error = ""
        except UserError as error:
            if str(error) != self._last_error:
                self._last_error = str(error)
                self._emit(ev.Notice(f"No checkpoint, so these changes cannot be undone: {error}", "warning"))


@contextlib.contextmanager
def _timed(intervals: list[list[float]]) -> Iterator[None]:
    intervals.append(interval := [time.time_ns(), math.inf])
    try:
        yield
    finally:
        interval[1] = time.time_ns()
