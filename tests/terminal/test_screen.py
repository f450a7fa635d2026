import base64
import re
import threading

from tests.support.app import (
    BACKSPACE,
    CTRL_C,
    CTRL_F,
    CTRL_J,
    CTRL_O,
    EMPTY,
    ENTER,
    ESCAPE,
    FOCUS_IN,
    FOCUS_OUT,
    PAGE_UP,
    pasted,
)
from tests.support.model import Reply, call, text, thinking
from tests.support.terminal import until
from tests.terminal.steps import BYPASS, DONE, runs, says, write_config

MARKDOWN = "# Title\n\nSome **bold** and `code`.\n\n| a | b |\n|---|--:|\n| one | 2 |\n\n```python\nx = 1\n```\nEND"


def test_markdown_thinking_and_tool_calls_that_open(start):
    steps = Reply([thinking("pondering"), text(MARKDOWN), call("bash", command="echo OUT-$((1+2))")], chunk=7)
    todos = [{"content": "first thing", "status": "completed"}, {"content": "next thing", "status": "in_progress"}]
    app = start(steps, Reply([call("todo_write", todos=todos)]), DONE, flags=BYPASS)
    app.send("go")
    app.see("ALL-DONE", "┊ pondering", "  Title", "Some bold and code.", "one │  2", "│ x = 1", "▸ next thing", "$0.0")
    app.see("│ OUT-3")
    assert "[completed] first thing" not in app.screen()
    app.press(CTRL_O)
    app.see("│ OUT-3", "[completed] first thing")
    app.press(CTRL_O)
    app.miss("OUT-3")
    app.drag("✓")  # a click
    app.see("│ OUT-3")


def test_outside_text_stays_text(start):
    nasty = r"printf '\033]2;TITLE\007\033[2J\377[/b [red 1%%\r9%%\n'; exit 1"
    refusal = Reply(status=400, error=("invalid_request_error", "bad [/oops [bold"))
    app = start(Reply([text("[/x [b]\x1b[2J&#27;[31m"), call("bash", command=nasty)]), refusal, flags=BYPASS)
    app.send("[/unclosed [red]")
    app.see("bad [/oops [bold", "❯ [/unclosed [red]", "[/x [b]")
    app.press(CTRL_O)
    app.see("│ 9%")
    assert b"\x1b]2;TITLE" not in app.raw and b"\x1b[2J" not in app.raw


def test_typing_pastes_and_odd_bytes_arrive_whole(start, model):
    app = start(DONE)
    assert re.findall(rb"\x1b\[>(\d+)u", app.raw) == [b"5"]  # text is left as text, for input methods
    app.press("你好世界再见朋友")
    app.press(b"\xff\xfe\x00\x1b[999;999;999~\x1b]11;junk\x07\x1b[<0;;M")
    app.press(CTRL_J)
    app.wait("你.?好.?世.?界.?再.?见.?朋.?友")
    app.press(CTRL_C)
    app.see(EMPTY)
    app.press("中文 abX" + BACKSPACE + "c" + CTRL_J + pasted("one\rtwo\r\n\x1b[31mthree\n"))
    app.see("│ three")
    app.press("bare\rpaste")
    app.draft("paste")
    assert model.requests == []
    app.press("\x1b[F" + ENTER)
    app.see("ALL-DONE")
    assert model.requests[0].blocks()[0]["text"] == "中文 abc\none\ntwo\nthree\nbare\npaste"


def test_the_view_stays_put_while_scrolled_up(start, model):
    scrolled = threading.Event()
    first = Reply([text("".join(f"row {n}\n\n" for n in range(100))), call("glob", pattern="*")])
    app = start(first, lambda _: scrolled.wait(30) and says("".join(f"more {n}\n\n" for n in range(100))))
    app.send("go")
    app.see("✓ Listed *")
    app.press(PAGE_UP)
    app.see("more below")
    top = app.screen().split("\n")[:20]
    scrolled.set()
    app.idle()
    app.see("new output below")
    app.press(FOCUS_OUT + FOCUS_IN + "x")
    app.draft("x")
    assert app.screen().split("\n")[:20] == top
    app.resize(70, 30)
    app.draft("x")
    assert app.screen().split("\n")[:20] == top
    app.press(CTRL_F + "row 12")
    app.see("row 11", "row 13", "1 of 1")
    app.press(ESCAPE)
    app.miss("Search the transcript")
    app.press(ESCAPE)
    app.see("more 99")


def test_copying_says_only_what_is_known(start, home, project):
    app = start(says("pick these words please"))
    app.send("go")
    app.see("these words")
    app.idle()
    app.drag("these words")
    app.see("Sent to the terminal")
    assert b"\x1b]52;c;" + base64.b64encode(b"these words") in app.raw

    (home / "xclip").write_text(f"#!/bin/sh\ncat > {home}/copied\n")
    (home / "xclip").chmod(0o755)
    app.process.kill()
    app.process.wait()
    app = start(flags=("--continue",), DISPLAY=":0", PATH=f"{home}:/usr/bin:/bin")
    app.send("/copy")
    app.see("Copied.")
    assert (home / "copied").read_text() == "pick these words please"


def test_the_bell_and_title_call_only_an_absent_user(start, home):
    write_config(home, '[ui]\nnotify = "desktop"\n')
    app = start(says("SEEN"), runs("touch x"))
    app.send("go")
    app.see("SEEN")
    app.idle()
    assert b"777;notify" not in app.raw
    app.press(FOCUS_OUT)
    app.send("again")
    until(lambda: b"777;notify;tui-agent;Run command: waiting for you\x07" in app.raw, "the notification")
    until(lambda: b"\x1b]2;Run command: waiting for you" in app.raw, "the title")


def test_colours_follow_the_terminal_unless_there_are_to_be_none(start):
    app = start(COLORTERM="truecolor")
    dark_accent, light_accent = b"38;2;122;169;247", b"38;2;31;95;196"
    assert dark_accent in app.raw and light_accent not in app.raw
    app.press("\x1b]11;rgb:ffff/ffff/ffff\x1b\\")
    until(lambda: light_accent in app.raw, "the light theme")

    app = start(says(MARKDOWN), NO_COLOR="1", COLORTERM="truecolor")
    app.send("go")
    app.see("END")
    assert b"38;2;" not in app.raw and b"38;5;" not in app.raw
