"""What the user is shown of tasks that have ended: a line in the transcript, and a panel for as long as it matters."""

from __future__ import annotations

from collections.abc import Sequence

from tui_agent.engine import events as ev
from tui_agent.engine.state import SessionState
from tui_agent.protocol.task_names import name_of
from tui_agent.protocol.values import TaskInfo


def announce(task: TaskInfo, state: SessionState, emit: ev.Emit) -> None:
    """Once. A schedule's successes would fill the transcript."""
    is_routine = task.by_user and any(each.text[1:].strip() == task.command for each in state.schedules.values())
    if task.id not in state.announced and not (is_routine and task.status == "completed"):
        seconds = 0 if task.reason == "lost" else round((task.ended or task.started) - task.started, 1)
        emit(ev.TaskEnded(task.id, name_of(task), task.status, task.exit_code, task.reason, seconds, task.left_running))


def note_rerun(call: ev.ToolFinished, tasks: Sequence[TaskInfo], state: SessionState, emit: ev.Emit) -> None:
    """A command that has passed in the foreground outdates its failure as a task."""
    for task in tasks if call.outcome == "ok" and not call.task else ():
        if task.status == "failed" and task.command == call.target and task.id not in state.seen_tasks:
            emit(ev.TaskSeen(task.id))


def folded(tasks: Sequence[TaskInfo], state: SessionState) -> frozenset[str]:
    """A success goes once the model has heard of it, and a failure once the user has seen it. A rerun ends both."""
    latest = {(task.command, task.folder): task.id for task in tasks}

    def is_over(task: TaskInfo) -> bool:
        is_reported = task.status != "failed" and task.id in state.notified
        return is_reported or task.id in state.seen_tasks or latest[task.command, task.folder] != task.id

    return frozenset(task.id for task in tasks if not task.is_alive and is_over(task))
