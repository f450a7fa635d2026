"""Whole jobs: the real agent, detached, against a scripted model."""

import asyncio
import itertools
import json
import os
import secrets
import shutil
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.jobs.batches import bash, obey, prompt
from tests.jobs.processes import alive, command_lines, files_holding, grown, noted, tree
from tests.jobs.repositories import commit, contents, git, write
from tests.support.app import CTRL_D, App
from tests.support.launching import PROGRAM
from tests.support.model import Model, Reply, call
from tests.support.terminal import Terminal
from tests.support.waiting import eventually
from tui_agent.cli.job import main
from tui_agent.errors import UserError
from tui_agent.jobs import LocalSandbox, SSHSandbox, hosts, lifecycle, records
from tui_agent.jobs.manager import JobManager
from tui_agent.jobs.sandboxes import scripts
from tui_agent.jobs.sandboxes.client import SandboxClient
from tui_agent.jobs.workspace.checkout import check_out
from tui_agent.jobs.workspace.snapshot import take_snapshot
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Flags
from tui_agent.system.paths import config_dir, state_dir

pytestmark = pytest.mark.slow

KEY = f"dummy-{secrets.token_hex(12)}"
BYPASS = ("--permission-mode", "bypassPermissions")
SAMPLES = Path(__file__).parents[1] / "samples/jobs"


@pytest.fixture
async def model(project, remote_env, monkeypatch):
    monkeypatch.chdir(project)
    with Model(*[obey] * 100) as server:
        write(config_dir(), {".env": f"ANTHROPIC_BASE_URL={server.url}\nANTHROPIC_API_KEY={KEY}\nMODEL_ID=scripted\n"})
        yield server
    assert not server.violations


@pytest.fixture
async def jobs(model, project):
    """Makes a manager, a new one each time, as a later process would."""
    yield lambda: JobManager(load_settings(project, Flags()))


@pytest.fixture(autouse=True)
async def no_job_outlives_its_test(home):
    yield
    for path in records.jobs_dir().glob("*/job.json"):
        if mark := path.stat().st_size and json.loads(path.read_text()).get("mark"):
            await LocalSandbox(keep=True).exec(scripts.call("kill_tree", "", mark, 0))


async def ended(manager, job_id):
    async with asyncio.timeout(100):
        while (job := await manager.info(job_id)).status == "running":
            await asyncio.sleep(0.1)
    return job


async def shell(*arguments, stdin=b""):
    command = [sys.executable, "-P", "-m", "tui_agent", "job", *arguments]
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    stdout, stderr = await process.communicate(stdin)
    return process.returncode, stdout.decode(), stderr.decode()


async def test_eight_jobs_at_once_each_run_once(jobs, model, project, tmp_path):
    commit(project, {"shared": "committed\n"})
    hook = f'[[hooks.UserPromptSubmit]]\ncommand = "pwd >> {tmp_path}/hooked"\n'
    write(project, {"shared": "uncommitted\n", ".tui-agent/config.toml": hook})
    before = contents(project)
    flags = {0: ["--trust"], 3: ["--max-turns", "1"], 7: ["--max-turns", "1"]}

    async def one(number):
        command = f"echo {number} >> {tmp_path}/ran; cat shared > file{number}"
        job = await jobs().start(bash(command), [*BYPASS, *flags.get(number, [])])
        return await ended(jobs(), job.id)

    results = await asyncio.gather(*map(one, range(8)))
    assert [(job.status, job.exit_code) for job in results] == ([("completed", 0)] * 3 + [("failed", 3)]) * 2
    assert sorted((tmp_path / "ran").read_text().split()) == list("01234567")
    assert (tmp_path / "hooked").read_text() == f"{records.folder_of(results[0].id)}/copy\n"  # the trusted one
    assert contents(project) == before
    assert git(records.folder_of(results[0].id) / "copy", "branch") == git(project, "branch")
    for number, job in enumerate(results):
        diff = await jobs().diff(job.id)
        assert diff.count("diff --git") == 1 and f"+++ b/file{number}\n@@ -0,0 +1 @@\n+uncommitted\n" in diff
        await jobs().apply(job.id)
        await jobs().remove(job.id)
    assert len(contents(project)) == len(before) + 8 and not os.listdir(records.jobs_dir())
    assert contents(state_dir()).keys() <= {"tasks-pruned"}  # the daily stamp belongs to no job


async def test_from_a_shell(model, project):
    write(project, {"notes": "old\n", "json.py": "raise SystemExit('the project shadows a module')"})
    edits = [["write_file", {"path": "new", "content": "new\n"}], ["bash", {"command": "rm notes"}]]
    long_prompt = f"{prompt(*edits)} '\"$(x)` 中\r\n{'word ' * 40_000}end"
    code, job_id, _ = await shell("start", "-", stdin=long_prompt.encode())
    assert code == 0 and job_id == f"{records.job_ids()[0]}\n"
    job_id = job_id.strip()
    code, log, _ = await shell("logs", "-f", job_id)
    assert code == 0 and log.startswith("write_file(new)\n") and log.endswith("All done.\n")
    assert "! Permission denied" in log
    assert any(long_prompt in block.get("text", "") for block in model.requests[0].blocks())
    assert await shell("wait", job_id) == (0, "", f"tui-agent: {job_id} completed, 1 call denied: All done.\n")
    (listed,) = json.loads((await shell("--json"))[1])
    assert (listed["id"], listed["status"], listed["step"]) == (job_id, "completed", "All done.")
    events = [json.loads(line) for line in Path(listed["trajectory"]).read_text().splitlines()]
    assert (events[0]["subtype"], events[-1]["type"]) == ("init", "result")
    assert (await shell("diff", job_id))[1] == Path(listed["diff"]).read_text()
    write(project, {"new": "mine\n"})
    code, _, stderr = await shell("apply", job_id)
    assert code == 1 and "1 conflict: new" in stderr and not (project / "unasked").exists()
    assert "completed, 1 call denied, applied" in (await shell("list"))[1]
    assert await shell("rm", job_id) == (0, "", "") and not records.job_ids()


async def test_over_ssh_cut_during_the_start_and_in_mid_run(
    jobs, model, project, sshd, remote_env, tmp_path, monkeypatch
):
    commit(project, {"old": "history\n"})
    commit(project, {"image": b"\0one", "private/plan": "hidden"})
    write(project, {"image": b"\0two", ".env": f"ANTHROPIC_API_KEY={KEY}\n"})
    write(config_dir(), {"config.toml": f'[permissions]\ndeny = ["read_file({project}/private/**)"]\n'})
    real_exec, starts = SSHSandbox.exec, []

    async def exec_and_cut(self, cmd, **options):
        """The agent's first start reaches the remote, but the connection is cut before its answer is back."""
        if options.get("env") and not starts:
            starts.append(cmd)
            held = asyncio.ensure_future(
                real_exec(self, f"{cmd} >/dev/null; touch {tmp_path}/sent; sleep 60", **options)
            )
            await eventually((tmp_path / "sent").exists)
            sshd.cut()
            return await held
        return await real_exec(self, cmd, **options)

    monkeypatch.setattr(SSHSandbox, "exec", exec_and_cut)
    command = f"echo $$ >> {tmp_path}/pids; until [ -f {tmp_path}/go ]; do sleep 0.05; done; cp image copied; env"
    calls = [["bash", {"command": f"{command}; git log --format=%s"}], ["read_file", {"path": "private/plan"}]]
    job = await jobs().start(prompt(*calls), BYPASS, sshd.url)
    await grown(tmp_path, 1)
    assert starts and KEY not in command_lines()
    assert not files_holding(KEY, remote_env["HOME"], remote_env["TMPDIR"], state_dir())
    assert (await jobs().info(job.id)).step.startswith(("bash(echo", "read_file("))

    sshd.down = True
    sshd.cut()
    cut_off = await jobs().info(job.id)
    assert cut_off.status == "running" and cut_off.step.startswith("Cannot reach")
    (tmp_path / "go").touch()
    await eventually(lambda: len(model.requests) == 2, "the job to go on alone")
    sshd.down = False
    assert (await ended(jobs(), job.id)).exit_code == 0
    assert len(await grown(tmp_path, 1)) == 1 and len(model.requests) == 2
    ran, denied = (json.dumps(result["content"]) for result in model.requests[1].results())
    assert "Work" not in ran, "the last commit holds a denied file, so it stays at home"
    assert "Permission denied" in denied and KEY not in ran and "JOB_SETTINGS" not in ran
    assert model.requests[0].headers["x-api-key"] == KEY

    sshd.down = True  # all of it is here by now
    assert "GIT binary patch" in await jobs().diff(job.id)
    assert await jobs().apply(job.id) == f"Applied 1 file from {job.id}."
    assert (project / "copied").read_bytes() == b"\0two"
    await jobs().remove(job.id)
    remote_home, remote_tmp = Path(remote_env["HOME"]), Path(remote_env["TMPDIR"])
    assert not contents(remote_home / ".local") and not list(remote_tmp.glob("tui-agent-*-*/*/holder"))
    assert len(list(remote_home.glob(".cache/tui-agent/*/lib/*/site-packages/tui_agent/styles/app.tcss"))) == 1


async def test_changes_arrive_over_a_link_that_is_cut_again_and_again(jobs, project, tmp_path, monkeypatch):
    begun, asked_again, requests = tmp_path / "begun", tmp_path / "asked-again", itertools.count(1)

    class CutOften(LocalSandbox):
        async def exec(self, cmd, **options):
            if begun.exists():
                asked_again.touch()
            if next(requests) % 6 == 0:
                raise ConnectionError("cut")
            return await super().exec(cmd, **options)

    # Gathering the changes outlasts the request that starts it, and fetching them takes more than one connection.
    wait = f"touch {begun}; until [ -f {asked_again} ]; do sleep 0.02; done"
    write(tmp_path, {"python": f'#!/bin/sh\n{wait}; exec {sys.executable} "$@"\n'})
    (tmp_path / "python").chmod(0o700)
    monkeypatch.setattr(hosts, "_FETCH_BYTES", 1000)
    monkeypatch.setattr(hosts, "SSHSandbox", lambda *_, **__: CutOften(keep=True))
    folder, content = tmp_path / "remote", secrets.token_hex(4000)
    (folder / "runs/agent").mkdir(parents=True)
    snapshot = await take_snapshot(project, folder, ())
    await check_out(folder, snapshot.tree, snapshot.head)
    record = records.JobRecord("job_abc123", "", str(project), "ssh://stand-in", 0.0, scripts.new_mark(str(folder)))
    record.tree, record.host_folder, record.python = snapshot.tree, str(folder), str(tmp_path / "python")
    record.save()
    agent = hosts.RemoteHost(record, SandboxClient(LocalSandbox(keep=True))).agent
    await agent.start(f"echo {content} > large", env={}, workdir=f"{folder}/copy", out_file=f"{folder}/stderr.log")
    assert (await ended(jobs(), record.id)).exit_code == 0
    assert f"+{content}\n" in await jobs().diff(record.id)


async def test_on_e2b_a_stopped_job_keeps_its_work_and_gives_its_sandbox_back(jobs, e2b, tmp_path):
    job = await jobs().start(bash(f"echo half > done; cd {tmp_path}; {tree()}"), BYPASS, "e2b:python")
    ((sandbox_id, made),) = e2b.live.items()
    assert (made["templateID"], made["autoPause"]) == ("python", True)
    pids = await grown(tmp_path)
    assert "+half" in await jobs().diff(job.id) and sandbox_id in e2b.live
    with pytest.raises(UserError, match="still running"):
        await jobs().apply(job.id)
    stopped = await jobs().stop(job.id)
    assert (stopped.status, stopped.exit_code) == ("stopped", 143)
    assert not alive(pids) and not e2b.live
    assert "+half" in await jobs().diff(job.id) and "bash(echo half" in await jobs().log(job.id)


async def test_a_spent_budget_leaves_no_process(jobs, tmp_path):
    job = await jobs().start(bash(f"cd {tmp_path}; {tree()}"), [*BYPASS, "--time-budget", "2"])
    assert (await shell("wait", job.id))[0] == 124
    assert not alive(noted(tmp_path)) and job.id not in command_lines()
    assert "--continue" in (records.folder_of(job.id) / "stderr.log").read_text(), "advice that is wrong for a job"
    log = await jobs().log(job.id)
    assert log.endswith("Ended: Spent its time budget. Raise --time-budget.") and "--continue" not in log


async def test_a_job_whose_launcher_dies_is_lost_and_keeps_its_work(jobs):
    job = await jobs().start(bash("sleep 600"), BYPASS)
    write(records.folder_of(job.id), {"copy/done": "half"})
    os.kill(int((records.folder_of(job.id) / "runs/agent/pid").read_text()), 9)
    lost = await ended(jobs(), job.id)
    assert (lost.status, lost.exit_code) == ("failed", None) and lost.step.startswith("Lost")
    assert "+half" in await jobs().diff(job.id)
    assert sys.platform != "linux" or job.id not in command_lines()


async def test_a_start_that_fails_names_the_cause_and_leaves_nothing(jobs, e2b, remote_env, tmp_path):
    (tmp_path / "tools").mkdir()
    for name in ("git", "sh"):
        (tmp_path / "tools" / name).symlink_to(shutil.which(name))
    remote_env["PATH"] = str(tmp_path / "tools")
    for arguments, message in [
        (("  ",), "needs a prompt"),
        (("x", ["--continue"]), "--continue"),
        (("x", [], "ssh://-V"), "use local, ssh://"),
        (("x", [], "ssh://127.0.0.1:99999"), "use local, ssh://"),
        (("x", [], "e2b"), "no Python 3.11"),
    ]:
        with pytest.raises(UserError, match=message):
            await jobs().start(*arguments)
    assert not os.listdir(records.jobs_dir()) and not e2b.live


@pytest.fixture
def sample(project):
    """A job that was stored in version 1, moved to this project."""
    folder = shutil.copytree(SAMPLES / "v1", records.jobs_dir() / "job_5a3b1e")
    (folder / "job.json").write_text((folder / "job.json").read_text().replace("/home/user/shop", str(project)))
    return folder


def test_version_1_opens(sample, project, capsys):
    write(project, {"price.py": "TAX = 0.19\n"})
    for action in (["list"], *([name, sample.name] for name in ("wait", "logs", "diff", "apply", "stop"))):
        assert main(action) == 0
    printed = capsys.readouterr().out
    assert "job_5a3b1e  completed" in printed and "edit_file(price.py)" in printed and "+TAX = 0.21" in printed
    assert contents(project) == {"price.py": b"TAX = 0.21\n"}


def test_a_newer_record_is_refused_untouched(sample, capsys):
    (sample / "job.json").write_text('{"version": 2}')
    before = contents(sample)
    for action in (["wait"], ["apply"], ["rm", "--force"]):
        with pytest.raises(UserError, match="newer tui-agent"):
            main([*action, sample.name])
    assert main(["list"]) == 0 and "newer tui-agent" in capsys.readouterr().err
    assert contents(sample) == before


def test_a_damaged_record_or_a_wrong_id_gets_a_clear_message(sample):
    for job_id in ("job_000000", "..", ""):
        with pytest.raises(UserError, match="job list"):
            main(["rm", "--force", job_id])
    (sample / "job.json").write_text("")
    with pytest.raises(UserError, match="rm --force"):
        main(["wait", sample.name])
    assert main(["rm", "--force", sample.name]) == 0 and not sample.exists()


async def test_on_a_terminal_rm_asks_before_it_deletes_work_that_was_never_applied(jobs, project):
    job = await jobs().start(bash("touch made"), BYPASS)
    await ended(jobs(), job.id)

    def remove(answer):
        with Terminal([*PROGRAM, "job", "rm", job.id], project, dict(os.environ)) as terminal:
            terminal.wait(r"never applied: made\nDelete it")
            terminal.press(f"{answer}\r")
            return terminal.process.wait(60)

    assert await asyncio.to_thread(remove, "") == 2 and records.job_ids() == [job.id]
    assert await asyncio.to_thread(remove, "y") == 0 and records.job_ids() == []


async def test_a_resumed_job_has_its_projects_settings_and_a_fresh_diff(jobs, model, project):
    commit(project, {"a": "a\n"})
    write(project, {".tui-agent/config.toml": '[permissions]\ndeny = ["bash(make *)"]\n'})
    job = await ended(jobs(), (await jobs().start(bash("rm .tui-agent/config.toml"), BYPASS)).id)
    model.script[:0] = [Reply([call("bash", command="make it")]), Reply([call("bash", command="echo 1 > later")])]
    with App(
        project, {**os.environ, "TERM": "xterm-256color", "COLUMNS": "80"}, "job", "resume", job.id, *BYPASS
    ) as app:
        app.see("All done.")
        app.send("go on")
        app.see("denied", "✓ Ran echo 1 > later")
        app.idle()
        app.press(CTRL_D)
        assert app.process.wait(30) == 0
    assert "+++ b/later" in await jobs().diff(job.id) and not (project / "later").exists()

    await jobs().apply(job.id)
    copy = (record := records.load(job.id)).workdir
    assert lifecycle.is_applied(record)
    (record.folder / "applied.zip").unlink()  # as after an apply by the first release
    write(copy, {"later": "2\n", ".tui-agent/config.toml": '[permissions]\ndeny = ["bash(make *)"]\n'})
    await jobs().apply(job.id)
    assert (project / "later").read_text() == "2\n" and (project / ".tui-agent/config.toml").exists()
    (copy / "later").rename(copy / "renamed")
    assert await lifecycle.unapplied(job.id) == ["later", "renamed"]
    await jobs().apply(job.id)
    assert (project / "renamed").exists() and not (project / "later").exists()
