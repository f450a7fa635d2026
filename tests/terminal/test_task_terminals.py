"""The user takes the keyboard of a task, in the app and from another terminal."""

import subprocess
import sys

from tests.support.app import CTRL_C, CTRL_T, ENTER, ESCAPE
from tests.support.launching import PROGRAM, environment
from tests.support.model import Reply, call
from tests.support.terminal import Terminal, until
from tests.terminal.steps import BYPASS, DONE, held, runs, says

LEAVE, F2 = "\x1d", "\x1bOQ"


def test_the_user_gives_ssh_keygen_its_passphrase_and_nothing_else_gets_it(start, model, project, home):
    waits = Reply([call("task_input", task_id="bg_0001", wait=100)])
    app = start(runs("ssh-keygen -t ed25519 -a 1 -f key", tty=True), waits, DONE, flags=BYPASS, size=(80, 24))
    app.send("go")
    app.see("bg_0001 asks for a password", "Waiting for bg_0001")
    app.send("Tr0ub4dor")
    app.see("Not sent")
    app.press(CTRL_T + ENTER)
    app.see("ctrl-] leaves", "the model sees none of it")
    app.press("Tr0ub4dor" + ENTER)
    app.see("same passphrase again")
    app.press("Tr0ub4dor" + ENTER)
    app.see("randomart", "enter closes")
    app.press(ENTER)
    app.see("ALL-DONE", "bg_0001 completed", "Ask anything")
    assert subprocess.run(["ssh-keygen", "-yf", project / "key", "-PTr0ub4dor"], capture_output=True).returncode == 0
    assert len(model.requests) == 3 and "Tr0ub" not in model.requests[-1].history()
    assert not [path for path in home.rglob("*") if path.is_file() and b"Tr0ub" in path.read_bytes()]


def test_ctrl_c_goes_to_the_program_there_and_to_the_turn_elsewhere(start, project):
    app = start(runs(held("never")), flags=BYPASS, size=(90, 20))
    app.send("go")
    app.see("Running until")
    app.send("!!bash --norc")
    app.see("ctrl-] leaves", "bash-")
    app.press("printf '\\e[32m%s\\e[0m\\n' \"$(stty size)\"; sleep 100" + ENTER)
    app.see("19 90")
    assert {cell.fg for cell in app.cells()[2][:5]} == {"green"}
    app.press(CTRL_C)
    app.resize(100, 12)
    app.wait(r"\^C\s+bash-")
    app.press("stty size" + ENTER)
    app.see("11 100")
    app.resize(100, 30)
    app.press(LEAVE)
    app.see("waiting for input", "ctrl-c stop")
    app.press(CTRL_C)
    app.see("Cancelled", "bg_0001 running")


def test_an_editor_outlives_a_kill_of_the_app_and_is_joined_from_anywhere(start, model, project):
    app = start(runs("vi -n notes", tty=True), says("OPENED"), flags=BYPASS)
    app.send("go")
    app.see("OPENED")
    app.click("bg_0001 running")
    app.see("ctrl-] leaves")
    app.press("ione")
    app.wait(r"\none")
    app.process.kill()
    app.process.wait()
    with Terminal([*PROGRAM, "tasks", "attach", "bg_0001"], project, environment(model.url), (70, 20)) as other:
        other.wait(r"\Aone[\s\S]*Ctrl-\] leaves")
        other.press(" two" + ESCAPE)
        other.wait("one two")
        other.press(LEAVE)
        assert other.process.wait(30) == 0 and other.echoes()
    edits = Reply([call("task_input", task_id="bg_0001", text="A three", keys=["Escape"])])
    app = start(edits, Reply([call("task_input", task_id="bg_0001", text=":wq\n")]), DONE, flags=(*BYPASS, "-c"))
    app.send("finish")
    app.see("ALL-DONE")
    assert "\none two three\n~" in model.requests[-2].last_result()
    assert (project / "notes").read_text() == "one two three\n"


def test_a_server_is_a_link_and_carries_over_clear(start, model, project):
    serve = runs(f"cd . && {sys.executable} -m http.server 0 --bind 127.0.0.1", run_in_background=True)
    stop = Reply([call("task_stop", task_id="bg_0001")])
    app = start(serve, says("SERVING"), stop, DONE, flags=BYPASS)
    app.send("go")
    app.wait(r"╰─ http://127.0.0.1:\d+/ ")
    app.press(F2)
    app.miss("bg_0001 running")
    app.press(F2)
    app.send("/clear")
    app.miss("SERVING")
    app.see("bg_0001 running")
    listed = subprocess.check_output([*PROGRAM, "tasks", "list"], cwd=project, env=environment(model.url), text=True)
    assert listed.count("bg_0001") == listed.count("running") == 1
    app.send("stop it")
    app.see("ALL-DONE", "bg_0001 stopped")
    assert "bg_0001 is still running" in model.requests[2].history()


def test_a_failure_marks_its_call_shows_its_error_and_wakes_the_model_once_the_input_is_empty(start, model, project):
    output = "src/a.ts(3,1): error TS2304: no x\nnpm error code 2\nnpm error path /p\nnpm error A complete log is in /l"
    (project / "out").write_text(f"compiling\n{output}\n")
    app = start(runs(f"{held('go')}; cat out; exit 2", run_in_background=True), says("STARTED"), DONE, flags=BYPASS)
    app.send("go")
    app.see("STARTED", "✓ Started")
    app.press("half a")
    app.draft("half a")
    (project / "go").touch()
    app.see("✗ Started", "bg_0001 failed · exit 2", "│ src/a.ts(3,1): error TS2304")
    assert "npm error" not in app.screen() and len(model.requests) == 2
    app.press("\x15")
    app.see("Waking the model: bg_0001", "ALL-DONE")
    app.press(CTRL_T + ENTER)
    app.see("failed · exit 2", "[r] rerun", "A complete log")
    app.press(ESCAPE)
    app.see("d dismiss")
    app.press(ESCAPE)
    until(lambda: "TS2304" not in app.screen(), "the panel to fold")
