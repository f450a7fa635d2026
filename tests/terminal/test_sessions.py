"""Sessions that outlive their terminal, and several of them in one screen."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import termios

import pytest

from tests.jobs.repositories import git
from tests.jobs.sshd import SSH, SSHD, Sshd
from tests.support.app import CTRL_C, CTRL_D, EMPTY, ENTER, ESCAPE, PAGE_UP, TAB
from tests.support.hosts import live_hosts
from tests.support.launching import PROGRAM, environment
from tests.support.model import Model, Reply, call, text
from tests.support.terminal import Terminal, alive, until
from tests.terminal.steps import BYPASS, DONE, held, pid_in, runs, says

pytestmark = pytest.mark.slow

CTRL_S = "\x13"
SLOW = f"echo $$ > pid; {held('go')}; echo STEP-$((6*2))"


@pytest.fixture
def command(project, model):
    def command(*arguments, status=0):
        done = subprocess.run(
            [*PROGRAM, *arguments], cwd=project, env=environment(model.url), capture_output=True, text=True, input=""
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return command


def listed(command):
    return json.loads(command("sessions", "--json"))


def test_a_turn_outlives_its_terminal_and_one_key_goes_to_its_card(start, project, home, command):
    app = start(runs(SLOW), runs("touch second"), DONE)
    app.send("twelve steps")
    app.answer("│ echo $$", "y" + ENTER)
    pid_in(project / "pid")
    app.hang_up()
    assert app.process.wait(30) == 129
    (project / "go").touch()
    until(lambda: [host["status"] for host in live_hosts(home)] == ["waiting"], "the card")
    assert [each["status"] for each in listed(command)] == ["waiting"]
    assert "is still working" in command("-p", "--continue", "more", status=2)

    app = start(ready="Enter goes there")
    app.see("“twelve steps” waits for you", "1 session waiting")
    assert b"another session is waiting" in app.raw
    app.press(ENTER)
    app.see("STEP-12")
    app.answer("│ touch second", "y" + ENTER)
    app.see("ALL-DONE")
    app.idle()
    pids = [host["pid"] for host in live_hosts(home)]
    app.press(CTRL_D)
    assert app.process.wait(30) == 0 and not any(map(alive, pids))
    assert list(home.glob(".local/state/tui-agent/hosts/*")) == []


@pytest.mark.skipif(not (SSH and SSHD), reason="needs ssh and sshd")
def test_a_cut_ssh_connection_leaves_the_turn_running(start, model, project, home, tmp_path):
    model.script += [runs(SLOW), DONE]
    (folder := tmp_path / "ssh").mkdir()
    with Sshd(folder, environment(model.url)) as sshd:
        line = f"cd {shlex.quote(str(project))} && exec {shlex.join([*PROGRAM, *BYPASS, 'go'])}"
        with Terminal([str(sshd.bin / "ssh"), "-tt", "buildbox", line], project, environment(model.url)) as ssh:
            ssh.wait("ctrl-b background")
            pid = pid_in(project / "pid")
            sshd.cut()
            until(lambda: [host["screens"] for host in live_hosts(home)] == [0], "the screen to go")
    assert alive(pid)
    (project / "go").touch()
    until(lambda: not live_hosts(home), "the host to finish and exit")
    app = start(ready="ended its turn while you were away")
    app.see("Enter goes there")
    app.press(ENTER)
    app.see("STEP-12", "ALL-DONE")


def test_a_second_screen_joins_in_mid_stream_and_can_cancel(start, command):
    one = start(Reply([text("FIRST-HALF and the rest")], chunk=10, fault="stall", fault_after=3))
    one.send("go")
    one.see("FIRST-HALF")
    refused = start(flags=("--continue", "--allowedTools", "bash"), ready="cannot take --allowedTools")
    assert refused.process.wait(30) == 2
    other = start(flags=("--continue", "--permission-mode", "plan"), ready="FIRST-HALF")
    one.see(" plan ·")
    other.press(CTRL_C)
    for app in (one, other):
        app.see("(cut off)")
        assert app.screen().count("FIRST-HALF") == 1
    other.press(CTRL_D)
    assert other.process.wait(30) == 0
    (session,) = listed(command)
    command("sessions", "send", session["id"][:8], "from", "a script")
    one.see("❯ from a script")
    command("sessions", "stop", session["id"])
    one.see("The session is closed")
    assert "is not live" in command("sessions", "send", session["id"], "more", status=2)


def test_ctrl_c_works_while_the_terminal_takes_no_output(start, model, project):
    app = start(Reply([text("line\n\n" * 300), call("bash", command=SLOW)], chunk=6, pace=0.005), flags=BYPASS)
    terminal = os.open(f"/proc/{app.process.pid}/fd/0", os.O_RDWR | os.O_NOCTTY)
    termios.tcflow(terminal, termios.TCOOFF)
    app.press("go" + ENTER)
    pid = pid_in(project / "pid")
    app.press(CTRL_C)
    until(lambda: not alive(pid), "the command to be stopped")
    termios.tcflow(terminal, termios.TCOON)
    os.close(terminal)
    app.see("Cancelled")


def test_a_dead_host_is_recovered_once_with_the_draft_and_the_mode(start, home, project):
    app = start(runs(SLOW), DONE, flags=BYPASS)
    app.send("go")
    pid = pid_in(project / "pid")
    app.send("/plan")
    app.see(" plan ·")
    app.press("half a thought")
    os.kill(live_hosts(home)[0]["pid"], signal.SIGKILL)
    app.see("was recovered", "❯ go", " plan ·")
    app.draft("half a thought")
    until(lambda: not alive(pid), "the command to die with its host")
    os.kill(live_hosts(home)[0]["pid"], signal.SIGKILL)
    app.see("died again")
    assert live_hosts(home) == []
    app.press(ENTER)
    app.see("❯ half a thought", "ALL-DONE")


def test_a_host_of_another_version_is_named_and_can_be_stopped(start, model, project, home, command):
    model.script.append(runs(SLOW))
    older = (
        "import sys, tui_agent; tui_agent.__version__ = '0.0.1'; from tui_agent.cli.main import main; sys.exit(main())"
    )
    with Terminal([sys.executable, "-c", older, *BYPASS, "go"], project, environment(model.url)):
        pid = pid_in(project / "pid")
        app = start(flags=("--continue",), ready="runs in tui-agent 0.0.1")
        assert app.process.wait(30) == 2
        command("sessions", "stop", listed(command)[0]["id"])
        assert not alive(pid) and live_hosts(home) == []


def test_quitting_in_a_turn_asks_and_a_headless_run_takes_over_an_idle_host(start, project, home, command):
    app = start(runs(SLOW), says("FIRST"), says("HEADLESS"), flags=BYPASS)
    app.send("/every 1h tick")
    app.send("go")
    pid = pid_in(project / "pid")
    app.press(CTRL_D)
    app.see("[s] stop it", "[l] leave it running", "[n] stay")
    app.press("l" + ENTER)
    assert app.process.wait(30) == 0 and alive(pid)
    app.see("The session goes on")
    app = start(flags=("--resume", re.search(rb"--resume ([\w-]+)", app.raw)[1].decode()), ready="ctrl-c stop")
    app.send("/detach")
    assert app.process.wait(30) == 0
    (project / "go").touch()
    until(lambda: [host["status"] for host in live_hosts(home)] == ["idle"], "the turn to end")
    assert "HEADLESS" in command("-p", "--continue", "more") and live_hosts(home) == []


def test_two_sessions_in_one_screen(start, model, project, home):
    story = "\n\n".join(f"PARAGRAPH-{number}" for number in range(60))
    app = start(Reply([text(story), call("bash", command="touch first")]), says("SECOND says ostrich"))
    app.send("the first")
    app.see("│ touch first")
    app.send("/rename cart fix")
    app.press(PAGE_UP)
    app.see(" below (")
    top = re.search(r"PARAGRAPH-\d+", app.screen())[0]
    app.send("/new")
    app.see("1 session waiting", "“cart fix” is open in this folder too")
    app.send("the second")
    app.see("SECOND says")
    assert "Another agent session works in this folder" in json.dumps(model.requests[-1].body)
    app.press("a draft" + CTRL_S)
    app.wait(r"❯ waiting +cart fix +project +Run command")
    app.press(ENTER)
    app.see("│ touch first", EMPTY)
    app.wait(rf"\A\s*{top}\b")
    app.press(CTRL_S + "ostrich")
    app.wait(r"❯ (closed|idle) +the second")
    app.press(ENTER)
    app.see("❯ the second")
    app.draft("a draft")

    model.script += [says("FIRST is done"), says("REPLIED")]
    app.press(CTRL_S)
    app.see("tab answer")
    app.press(TAB)
    app.see("[y] once")
    app.press("y" + ENTER)
    app.wait(r"❯ closed +cart fix")
    assert (project / "first").exists()
    app.press(TAB)
    app.see("enter send")
    app.press("one more" + ENTER)
    until(lambda: "one more" in model.requests[-1].history(), "the reply to reach the model")
    app.press(ESCAPE)
    app.draft("a draft")


def test_clear_asks_and_then_stops_the_turn(start, project):
    app = start(runs(SLOW), flags=BYPASS)
    app.send("go")
    pid = pid_in(project / "pid")
    app.send("/clear")
    app.see("A turn is running", "[s] stop it")
    assert alive(pid)
    app.press(ENTER)
    app.miss("A turn is running")
    app.miss("❯ go")
    until(lambda: not alive(pid), "the command to stop")


def test_a_worktree_is_merged_on_the_way_out(start, project):
    git(project, "init", "-qb", "main")
    git(project, "config", "user.name", "n")
    git(project, "config", "user.email", "n@example.com")
    git(project, "commit", "-qm", "first", "--allow-empty")
    app = start(runs("echo new > made"), DONE, flags=BYPASS)
    app.send("/worktree cart")
    app.see("project (cart)")
    app.send("go")
    app.see("ALL-DONE")
    app.idle()
    assert not (project / "made").exists()
    app.press(CTRL_D)
    app.see("?? made", "[m] merge into main", "[k] keep it", "[r] remove, and lose 1 change")
    app.press("m" + ENTER)
    assert app.process.wait(30) == 0 and (project / "made").read_text() == "new\n"
    app.see("Merged cart into main")


def test_a_session_whose_folder_is_gone_is_not_taken_into_this_project(start, model, tmp_path):
    (other := tmp_path / "other").mkdir()
    subprocess.run([*PROGRAM, "-p", "elsewhere"], cwd=other, env=environment(model.url), input=b"", check=True)
    other.rmdir()
    app = start(flags=BYPASS)
    app.press(CTRL_S)
    app.see("❯ closed")
    app.press(ENTER)
    app.see("folder is gone")


def test_what_is_typed_right_after_new_goes_to_the_new_session(start, model):
    app = start(says("FIRST"), says("SECOND"))
    app.send("one")
    app.see("FIRST")
    app.send("/new")
    app.send("two")
    app.press("half a draft")
    app.see("SECOND")
    app.draft("half a draft")
    assert "FIRST" not in model.requests[-1].history()


def test_a_task_that_was_left_in_a_worktree_is_told_of_and_can_be_stopped(start, project, home, command):
    git(project, "init", "-q")
    git(project, "commit", "-qm", "first", "--allow-empty")
    serve = Reply([call("bash", command=f"echo $$ > {project}/pid; sleep 100", run_in_background=True)])
    app = start(serve, DONE, flags=(*BYPASS, "--worktree", "cart"))
    app.send("go")
    app.see("ALL-DONE")
    pid = pid_in(project / "pid")
    app.hang_up()
    until(lambda: not live_hosts(home), "its host to exit")
    start(ready="“go” has tasks still running")
    (session,) = (each for each in listed(command) if each["title"])
    assert alive(pid) and "Stopped" in command("sessions", "stop", session["id"]) and not alive(pid)


def test_a_task_that_came_along_on_clear_is_found_again(start, project, home):
    app = start(runs("echo $$ > pid; sleep 100", run_in_background=True), DONE, flags=BYPASS)
    app.send("go")
    app.see("ALL-DONE")
    app.idle()
    pid = pid_in(project / "pid")
    app.send("/clear")
    app.wait("ALL-DONE", gone=True)
    app.hang_up()
    until(lambda: not live_hosts(home), "its host to exit")
    app = start(ready="has tasks still running")
    app.press(ENTER)
    app.see("ctrl-t tasks")
    app.process.terminate()
    until(lambda: not alive(pid), "the task to stop with its session")


def test_a_password_is_never_a_reply_nor_follows_into_another_session(start, model, home):
    app = start(says("FIRST"), runs("read -s -p Password:", tty=True), DONE, flags=BYPASS)
    app.send("one")
    app.see("FIRST")
    app.send("/new")
    app.send("two")
    app.see("ALL-DONE", "asks for a password")
    app.send("Tr0ub4dor")
    app.see("Not sent")
    app.press(CTRL_S)
    app.wait(r"❯ (closed|idle) +one")
    app.press(ENTER)
    app.see("❯ one", EMPTY)
    app.press(CTRL_S)
    app.wait(r"❯ waiting +two")
    app.press(TAB)
    app.see("❯ two")
    app.draft("Tr0ub4dor")
    app.press(ENTER)
    app.see("Not sent")
    assert len(model.requests) == 3
    assert not [path for path in home.rglob("*") if path.is_file() and b"Tr0ub" in path.read_bytes()]


def test_a_screen_with_another_server_does_not_take_a_dead_hosts_session_there(start, home):
    first = start(DONE)
    first.send("private")
    first.see("ALL-DONE")
    with Model() as other:
        second = start(flags=("--continue",), ready="ALL-DONE", ANTHROPIC_BASE_URL=other.url)
        first.hang_up()
        first.process.wait(30)
        os.kill(live_hosts(home)[0]["pid"], signal.SIGKILL)
        second.see("cannot be recovered", other.url)
        start(flags=("--continue",), ready="now goes to", ANTHROPIC_BASE_URL=other.url)
        assert other.requests == []


def test_a_picked_session_keeps_its_provider_and_gets_no_mode_that_was_left(start, model, home, command):
    with Model(says("AT-THE-LAB"), says("STILL-THERE")) as lab:
        (config := home / ".config/tui-agent").mkdir(parents=True, exist_ok=True)
        (config / "config.toml").write_text(f'[providers.lab]\nbase_url = "{lab.url}"\napi = "anthropic"\nmodel = "m"')
        command("-p", "private", "--provider", "lab")
        with next(home.glob(".local/state/tui-agent/sessions/*/*.jsonl")).open("a") as journal:
            journal.write('{"type":"chosen","model":"later"}\n')  # as /model does
        app = start(flags=(*BYPASS, "--provider", "anthropic", "--model", "claude-opus-4-1"))
        app.send("/plan")
        app.see(" plan ·")
        app.press(CTRL_S)
        app.wait(r"❯ closed +private")
        app.press(ENTER)
        app.see("AT-THE-LAB", " default ·")
        app.send("more")
        app.see("STILL-THERE")
        assert lab.requests[-1].body["model"] == "later" and model.requests == []
        app.press(CTRL_D)
        app.process.wait(30)
        app = start(flags=("--provider", "anthropic", "--resume"), ready="private")
        app.press(ENTER)
        app.see("STILL-THERE", "now goes to")


def test_a_revoked_rule_stays_so_in_a_new_session(start):
    app = start(DONE, runs("touch made"), flags=("--allowedTools", "bash(touch *)"))
    app.send("one")
    app.see("ALL-DONE")
    app.send("/permissions")
    app.see("bash(touch *)")
    app.press(ENTER)
    app.see("Revoke")
    app.press(ENTER)
    app.see("There are no grants")
    app.send("/new")
    app.send("two")
    app.see("│ touch made")


def test_clear_says_that_it_stopped_a_schedule(start):
    app = start()
    app.send("/every 1h !true")
    app.see("ctrl-t tasks")
    app.idle()
    app.send("/clear")
    app.see("That stopped 1 schedule")


def test_a_turns_last_line_counts_what_another_session_may_have_changed(start, project):
    other = start(runs(SLOW), runs("touch made"), DONE, flags=BYPASS)
    other.send("a long one")
    pid_in(project / "pid")
    app = start(flags=BYPASS, size=(80, 24))
    app.send("go")
    app.see("ALL-DONE", "1 uncertain change in /diff")
