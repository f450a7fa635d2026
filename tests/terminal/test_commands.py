import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.app import CTRL_C, CTRL_G, CTRL_P, CTRL_R, EMPTY, ENTER, ESCAPE, TAB, UP
from tests.support.model import Reply, call
from tests.terminal.steps import BYPASS, DONE, runs, says, write_config

SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("shout")
@server.tool()
def shout(words: str) -> str:
    return words.upper()
server.run()
"""


def test_diff_undo_and_redo(start, model, project):
    (project / "a.txt").write_text("old\n")
    app = start(runs("echo new > a.txt; echo made > b.txt"), says("CHANGED"), DONE, flags=BYPASS)
    app.send("change things")
    app.see("CHANGED")
    app.idle()
    app.send("/diff")
    app.see("- old", "+ new", "+ made")
    app.press(ESCAPE)
    app.miss("Changes of")

    (project / "b.txt").write_text("mine\n")
    app.send("/undo")
    app.see("restore  a.txt", "Left alone unless you overwrite them", "delete   b.txt")
    app.press(ENTER)
    app.see("[k] keep them")
    app.press("k" + ENTER)
    app.see("Left as they are: b.txt")
    app.draft("change things")
    assert "CHANGED" not in app.screen()
    assert [(project / name).read_text() for name in ("a.txt", "b.txt")] == ["old\n", "mine\n"]

    app.press(CTRL_C)
    app.send("/redo")
    app.see("enter redo")
    app.press(ENTER)
    app.see("CHANGED", "Redone")
    assert (project / "a.txt").read_text() == "new\n"

    app.send("/rewind")
    app.see("Rewind to before")
    app.press(ENTER)
    app.see("[c] conversation only")
    app.press("c" + ENTER)
    app.draft("change things")
    app.press(ENTER)
    app.see("ALL-DONE")
    assert len(model.requests[-1].body["messages"]) == 1 and (project / "a.txt").read_text() == "new\n"


def test_model_effort_reports_and_compaction(start, model):
    app = start(says("FIRST"), DONE)
    app.send("/effort high")
    app.see("takes no effort")
    app.send("/model")
    app.see("type a name")
    app.press("claude-opus-5-6" + ENTER)
    app.see("The model is now")
    app.send("/effort high")
    app.send("hello")
    app.see("FIRST", "· high ·")
    assert (model.requests[0].body["model"], model.requests[0].body["output_config"]) == (
        "claude-opus-5-6",
        {"effort": "high"},
    )
    app.send("/cost")
    app.see("Cache hits", "$0.0042")
    app.send("/context")
    app.see("of 1,000,000 tokens", "Tool definitions")
    app.send("/compact the greeting")
    app.see("Compacted about", "Summary.")
    app.send("/model local-thing")
    app.send("again")
    app.see("ALL-DONE")
    app.send("/cost")
    app.see("Not every price is known")
    app.send("/hlep")
    app.see("Did you mean /help?")
    app.draft("/hlep")


def test_completion_mentions_and_own_commands(start, model, project):
    (project / "src").mkdir()
    (project / "src/payment gateway.py").write_text("SECRET_SAUCE = 1\n")
    app = start(DONE)
    app.send("!echo MINE-$((20+3))")
    app.see("│ MINE-23")
    assert model.requests == []
    app.press("explain @pmgw")
    app.see('❯ @"src/payment gateway.py"')
    app.press(TAB + ENTER)
    app.see("ALL-DONE")
    assert "SECRET_SAUCE" in model.requests[0].history() and "MINE-23" in model.requests[0].history()
    app.press("/hel")
    app.see("❯ /help")
    app.press(ENTER)
    app.see("── Help", "ctrl-c")


def test_history_editor_palette_and_rebound_keys(start, home):
    write_config(home, '[keys]\nmode = "ctrl+l"\nfly = "f2"\n')
    app = start(says("ONE"), says("TWO"), EDITOR="sed -i s/apples/EDITED/")
    app.see("no action 'fly'")
    app.send("about apples")
    app.see("ONE")
    app.send("about pears")
    app.see("TWO")
    app.idle()
    app.press(UP + UP)
    app.draft("about apples")
    app.press(CTRL_C + CTRL_R)
    app.see("Earlier input")
    app.press("appl" + ENTER)
    app.draft("about apples")
    app.press(CTRL_G)
    app.draft("about EDITED")
    app.press("\x0c")
    app.see(" acceptEdits ·")
    app.press(CTRL_P)
    app.see("/clear")
    app.press("/cost")
    app.miss("/clear")
    app.see("Show tokens")
    app.press(ENTER)
    app.see("Cache hits")


def test_a_repository_set_up_for_claude_code_works_as_it_is(start, model, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    files = {
        "CLAUDE.md": "Always use TABS-HERE.",
        ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: Cut a release\n---\nBump THE-VERSION.",
        ".claude/commands/review.md": "---\nargument-hint: [path]\n---\nReview $ARGUMENTS harshly.",
        ".mcp.json": json.dumps({"mcpServers": {"loud": {"command": sys.executable, "args": ["-c", SERVER]}}}),
    }
    for name, content in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(content)
    calls = Reply([{**call("skill"), "input": {"name": "release"}}, call("mcp__loud__shout", words="hey")])
    app = start(calls, DONE, ready="[y] trust it")
    app.press("y" + ENTER)
    app.see(EMPTY)
    app.press("/rev")
    app.see("[path] Review")
    app.send("iew a.py")
    app.answer("Use mcp__loud__shout", "y" + ENTER)
    app.see("ALL-DONE")
    system, history = json.dumps(model.requests[0].body["system"]), model.requests[1].history()
    assert "TABS-HERE" in system and "Cut a release" in system
    assert "Review a.py harshly." in history and "THE-VERSION" in history and "HEY" in history
    app.send("/mcp")
    app.see("connected", "shout")


@pytest.mark.skipif(not (shutil.which("bwrap") or os.environ.get("CI")), reason="needs bubblewrap")
def test_the_sandbox_confines_unasked_and_leaving_it_asks(start, model, home):
    escape = f"touch {home}/outside"
    app = start(runs(escape), runs(escape, outside_sandbox=True), DONE)
    app.send("/sandbox")
    app.see("· sandbox ·")
    app.send("go")
    app.see("[y] once")
    assert not (home / "outside").exists() and "[a]" not in app.screen()
    app.answer("[y] once", "y" + ENTER)
    app.see("ALL-DONE")
    assert (home / "outside").exists()
