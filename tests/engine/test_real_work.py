"""Whole pieces of ordinary work: how many cards they take, and that they work in the sandbox."""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model import call
from tests.support.sessions import does, says
from tui_agent.confinement import scratch
from tui_agent.engine import events as ev
from tui_agent.protocol.values import Answer
from tui_agent.settings.values import Flags

needs_sandbox = pytest.mark.skipif(not (shutil.which("bwrap") or os.environ.get("CI")), reason="needs bubblewrap")
SANDBOX = Flags(sandbox=True)
PYTHON = shlex.quote(os.path.realpath(sys.executable))
SERVER = call("bash", command=f"{PYTHON} -m http.server 8123 --bind 127.0.0.1", run_in_background=True)
FETCH = f"{PYTHON} -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:8123/calc.py\").read())'"


def bash(command, **more):
    return call("bash", command=command, **more)


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repository(project, home):
    (home / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "pytest.py").write_text("#!/usr/bin/env python3\nimport calc\nassert calc.add(1, 2) == 3\n")
    (project / ".gitignore").write_text(".venv\n__pycache__\n")
    shell("chmod +x pytest.py && git init -q && git add . && git commit -qm Begin", project)
    return project


async def work(rig, app, *calls, choice="always"):
    """Returns the results and the cards."""
    loop, earlier = asyncio.get_running_loop(), len(app.of(ev.ToolFinished))

    def answer(event):
        if isinstance(event, ev.CardOpened):
            loop.call_soon(app.session.approvals.answer, Answer(event.card.id, choice))

    unsubscribe = app.session.subscribe(answer)
    rig.script(*map(does, calls), says("Done."))
    await app.complete()
    unsubscribe()
    return app.of(ev.ToolFinished)[earlier:], [opened.card for opened in app.of(ev.CardOpened)]


@pytest.mark.parametrize(("flags", "most"), [(Flags(), 4), pytest.param(SANDBOX, 1, marks=needs_sandbox)])
async def test_a_bug_fix_takes_few_cards(rig, repository, flags, most):
    results, cards = await work(
        rig,
        rig.open(flags),
        bash("git log --oneline | head; ls -a"),
        call("grep", pattern="def add"),
        bash(f"{PYTHON} -m venv --without-pip .venv && cp pytest.py .venv/bin/pytest"),
        bash("source .venv/bin/activate && python -m pytest -q 2>&1 | tail -5"),
        call("read_file", path="calc.py"),
        call("edit_file", path="calc.py", old_text="a - b", new_text="b + a  # fixed"),
        call("write_file", path="NEWS", content="Fixed add.\n"),
        bash(". .venv/bin/activate && NODE_ENV=test python3 -m pytest"),
        bash(".venv/bin/python -m pytest -x"),
        bash("git diff"),
        bash("git add -A && git commit -m 'Fix add'"),
    )
    assert len(cards) == most and {result.outcome for result in results} == {"ok"}
    assert "AssertionError" in results[3].text and "Fix add" in shell("git log -1", repository)


async def test_what_accept_edits_lets_a_command_do_is_undone(rig, repository):
    (repository / ".gitignore").write_text("*.local\n")
    (repository / "lib").mkdir()
    (repository / "lib/mine.local").write_text("mine\n")
    before = shell("find . -name .git -prune -o -print | sort; cat calc.py lib/*", repository)
    commands = [
        "sed -i.bak s/mine/x/ lib/mine.local",
        "mv lib src",
        "mkdir -p a/b && touch a/b/c",
        "cp pytest.py calc.py",
    ]
    app = rig.open(Flags(permission_mode="acceptEdits"))
    results, cards = await work(rig, app, *map(bash, commands))
    assert not cards and {result.outcome for result in results} == {"ok"}
    undo, turn = app.session.undo, app.state.conversation.turns[-1].id
    await undo.rewind(turn, await undo.plan(turn), True, overwrite=False)
    assert shell("find . -name .git -prune -o -print | sort; cat calc.py lib/*", repository) == before


async def test_in_plan_mode_each_run_asks_and_nobody_means_no(rig, repository):
    flags = Flags(permission_mode="plan", allowed_tools=("bash",))
    results, cards = await work(rig, rig.open(flags), bash("./pytest.py"), bash("./pytest.py"))
    assert len(cards) == 2 and not cards[0].offers_sandbox and "AssertionError" in results[1].text
    (denied,), _ = await work(rig, rig.open(flags, attended=False), bash("./pytest.py"))
    assert denied.outcome == "denied" and not denied.needs_rule


@needs_sandbox
async def test_the_sandbox_chosen_on_a_card_holds_for_that_command_and_the_next(rig, repository, home):
    (repository / ".env").write_text("hush\n")
    (repository / ".gitignore").write_text(".env\n")
    probe = f'touch ~/out; {PYTHON} -c \'print(open(".e" + "nv").read())\''
    results, cards = await work(rig, app := rig.open(), bash(probe), bash("touch in"), choice="sandbox")
    assert len(cards) == 1 and app.state.sandbox and "Sandbox: on" in rig.last.history()
    assert "hush" not in results[0].text and not (home / "out").exists() and (repository / "in").exists()


@needs_sandbox
async def test_no_card_offers_the_sandbox_while_it_would_cut_a_running_server_off(rig, repository):
    _, cards = await work(rig, rig.open(), SERVER, bash("touch in"))
    assert [card.offers_sandbox for card in cards] == [True, False]


@needs_sandbox
async def test_a_dev_server_is_reached_from_the_next_command_and_after_a_resume_but_from_no_other_session(
    rig, repository
):
    app = rig.open(SANDBOX)
    (*_, fetched), _ = await work(
        rig, app, SERVER, call("task_output", task_id="bg_0001", until="Serving"), bash(FETCH)
    )
    (again,), _ = await work(rig, await rig.resume(app, keep_tasks=True), bash(FETCH))
    (other,), _ = await work(rig, rig.open(SANDBOX), bash(f"{FETCH} 2>&1 | tail -1"))
    assert "def add" in fetched.text and "def add" in again.text
    assert other.outcome == "ok" and "refused" in other.text and "The sandbox may have blocked" in other.text


@needs_sandbox
async def test_commands_and_file_tools_share_a_private_tmp_and_the_logs(rig, repository):
    name = f"/tmp/shared-{os.urandom(6).hex()}"
    results, cards = await work(
        rig,
        rig.open(SANDBOX),
        call("write_file", path=f"{name}/a", content="one\n"),
        bash("cat a; echo two > b", cwd=name),
        call("grep", pattern="two", path=name),
        bash("seq 100000"),
    )
    assert not cards and not Path(name).exists()
    kept = Path(rig.drivers[-1].notices().partition("You find it in ")[2], name.removeprefix("/tmp/"), "a")
    assert results[1].text.startswith("one") and results[2].text == f"{name}/b:1:two"
    log = results[3].text.partition("The log is in ")[2].partition("]")[0]
    (read,), _ = await work(rig, rig.drivers[-1], bash(f"sed -n 50000p {log}; echo x >> {log}"))
    assert read.text.startswith("50000\n") and "Read-only" in read.text
    scratch._remove_unless_held(kept.parents[2], os.open(kept.parents[3], os.O_RDONLY))
    assert kept.read_text() == "one\n"


@needs_sandbox
async def test_caches_are_writable_and_private_and_what_else_is_there_stays_readable(rig, repository, home):
    for name in (".npm/old", ".cache/pip/old", ".cache/browsers/old", ".cache/huggingface/token"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("kept")
    before = sorted(home.glob(".[cn]*/**/*"))
    writes = "mkdir -p ~/.cache/{pip,new} && touch ~/.npm/a ~/.cache/{pip,new}/a"
    reads = (
        'ls ~/.npm ~/.cache/{pip,new,browsers}; touch ~/.cache/browsers/a; d=huggingface; sh -c "cat ~/.cache/$d/t*"'
    )
    (wrote, read), _ = await work(rig, rig.open(SANDBOX), bash(writes), bash(reads), choice="once")
    assert wrote.outcome == "ok" and sorted(home.glob(".[cn]*/**/*")) == before
    assert (read.text.count("\na\n"), read.text.count("\nold\n")) == (3, 1) and "Read-only" in read.text
    assert "kept" not in read.text
