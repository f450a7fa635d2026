"""Tells the model, once each, of tasks that have ended and of the lines that it asked to hear of."""

from __future__ import annotations

import asyncio
from collections.abc import Container

from tui_agent.engine import events as ev
from tui_agent.engine import prompts
from tui_agent.engine.ports import Secrets, Tasks
from tui_agent.engine.state import SessionState
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.component import Component
from tui_agent.system.text import clean, plain

_UNREAD_CHARACTERS = 20_000


class TaskReports(Component, kw_only=True):
    state: SessionState
    tasks: Tasks
    secrets: Secrets

    def running(self) -> list[TaskInfo]:
        return [task for task in self.tasks.background() if task.is_alive]

    def with_news(self) -> list[TaskInfo]:
        return list(filter(self.news_of, self.tasks.background()))

    def news_of(self, task: TaskInfo) -> str:
        """In a few words; empty if there is none."""
        if self.has_ended(task):
            return task.status
        if self.tasks.has_question(task.id):
            return "waits for input"
        return "printed a line that it watches for" if self.tasks.has_matching_lines(task.id) else ""

    def has_ended(self, task: TaskInfo) -> bool:
        """And the model has not heard."""
        return task.status != "running" and task.id not in self.state.notified

    async def send(self, emit: ev.Emit, only: Container[str] | None = None) -> None:
        """A subagent hears `only` of the tasks that it started."""
        for task in self.with_news():
            if only is not None and task.id not in only:
                continue
            if lines := await self.tasks.take_matching_lines(task.id):
                emit(ev.Note(clean(prompts.matching_lines(task, await self._masked(lines)))))
            longest = MAX_RESULT_CHARACTERS if task.is_agent else _UNREAD_CHARACTERS
            output = await self._masked(self.tasks.unread_tail(task.id, longest))  # before it is cut
            if self.has_ended(task):
                errors = plain(self.tasks.error_lines(task.id)) if task.status == "failed" else ""
                emit(ev.Note(clean(prompts.task_notification(task, output, errors)), f"task:{task.id}"))
            elif self.tasks.has_question(task.id):
                self.tasks.note_question_told(task.id)
                emit(ev.Note(clean(prompts.task_question(task, output))))

    async def _masked(self, output: str) -> str:
        if self.state.mode == "bypassPermissions":
            return output
        await asyncio.to_thread(self.secrets.refresh)
        return self.secrets.mask(output)
