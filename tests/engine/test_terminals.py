"""The model drives real programs in a terminal, and what it types is held to the rules."""

import asyncio
import json
import re

import psutil
import pytest

from tests.engine.test_real_work import PYTHON, SANDBOX, bash, needs_sandbox, repository, shell, work
from tests.support.model import call
from tests.support.sessions import BYPASS, hook
from tests.support.waiting import eventually
from tests.tasks.harness import alive, linux_only
from tui_agent.host.task_terminals import TaskTerminals
from tui_agent.protocol.requests import TypeInTerminal
from tui_agent.settings.values import Flags

__all__ = ["repository"]
pytestmark = linux_only
SHELL = bash("bash --norc", tty=True)


def typing(text="", *keys, task_id="bg_0001", **more):
    return call("task_input", task_id=task_id, text=text, keys=list(keys), **more)


async def texts(rig, app, *calls):
    return [result.text for result in (await work(rig, app, *calls))[0]]


async def test_the_repl_answers_each_line_once_it_is_done_with_it(rig):
    started, slow, matched, interrupted, ended = await texts(
        rig,
        rig.open(BYPASS),
        bash(f"{PYTHON} -q", tty=True),
        typing("import time; time.sleep(0.5); print('é', 6 * 7)\n"),
        typing("time.sleep(0.3); print('READY'); time.sleep(60)\n", until="READY"),
        typing("", "Ctrl-C"),
        typing("raise SystemExit\n"),
    )
    assert started == "[Background task bg_0001 started]\n[Task bg_0001: running; waiting for input]\n>>> "
    assert "waiting for input" in slow and slow.endswith("\né 42\n>>> ")
    assert "`until` matched" in matched and matched.endswith("\nREADY") and "42" not in matched
    assert "KeyboardInterrupt" in interrupted and "completed (exit code 0)" in ended


async def test_pdb_with_one_card_for_the_task(rig, repository):
    steps = [typing(f"{line}\n") for line in ("b calc.add", "c", "p a - b")]
    other = [bash("cat", tty=True), typing("x\n", task_id="bg_0002")]
    results, cards = await work(
        rig, rig.open(), bash(f"{PYTHON} -m pdb pytest.py", tty=True), typing("n\n"), *steps, *other
    )
    assert results[4].text.endswith("\n-1\n(Pdb) ")
    assert [(card.title[:17], card.body) for card in cards[1:]] == [
        ("Type into bg_0001", "n ⏎"),
        ("Type into bg_0002", "x ⏎"),
    ]
    assert cards[1].grants == ("task_input(bg_0001)",) and not cards[1].offers_saving


@pytest.mark.parametrize(
    ("editor", "edit", "save"),
    [("vi", ("jcwfixup", "Escape"), (":wq", "Enter")), ("nano", ("", "Down", *["Delete"] * 4, "f"), ("", "^S", "^X"))],
)
async def test_an_interactive_rebase_with_a_real_editor(rig, repository, editor, edit, save):
    shell("for n in 1 2; do echo $n > f$n; git add .; git commit -qm Step$n; done", repository)
    opened, edited, saved = await texts(
        rig, rig.open(BYPASS), bash(f"EDITOR={editor} git rebase -i HEAD~2", tty=True), typing(*edit), typing(*save)
    )
    assert "[The screen; the cursor is in row" in opened and re.search(r"\npick \w+ (# )?Step2", opened)
    assert re.search(r"\nf(ixup)? \w+ (# )?Step2", edited) and "Successfully rebased" in saved
    assert shell("git log --format=%s", repository) == "Step1\nBegin\n"


async def test_a_password_is_the_users_and_is_in_no_file_even_if_the_program_prints_it(rig, home):
    app = rig.open(BYPASS)
    asked, refused = await texts(rig, app, bash("read -sp 'Word? ' w; echo \"got $w.\"", tty=True), typing("guess\n"))
    assert "waiting for a password" in asked and "Nothing was typed" in refused
    waiting = asyncio.ensure_future(texts(rig, app, typing(wait=60)))
    terminals = TaskTerminals(lambda frame: None)
    terminals.show(app.session.tasks.info("bg_0001"), 80, 24)
    for kind, text in (("text", "hunter2x"), ("key", "backspace"), ("key", "enter")):
        terminals.type(TypeInTerminal("bg_0001", kind, text))
    assert "got [hidden]." in (await waiting)[0]
    assert not [path for path in home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


async def test_with_nobody_there_the_model_may_answer_a_password_prompt(rig):
    app = rig.open(BYPASS, attended=False)
    _, answered = await texts(rig, app, bash("read -sp Password: w; echo ${#w}", tty=True), typing("four\n"))
    assert answered.endswith("4")


async def test_the_models_input_waits_for_the_user_and_never_joins_their_line(rig, project):
    app = rig.open(BYPASS)
    await texts(rig, app, bash("cat > heard", tty=True))
    terminals, entry = TaskTerminals(lambda frame: None), app.session.tasks.entry("bg_0001")
    for users_text, expected in (("user\n", "waiting for input"), ("half", "The user has typed there meanwhile")):
        terminals.show(entry.describe(), 80, 24)
        await eventually(lambda: entry.command.terminal.held)
        waiting = asyncio.ensure_future(texts(rig, app, typing("model\n")))
        await eventually(lambda: app.state.conversation.started_calls)
        terminals.type(TypeInTerminal("bg_0001", "text", users_text))
        terminals.leave("bg_0001")
        assert expected in (await waiting)[0]
    assert (project / "heard").read_text() == "user\nmodel\n"


async def test_deny_rules_hold_for_a_line_however_it_is_typed(rig, project):
    flags = Flags(permission_mode="bypassPermissions", disallowed_tools=("bash(touch *)",))
    attempts = [
        typing("echo a && touch x\n"),
        typing("touxx", "Backspace", "Backspace", *"ch x", "Enter"),
        typing("touc\t x\n"),
        typing("", "Up", "Enter"),
        typing("tou\\\n"),
        typing("ch x\n"),
    ]
    results, _ = await work(rig, rig.open(flags), SHELL, *attempts, typing("", "Ctrl-C"), typing("echo $((6*7))\n"))
    assert [result.outcome for result in results[1:]] == [*["denied"] * 4, "ok", "denied", "ok", "ok"]
    assert "\n42\n" in results[-1].text and not (project / "x").exists()


async def test_hooks_see_the_input_and_those_for_commands_see_a_shells_lines(rig, project):
    rig.configure(
        hook("PreToolUse", "cat >> seen", "task_input") + hook("PreToolUse", "! grep -q x.txt || exit 2", "Bash")
    )
    results, _ = await work(rig, rig.open(BYPASS), SHELL, typing("touch x.txt\n"))
    assert results[1].outcome == "denied" and not (project / "x.txt").exists()
    assert json.loads((project / "seen").read_text())["tool_input"]["text"] == "touch x.txt\n"


async def test_a_line_that_the_terminal_would_cut_and_a_key_that_is_none_are_refused(rig):
    calls = typing("x" * 5000 + "\n"), typing("", "hello"), bash("true", run_in_background=True)
    _, long, key, _, piped = await texts(
        rig, rig.open(BYPASS), bash("cat", tty=True), *calls, typing("a", task_id="bg_0002")
    )
    assert "would cut a line" in long and "is no key" in key and "has no terminal" in piped


@pytest.mark.parametrize("flags", [BYPASS, pytest.param(SANDBOX, marks=needs_sandbox)])
async def test_a_shell_survives_ctrl_c_and_its_jobs_die_with_it(rig, project, home, flags):
    app, job = rig.open(flags), "(trap '' HUP; exec sleep 7654) &\n"
    steps = typing(job), typing("touch ~/out; echo GO; sleep 60\n", until="GO"), typing("", "Ctrl-C")
    results, cards = await work(rig, app, SHELL, *steps, typing("echo $((6*7))\n"))
    assert not cards and "\n42\n" in results[-1].text and (home / "out").exists() != flags.sandbox
    sleeping = [each for each in psutil.Process().children(recursive=True) if "7654" in each.cmdline()]
    await app.session.tasks.stop("bg_0001")
    assert sleeping and not any(map(alive, sleeping))


@pytest.mark.parametrize(
    ("command", "hinted"),
    [
        (f"{PYTHON} -c 'input(\"Name: \")'", True),
        ("python3", True),
        ("touch a; rm -i a", True),
        ("git init -q; echo > a; git add -N a; git add -p", True),
        ("read -p 'Go on? ' answer", True),
        ("printf 'Overwrite? [y/N] '; read a; [ \"$a\" = y ]", True),
        (f"echo 1 > a.py; {PYTHON} -m pdb a.py", True),
        ("echo 'print(1)' | python3", False),
        ("echo 'Why? '; echo '(y/n) is in the docs'", False),
    ],
)
async def test_a_command_that_ends_for_lack_of_input_gets_a_hint(rig, command, hinted):
    assert ("`tty: true`" in (await texts(rig, rig.open(BYPASS), bash(command)))[0]) == hinted


async def test_a_key_that_a_pager_took_is_no_part_of_the_next_line(rig, project):
    flags = Flags(permission_mode="bypassPermissions", disallowed_tools=("bash(touch *)",))
    steps = typing("read -n1 -p More\n"), typing("q"), typing("tou"), typing("ch x\n")
    results, _ = await work(rig, rig.open(flags), SHELL, *steps)
    assert [result.outcome for result in results[-2:]] == ["ok", "denied"]


async def test_a_password_that_is_typed_between_two_prompts_is_masked_too(rig, project, home):
    script = (
        "read -sp Password: a; echo Wait; until [ -e go ]; do sleep 0.01; done; read -sp Again: b; read -sp More: c"
    )
    await texts(rig, app := rig.open(BYPASS), bash(script, tty=True))
    frames = []
    terminals = TaskTerminals(frames.append)
    terminals.show(app.session.tasks.info("bg_0001"), 80, 24)
    for text, shown in (("wrong\n", "Wait"), ("Corr3ct\n", "Corr3ct")):
        terminals.type(TypeInTerminal("bg_0001", "text", text))
        await eventually(lambda shown=shown: frames and shown in "".join(frames[-1].rows))
    (project / "go").touch()
    await eventually(lambda: "More:" in app.session.tasks.tail("bg_0001", 999))
    assert not [path for path in home.rglob("*") if path.is_file() and b"Corr3ct" in path.read_bytes()]


@pytest.mark.parametrize(
    ("prompt", "state"),
    [
        *((prompt, "input") for prompt in ("Token name: ", "Save the password? [y/N]: ", "Name of the secret: ")),
        *((prompt, "a password") for prompt in ("Password for a@b: ", "? Your password [input is masked] ")),
    ],
)
async def test_a_question_is_told_from_a_password_prompt(rig, prompt, state):
    assert f"waiting for {state}]" in (await texts(rig, rig.open(BYPASS), bash(f"read -p '{prompt}'", tty=True)))[0]


async def test_what_a_program_wipes_or_redraws_still_reaches_the_model(rig):
    script = r"printf 'ERROR\n\e[1;1H\e[0Ja\nb\n'; read; printf '\e[3A> a\n\n\n'; read"
    first, menu = await texts(rig, rig.open(BYPASS), bash(script, tty=True), typing("", "Enter"))
    assert first.endswith("ERROR\na\nb") and menu.endswith("]\n> a\nb")


async def test_ctrl_c_gets_past_input_that_nothing_reads(rig):
    flood = typing("echo GO; sleep 100\n", until="GO"), typing("# more\n" * 3000, wait=0)
    *_, stopped = await texts(rig, rig.open(BYPASS), SHELL, *flood, typing("", "Ctrl-C"))
    assert "waiting for input" in stopped


async def test_indented_lines_keep_their_indentation(rig, project):
    heredoc = typing("cat > Makefile <<E\nall:\n\techo\nE\n")
    await texts(rig, rig.open(BYPASS), SHELL, heredoc)
    assert (project / "Makefile").read_text() == "all:\n\techo\n"


@needs_sandbox
async def test_in_the_sandbox_a_program_owns_its_terminal_and_outlasts_ctrl_z(rig):
    script = "import os; print(os.tcgetpgrp(0) == os.getpgrp() > 0); input(); print(input() * 2)"
    steps = typing("a\n", "Ctrl-Z", wait=0), typing("b\n", until="bb")
    started, *_, ended = await texts(rig, rig.open(SANDBOX), bash(f"{PYTHON} -c '{script}'", tty=True), *steps)
    assert started.endswith("]\nTrue") and "bb" in ended


async def test_a_late_question_wakes_the_model_and_the_users_ctrl_c_does_not(rig, project):
    app = rig.open(BYPASS)
    script = "read; until [ -e go ]; do sleep 0.01; done; read -p 'Go on? '"
    await texts(rig, app, bash(script, tty=True), typing("\n", wait=0))
    (project / "go").touch()
    await eventually(lambda: "waits for input" in app.notices())
    await app.ended()
    assert "Go on?" in rig.last.blocks()[-1]["text"]
    terminals = TaskTerminals(lambda frame: None)
    terminals.show(app.session.tasks.info("bg_0001"), 80, 24)
    terminals.type(TypeInTerminal("bg_0001", "key", "ctrl+c"))
    await app.task_ended("bg_0001")
    assert app.session.tasks.info("bg_0001").reason == "by the user" and not app.session.busy
