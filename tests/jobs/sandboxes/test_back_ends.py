"""What is particular to one back end, or costs too much to ask of all."""

import asyncio
import contextlib
import math
import os
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from tests.jobs.processes import alive, command_lines, grown, noted, tree
from tests.support.waiting import eventually
from tui_agent.jobs import E2BSandbox, LocalSandbox, SandboxError, SSHSandbox, exec_and_wait
from tui_agent.jobs.sandboxes import scripts
from tui_agent.jobs.sandboxes.retry import backoff_delays

pytestmark = pytest.mark.slow


async def run(sandbox, cmd, **options):
    return await exec_and_wait(sandbox, cmd=cmd, **{"time_budget_sec": 60, "tag": "t", "want_output": True, **options})


def test_importing_the_package_loads_no_back_end():
    code = "import sys, tui_agent.jobs; print([m for m in sys.modules if 'jobs.' in m or m in ('e2b', 'asyncio')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_polls_start_in_milliseconds_and_back_off_to_five_seconds():
    waits = list(islice(backoff_delays(), 50))
    assert waits == sorted(waits) and waits[0] < 0.01 and waits[-1] == 5


@pytest.mark.parametrize(
    ("cmd", "code"),
    [
        ("exec sh -c 'exit 4'", 4),
        ("cat <<END\nno end", 0),
        ("if (", 2),
        ("kill -9 $$", 137),
        ("kill 0", 143),
        ("sh -c 'kill -INT $$'", 130),
        ("", 0),
        pytest.param(f": {'x' * 300_000}; exit 6", 6, id="long"),
    ],
)
async def test_the_marker_survives_any_ending(local, cmd, code):
    assert (await run(local, cmd))[0] == code


async def test_a_finished_run_leaves_no_watchdog_or_file(local, remote_env):
    code, pids = await run(local, "ps -A -o pid= -o pgid= | awk -v group=$PPID '$2 == group { print $1 }'")
    assert code == 0 and len(pids.split()) > 2
    await eventually(lambda: not alive(map(int, pids.split())), "the launcher's group to end")
    assert not [path for path in Path(remote_env["TMPDIR"]).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"A; touch b": "c"}}, "cannot name an environment variable"),
        ({"env": {"A": 1}}, "must be a string"),
        ({"workdir": "a\0b"}, "NUL"),
        ({"time_budget_sec": math.nan}, "above 0"),
        ({"out_file": "/dev/null/out"}, "Cannot write /dev/null/out"),
        ({"user": "no-such-user"}, "no-such-user|sudo"),
    ],
)
async def test_bad_input_is_refused(local, options, message):
    with pytest.raises(SandboxError, match=message):
        await run(local, "true", **options)


async def test_a_missing_workdir_runs_nothing(local, project):
    code, output = await run(local, f"touch {project}/ran", workdir=str(project / "missing"), time_budget_sec=math.inf)
    assert code > 0 and "missing" in output and not (project / "ran").exists()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user unasked")
async def test_another_user(local):
    assert await run(local, "id -un; echo $A", user="nobody", env={"A": "b"}) == (0, "nobody\nb\n")


@pytest.mark.parametrize("as_error", [False, True])
async def test_a_cancel_counts_even_if_the_transport_swallows_it(local, project, monkeypatch, as_error):
    real_exec, waiting = local.exec, asyncio.Event()

    async def deaf_exec(cmd, **options):
        if len(noted(project)) == 4 and not waiting.is_set():
            waiting.set()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Future()
            if as_error:
                raise RuntimeError("the stream was closed")
        return await real_exec(cmd, **options)

    monkeypatch.setattr(local, "exec", deaf_exec)
    running = asyncio.ensure_future(run(local, tree(), workdir=str(project)))
    await waiting.wait()
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() and not alive(noted(project))


async def test_the_budget_holds_when_the_caller_is_killed(project, remote_env):
    code = (
        "import asyncio, sys; from tui_agent.jobs import *\n"
        "asyncio.run(exec_and_wait(LocalSandbox(), cmd=sys.argv[1], time_budget_sec=1, tag='t'))"
    )
    with subprocess.Popen([sys.executable, "-c", code, tree(stubborn=True)], cwd=project) as caller:
        await eventually(lambda: noted(project) or caller.poll() is not None, "the tree to start")
        caller.kill()
    await eventually(lambda: not alive(noted(project)), "the watchdog to end the tree")


async def test_a_remote_without_setsid_bash_or_proc(project, remote_env, tmp_path, monkeypatch):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in "sh awk cat date dirname find grep id mkdir mv perl ps rm sed sleep tail wc".split():  # noqa: SIM905
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    functions = scripts.functions().replace("/proc/", "/no-proc/")
    monkeypatch.setattr(scripts, "functions", lambda: functions)
    async with LocalSandbox() as sandbox:
        assert await run(sandbox, "echo ${BASH:-plain}; exit 3") == (3, "plain\n")
        running = asyncio.ensure_future(run(sandbox, tree().replace("env -i", ""), workdir=str(project)))
        child, *_ = pids = await grown(project)
        group = os.getpgid(child)
        escaped = [pid for pid in pids if os.getpgid(pid) != group]
        running.cancel()
        await asyncio.wait([running])
    left = alive(pids)
    for pid in left:
        os.kill(pid, 9)
    assert len(left) <= 1 and set(left) <= set(escaped)  # only an orphan in its own session can hide here


@pytest.mark.parametrize("kind", ["local", "ssh"])
async def test_leaving_the_context_releases_what_it_made_and_nothing_else(kind, request, local, project, remote_env):
    leave_behind = "sleep 600 & echo $!"
    bystander = int((await local.exec(leave_behind))[1])
    async with LocalSandbox() if kind == "local" else SSHSandbox(request.getfixturevalue("sshd").url) as sandbox:
        pids = [int((await sandbox.exec(leave_behind))[1]), int((await run(sandbox, leave_behind))[1])]
        assert alive(pids) == pids
    assert alive([*pids, bystander]) == [bystander]
    assert not os.listdir(remote_env["TMPDIR"])
    if kind == "ssh":
        servers = [server for _, server in request.getfixturevalue("sshd").connections]
        await eventually(lambda: all(server.poll() is not None for server in servers), "the connection to close")


async def test_ssh_reads_the_users_config_shares_a_connection_and_ignores_banners(sshd, remote_env):
    Path(remote_env["HOME"], ".bashrc").write_text("echo welcome; echo mind the gap >&2\n")
    async with SSHSandbox("buildbox") as sandbox:
        assert await sandbox.exec("echo out") == (0, "out\n", "")
        assert await run(sandbox, "echo out") == (0, "out\n")
    assert len(sshd.connections) == 1


async def test_ssh_reconnects_after_a_cut(sshd, project):
    async with SSHSandbox(sshd.url) as sandbox:
        cmd = "echo $$ >> pids; until [ -f go ]; do sleep 0.02; done; echo done; exit 255"
        running = asyncio.ensure_future(run(sandbox, cmd, workdir=str(project)))
        await grown(project, 1)
        sshd.cut()
        await eventually(lambda: len(sshd.connections) > 1, "a new connection")
        (project / "go").touch()
        assert await running == (255, "done\n")
    assert len(await grown(project, 1)) == 1 and str(project) not in command_lines()


async def test_ssh_refusals_name_the_cause(sshd):
    with pytest.raises(SandboxError, match="not an SSH destination"):
        SSHSandbox("-V")
    (sshd.folder / "client.pub").write_text("")
    with pytest.raises(SandboxError, match="Permission denied"):
        await SSHSandbox(sshd.url).__aenter__()
    sshd.down = True
    with pytest.raises(ConnectionError):
        await SSHSandbox(sshd.url, retry_for=0).__aenter__()


async def test_an_unknown_host_key_is_named_at_once_even_if_ssh_is_quiet(sshd):
    (sshd.folder / "known_hosts").write_text("")
    sshd.config.write_text(f"LogLevel QUIET\n{sshd.config.read_text()}")
    with pytest.raises(SandboxError, match="Host key verification failed"):
        await SSHSandbox(sshd.url).__aenter__()
    assert len(sshd.connections) == 1


@pytest.mark.parametrize(("status", "code"), [(400, ""), (409, "sandbox_snapshot_guest_agent_unresponsive")])
async def test_a_permanent_error_of_e2b_is_not_retried(e2b, status, code):
    e2b.refusals = [(status, {"code": status, "message": "It will never work", "error_code": code})]
    with pytest.raises(SandboxError, match="never work"):
        await E2BSandbox().__aenter__()


async def test_e2b_keeps_a_sandbox_alive_and_destroys_only_its_own(e2b):
    async with E2BSandbox("big", lifetime=1, metadata={"run": "7"}) as sandbox:
        assert {"templateID": "big", "metadata": {"run": "7"}}.items() <= e2b.live[sandbox.sandbox_id].items()
        async with E2BSandbox(sandbox_id=sandbox.sandbox_id) as joined:
            assert await joined.exec("echo hello") == (0, "hello\n", "")
        assert await run(sandbox, "sleep 0.3") == (0, "")
        assert e2b.renewals
    assert not e2b.live


async def test_e2b_refusals_name_the_cause(e2b):
    with pytest.raises(SandboxError, match="API key"):
        await E2BSandbox(api_key="e2b_wrong").__aenter__()
    async with E2BSandbox() as sandbox:
        e2b.live.clear()
        with pytest.raises(SandboxError, match="not found"):
            await run(sandbox, "true")
