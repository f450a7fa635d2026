"""No task for the real model passes before any work is done."""

import pytest

from tests.live.tasks import TASKS, passes, set_up


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_task_begins_unsolved(task, project):
    set_up(task, project)
    assert not passes(task, project, answer=task.prompt)
