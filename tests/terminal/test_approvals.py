import threading

from tests.support.app import ARMED, BACKSPACE, CTRL_C, CTRL_U, DOWN, EMPTY, ENTER, F6, PAGE_DOWN, SHIFT_TAB, pasted
from tests.support.model import Reply, call
from tests.support.terminal import until
from tests.terminal.steps import DONE, runs, says

TESTS = "python3 -B -m unittest"


def test_fixing_a_failing_test_with_y_a_and_n(start, model, project):
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "test_calc.py").write_text(
        "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(calc.add(1, 2), 3)\n"
    )
    app = start(
        runs(TESTS),
        runs("rm test_calc.py"),
        Reply([call("edit_file", path="calc.py", old_text="a - b", new_text="a + b")]),
        runs(TESTS),
        runs("python3 -c 'print(1)'"),
        DONE,
    )
    app.send("fix the test")
    app.answer(f"[a] always bash({TESTS}", "a" + ENTER)
    app.answer("│ rm test_calc.py", "n keep the tests" + ENTER)
    app.see("-     return a - b", "+     return a + b")
    app.answer("Change file", "y" + ENTER)
    app.answer("│ python3 -c", "NO" + ENTER)
    app.see("ALL-DONE", "⊘ Run rm test_calc.py  denied", "You said no: keep the tests", f"✓ Ran {TESTS}  exit 0")

    results = [request.last_result() for request in model.requests[1:]]
    assert "FAILED" in results[0]
    assert results[1].startswith("Permission denied") and "keep the tests" in results[1]
    assert "OK" in results[3]
    assert results[4].startswith("Permission denied")
    assert (project / "test_calc.py").exists()

    app.send("/permissions")
    app.see(f"allow bash({TESTS}")
    app.press(ENTER)
    app.see("Save for this project")
    app.press(DOWN + ENTER)
    app.see("Permissions (", "project")
    assert TESTS in (project / ".tui-agent/config.toml").read_text()
    app.press(ENTER)
    app.see("Revoke")
    app.press(ENTER)
    app.see("There are no grants")
    assert TESTS not in (project / ".tui-agent/config.toml").read_text()


def test_only_a_deliberate_answer_approves(start, model, project):
    typing = threading.Event()
    app = start(lambda _: typing.wait(30) and runs("touch made"), DONE)
    app.send("go")
    app.press("y")
    app.draft("y")
    typing.set()
    app.see("[y] once")
    app.press(ENTER)  # begun before the card
    app.see("queued y", ARMED)
    app.press(ENTER)
    app.press("add a test" + ENTER)
    app.see("queued add a test")
    app.press(pasted("always") + ENTER)
    app.see("queued always")
    app.press("an" + BACKSPACE + "other" + CTRL_U + "no thanks" + ENTER)
    app.see("queued no thanks", ARMED)
    assert not (project / "made").exists()

    app.answer("[y] once", "Yes" + ENTER)
    app.see("ALL-DONE")
    assert (project / "made").exists()
    delivered = [block.get("text") for block in model.requests[1].body["messages"][-1]["content"]]
    assert delivered == [None, "y", "add a test", "always", "no thanks"]


def test_a_second_key_does_not_answer_the_next_card(start, project):
    app = start(Reply([call("bash", command="touch one"), call("bash", command="touch two")]), DONE)
    app.send("go")
    app.see("│ touch one", ARMED)
    app.press("y" + ENTER + "\x1b[C" + "y" + ENTER)  # the arrow key tells it from a paste
    app.see("✓ Ran touch one")
    app.wait(r"ALL-DONE|│ touch two[\s\S]*(queued y|│ y +│)")
    assert (project / "one").exists() and not (project / "two").exists()


def test_a_long_command_can_be_read_whole_at_80_by_24(start):
    lines = "".join(f"line {n}\n" for n in range(200))
    app = start(runs(f"cat > notes <<'END'\n{lines}END\necho '[/bold \u202e \x1b[2J'"), size=(80, 24))
    app.send("go")
    app.see("more below", "line 0")
    app.press(PAGE_DOWN)
    app.see("Esc shrinks it")
    seen = set()
    while "more below" in (screen := app.screen()):
        seen.update(line.strip("│ ") for line in screen.split("\n"))
        assert "[y] once" in screen and "[n] no" in screen
        top = screen.split("Run command")[1].split("\n")[1]
        app.press(PAGE_DOWN)
        app.miss(f"─╮\n{top}")
        app.see("more above", "[n] no")
    seen.update(line.strip("│ ") for line in app.screen().split("\n"))
    assert seen >= {*lines.splitlines(), r"echo '[/bold \u202e \x1b[2J'"}


def test_plan_mode_ends_in_a_plan_that_is_amended_and_accepted(start, model, project):
    app = start(
        Reply([call("write_file", path="early", content="x")]),
        Reply([call("propose_plan", plan="1. Do **one** thing")]),
        Reply([call("propose_plan", plan="1. Do two things")]),
        Reply([call("write_file", path="new.txt", content="x")]),
        DONE,
    )
    app.press(SHIFT_TAB)
    app.see(" acceptEdits ·")
    app.press(SHIFT_TAB)
    app.see(" plan ·")
    app.send("plan it")
    app.answer("│   1. Do one thing", "n do two" + ENTER)
    app.answer("│   1. Do two things", "a" + ENTER)
    app.see("ALL-DONE", " acceptEdits ·")
    assert "do two" in model.requests[2].last_result()
    assert (project / "new.txt").exists() and not (project / "early").exists()


def test_questions_take_a_number_or_free_text(start, model):
    app = start(
        Reply([call("ask_user", question="Which store?", choices=["SQLite", "Postgres"])]),
        Reply([call("ask_user", question="Its name?")]),
        DONE,
    )
    app.send("go")
    app.answer("[2] Postgres", "2" + ENTER)
    app.answer("│ Its name?", "yes-db" + ENTER)
    app.see("ALL-DONE")
    assert [request.last_result().rpartition(": ")[2] for request in model.requests[1:]] == ["Postgres", "yes-db"]


def test_a_card_behind_a_view_cannot_be_answered(start, project):
    asked = threading.Event()
    app = start(lambda _: asked.wait(30) and runs("touch made"))
    app.send("go")
    app.send("/help")
    app.see("── Help")
    asked.set()
    app.see("waiting for you")
    app.press(F6 + "y" + ENTER)
    app.see("[y] once", "Enter sends a message")
    app.press(CTRL_C)
    app.see("Cancelled")
    assert not (project / "made").exists()


def test_a_project_runs_nothing_until_it_is_trusted(start, project):
    (project / ".tui-agent").mkdir()
    (project / ".tui-agent/config.toml").write_text('[[hooks.UserPromptSubmit]]\ncommand = "touch hooked"\n')

    def reply(app, key):
        app.see("touch hooked", "[y] trust it")
        app.press(key + ENTER)
        app.see(EMPTY)

    app = start(says("FIRST"), ready="Trust this project?")
    reply(app, "n")
    app.send("hello")
    app.see("FIRST")
    assert not (project / "hooked").exists()

    app = start(says("SECOND"), ready="Trust this project?")
    reply(app, "y")
    app.send("hello")
    until((project / "hooked").exists, "the hook")
    start()  # it is not asked again


def test_the_input_keeps_its_place_in_a_crowded_small_window(start):
    tasks = [call("bash", command="sleep 100", run_in_background=True) for _ in range(3)]
    todos = call("todo_write", todos=[{"content": f"item {n}", "status": "pending"} for n in range(5)])
    long = call("bash", command="cat > notes <<'END'\n" + "line\n" * 200 + "END")
    app = start(Reply([*tasks, todos, long]), size=(80, 24), flags=("--allowedTools", "bash(sleep *)"))
    app.send("go")
    app.see(ARMED)
    for number in range(5):
        app.send(f"message {number}")
        app.see(f"queued message {number}")
    app.press("/")
    app.draft("/")
    app.see("[y] once", "/help", " default ·")


def test_a_reason_typed_for_a_card_that_is_gone_stays_in_the_input(start, model):
    app = start(runs("touch made"))
    app.send("go")
    app.see(ARMED)
    app.press("n use make instead" + CTRL_C)
    app.see("Cancelled")
    app.draft("n use make instead")
