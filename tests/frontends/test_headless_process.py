"""Headless runs as real processes: signals, readers that stall or leave, and users without a home."""

import json
import os
import select
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.frontends.command_line import BYPASS, STREAM, parsed
from tests.support.launching import MODEL, PROGRAM, environment
from tests.support.model import call
from tests.support.sessions import does, says
from tests.support.waiting import eventually

SLIME = (*BYPASS, *STREAM, "--include-partial-messages", "--include-hook-events", "--verbose")
SLEEPER = "echo $$ > draft; mv draft pid; exec sleep 60"


@pytest.fixture
def start(cli):
    started = []

    def launch(*flags, replies=(), program=PROGRAM, **more):
        cli.server.script += replies
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"env": environment(cli.server.url), "text": True, "start_new_session": True, **streams, **more}
        started.append(subprocess.Popen([*program, "-p", "Go", *flags], **options))
        return started[-1]

    yield launch
    for process in started:
        with process:
            process.kill()


async def sleeper(project):
    await eventually((project / "pid").exists, "the command")
    return psutil.Process(int((project / "pid").read_text()))


def test_the_slime_line_needs_three_variables_and_no_home(cli, start, project, tmp_path):
    env = {"ANTHROPIC_BASE_URL": cli.server.url, "ANTHROPIC_AUTH_TOKEN": "dummy", "ANTHROPIC_MODEL": MODEL}
    # As for a user who has no account, whose home cannot be looked up.
    no_account = "import pwd, runpy; pwd.getpwuid = {}.__getitem__; runpy.run_module('tui_agent', run_name='__main__')"
    replies = [does(call("bash", command="echo hi > made")), says("Done.")]
    program = [sys.executable, "-c", no_account]
    process = start(*SLIME, replies=replies, program=program, env={**env, "TMPDIR": str(tmp_path)})
    out, err = process.communicate()
    assert (process.returncode, err, parsed(out)[-1]["result"]) == (0, "", "Done.")
    assert (project / "made").read_text() == "hi\n"
    assert len(list(tmp_path.glob("tui-agent-home-*/**/*.jsonl"))) == 1


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / f"tui-agent-home-{os.getuid()}"


@pytest.mark.parametrize("trouble", ["missing", "blocked", "read-only", "closed"])
def test_without_a_home_to_write_in_sessions_go_to_a_private_folder(cli, home, stand_in, trouble):
    if trouble == "missing":
        home.rmdir()
    elif trouble == "blocked":
        (home / ".local").touch()
    elif os.geteuid() == 0:
        pytest.skip("root can write anywhere")
    else:
        home.chmod(0o500 if trouble == "read-only" else 0)
    assert [cli("-p", "Go").status, cli("-p", "More", "-c").status] == [0, 0]
    assert len(list(stand_in.glob("state/sessions/*/*.jsonl"))) == 1
    assert stand_in.stat().st_mode & 0o777 == 0o700
    assert home.exists() == (trouble != "missing")
    if home.exists():
        home.chmod(0o700)


def test_a_stand_in_home_that_others_can_enter_is_refused(cli, home, stand_in):
    home.rmdir()
    stand_in.mkdir()
    stand_in.chmod(0o777)
    ran = cli("-p", "Go")
    assert (ran.status, "Set HOME" in ran.err, list(stand_in.iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    ("number", "task_status"), [(signal.SIGINT, "stopped"), (signal.SIGTERM, "stopped"), (signal.SIGHUP, "running")]
)
async def test_a_signal_ends_the_command_and_the_result_still_comes(cli, start, project, number, task_status):
    calls = does(call("bash", command="sleep 60", run_in_background=True), call("bash", command=SLEEPER))
    process = start(*BYPASS, *STREAM, replies=[calls], preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    command = await sleeper(project)
    process.send_signal(number)
    out, err = process.communicate()
    (task,) = json.loads(cli("tasks", "list", "--json").out)
    cli("tasks", "stop", task["id"])

    *_, cancelled, _notice, result = parsed(out)
    assert (process.returncode, task["status"], command.is_running()) == (128 + number, task_status, False)
    assert cancelled["message"]["content"][0]["is_error"]
    assert (result["is_error"], result["terminal_reason"]) == (True, "interrupted")
    assert number.name in err


async def test_a_reader_that_never_reads_holds_up_neither_the_work_nor_a_signal(start, project):
    long_reply = does({"type": "text", "text": " ".join(map(str, range(40_000)))}, call("bash", command=SLEEPER))
    process = start(*SLIME, replies=[long_reply], stderr=subprocess.STDOUT)
    command = await sleeper(project)
    process.terminate()
    assert (process.wait(), command.is_running()) == (143, False)


def test_a_reader_that_never_reads_cannot_outlast_the_time_budget(cli, monkeypatch):
    monkeypatch.setattr("tui_agent.frontends.headless.running.READER_GRACE", 0.01)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    while select.select([], [writing], [], 0)[1]:
        os.write(writing, b"x" * 4096)
    os.set_blocking(writing, True)
    original = os.dup(1)
    os.dup2(writing, 1)
    try:
        assert cli("-p", "Go", *STREAM, "--time-budget", "0.2").status == 124
    finally:
        os.close(reading)
        for thread in threading.enumerate():
            if thread.name.startswith("outlet"):
                thread.join()
        os.dup2(original, 1)
        os.close(original)
        os.close(writing)


def test_a_closed_pipe_ends_the_run_quietly(start):
    process = start(*SLIME, replies=[says(" ".join(map(str, range(4000))), chunk=5, pace=0.01)])
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure(start):
    with open("/dev/full", "w") as full:
        process = start(stdout=full)
    assert process.wait() == 2
    assert "No space left" in process.stderr.read()
