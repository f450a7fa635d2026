"""Real registries and real processes, for the tests of commands."""

import asyncio
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import eventually
from tests.tools.file_calls import workspace_of
from tui_agent.engine.tool import Call
from tui_agent.protocol.values import RunOptions
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tools.bash import Bash
from tui_agent.tools.task_output import TaskWaiter

ENV = {"PATH": os.environ["PATH"]}
FOREVER = "sleep 100"
SAMPLES = Path(__file__).parents[1] / "samples" / "tasks"
GATE = "until [ -e go ]; do sleep 0.01; done"  # opened by creating the file `go`
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


async def registries(project):
    """A fixture: makes registries, and sees to it that they leave no supervisor."""
    made = []
    before = set(psutil.Process().children())

    def make(session="one", folder=project, env=ENV, **options):
        made.append(TaskRegistry(session, folder, env, **options))
        made[-1].attach()
        return made[-1]

    yield make
    for registry in made:
        await registry.close(keep=False)
    await eventually(lambda: not any(map(alive, set(psutil.Process().children()) - before)), "supervisors to leave")


def bash_call(command, **arguments):
    return Call("call", "bash", {"command": command, **arguments})


def waiter(registry, attended=True):
    return TaskWaiter(registry, lambda: math.inf, attended)


def bash_tool(registry):
    return Bash(waiter(registry), workspace_of(registry._project), RunOptions())


async def bash(registry, command, **arguments):
    return await bash_tool(registry).run(bash_call(command, **arguments))


def begin(registry, command, **arguments):
    call = bash_call(command, **arguments)
    return call, asyncio.ensure_future(bash_tool(registry).run(call))


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def sleeper(name, prepare=""):
    """A command that writes its pid to the file `name` and sleeps."""
    return f"bash -c '{prepare}echo $$ > {name}; exec {FOREVER}'"


async def process_in(path):
    await eventually(lambda: path.exists() and path.read_text().endswith("\n"), f"a pid in {path.name}")
    return psutil.Process(int(path.read_text()))


async def ended(registry, task_id="bg_0001"):
    await eventually(lambda: registry.info(task_id).status != "running", f"{task_id} to end")
    return registry.info(task_id)
