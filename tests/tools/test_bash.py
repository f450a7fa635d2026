import asyncio
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.support.waiting import eventually
from tests.tasks import harness
from tests.tasks.harness import (
    ENV,
    FOREVER,
    GATE,
    alive,
    bash,
    bash_call,
    bash_tool,
    begin,
    ended,
    linux_only,
    process_in,
    sleeper,
)
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Action, ToolError
from tui_agent.tasks.records import session_dir
from tui_agent.tasks.shell import Launch

registries = pytest.fixture(harness.registries)
DEAF = 'trap "" TERM; '
DETACH = shlex.join([sys.executable, "-IS", "-c", "import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"])


@pytest.mark.parametrize(
    ("command", "text", "outcome", "summary"),
    [
        ("echo out; echo err >&2", "out\nerr\n[Exit code 0]", "ok", "exit 0"),
        ("exit 3", "(no output)\n[Exit code 3]", "error", "exit 3"),
        ("kill -KILL $$", "(no output)\n[Killed by SIGKILL, exit code 137]", "signal", "SIGKILL"),
        ("kill 0", "(no output)\n[Killed by SIGTERM, exit code 143]", "signal", "SIGTERM"),
        ("cat; yes | head -1", "y\n[Exit code 0]", "ok", "exit 0"),
        (r"printf 'caf\xe9 \033[31m红\033[0m\n1%%\r99%%\n'", "caf� 红\n99%\n[Exit code 0]", "ok", "exit 0"),
    ],
)
async def test_results(registries, command, text, outcome, summary):
    assert (await bash(registries(), command))[:3] == (text, outcome, summary)
    assert not list(session_dir("one").iterdir())


async def test_each_command_has_a_fresh_shell_under_the_same_supervisor(registries, project):
    registry = registries()
    parent = (await bash(registry, "cd /; export LEFT=1; echo $PPID")).text.split()[0]
    assert (await bash(registry, "echo $PWD ${LEFT:-fresh} $PPID")).text.startswith(f"{project} fresh {parent}\n")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"command": " \n"}, "empty"),
        ({"command": "echo \0"}, "NUL"),
        ({"command": "#" + "红" * 50_000}, "150,001 bytes"),
        *[({"command": "true", "timeout": bad}, "seconds") for bad in (0, -1, 1e9, 10**400, float("nan"))],
    ],
)
async def test_bad_arguments_are_refused_before_anyone_is_asked(registries, arguments, complaint):
    with pytest.raises(ToolError, match=complaint):
        bash_tool(registries()).action(bash_call(**arguments))


async def test_the_longest_command_and_one_like_a_flag_reach_the_shell(registries):
    registry = registries()
    assert (await bash(registry, "echo ok #".ljust(120_000, "x"))).outcome == "ok"
    assert (await bash(registry, "--version")).summary == "exit 127"


async def test_a_missing_project_is_named(registries, project):
    registry = registries()
    project.rmdir()
    with pytest.raises(ToolError, match=f"No such file or directory: {project}"):
        await bash(registry, "true", run_in_background=True)
    project.mkdir()
    assert (await bash(registry, "true")).outcome == "ok"
    assert registry.background() == []


async def test_commands_and_their_supervisor_get_nothing_of_the_app(registries, project, monkeypatch):
    monkeypatch.setenv("APP_SECRET", "dummy")
    _, running = begin(registries(env={**ENV, "MINE": "1", "PAGER": "less"}), f"env; echo $PPID > parent; {GATE}")
    supervisor = await process_in(project / "parent")
    assert "APP_SECRET" not in supervisor.environ()
    assert (supervisor.terminal(), supervisor.cwd()) == (None, "/")
    (project / "go").touch()
    text = (await running).text
    assert "APP_SECRET" not in text
    assert {"MINE=1", "PAGER=cat"} <= set(text.splitlines())


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("read -p Password: word < /dev/tty", "`tty: true`"),
        ("git init -q . && git -c user.name=a -c user.email=a@b commit --allow-empty", "No editor can open"),
        pytest.param(
            "true; vim notes", "No editor", marks=pytest.mark.skipif(not shutil.which("vim"), reason="no vim")
        ),
    ],
)
async def test_what_wants_a_person_fails_with_a_hint(registries, command, hint):
    result = await bash(registries(), command)
    assert result.outcome == "error"
    assert hint in result.text


async def test_what_a_command_leaves_running_is_stopped(registries, project):
    _, running = begin(registries(), f"{sleeper('left')} & {GATE}; echo ok")
    left = await process_in(project / "left")
    (project / "go").touch()
    assert (await running).text == "ok\n[The command left 1 process running, now stopped]\n[Exit code 0]"
    assert not alive(left)


async def test_a_daemon_outlives_its_command_and_the_next_one(registries, project):
    registry = registries()
    _, running = begin(registry, f"{DETACH} {sleeper('daemon')} & {GATE}")
    daemon = await process_in(project / "daemon")
    try:
        (project / "go").touch()
        assert (await running).outcome == "ok"
        assert (await bash(registry, FOREVER, timeout=0.01)).outcome == "timeout"
        assert alive(daemon)
    finally:
        daemon.kill()


@linux_only
async def test_cancel_kills_the_whole_tree_and_keeps_the_output(registries, project):
    registry = registries()
    task = await registry.start(Launch(FOREVER))
    orphan = f"({DETACH} {sleeper('orphan', DEAF)} &)"
    call, running = begin(registry, f"echo so far; {orphan}; {sleeper('child')} & wait")
    victims = [await process_in(project / name) for name in ("orphan", "child")]
    await eventually(lambda: registry.tail(call.id, 100) == "so far\n")
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert call.partial == "so far"
    assert not any(map(alive, victims))
    assert registry.background() == [task]


@pytest.mark.parametrize("again", ["cancel", "kill_foreground"])
async def test_a_second_cancel_kills_without_a_chance_to_clean_up(registries, project, again):
    registry = registries()
    call, running = begin(registry, f"trap 'sleep 0.8; touch cleaned' TERM; echo up; {sleeper('child')} & wait")
    shell = (await process_in(project / "child")).parent()
    running.cancel()
    await asyncio.sleep(0)
    running.cancel() if again == "cancel" else registry.kill_foreground()
    await asyncio.wait([running])
    assert running.cancelled()
    assert call.partial.startswith("up")
    assert not alive(shell)
    assert not (project / "cleaned").exists()


@pytest.mark.parametrize("background", [False, True])
async def test_cancel_during_the_start_leaves_nothing(registries, background):
    registry = registries()
    for _ in ("a new supervisor", "a warm one"):
        _, running = begin(registry, FOREVER, run_in_background=background)
        await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled()
    assert registry.background() == []
    assert not list(session_dir("one").iterdir())
    assert (await bash(registry, "true")).outcome == "ok"


async def test_timeout_ends_even_a_suspended_command(registries):
    result = await bash(registries(), "kill -STOP $$", timeout=0.05)
    assert result[1:3] == ("timeout", "timed out after 0.05 s")


async def test_a_command_whose_supervisor_dies_is_killed_and_called_lost(registries, project):
    registry = registries()
    call, running = begin(registry, f"echo $PPID > parent; {sleeper('child')} & echo up; wait")
    supervisor, child = [await process_in(project / name) for name in ("parent", "child")]
    await eventually(lambda: registry.tail(call.id, 10))
    supervisor.send_signal(signal.SIGKILL)
    assert (await running)[1:3] == ("error", "lost")
    await eventually(lambda: not alive(child))
    assert (await bash(registry, "true")).outcome == "ok"


async def test_a_flood_is_capped_with_head_and_tail_kept(registries):
    result = await bash(registries(), "echo first; yes 'a line of output' | head -c 80000000; echo; echo last")
    assert len(result.text) <= MAX_RESULT_CHARACTERS
    assert result.text.startswith("first\n")
    assert "\nlast\n" in result.text
    log = Path(re.search(r"The log is in (.*)\]", result.text)[1])
    assert sum(file.stat().st_size for file in log.parent.iterdir()) < 64_000_000
    assert re.match(rb"(?s)first\n.*bytes left out.*\nlast\n\Z", log.read_bytes())
    shutil.rmtree(log.parent)


async def test_ctrl_b_returns_at_once_with_the_output_so_far(registries, project):
    registry, changes = registries(), []
    registry.on_change = changes.append
    assert not registry.move_to_background()
    call, running = begin(registry, f"echo before; {GATE}; echo after")
    await eventually(lambda: registry.tail(call.id, 100))
    assert registry.move_to_background()
    text = (await running).text
    assert text.startswith("[Background task bg_0001 started]")
    assert text.endswith("\nbefore")
    (project / "go").touch()
    await ended(registry)
    assert [task.status for task in changes] == ["running", "completed"]
    assert await registry.unread("bg_0001") == "after"


async def test_ctrl_b_lifts_the_timeout_even_during_the_start(registries):
    registry = registries()
    _, running = begin(registry, FOREVER, timeout=1.5)
    await asyncio.sleep(0)
    assert registry.move_to_background()
    assert (await running).summary == "started bg_0001"
    await harness.waiter(registry).report(harness.bash_call(""), "bg_0001", 1.6)
    assert registry.info("bg_0001").status == "running"


async def test_only_confined_calls_are_wrapped_and_explained(registries):
    tool = bash_tool(
        registries(
            confine=lambda argv, _: ["env", "BOX=in", *argv], explain_block=lambda _, failed: f"Failed: {failed}"
        )
    )
    texts = []
    for command, confined in [("echo $BOX; false", True), ("echo $BOX", True), ("echo out$BOX; false", False)]:
        call = bash_call(command, outside_sandbox=not confined)
        call.confined = confined
        assert tool.action(call) == Action("bash", "command", command, not confined)
        texts.append((await tool.run(call)).text)
    assert texts == ["in\n[Failed: True]\n[Exit code 1]", "in\n[Failed: False]\n[Exit code 0]", "out\n[Exit code 1]"]


async def test_a_confined_call_never_runs_without_a_sandbox(registries):
    call = bash_call("true")
    call.confined = True
    with pytest.raises(ToolError, match="sandbox"):
        await bash_tool(registries()).run(call)
