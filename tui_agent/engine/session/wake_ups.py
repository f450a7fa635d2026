"""Decides when news from a task starts a turn."""

from __future__ import annotations

from msgspec import field

from tui_agent.engine import events as ev
from tui_agent.engine.session.task_reports import TaskReports
from tui_agent.engine.state import SessionState
from tui_agent.protocol.task_names import name_of
from tui_agent.protocol.values import TaskInfo, Wake
from tui_agent.system.component import Component
from tui_agent.system.text import one_line

MAX_IN_A_ROW = 8  # with no message between them


class WakeUps(Component, kw_only=True):
    state: SessionState
    reports: TaskReports
    emit: ev.Emit
    setting: Wake
    held: bool = False  # the user is typing, or has a view open
    _passed_over: set[str] = field(default_factory=set)
    _in_a_row: int = 0

    def is_awaited(self) -> bool:
        """Whether a running task will wake the model."""
        return any(task.status == "running" and self._may_wake(task) for task in self.reports.running())

    def is_due(self) -> bool:
        return bool(self._due())

    def take(self) -> str:
        """Why a turn starts now; empty if none does."""
        if not (due := self._due()):
            return ""
        if any(not task.by_user for task in due):  # the user's own come at the pace that they chose
            self._in_a_row += 1
            if self._in_a_row > MAX_IN_A_ROW:
                self.emit(
                    ev.Notice(f"Tasks woke the model {MAX_IN_A_ROW} times in a row. The rest waits for your message.")
                )
                return ""
        news = [f"{task.id} ({one_line(name_of(task), 40)}) {self.reports.news_of(task)}" for task in due[:3]]
        return f"Waking the model: {'; '.join(news)}{f'; and {len(due) - 3} more' if due[3:] else ''}."

    def pass_over_news(self) -> None:
        """What there is now waits for the user's next message."""
        self._passed_over |= {task.id for task in self.reports.with_news()}

    def note_message(self) -> None:
        self._in_a_row = 0
        self._passed_over.clear()

    def _due(self) -> list[TaskInfo]:
        news = [] if self.held else self.reports.with_news()
        return [task for task in news if self._may_wake(task) and task.id not in self._passed_over]

    def _may_wake(self, task: TaskInfo) -> bool:
        if self.setting == "never" or task.status == "stopped":
            return False
        if task.by_user:
            return self.setting == "any task"
        return task.id in self.state.conversation.awaited_tasks and self._in_a_row <= MAX_IN_A_ROW
