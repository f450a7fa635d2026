"""A pause never decides anything, and a sentence never acts."""

import threading
import time

import pytest

from tests.support.app import ARMED, CTRL_P, CTRL_T, CTRL_U, EMPTY, ENTER, ESCAPE, F6, F8, SHIFT_TAB, pasted
from tests.support.model import Reply, call
from tests.support.terminal import alive, until
from tests.terminal.steps import BYPASS, DONE, held, pid_in, runs, says, write_config

pytestmark = pytest.mark.slow


def hesitate():
    time.sleep(0.6)  # the pause is the input here


def test_a_hesitation_after_a_letter_answers_nothing(start, model, project):
    app = start(runs("make clean"), DONE)
    app.send("go")
    app.see(ARMED)
    app.press("a")
    app.see("Enter allows it, and from now on unasked.")
    assert [cell.data for row in app.cells()[:-4] for cell in row if cell.reverse] == list("[a] always")
    hesitate()
    app.press("ctually, wait")
    app.see("Enter sends a message")
    app.press(ENTER)
    app.see("queued actually, wait", "[y] once")
    app.press("n")
    app.see("Enter says no.")
    hesitate()
    app.press(" keep the build" + ENTER)
    app.see("ALL-DONE")
    assert "keep the build" in model.requests[1].last_result()


@pytest.mark.parametrize("how", ["key", "rebound key", "click"])
def test_a_card_over_a_half_written_draft_is_answered_and_the_draft_stays(start, project, home, how):
    if how == "rebound key":
        write_config(home, '[keys]\nonce = "ctrl+l"\n')
    typing = threading.Event()
    app = start(lambda _: typing.wait(30) and runs("touch one"), runs("touch two"), DONE, size=(80, 24))
    app.send("go")
    app.press("half a thought")
    app.draft("half a thought")
    typing.set()
    app.see("│ touch one", "ctrl-l y" if how == "rebound key" else "f6 y")
    app.click("[y]") if how == "click" else app.press(F6 if how == "key" else "\x0c")
    app.see("│ touch two")
    app.click("[n]") if how == "click" else app.press(F8)
    app.see("ALL-DONE")
    app.draft("half a thought")
    assert [path.name for path in project.iterdir()] == ["one"]


def test_a_held_key_answers_one_card(start, project):
    app = start(runs("touch one"), runs("touch two"), DONE)
    app.send("go")
    app.see(ARMED)
    while "│ touch two" not in app.screen():
        app.press(F6)
        time.sleep(0.03)  # the rate at which a keyboard repeats
    app.press(F6 + "x")
    app.draft("x")
    app.see("│ touch two", "held down")
    assert [path.name for path in project.iterdir()] == ["one"]


def test_a_question_over_a_draft_takes_a_click_or_a_key(start, model):
    typing, asks = threading.Event(), Reply([call("ask_user", question="Which?", choices=["SQLite", "Postgres"])])
    app = start(lambda _: typing.wait(30) and asks, Reply([call("ask_user", question="Sure?", choices=["Yes"])]), DONE)
    app.send("go")
    app.press("half")
    app.draft("half")
    typing.set()
    app.see("[2] Postgres")
    app.click("[2] Postgres")
    app.see("[1] Yes")
    app.press("\x1b1")
    app.see("ALL-DONE")
    app.draft("half")
    assert [request.last_result().rpartition(": ")[2] for request in model.requests[1:]] == ["Postgres", "Yes"]


def test_a_sentence_amends_a_plan_and_a_path_answers_a_question(start, model):
    plan, question = call("propose_plan", plan="Rewrite it"), call("ask_user", question="Where?")
    app = start(Reply([plan]), Reply([question]), DONE)
    app.press(SHIFT_TAB * 2)
    app.send("plan it")
    app.see(ARMED)
    app.press("actually keep the API")
    app.see("Enter has the plan amended.")
    app.press(ENTER)
    app.answer("│ Where?", "/srv/data" + ENTER)
    app.see("ALL-DONE", " plan ·")
    assert "actually keep the API" in model.requests[1].last_result() and "/srv/data" in model.requests[2].last_result()


@pytest.fixture
def changed(start, project):
    app = start(runs("touch made"), says("CHANGED"), DONE, flags=BYPASS)
    app.send("go")
    app.see("CHANGED")
    app.idle()
    return app


@pytest.mark.parametrize("pace", ["burst", "hesitant", "pasted", "ahead of the preview"])
def test_a_sentence_in_the_undo_preview_restores_nothing_and_is_kept(changed, model, project, pace):
    app = changed
    app.send("/undo")
    if pace != "ahead of the preview":
        app.see("delete   made", "The view above has the keyboard")
    if pace == "pasted":
        app.press(pasted("first tell me why"))
    else:
        app.press("f")
        hesitate() if pace == "hesitant" else None
        app.press("irst tell me why")
    app.see("delete   made", "first tell me why", "keep these words")
    app.press(ENTER)
    app.draft("first tell me why")
    assert (project / "made").exists() and len(model.requests) == 2


def test_a_letter_and_enter_act_in_the_undo_preview(changed, project):
    changed.send("/undo")
    changed.see("enter restore both")
    changed.press("f")
    changed.see("enter files only")
    changed.press(ENTER)
    changed.see("Restored the files.")
    assert not (project / "made").exists()


def test_a_sentence_stops_no_task_in_a_panel_or_on_the_way_out(start, project):
    app = start(runs(f"echo $$ > pid; {held('never')}", run_in_background=True), DONE, flags=BYPASS)
    app.send("go")
    app.see("ALL-DONE")
    app.press(CTRL_T + "s")
    app.see("enter stop bg_0001", "The panels have the keyboard")
    hesitate()
    app.press("how me")
    app.draft("show me")
    app.press(CTRL_U)
    app.send("/quit")
    app.see("still running")
    app.press("sorry, keep going" + ENTER)
    app.draft("sorry, keep going")
    assert alive(pid_in(project / "pid"))


@pytest.mark.parametrize("name", ["new", "exit", "export", "model", "undo", "resume", "sandbox", "every"])
def test_a_command_with_words_that_it_cannot_take_does_nothing(changed, model, project, name):
    app, line = changed, f"/{name} returns a 500, please look"
    app.send(line)
    app.see("To send it as a message")
    app.draft(line)
    app.press("\x1b[H " + ENTER)
    app.see("CHANGED", "ALL-DONE")
    first, *_, last = model.requests
    assert line in last.history() and last.body["model"] == first.body["model"]
    assert [path.name for path in project.iterdir()] == ["made"]


def test_undoing_a_tall_paste(start):
    app = start()
    app.press("kept" + pasted("line\n" * 200 + "END") + "\t")
    app.draft("END")
    app.press("\x1f")
    app.draft("kept[Pasted #1: 201 lines]")
    app.press("\x1f")
    app.draft("kept")


def test_the_palette_runs_no_sentence_and_takes_a_burst_of_enters(start):
    app = start()
    app.press(CTRL_P + "start a new one" + ENTER)
    app.draft("start a new one")
    app.press(CTRL_U + CTRL_P + ENTER + ENTER)
    app.see("── Help")
    app.press(ESCAPE)
    app.see(EMPTY)


@pytest.mark.parametrize(("first", "rest"), [("\x1b", "\r"), ("\x1b", "[C"), ("\x1b[", "1;5C"), ("\x1b[<35;4", ";4M")])
def test_a_split_key_neither_cancels_nor_sends(start, model, project, first, rest):
    app = start(runs(f"touch begun; {held('go')}"), DONE, flags=BYPASS)
    app.send("go")
    until((project / "begun").exists, "the command")
    app.press("draft" + first)
    time.sleep(0.08)  # the delay is the input here
    app.press(rest + "END")
    app.draft("END" if rest == "\r" else "draftEND")
    (project / "go").touch()
    app.see("ALL-DONE")
    assert "draft" not in model.requests[-1].history()
