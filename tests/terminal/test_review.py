from tests.support.app import CTRL_C, DOWN, EMPTY, ENTER, ESCAPE, LEFT, RIGHT, TAB, pasted
from tests.support.terminal import until
from tests.terminal.steps import BYPASS, DONE, held, runs

OLD = "".join(f"line {n}\n" for n in range(1, 31))
NEW = OLD.replace("line 3\n", "three\n").replace("line 25\n", "twenty-five\n")


def reviewing(start, project, *later, command="sed -i 's/line 3$/three/; s/line 25/twenty-five/' a.txt; echo n > new"):
    (project / "a.txt").write_text(OLD)
    app = start(runs(command), DONE, *later, flags=BYPASS, size=(80, 24))
    app.send("go")
    app.see("Done in")
    app.send("/diff")
    app.see("Changes of the last turn")
    return app


def test_a_hunk_is_reverted_brought_back_and_the_model_hears_of_it(start, model, project):
    app = reviewing(start, project, DONE)
    app.see("2 files +3 -2", "M a.txt", "A new", "hunk 1 of 2")
    app.press(RIGHT + "r" + ENTER)
    app.see("Reverted the hunk", "2 files +2 -1")
    assert (project / "a.txt").read_text() == OLD.replace("line 3\n", "three\n")
    app.press("u" + ENTER)
    app.see("Brought it back", "2 files +3 -2")
    assert (project / "a.txt").read_text() == NEW
    app.press(TAB + "f" + ENTER)
    app.see("Deleted new.", "1 file +2 -2")
    app.press(ESCAPE)
    app.see("You reverted the change to new")
    app.send("next")
    until(lambda: len(model.requests) == 3, "the request")
    history = model.requests[-1].history()
    assert "reverted the change to new" in history and "reverted the change to a.txt" not in history


def test_a_revert_can_be_redone_after_a_restart(start, project):
    app = reviewing(start, project)
    app.press("r" + ENTER)
    app.see("Reverted the hunk")
    app.process.kill()
    app.process.wait()
    app = start(flags=("--continue",))
    app.see("You reverted the change to a.txt in lines 1-6", "a.txt +2 -2")
    app.send("/redo")
    app.see("Redo", "restore  a.txt")
    app.press("r" + ENTER)
    app.see("Redone")
    assert (project / "a.txt").read_text() == NEW


def test_sentences_become_one_message_and_revert_nothing(start, model, project):
    app = reviewing(start, project, DONE)
    app.press("revert this, mabe" + LEFT * 2 + "y" + TAB + DOWN + ENTER + RIGHT + DOWN + pasted("r") + ENTER)
    app.see("✎ r", "a.txt:26")
    app.press(ESCAPE)
    app.miss("Changes of")
    app.press(ENTER)
    until(lambda: len(model.requests) == 3, "the request")
    assert model.requests[-1].blocks()[-1]["text"].split("\n") == [
        "My comments on the changes:",
        "- a.txt:3 (`three`): revert this, maybe",
        "- a.txt:26 (`line 26`): r",
    ]
    assert (project / "a.txt").read_text() == NEW


def test_a_comment_quotes_no_secret_and_a_turn_allows_no_revert(start, project):
    app = reviewing(start, project, runs(held("end")), command="echo TOKEN=hunter2hunter2 > .env")
    app.press("why?" + ENTER + ESCAPE)
    app.miss("Changes of")
    app.draft("- .env:1: why?")
    app.press(ENTER)
    app.see("Running until")
    app.send("/diff session")
    app.see("Changes of this session")
    app.press("f" + ENTER)
    app.see("A turn is running")
    assert (project / ".env").exists()


def test_comments_follow_a_revert_and_an_undo_takes_the_rest(start, project):
    app = reviewing(start, project, command="sed -i '3d; s/line 25/see @a.txt/' a.txt")
    app.press(RIGHT + "why" + ENTER)
    app.draft("- a.txt:24 (`see …`): why")
    app.press(LEFT + "r" + ENTER)
    app.draft("- a.txt:25 (`see …`): why")
    app.press(CTRL_C * 2)
    app.draft(EMPTY)
    app.send("/undo")
    app.see("Files:", "restore  a.txt")
    app.press("b" + ENTER)
    app.see("Restored the files")
    assert (project / "a.txt").read_text() == OLD
