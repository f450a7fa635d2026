"""Text about tasks that the tools and the command line share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tui_agent.engine.tool import ToolError
from tui_agent.errors import UserError
from tui_agent.protocol.values import TaskInfo


def state_of(task: TaskInfo) -> str:
    """Such as "running", "failed (exit code 3)" or "failed (timeout)"."""
    detail = task.reason or ("" if task.status in ("running", "stopped") else f"exit code {task.exit_code}")
    state = f"{task.status} ({detail})" if detail else task.status
    return f"{state}, and left processes running" if task.left_running else state


@contextmanager
def for_the_model() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ToolError(str(error)) from error
