"""Pastes, images, mentions and keys, as terminals really send them."""

import base64
import re
import shlex

import psutil
from PIL import Image

from tests.support.app import BACKSPACE, CTRL_C, EMPTY, ENTER, ESCAPE, LEFT, TAB, UP, App, pasted
from tests.support.launching import PROGRAM, environment
from tests.support.terminal import Terminal, until
from tests.terminal.steps import BYPASS, DONE, held, runs

LOG = "".join(f"line {n} of a long log\n" for n in range(45_000))


def sent(model, number=1):
    until(lambda: len(model.requests) >= number, "the request")
    return model.requests[number - 1].body["messages"][-1]["content"]


def test_a_long_paste_is_one_chip_and_the_model_gets_all_of_it(start, model, home):
    app = start(DONE, MODEL_ID="claude-opus-5-6")
    app.press("see " + pasted(LOG) + LEFT + "this " + "\x05" + TAB)
    app.see("Too long for the input", "line 0 of a long log")
    app.press(ESCAPE)
    app.miss("Too long")
    app.draft("see this [Pasted #1: 45,000 lines]")
    app.press(BACKSPACE + "!")
    app.draft("see this !")
    app.press("\x1f\x1f" + ENTER)
    assert sent(model)[0]["text"] == f"see this {LOG}"
    app.idle()
    app.press(UP)
    app.draft("see this [Pasted #1: 45,000 lines]")


def test_a_hidden_paste_never_runs_as_a_command(start, model, project):
    app = start(DONE, flags=BYPASS)
    app.press(pasted("!touch ran\n" * 20) + ENTER)
    assert sent(model)[0]["text"].startswith(" !touch ran") and not (project / "ran").exists()


def test_dropped_and_clipboard_images_are_attached_unasked(start, model, home):
    Image.new("RGB", (4, 4), "red").save(dropped := home / "my shot.png")
    Image.new("RGB", (6, 6), "blue").save(home / "copied.png")
    (home / "xclip").write_text(f"#!/bin/sh\ncat {home}/copied.png\n")
    (home / "xclip").chmod(0o755)
    app = start(DONE, DISPLAY=":0", PATH=f"{home}:/usr/bin:/bin")
    app.press("look" + pasted(shlex.quote(str(dropped)) + " ") + "\x16")
    app.draft("look[Image #1: my shot.png] [Image #2: clipboard]")
    app.press(ENTER)
    first, second = (block["source"]["data"] for block in sent(model) if block["type"] == "image")
    assert base64.b64decode(first) == dropped.read_bytes() and first != second


def test_a_deny_rule_holds_for_a_dropped_image(start, model, home):
    Image.new("RGB", (4, 4)).save(home / "private.png")
    app = start(DONE, flags=("--disallowedTools", "read_file(~/private.png)"))
    app.press(pasted(f"file://{home}/private.png") + ENTER)
    app.see("is not attached")
    assert all(block["type"] == "text" for block in sent(model))


def test_a_mention_attaches_or_says_that_it_did_not(start, model, project):
    (project / "my notes.txt").write_text("NOTED")
    (project / "other.txt").write_text("UNSEEN")
    app = start(DONE)
    app.press(pasted("@decorated @other.txt\n" * 20))
    app.press(" ")
    app.send(r"read @my\ notes.txt and @missing.py, please")
    app.see("Attached my notes.txt", "no such file: @missing.py\n")
    app.see("inside a paste: @other.txt")
    assert "NOTED" in str(sent(model)) and "UNSEEN" not in str(sent(model))


def test_extended_keys_act_and_unknown_ones_type_nothing(start, model):
    app = start(runs(held("never")), flags=BYPASS)
    unknown = "\x1b[57441;2u\x1b[97;1:3u\x1b[200;7;9x\x1b[[A\x1b[?1;2$y\x1b[99999999999999999999999999999999999999u"
    app.press(f"a\x1b[13;2ub\x1b[27;2;13~d{unknown}\x1b[1;129Dc\x1b[101;133u\x1b[27;2;69~\x1b[57414u")
    assert sent(model)[0]["text"] == "a\nb\ncdE"
    app.see("Running until")
    app.press("\x1b[1089::99;5u")  # Ctrl-C on a Russian keyboard
    app.see("Cancelled")


def test_readline_keys(start):
    app = start()
    for keys, draft in [
        ("one two/three four\x17\x17", "one"),
        ("\x01\x19", "two/three fourone"),
        ("\x1bb\x1bd\x1b\x7f", "two/"),
        ("\x19\x1by", "two/two/three four"),
        ("\x01\x1bf\x06\x1bu\x0b", "two/TWO"),
        ("\x1f", "two/TWO/three four"),
        ("\x1b_", "two/TWO"),
        ("\x1f", "two/TWO/three four"),
        ("\x05\x1b[1;3D\x1b[3;3~\x1b[1;3DX", "two/TWO/Xthree"),
        ("\x05\x15a👨‍👩‍👧🇯🇵👍🏽" + BACKSPACE * 3 + "\x02b", "ba"),
    ]:
        app.press(keys)
        app.draft(draft)


def test_joiners_and_wide_spaces_from_an_input_method_arrive(start, model):
    app = start(DONE)
    app.press((words := "👩\u200d💻 می\u200cروم 日本\u3000語") + ENTER)
    assert sent(model)[0]["text"] == words


def test_a_question_mark_shows_the_keys_and_can_still_begin_a_message(start):
    app = start(size=(80, 24))
    app.press("?")
    app.see("shift-enter new line", "ctrl-z suspend")
    app.press(ESCAPE)
    app.see(EMPTY)
    app.press("?? why")
    app.draft("?? why")
    app.miss("ctrl-z suspend")


def test_ctrl_z_goes_to_the_shell_and_fg_comes_back(project, model):
    env = {**environment(model.url), "PS1": "SHELL> "}
    with Terminal(["bash", "--norc"], project, env) as shell:
        shell.wait("SHELL>")
        shell.press(f"sh -c '\"$@\"; echo ended' sh {shlex.join(PROGRAM)}\r")
        shell.wait("% context")
        shell.press("a draft\x1a")
        shell.wait("Stopped")
        assert all(process.status() == psutil.STATUS_STOPPED for process in shell.family()[1:3])
        shell.press("clear; fg\r")
        shell.wait("Stopped", gone=True)
        shell.wait("% context")
        shell.press(" goes on")
        App.draft(shell, "a draft goes on")


def test_ctrl_z_with_no_shell_to_go_to_comes_straight_back(start):
    app = start()
    app.press("kept\x1a")
    until(lambda: re.search(rb"\x1b\[\?1049l.*\x1b\[\?1049h", app.raw, re.S), "the screen to come back")
    app.press(CTRL_C)
    app.draft(EMPTY)
