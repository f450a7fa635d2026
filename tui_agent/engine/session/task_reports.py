"""Tells the model, once each, of background tasks that have ended."""

from __future__ import annotations

import asyncio
from collections.abc import Container
from dataclasses import dataclass

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.ports import Secrets, Tasks
from tui_agent.engine.state import SessionState
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.text import clean


@dataclass(kw_only=True, eq=False, repr=False)
class TaskReports:
    state: SessionState
    tasks: Tasks
    secrets: Secrets
    wakes: bool  # a task that ends starts a turn

    def running(self) -> list[TaskInfo]:
        return [task for task in self.tasks.background() if task.status == "running"]

    def should_wake(self) -> bool:
        return self.wakes and bool(self._unreported())

    async def send(self, emit: ev.Emit, only: Container[str] | None = None) -> None:
        """A subagent hears `only` of the tasks that it started."""
        for task in self._unreported():
            if only is not None and task.id not in only:
                continue
            output = self.tasks.unread_tail(task.id, 10 * prompts.SUMMARY_CHARACTERS)  # masked before it is cut
            if self.state.mode != "bypassPermissions":
                await asyncio.to_thread(self.secrets.refresh)
                output = self.secrets.mask(output)
            emit(ev.Note(clean(prompts.task_notification(task, output)), f"task:{task.id}"))

    def _unreported(self) -> list[TaskInfo]:
        ended = (task for task in self.tasks.background() if task.status != "running")
        return [task for task in ended if task.id not in self.state.notified]
