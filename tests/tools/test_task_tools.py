import asyncio
import json

import pytest

from tests.support.waiting import eventually
from tests.tasks import harness
from tests.tasks.harness import FOREVER, GATE, alive, bash, process_in, sleeper
from tui_agent.engine.tool import Call, ToolError
from tui_agent.tasks.shell import Launch
from tui_agent.tools.bash import Bash
from tui_agent.tools.task_output import TaskOutput
from tui_agent.tools.task_stop import TaskStop

registries = pytest.fixture(harness.registries)


async def use(tool, task_id="bg_0001", **arguments):
    call = Call("call", tool.spec.name, {"task_id": task_id, **arguments})
    assert tool.action(call).kind == "internal"
    return (await tool.run(call)).text


async def test_output_comes_once_and_waiting_ends_with_a_match_or_the_task(registries, project):
    registry = registries()
    output = TaskOutput(harness.waiter(registry))
    command = rf"seq 40000; printf '\033[32mready\033[0m on 80\n'; {GATE}; echo bye; exit 3"
    assert (await bash(registry, command, run_in_background=True)).text.startswith("[Background task bg_0001 started]")
    first = await use(output, until=r"^ready on \d+$")
    assert first.startswith("[Task bg_0001: running; `until` matched]\n1\n2\n")
    assert "\nready on 80\n[The log is in " in first
    assert await use(output, wait=0) == "[Task bg_0001: running]\n(no new output)"
    assert "running after 0.01 s]" in await use(output, wait=0.01)
    assert "`until` has not matched" in await use(output, wait=0.2, until="ready")
    (project / "go").touch()
    assert await use(output, wait=100, until="never") == "[Task bg_0001: failed (exit code 3)]\nbye"


async def test_a_character_is_not_split_between_reads(registries, project):
    registry = registries()
    await registry.start(Launch(rf"printf 'a\xe7\xba'; {GATE}; printf '\xa2'"))
    await eventually(lambda: registry.tail("bg_0001", 10))
    assert (await use(TaskOutput(harness.waiter(registry)), wait=0)).endswith("\na")
    (project / "go").touch()
    assert await use(TaskOutput(harness.waiter(registry))) == "[Task bg_0001: completed (exit code 0)]\n红"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"task_id": "../bg_0002"}, "no task '../bg_0002'.*bg_0001"),
        ({"wait": -1}, "between 0 and 3600"),
        ({"wait": float("nan")}, "between 0 and 3600"),
        ({"until": "("}, "not a valid"),
        ({"until": "a{99999999999999999999}"}, "not a valid"),
        ({"until": "(" * 499 + ")" * 499}, "not a valid"),
        ({"until": "a" * 1001}, "longer than"),
        ({"until": "(a+)+b"}, "takes too long"),
    ],
)
async def test_bad_arguments(registries, arguments, complaint):
    registry = registries()
    await registry.start(Launch(f"echo {'a' * 80}; {FOREVER}"))
    with pytest.raises(ToolError, match=complaint):
        await use(TaskOutput(harness.waiter(registry)), **arguments)


@pytest.mark.parametrize("until", [None, "never"])
async def test_cancelling_a_wait_touches_neither_the_task_nor_its_unread_output(registries, until):
    registry = registries()
    await registry.start(Launch(f"echo hello; {FOREVER}"))
    before = asyncio.all_tasks()
    waiting = asyncio.ensure_future(use(TaskOutput(harness.waiter(registry)), until=until))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()
    await eventually(lambda: asyncio.all_tasks() == before)
    assert (
        await use(TaskOutput(harness.waiter(registry)), until="hello")
        == "[Task bg_0001: running; `until` matched]\nhello"
    )


async def test_stop(registries, project):
    registry = registries()
    await registry.start(Launch(f"{sleeper('child')} & wait"))
    child = await process_in(project / "child")
    assert await use(TaskStop(registry)) == "[Task bg_0001: stopped]"
    assert not alive(child)
    assert await use(TaskStop(registry)) == "[Task bg_0001 had already ended: stopped]"
    with pytest.raises(ToolError, match="no task"):
        await use(TaskStop(registry), "bg_0002")


def test_the_definitions_stay_small():
    tools = [
        {"name": t.spec.name, "description": t.description, "input_schema": t.schema}
        for t in (Bash, TaskOutput, TaskStop)
    ]
    assert len(json.dumps(tools)) < 1800
