"""What every back end must do."""

import asyncio
import getpass
import secrets
import sys

import pytest

from tests.jobs.processes import alive, command_lines, files_holding, grown, noted, tree
from tests.support.waiting import eventually
from tui_agent.jobs import Sandbox, SandboxError, exec_and_wait

pytestmark = pytest.mark.slow

AWKWARD = "-a b'c\"d $(echo e) `echo f` \\n %s *\n中"


async def test_exec(sandbox):
    assert isinstance(sandbox, Sandbox)
    command = 'printf %s "$VALUE"; cat; echo warning >&2; exit 255'
    assert await sandbox.exec(command, env={"VALUE": AWKWARD}) == (255, AWKWARD, "warning\n")
    assert await sandbox.exec("printf '\\377'", user=getpass.getuser()) == (0, "\ufffd", "")
    with pytest.raises(SandboxError, match="3: why"):
        await sandbox.exec("echo why >&2; exit 3", check=True)


async def test_a_cancelled_exec_is_killed(sandbox, project):
    running = asyncio.ensure_future(sandbox.exec(f"cd {project}; {tree()}"))
    pids = await grown(project)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() and not alive(pids)
    with pytest.raises(TimeoutError):
        await sandbox.exec("sleep 600", timeout=0.05)


async def test_files(sandbox, project):
    path = project / "new folder" / AWKWARD
    await sandbox.write_file(str(path), f"{AWKWARD}\r\n")
    assert await sandbox.read_file(str(path)) == f"{AWKWARD}\r\n"
    source = project / "source"
    source.write_bytes(bytes(range(256)) * 4096)
    for content in (source, b"\0\xff", b""):
        await sandbox.write_file(str(path), content)
        assert path.read_bytes() == (source.read_bytes() if content is source else content)
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(SandboxError):
        await sandbox.read_file(str(project / "missing"))


async def test_results(sandbox):
    async def run(cmd, **options):
        return await exec_and_wait(sandbox, cmd=cmd, time_budget_sec=60, tag="same", **options)

    assert await run("echo quiet") == (0, "")
    assert await run("seq 9999", want_output=True) == (0, "".join(f"{n}\n" for n in range(1, 10000)))
    code, tail = await run("seq 9999; echo broken >&2; exit 7")
    assert code == 7 and tail.endswith("9999\nbroken\n") and len(tail) == 4096


async def test_every_path_and_value_is_quoted(sandbox, project):
    folder = project / AWKWARD
    folder.mkdir()
    (folder / AWKWARD).write_text("an earlier run's output")
    result = await exec_and_wait(
        sandbox,
        cmd='printf "%s|%s|%s" "$VALUE" "$PATH" "$PWD"',
        env={"VALUE": AWKWARD, "PATH": "/nowhere"},
        workdir=folder,
        out_file=str(folder / AWKWARD),
        tag=f"../{AWKWARD}",
        time_budget_sec=60,
        want_output=True,
    )
    assert result == (0, f"{AWKWARD}|/nowhere|{folder}")
    assert (folder / AWKWARD).read_text() == result[1]


async def test_a_live_run_hides_secrets_holds_its_tag_and_dies_on_cancel(sandbox, project, remote_env):
    secret = secrets.token_hex(8)
    options = {"time_budget_sec": 60, "tag": "work", "workdir": str(project)}
    cmd = f'[ "$KEY" = {secret} ] || exit; {tree()}'
    running = asyncio.ensure_future(exec_and_wait(sandbox, cmd=cmd, env={"KEY": secret}, **options))
    pids = await grown(project)
    assert secret not in command_lines()
    assert not files_holding(secret, remote_env["TMPDIR"], remote_env["HOME"])

    class AnotherHandle:
        def __getattr__(self, name):
            return getattr(sandbox, name)

    for handle in (sandbox, AnotherHandle()):
        with pytest.raises(SandboxError, match="tag 'work' is still running"):
            await exec_and_wait(handle, cmd="touch second", **options)
    assert alive(pids) == pids and not (project / "second").exists()
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() and not alive(pids)
    assert await exec_and_wait(sandbox, cmd="true", **options) == (0, "")


async def test_a_spent_budget_leaves_no_process(sandbox, project, remote_env):
    cmd = f"echo begun; {tree()}"
    code, tail = await exec_and_wait(sandbox, cmd=cmd, workdir=str(project), time_budget_sec=0.4, tag="slow")
    assert code == -1 and (tail.startswith("begun\n") or not noted(project))
    assert not alive(noted(project))
    assert remote_env["TMPDIR"] not in command_lines()


async def test_a_dead_launcher_is_noticed(sandbox, project):
    cmd = "echo $$ > pids; echo last words; kill -9 $PPID; exec sleep 600"
    result = await exec_and_wait(sandbox, cmd=cmd, workdir=str(project), time_budget_sec=600, tag="lost")
    assert result == (-2, "last words\n")
    assert sys.platform != "linux" or not alive(noted(project))


async def test_a_transport_that_repeats_and_loses_requests_runs_the_command_once(sandbox, project):
    class Unreliable:
        """With slime's signatures, which differ from ours in their defaults and names."""

        def __init__(self):
            self.seen = []

        async def exec(self, cmd, *, user="root", env=None, timeout=120, check=False):
            results = await asyncio.gather(*(sandbox.exec(cmd, env=env, check=check) for _ in range(2)))
            self.seen.append(cmd)
            if self.seen.count(cmd) == 1:
                raise LookupError("the answer was lost")
            return results[0]

        async def write_file(self, sandbox_path, content, *, user="root"):
            await sandbox.write_file(sandbox_path, content)

    transport = Unreliable()
    cmd = "echo ran >> count; exit 5"
    assert await exec_and_wait(transport, cmd=cmd, workdir=str(project), time_budget_sec=60, tag="once") == (5, "")
    await sandbox.exec(next(request for request in transport.seen if request.splitlines()[-1].startswith("start ")))
    await eventually((project / "count").exists)
    assert (project / "count").read_text() == "ran\n"


async def test_a_write_to_dev_stderr_loses_no_earlier_output(sandbox):
    cmd = "echo first; echo oops >/dev/stderr; echo last"
    ran = await exec_and_wait(sandbox, cmd=cmd, time_budget_sec=60, tag="t", want_output=True)
    assert ran == (0, "first\noops\nlast\n")
