"""The main scenes at 80 by 24, as text. UPDATE_SCENES=1 writes them anew, for a look with `git diff`."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.app import ARMED, CTRL_O, ENTER, ESCAPE, F9, PAGE_DOWN, PAGE_UP, SHIFT_TAB
from tests.support.model import Reply, call, text
from tests.support.terminal import until
from tests.terminal.steps import BYPASS, DONE, held, runs, says

SCENES = Path(__file__).parent / "scenes"
SMALL = (80, 24)
CART = "def total(prices, discount=0):\n    subtotal = sum(prices)\n    return round(subtotal - discount, 2)\n"
FIX = {"path": "cart.py", "old_text": "subtotal - discount", "new_text": "subtotal * (1 - discount / 100)"}


def steady(screen):
    """Without times, the temporary path, and the offer of a sandbox, which depends on the machine."""
    screen = re.sub(r"\[s\] (?:use the )?sandbox(?: from now on)?", lambda found: " " * len(found[0]), screen)
    screen = re.sub(r"\d% context", "0% context", screen)  # the temporary path is part of it
    screen = re.sub(r"(?m)  \d+s$", "", re.sub(r"in [\d.m]+s", "in 1s", screen))
    return re.sub(r"(tui-agent )\S+  \S+", r"\1VERSION  FOLDER", screen) + "\n"


def looks_like(app, name, *signs):
    app.see(*signs)
    path = SCENES / f"{name}.txt"
    if os.environ.get("UPDATE_SCENES"):
        path.write_text(steady(app.screen()))
    try:
        until(lambda: steady(app.screen()) == path.read_text(), "the scene")
    except TimeoutError:
        assert steady(app.screen()) == path.read_text()


def shop(project):
    (project / "cart.py").write_text(CART)
    (project / "stock.py").write_text("from cart import total\n")
    subprocess.run(["git", "init", "-qb", "main"], cwd=project, check=True)


def test_the_work_of_a_turn_in_each_detail_and_its_review(start, project):
    shop(project)
    looking = [call("read_file", path=name) for name in ("cart.py", "stock.py", "nope.py")]
    script = Reply([*looking, call("grep", pattern="total")]), Reply([call("edit_file", **FIX)]), runs("echo checked")
    app = start(*script, says("Fixed."), flags=BYPASS, size=SMALL)
    app.send("fix the cart")
    looks_like(app, "turn", "cart.py +1 -1 ·", "(main)", "% context")
    app.idle()
    assert b"\x1b]8;id=" in app.raw and f"{project}/cart.py\x1b\\".encode() in app.raw
    app.send("/diff")
    looks_like(app, "review", "hunk 1 of 1", "revert hunk")
    app.press(ESCAPE)
    app.miss("hunk 1")
    app.press(CTRL_O * 2)
    app.see("Read stock.py  1 line", "Searched for total")
    app.miss("discount / 100")


def test_a_failure_a_denial_and_a_report(start, project):
    shop(project)
    app = start(
        runs("seq 20; false"),
        runs("rm cart.py"),
        says("Stopping."),
        size=SMALL,
        flags=("--allowedTools", "bash(seq *)"),
    )
    app.send("go")
    app.answer("Run command", "n keep that file" + ENTER)
    looks_like(app, "failure", "Done in", "(main)", "% context")
    app.send("/cost")
    looks_like(app, "report", "at list prices")


def test_a_card_leaves_room_for_the_explanation_and_opens_full_screen(start, project):
    shop(project)
    todos = [{"content": f"Step {n}", "status": "pending"} for n in range(5)]
    tasks = [call("bash", command=held("never"), run_in_background=True) for _ in range(2)]
    words = "\n".join(f"Reason {n} for this change." for n in range(1, 9))
    later = [call("write_file", path=name, content="") for name in "abc"]
    writing = Reply([text(words), call("write_file", path="two\nlines.py", content="x = 1\n" * 40), *later])
    app = start(
        Reply([call("todo_write", todos=todos), *tasks]), writing, DONE, size=SMALL, flags=("--allowedTools", "bash")
    )
    app.send("go")
    looks_like(app, "card", ARMED, "Reason 8", "(main)", "% context")
    app.press(PAGE_UP)
    app.see("Reason 1", "[y] once")
    app.press("\x1b[1;5F" + PAGE_DOWN)
    looks_like(app, "full_card", "Esc shrinks it")
    app.press(ESCAPE)
    app.see("Reason 8", "[y] once")
    app.press(SHIFT_TAB)
    app.see("ALL-DONE", "acceptEdits · edits unasked")
    assert (project / "two\nlines.py").exists()


def test_the_status_line_follows_the_branch(start, project):
    shop(project)
    app = start()
    app.see("project (main)")
    app.send("!git switch -qc other")
    app.see("project (other)")


def test_a_card_saves_its_grant_for_the_project(start, project):
    app = start(runs("touch one"), DONE, runs("touch two"), DONE)
    app.send("go")
    app.answer("Run command", F9)
    app.see("ALL-DONE")
    assert "bash(touch *)" in (project / ".tui-agent/config.toml").read_text()
    app = start()
    app.send("again")
    app.see("✓ Ran touch two")


def test_switching_to_accept_edits_settles_no_other_card(start, project):
    app = start(Reply([call("write_file", path=".git/config", content="x")]))
    app.send("go")
    app.see(ARMED)
    app.press(SHIFT_TAB)
    app.see("acceptEdits", ARMED)
    app.answer("Change file", "n" + ENTER)
    assert not (project / ".git").exists()


def test_passing_accept_edits_on_the_way_to_plan_approves_nothing(start, project):
    app = start(Reply([call("write_file", path="new", content="x")]), DONE)
    app.send("go")
    app.see(ARMED)
    app.press(SHIFT_TAB * 2)
    app.see(" plan ·")
    app.answer("Change file", "n" + ENTER)
    app.see("You said no")
    assert not (project / "new").exists()


def test_a_file_is_named_while_it_streams_and_a_remark_leaves_the_spinner(start):
    writing = call("write_file", path="big.py", content="x = 1\n" * 1000)
    app = start(Reply([writing], chunk=100, fault="stall", fault_after=40), size=SMALL)
    app.press("\x03")
    app.see("Nothing is running")
    app.send("go")
    app.see("● Writing big.py", "Writing big.py · ")
    assert "Nothing is running" not in app.screen()
    app.press("\x14")
    app.see("There are no tasks", "Writing big.py · ")


def test_sixteen_colours_use_the_terminals_own_red_and_green(start, project):
    shop(project)
    app = start(Reply([call("edit_file", **FIX)]), DONE, flags=BYPASS, TERM="screen", COLORTERM=None)
    app.send("go")
    app.see("ALL-DONE")
    colours = {row[7].data: {cell.fg for cell in row if cell.data.strip()} for row in app.cells() if row[5].data == "3"}
    assert colours == {"-": {"red"}, "+": {"green"}}
