import os
import signal
import time

from tests.support.app import BACKSPACE, CTRL_C, ENTER, ESCAPE, UP
from tests.support.model import Reply, call, text
from tests.support.terminal import alive, until
from tests.terminal.steps import BYPASS, DONE, held, pid_in, runs, write_config


def goes_on(app, model):
    app.see("Cancelled")
    app.send("next")
    app.see("ALL-DONE")
    return model.requests[-1]


def test_while_the_model_streams(start, model):
    app = start(Reply([text("PARTIAL words and never more")], chunk=8, fault="stall", fault_after=3), DONE)
    app.send("go")
    app.see("PARTIAL")
    app.press(CTRL_C)
    until(lambda: model.requests[0].hung_up, "the stream to be closed")
    history = goes_on(app, model).history()
    assert "PARTIAL" in history and "cancelled" in history
    app.see("PARTIAL")


def test_while_a_retry_waits(start, model):
    app = start(*[Reply(status=529)] * 8)
    app.send("go")
    app.see("Retrying in")
    app.press(ESCAPE)
    app.see("Cancelled")
    model.script[:] = [DONE]
    assert "next" in goes_on(app, model).history()


def test_while_a_command_runs_with_a_task_beside_it_and_messages_queued(start, model, project):
    stubborn = "echo SO-FAR-$((6*7)); setsid sh -c 'trap \"\" TERM; echo $$ > child; sleep 100' & wait"
    background = call("bash", command=f"echo $$ > task; {held('release')}", run_in_background=True)
    calls = Reply([background, call("bash", command=stubborn), call("bash", command="touch third")])
    app = start(calls, DONE, flags=BYPASS)
    app.send("go")
    child, task = pid_in(project / "child"), pid_in(project / "task")
    app.see("│ SO-FAR-42")
    app.send("!echo MINE-$((1+1))")
    app.see("│ MINE-2")
    app.send("/compact now")
    app.send("first thought")
    app.send("second thought")
    app.see("queued first thought", "queued second thought")
    app.press(UP)
    app.draft("second thought")
    app.miss("queued second")
    app.press(CTRL_C + CTRL_C)
    app.see("Cancelled", "│ first thought", "│ second thought", "cancelled: not run")
    app.wait(r"│ first thought *│\n│ /compact now")  # the message must not become part of the command
    assert not alive(child) and alive(task)
    assert "✓ Ran echo SO-FAR" not in app.screen()

    app.press(CTRL_C)  # idle: clears the draft
    request = goes_on(app, model)
    _, cut, never = (result["content"] for result in request.results())
    assert "SO-FAR-42" in cut and "before it ran" in never
    assert "thought" not in request.history() and not (project / "third").exists()


def test_it_overtakes_the_input_before_it_and_what_that_would_send_comes_back(start, model, project):
    app = start(runs("echo $$ > pid; sleep 100"), DONE, flags=BYPASS)
    app.send("go")
    command = pid_in(project / "pid")
    app.process.send_signal(signal.SIGSTOP)  # so that all of it is pending at once
    app.press("word " * 400 + BACKSPACE * 2000 + "unsent" + ENTER + CTRL_C)
    app.process.send_signal(signal.SIGCONT)
    app.wait(r"Cancelled[\s\S]*word *w?o?r?d? *│")  # while the backspaces are still at work
    app.draft("unsent")
    assert not alive(command) and len(model.requests) == 1


def test_a_long_line_without_paste_marks_is_one_draft(start, model):
    app, line = start(DONE), "ten kilobytes " * 750 + "END"
    app.press(line)
    app.see("END")
    app.press(ENTER)
    app.see("ALL-DONE")
    assert model.requests[0].blocks()[0]["text"] == line


def test_after_sigstop_and_a_shell_the_app_has_the_terminal_again(start):
    app = start(DONE)
    app.process.send_signal(signal.SIGSTOP)
    os.waitpid(app.process.pid, os.WUNTRACED)
    app.enter_line_mode()
    app.process.send_signal(signal.SIGCONT)
    until(lambda: not app.echoes(), "raw mode")
    app.send("hello")
    app.see("ALL-DONE")


def test_while_a_card_waits_and_when_idle(start, model, project):
    app = start(runs("touch made"), DONE)
    app.press(CTRL_C * 3)
    app.see("Nothing is running")
    app.send("go")
    app.see("[y] once")
    app.press(CTRL_C)
    app.miss("[y] once")
    assert "before it ran" in goes_on(app, model).last_result()
    assert not (project / "made").exists()


def test_subagents_show_live_ask_through_the_input_and_end_with_the_turn(start, model, project):
    def errand(request):
        name = request.body["messages"][0]["content"][0]["text"]
        return runs(f"sh {name}.sh")

    for name in ("left", "right"):
        (project / f"{name}.sh").write_text(f"echo $$ > {name}; sleep 100")
    both = Reply([call("subagent", description=f"look {name}", prompt=name) for name in ("left", "right")])
    app = start(both, errand, errand, DONE, flags=("--allowedTools", "bash(sh left.sh)"))
    app.send("go")
    app.see("Run command · look right")
    app.answer("│ sh right.sh", "y" + ENTER)
    app.see("● Delegating look left", "● Running sh left.sh", "● Delegating look right", "● Running sh right.sh")
    pids = [pid_in(project / name) for name in ("left", "right")]
    app.press(CTRL_C)
    assert len(goes_on(app, model).results()) == 2
    assert not any(map(alive, pids))


def test_a_reply_that_arrived_during_a_long_sleep_is_not_asked_for_again(start, model, home):
    write_config(home, "[model]\nidle_timeout = 1")
    app = start(Reply([text("BEGUN and then ENDED")], chunk=6, pace=0.3))
    app.send("go")
    app.see("BEGUN")
    app.process.send_signal(signal.SIGSTOP)
    until(lambda: model.requests[0].answered and time.monotonic() > model.requests[0].answered + 1, "the timeout")
    app.process.send_signal(signal.SIGCONT)
    app.see("ENDED")
    app.idle()
    assert len(model.requests) == 1
