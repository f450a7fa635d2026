"""The signals that a stop sends, and what they leave a program time to do."""

import asyncio
import os
import shlex
import sys

import pytest

from tests.support.waiting import eventually
from tests.tasks import harness
from tests.tasks.harness import alive, begin, linux_only, process_in, sleeper
from tui_agent.confinement.sandbox import Confinement
from tui_agent.tasks.shell import Launch

registries = pytest.fixture(harness.registries)
pytestmark = linux_only


def python(code):
    return f"{os.path.realpath(sys.executable)} -S -c {shlex.quote(code)}"


def with_cleanup(cleanup="pass"):
    """Holds a lock file, and exits with 0 on an interrupt, as many tools do."""
    return python(f"""import os, time
try:
    open('lock', 'w').close()
    while True: time.sleep(0.01)
except KeyboardInterrupt:
    open('cleaning', 'w').close()
    {cleanup}
    os.remove('lock')""")


def listener(interrupt):
    """Notes each signal that it gets, and never leaves."""
    return python(f"""import os, signal, time
note = lambda number, _: print(signal.Signals(number).name, file=open('heard', 'a'))
signal.signal(signal.SIGINT, {interrupt}); signal.signal(signal.SIGTERM, note)
print(os.getpid(), file=open('pid', 'w'))
while True: time.sleep(0.01)""")


async def cancel(running):
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.parametrize("confined", [False, True])
@pytest.mark.parametrize("rest", ["", "; touch committed", " | cat; touch committed"])
async def test_a_cancelled_program_cleans_up_and_nothing_runs_after_it(registries, project, confined, rest):
    sandbox = Confinement(project, (), False, ())
    call, running = begin(
        registries(confine=lambda argv, _: sandbox.wrap(argv)),
        with_cleanup("time.sleep(0.1)") + rest,
    )
    call.confined = confined
    await eventually((project / "lock").exists)
    await cancel(running)
    assert [path.name for path in project.iterdir()] == ["cleaning"]


@pytest.mark.parametrize("form", ["true bootstrap; {}", "trap true EXIT; {}", "bash -c {!r}", "bash release.sh"])
async def test_no_shell_goes_on_to_its_next_step(registries, project, form):
    (project / "first.sh").write_text(f"exec {with_cleanup()}")
    (project / "release.sh").write_text(steps := "sh first.sh; touch committed")
    _, running = begin(registries(), form.format(steps))
    await eventually((project / "lock").exists)
    await cancel(running)
    assert not (project / "committed").exists() and not (project / "lock").exists()


async def test_a_shells_own_trap_runs(registries, project):
    _, running = begin(registries(), f"trap 'touch trapped; exit' INT; {sleeper('child')}")
    await process_in(project / "child")
    await cancel(running)
    assert (project / "trapped").exists()


@pytest.mark.parametrize(("interrupt", "heard"), [("note", ["SIGINT", "SIGTERM"]), ("signal.SIG_IGN", ["SIGTERM"])])
async def test_a_stubborn_program_gets_each_signal_once_and_is_then_killed(registries, project, interrupt, heard):
    _, running = begin(registries(), listener(interrupt))
    program = await process_in(project / "pid")
    await cancel(running)
    assert (project / "heard").read_text().split() == heard and not alive(program)


async def test_a_stopped_task_has_longer_than_a_command_to_shut_down(registries, project):
    registry = registries()
    await registry.start(Launch(with_cleanup("time.sleep(2)")))
    await eventually((project / "lock").exists)
    assert (await registry.stop("bg_0001")).status == "stopped"
    assert not (project / "lock").exists()


async def test_a_second_stop_kills_a_task(registries, project):
    registry = registries()
    await registry.start(Launch(listener("note")))
    await process_in(project / "pid")
    first = asyncio.ensure_future(registry.stop("bg_0001"))
    await eventually((project / "heard").exists)
    assert (await registry.stop("bg_0001", by_user=True)).exit_code == (await first).exit_code == 137
    assert (project / "heard").read_text().split() == ["SIGINT"]


@pytest.mark.parametrize("kind", ["command", "task", "kept task"])
async def test_a_suspended_supervisor_is_woken_to_stop_its_command(registries, project, kind):
    registry, command = registries(), f"echo $PPID > parent; {with_cleanup()}"
    running = begin(registry, command)[1] if kind == "command" else await registry.start(Launch(command))
    await eventually((project / "lock").exists)
    if kind == "kept task":
        await registry.close(keep=True)
        registry = registries()
    (await process_in(project / "parent")).suspend()
    await (cancel(running) if kind == "command" else registry.stop("bg_0001"))
    assert not (project / "lock").exists()
