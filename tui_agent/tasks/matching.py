"""Watches a task's output for the model's regexes: `until`, and `notify_on`."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Sequence

from tui_agent.errors import UserError
from tui_agent.system.spawn import spawn
from tui_agent.system.text import counted
from tui_agent.tasks import records, wire
from tui_agent.tasks.client import python_argv, python_env
from tui_agent.tasks.entry import TaskEntry
from tui_agent.tasks.launcher import Launcher

REPORT_SECONDS = 10.0  # at least, between two batches of one task


async def _search(launcher: Launcher, entry: TaskEntry, **request: object) -> bytes | None:
    """What the matcher printed; None if nothing matched."""
    from tui_agent.tasks.matcher import TOO_SLOW

    stdin = json.dumps({"folder": entry.log.folder, **request}).encode()
    matcher = launcher.spawn(python_argv("matcher"), python_env(), timeout=None, stdin=stdin, cwd="/")
    await matcher.wait(matcher.ended)
    assert matcher.ending
    if matcher.ending.exit_code == TOO_SLOW:
        raise UserError("The regex takes too long on this output. Use a simpler one, with fewer repeats.")
    return matcher.stdout if matcher.ending.code == 0 else None


async def matches(launcher: Launcher, entry: TaskEntry, pattern: str, follows: bool, typed: Sequence[str] = ()) -> bool:
    """Whether the unread output or the screen does. If it `follows` them, it returns only once they do."""
    request = {"pattern": pattern, "start": entry.read_position, "follows": follows, "typed": typed}
    return await _search(launcher, entry, lines=False, **request) is not None


class LineWatch:
    def __init__(self, launcher: Launcher, entry: TaskEntry, on_match: Callable[[], None]) -> None:
        self._launcher, self._entry, self._on_match = launcher, entry, on_match
        self._position = records.read_position(entry.folder, wire.MATCHED)
        self._lines: list[tuple[int, str]] = []  # each with the position of its end
        self._more = 0
        self._problem = ""
        self._is_over = False
        self.following = spawn(self._follow())

    @property
    def has_news(self) -> bool:
        return bool(self._problem) or any(end > self._entry.read_position for end, _ in self._lines)

    async def take(self) -> str:
        """The matching lines that the model has not read."""
        if self._entry.ending and not (self._entry.is_alive or self._is_over):
            self.following.cancel()
            await self._add_batch(follows=False)
            self._is_over = True
        lines = [text for end, text in self._lines if end > self._entry.read_position]
        lines += [f"[and {counted(self._more, 'more matching line')}]"] if lines and self._more else []
        lines += [f"[notify_on has stopped. {self._problem}]"] if self._problem else []
        self._lines, self._more, self._problem = [], 0, ""
        records.save_position(self._entry.folder, self._position, wire.MATCHED)
        return "\n".join(lines)

    async def _follow(self) -> None:
        while self._entry.is_alive and await self._add_batch(follows=True):
            self._on_match()
            await asyncio.sleep(REPORT_SECONDS)
        if self._problem:
            self._on_match()

    async def _add_batch(self, follows: bool) -> bool:
        from tui_agent.tasks.matcher import MAX_LINES

        entry = self._entry
        request = {"pattern": entry.record.notify_on, "start": max(self._position, entry.read_position)}
        try:
            printed = await _search(self._launcher, entry, lines=True, follows=follows, **request)
        except UserError as error:
            self._problem, self._is_over = str(error), True
            return False
        if printed:
            batch = json.loads(printed)
            unread = [(end, text) for end, text in (*self._lines, *batch["lines"]) if end > entry.read_position]
            self._lines, self._position = unread[:MAX_LINES], batch["position"]
            self._more += batch["more"] + len(unread[MAX_LINES:])
        return bool(printed)
