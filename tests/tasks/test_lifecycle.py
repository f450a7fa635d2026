import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import eventually
from tests.tasks import harness
from tests.tasks.harness import FOREVER, GATE, alive, bash, begin, ended, linux_only, process_in, sleeper
from tui_agent.errors import UserError
from tui_agent.system.paths import state_dir
from tui_agent.tasks import launcher, processes, records
from tui_agent.tasks.shell import Launch

registries = pytest.fixture(harness.registries)

APP = """
import asyncio, os, pathlib, sys
from tui_agent.engine.tool import Call
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tasks.shell import Launch

async def main(foreground, *background):
    registry = TaskRegistry("one", pathlib.Path.cwd(), {"PATH": os.environ["PATH"]})
    for command in background:
        await registry.start(Launch(command))
    await registry.run(Call("call", "bash", {}), Launch(foreground, 100))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_each_task_reports_its_start_and_its_end_once(registries):
    registry, changes = registries(), []
    registry.on_change = changes.append
    assert not state_dir().exists()
    for command, timeout in [("echo fine", None), ("exit 3", None), (FOREVER, 0.01), ("kill -9 $$", None)]:
        await ended(registry, (await registry.start(Launch(command, timeout))).id)
    timed_out = registry.info("bg_0003").exit_code
    assert timed_out in (130, 143)  # by whether bash had given way to the program yet
    assert [(task.id, task.status, task.exit_code, task.reason) for task in registry.background()] == [
        ("bg_0001", "completed", 0, ""),
        ("bg_0002", "failed", 3, ""),
        ("bg_0003", "failed", timed_out, "timeout"),
        ("bg_0004", "failed", 137, "SIGKILL"),
    ]
    assert [task.status for task in changes[::2]] == ["running"] * 4
    assert changes[1::2] == registry.background() == registries().background()
    assert registry.tail("bg_0001", 3) == "ne\n"
    assert registry.read_log("bg_0001") == "fine\n"
    assert not any(path.stat().st_mode & 0o077 for path in state_dir().rglob("*"))


async def test_tasks_that_start_together_get_their_own_ids(registries):
    registry = registries()
    tasks = await asyncio.gather(*(registry.start(Launch(f"echo {number}")) for number in range(3)))
    for number, task in enumerate(tasks):
        await ended(registry, task.id)
        assert registry.tail(task.id, 10) == f"{number}\n"


async def test_after_kill_9_the_foreground_dies_and_tasks_are_picked_up(registries, project):
    commands = [
        f"echo $PPID > s1; {sleeper('foreground')} & wait",
        f"echo $PPID > s2; {GATE}; echo meanwhile; exit 7",
        "echo $PPID > s3; until [ -e more ]; do sleep 0.01; done; echo flowing; exit 5",
    ]
    with subprocess.Popen([sys.executable, "-c", APP, *commands], cwd=project, stdout=subprocess.PIPE) as app:
        try:
            foreground, *supervisors = [await process_in(project / name) for name in ("foreground", "s1", "s2", "s3")]
        finally:
            app.kill()
        assert app.stdout.read() == b""  # nothing else holds the pipe
    await eventually(lambda: not alive(foreground))
    (project / "go").touch()
    await eventually(lambda: not alive(supervisors[1]))

    registry, changes = registries(), []
    registry.on_change = changes.append
    assert [(task.status, task.exit_code) for task in registry.background()] == [("failed", 7), ("running", None)]
    assert registry.tail("bg_0001", 100) == "meanwhile\n"
    (project / "more").touch()
    assert [await ended(registry, "bg_0002")] == changes
    assert (changes[0].exit_code, registry.tail("bg_0002", 100)) == (5, "flowing\n")
    await eventually(lambda: not any(map(alive, supervisors)))
    assert (await registry.start(Launch("true"))).id == "bg_0003"


@pytest.mark.parametrize("keep", [False, True])
async def test_close(registries, project, keep):
    registry = registries()
    await registry.start(Launch(sleeper("task")))
    _, running = begin(registry, sleeper("foreground"))
    task, foreground = [await process_in(project / name) for name in ("task", "foreground")]
    await registry.close(keep)
    assert (await running).summary == "stopped"
    assert (alive(foreground), alive(task)) == (False, keep)
    assert registries().info("bg_0001").status == ("running" if keep else "stopped")
    with pytest.raises(UserError, match="closing"):
        await registry.start(Launch("true"))


async def test_a_task_is_stopped_only_after_a_time_with_no_app(registries, project, monkeypatch):
    monkeypatch.setattr(launcher, "UNATTENDED_SECONDS", 0.05)
    first = registries()
    await first.start(Launch(sleeper("task")))
    task = await process_in(project / "task")
    supervisor, second = task.parent(), registries()
    await first.close(keep=True)
    await harness.waiter(second).report(harness.bash_call(""), "bg_0001", 0.2)
    assert alive(task)
    await second.close(keep=True)
    await eventually(lambda: not alive(task) and not alive(supervisor))
    info = registries().info("bg_0001")
    assert (info.status, info.reason) == ("stopped", "no app attached")


@pytest.mark.parametrize("attached", [False, True])
async def test_a_task_whose_supervisor_dies_is_lost_and_does_not_run_on(registries, project, attached):
    registry = registries()
    await registry.start(Launch(f"echo $PPID > parent; {sleeper('child')} & wait"))
    supervisor, child = [await process_in(project / name) for name in ("parent", "child")]
    if not attached:
        await registry.close(keep=True)
    supervisor.kill()
    await eventually(lambda: not alive(supervisor))
    info = await ended(registry if attached else registries())
    assert (info.status, info.exit_code, info.reason) == ("failed", None, "lost")
    await eventually(lambda: not alive(child))


async def test_a_supervisor_that_takes_too_long_cannot_hang_a_stop(registries, project, monkeypatch):
    monkeypatch.setattr(records, "STOP_SECONDS", 0.05)
    registry = registries()
    await registry.start(Launch(sleeper("task", 'trap "" INT TERM; ')))
    task = await process_in(project / "task")
    assert (await registry.stop("bg_0001")).reason == "lost"
    await eventually(lambda: not alive(task))


async def test_a_command_whose_app_and_supervisor_were_killed_ends_on_resume(registries, project):
    app = await asyncio.create_subprocess_exec(sys.executable, "-c", APP, sleeper("command"), cwd=project)
    command = await process_in(project / "command")
    await eventually(
        lambda: any(records.process_identity(folder)[0] for folder in records.session_dir("one").iterdir())
    )
    supervisor = command.parent()
    supervisor.suspend()  # or it would stop the command as the app dies
    app.kill()
    supervisor.kill()
    await app.wait()
    await eventually(lambda: not alive(supervisor))
    assert alive(command)
    registries()
    await eventually(lambda: not alive(command))


async def test_a_terminated_supervisor_stops_its_task(registries, project):
    registry = registries()
    await registry.start(Launch(sleeper("task")))
    task = await process_in(project / "task")
    task.parent().terminate()
    assert (await ended(registry)).status == "stopped"
    assert not alive(task)


async def test_a_recycled_pid_is_never_signalled(registries):
    shutil.copytree(harness.SAMPLES / "v1", records.session_dir("one"))
    marker = records.session_dir("one") / "bg_0002" / "exit.json"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        marker.write_text(json.dumps({**json.loads(marker.read_text()), "pid": bystander.pid}))
        assert (await registries().stop("bg_0002")).reason == "lost"
    assert bystander.returncode == 0


async def test_stored_tasks_open_and_newer_or_damaged_ones_do_no_harm(registries):
    session = shutil.copytree(harness.SAMPLES / "v1", records.session_dir("one"))
    for name, content in [("bg_0003", ""), ("bg_0004", '{"version": 2}')]:
        (session / name).mkdir()
        (session / name / "task.json").write_text(content)
    registry = registries()
    assert [(task.command, task.exit_code, task.reason) for task in registry.background()] == [
        ("make test", 3, ""),
        ("make serve", None, "lost"),
        ("(unknown: its record is damaged)", None, "lost"),
    ]
    assert registry.read_log("bg_0001") == "1 failed\n"
    assert (await registry.start(Launch("true"))).id == "bg_0005"


async def test_capture(registries):
    registry = registries()
    big = b"x" * 900_000
    assert await registry.capture("cat; echo $EXTRA >&2; exit 2", big, 20, {"EXTRA": "e"}) == (2, big.decode(), "e\n")
    assert await registry.capture("true", big, 20, {}) == (0, "", "")
    assert (await registry.capture(FOREVER, big, 0.01, {})).exit_code is None
    flood = (await registry.capture("seq 500000", b"", 20, {})).stdout
    assert len(flood) < 1_000_100
    assert flood.startswith("1\n2\n") and "bytes left out" in flood and flood.endswith("\n500000\n")


async def test_cancelling_a_capture_kills_it(registries, project):
    running = asyncio.ensure_future(registries().capture(f"{sleeper('child')} & wait", b"", 100, {}))
    child = await process_in(project / "child")
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert not alive(child)


@linux_only
async def test_output_and_exit_code_survive_a_log_that_cannot_grow(registries, project):
    registry = registries()
    await registry.start(Launch(f"echo $PPID > parent; {GATE}; seq 100000; exit 4"))
    (await process_in(project / "parent")).rlimit(psutil.RLIMIT_FSIZE, (1000, 1000))
    (project / "go").touch()
    assert (await ended(registry)).exit_code == registries().info("bg_0001").exit_code == 4
    assert registry.read_log("bg_0001").split() == [str(number) for number in range(1, 100001)]


async def test_without_a_tasks_folder_only_the_foreground_works(registries, project, home):
    (home / ".local/state/tui-agent").mkdir(parents=True)
    (home / ".local/state/tui-agent/tasks").touch()
    registry = registries()
    assert (await bash(registry, "echo still here")).text == "still here\n[Exit code 0]"
    with pytest.raises(UserError, match="cannot be recorded"):
        await registry.start(Launch("touch ran"))
    assert not (project / "ran").exists()


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
def test_without_proc_the_tree_is_found_with_ps(monkeypatch):
    monkeypatch.setattr(processes, "HAS_PROC", False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as child:
        assert processes.Tree(child.pid).members() == [child.pid]
        assert processes.birth(child.pid)
    assert not processes.birth(child.pid)


async def test_without_proc_a_long_socket_path_is_reached(registries, monkeypatch):
    task = await registries("long" * 30).start(Launch(FOREVER))
    monkeypatch.setattr(processes, "HAS_PROC", False)
    assert records.is_supervised(Path(task.log).parent)


def test_the_supervisor_imports_nothing_heavy():
    root = str(Path(records.__file__).parents[2])
    code = f"import sys; sys.path.append({root!r}); import tui_agent.tasks.supervisor; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-I", "-S", "-c", code], text=True).split()
    assert not {"re", "enum", "typing", "collections", "json", "subprocess"} & set(modules)
