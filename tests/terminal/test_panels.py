import subprocess

from tests.support.app import CTRL_B, CTRL_T, CTRL_U, DOWN, ENTER, ESCAPE
from tests.support.model import Reply, call
from tests.support.terminal import alive, until
from tests.terminal.steps import BYPASS, DONE, held, pid_in, runs, says, write_config


def test_two_tasks_one_completing_and_one_failing(start, model, project, home):
    write_config(home, "[tasks]\nwake = false")
    good = call("bash", command=f"seq 1000 1500; {held('good')}", run_in_background=True)
    bad = call("bash", command=f"echo '<oops> [red'; {held('bad')}; exit 3", run_in_background=True)
    app = start(Reply([good, bad]), says("STARTED"), says("CHATTING"), says("HEARD"), DONE, flags=BYPASS)
    app.send("go")
    app.see("STARTED", "bg_0001 running", "bg_0002 running", "│ 1500", "│ <oops> [red")
    app.send("meanwhile")
    app.see("CHATTING")
    (project / "good").touch()
    (project / "bad").touch()
    app.see("bg_0001 completed", "bg_0002 failed", "exit 3")
    assert len(model.requests) == 3  # nothing woke the model
    app.send("and now")
    app.see("HEARD")
    app.send("again")
    app.see("ALL-DONE")
    history = model.requests[-1].history()
    assert history.count("<task_notification>") == 2 and "&lt;oops&gt;" in history

    app.press(CTRL_T + DOWN + ENTER)  # from the failure to the success, which had folded away
    app.see("── bg_0001", "1500")
    app.press("/1007")
    app.see("1006", "1008")
    app.press(ESCAPE)
    app.see("d dismiss")
    app.press(DOWN + "r" + ENTER)
    app.see("bg_0003 failed ─")
    app.press("d" + ENTER)
    app.miss("bg_0003 failed ─")
    app.resize(80, 24)
    app.see("bg_0001 completed  seq", "bg_0002 failed  echo")


def test_ctrl_b_moves_a_command_to_a_panel_where_it_can_be_stopped(start, model, project):
    app = start(runs("echo $$ > pid; echo EARLY-$((1+1)); sleep 100"), DONE, flags=BYPASS, size=(80, 24))
    app.send("go")
    app.see("EARLY-2")
    app.press(CTRL_B)
    app.see("ALL-DONE", "bg_0001 running", "EARLY-2")
    assert model.requests[1].last_result().startswith("[Background task bg_0001 started]")
    app.press(CTRL_T + "show me")
    app.draft("show me")
    assert alive(pid_in(project / "pid"))
    app.press(CTRL_U + CTRL_T + "s" + ENTER)
    app.see("bg_0001 stopped")
    assert not alive(pid_in(project / "pid"))
    app.press("hello")  # any other key goes back to the input
    app.draft("hello")


def test_schedules_run_commands_and_prompts_until_they_are_ended(start, model, project):
    app = start()
    app.send("/every 1s !echo tick >> ticks")
    app.see("every_1 scheduled")
    until(lambda: (project / "ticks").exists() and len((project / "ticks").read_text().split()) >= 2, "two runs")
    app.miss("bg_0001")
    app.send("/every 0 9 * * * run the tests")
    app.see("every_2 scheduled", "09:00:00")
    app.press(CTRL_T + "\x1b[A" + "r" + ENTER)
    app.see("SCRIPT-ENDED")
    assert "run the tests" in model.requests[0].history()
    app.press("d" + ENTER)
    app.miss("every_2 scheduled")
    app.press(ESCAPE)
    app.miss("d dismiss")
    app.send("/every so often")
    app.see("Say when and what")


def test_a_job_is_a_panel_whose_diff_can_be_applied(start, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    app = start(Reply([call("write_file", path="by_job.txt", content="FROM-THE-JOB\n")]), DONE)
    app.send("/job write the file")
    app.see(" completed ─", "write the file")
    assert not (project / "by_job.txt").exists()
    app.press(CTRL_T + ENTER)
    app.see("+ FROM-THE-JOB", "[a] apply")
    app.press("a" + ENTER)
    until((project / "by_job.txt").exists, "the job's file")
    app.miss(" completed ─")


def test_a_failure_keeps_its_place_when_there_is_no_room_for_all(start):
    commands = ["exit 3", *(f"sleep 1{number:02}" for number in range(11))]
    tasks = Reply([call("bash", command=command, run_in_background=True) for command in commands])
    app = start(tasks, DONE, flags=BYPASS, size=(80, 24))
    app.send("go")
    app.see("ALL-DONE", "bg_0012 running", "bg_0001 failed  exit 3", "and 7 more")
