"""Every way out of the app, and the way back in."""

import re
import signal
import sys

import pytest

from tests.support.app import CTRL_D, CTRL_R, CTRL_U, EMPTY, ENTER, ESCAPE, SHIFT_TAB, UP, pasted
from tests.support.launching import environment
from tests.support.model import Reply, call, text
from tests.support.terminal import Terminal, alive, until
from tests.terminal.steps import BYPASS, DONE, held, pid_in, runs, says, write_config

pytestmark = pytest.mark.slow

TASK = f"echo $$ > task; {held('more')}; echo LATER-$((2+3)); {held('end')}; exit 7"
BUSY = Reply(
    [
        call("bash", command=TASK, run_in_background=True),
        call("bash", command="echo EARLY-$((3*3)); echo $$ > fg; sleep 100"),
    ]
)


def restored(app):
    until(lambda: b"\x1b[?1049l" in app.raw, "the normal screen")
    return app.echoes()


def test_quitting_asks_about_tasks_and_says_how_to_resume(start, project):
    app = start(runs(TASK, run_in_background=True), says("STARTED"), flags=BYPASS)
    app.send("go")
    app.see("STARTED")
    task = pid_in(project / "task")
    app.press(CTRL_D)
    app.see("[k] keep")
    app.press(ESCAPE)
    app.miss("[k] keep")
    app.send("/quit")
    app.see("[k] keep")
    app.press("k" + ENTER)
    assert app.process.wait(30) == 0 and restored(app) and alive(task)
    app.see("Resume with")
    session = re.search(rb"tui-agent --resume ([\w-]+)", app.raw)[1].decode()

    app = start(flags=("--resume", session))
    app.see("STARTED", "bg_0001 running")
    app.press(CTRL_D)
    app.see("[k] keep")
    app.press(ENTER)
    assert app.process.wait(30) == 0 and not alive(task)


def test_sigterm_stops_everything_and_restores_the_terminal(start, project):
    app = start(BUSY, flags=BYPASS)
    app.send("go")
    pids = pid_in(project / "task"), pid_in(project / "fg")
    app.process.send_signal(signal.SIGTERM)
    assert app.process.wait(30) == 143 and restored(app)
    assert not any(map(alive, pids))


@pytest.mark.parametrize("ending", ["kill", "hang up"])
def test_tasks_and_messages_outlive_the_app(start, model, home, project, ending):
    write_config(home, '[session]\non_hangup = "cancel"\n')
    app = start(BUSY, DONE, flags=BYPASS)
    app.send("go")
    task, foreground = pid_in(project / "task"), pid_in(project / "fg")
    app.send("do not lose me")
    app.see("queued do not lose me", "EARLY-9")
    app.press("half a thought")
    until(lambda: any(b"half a thought" in path.read_bytes() for path in home.rglob("*.draft")), "the draft to be kept")
    app.process.kill() if ending == "kill" else app.hang_up()
    app.process.wait(30)
    until(lambda: not alive(foreground), "the foreground command to die")
    assert alive(task)

    app = start(flags=("--continue",))
    app.see("❯ go", "bg_0001 running", "queued do not lose me", " default ·")
    (project / "more").touch()
    app.see("LATER-5")
    (project / "end").touch()
    app.see("bg_0001 failed", "exit 7")
    app.press(ENTER)
    app.see("ALL-DONE")
    history = model.requests[-1].history()
    assert history.count("do not lose me") == history.count("<task_notification>") == 1
    assert "EARLY-9" in history and "The user cancelled" not in history
    app.idle()
    app.press(UP)
    app.draft("half a thought")


def test_a_bug_in_the_screen_ends_in_one_line_and_loses_nothing(start, model, project):
    program = (
        "import sys; from tui_agent.cli.main import main; from tui_agent.frontends.tui import lean_imports\n"
        "lean_imports.import_textual(); from tui_agent.frontends.tui.render import prose\n"
        "prose.Prose.lines = lambda *_: 1 / 0; sys.exit(main([]))"
    )
    model.script.append(Reply([text("SOME words")], chunk=4, fault="stall", fault_after=3))
    with Terminal([sys.executable, "-c", program], project, environment(model.url)) as broken:
        broken.wait(EMPTY)
        broken.press("remember this" + ENTER)
        assert broken.process.wait(30) == 1 and restored(broken)
        broken.wait("hit a bug")
        assert b"Traceback" not in broken.raw
    app = start(flags=("--continue",))
    app.see("❯ remember this", "SOME")
    app.press(UP)
    app.draft("remember this")


def test_clear_resume_and_export(start, model, project):
    app = start(says("APPLES"), says("PEARS"), DONE)
    app.send("about fruit")
    app.see("APPLES")
    app.send("/clear")
    app.miss("APPLES")
    app.send("something else")
    app.see("PEARS")
    assert "fruit" not in model.requests[1].history()
    app.send("/resume")
    app.see("Resume a session")
    app.press("frui")
    app.see("filter frui", "│ APPLES")
    app.press(ENTER)
    app.see("❯ about fruit", "tui-agent 0.")
    app.send("/export chat.md")
    app.see("Exported")
    assert "APPLES" in (project / "chat.md").read_text()
    app.send("/export chat.md")
    app.see("File exists")


def test_a_stop_and_continue_leaves_the_terminal_whole(start):
    app = start(DONE)
    app.process.send_signal(signal.SIGSTOP)
    app.process.send_signal(signal.SIGCONT)
    app.send("still here")
    app.see("ALL-DONE")
    app.idle()
    app.press(CTRL_D)
    assert app.process.wait(30) == 0 and restored(app)


def test_a_narrowed_mode_survives_a_resume_and_pruning_runs_on_the_way_out(start, home):
    write_config(home, '[permissions]\nmode = "bypassPermissions"\n')
    app = start(runs("echo OLD-LOG", run_in_background=True), DONE)
    app.send("go")
    app.see("ALL-DONE", "bg_0001 completed")
    app.press(SHIFT_TAB)
    app.see(" default ·")
    app.idle()
    app.press(CTRL_D)
    assert app.process.wait(30) == 0 and (home / ".local/state/tui-agent/tasks-pruned").exists()
    start(flags=("--continue",)).see("ALL-DONE", " default ·")


def test_the_drafts_of_two_windows_outlast_kill_9_whatever_their_size(start, home):
    first = start()
    first.press(pasted("long " * 23_000 + "FIRST"))
    first.see("[Pasted #1: 115,005 characters]")
    second = start()
    second.press(pasted("SECOND"))
    second.draft("SECOND")
    for app in (first, second):
        app.process.kill()
        app.process.wait()
    app = start()
    app.see("A draft was left unsent")
    app.press(CTRL_R)
    app.see("long long", "SECOND")


def test_quitting_with_unsaved_turns_offers_an_export(start, home, project):
    (home / ".local/state/tui-agent").mkdir(parents=True)
    (home / ".local/state/tui-agent/sessions").write_text("in the way")
    app = start(says("UNSAVED"))
    app.send("go")
    app.see("UNSAVED", "Cannot write")
    app.idle()
    app.press(CTRL_D)
    app.see("enter export")
    app.press(ENTER)
    app.see("Export to")
    app.press(CTRL_U + "kept.md" + ENTER)
    assert app.process.wait(30) == 0 and "UNSAVED" in (project / "kept.md").read_text()
