import base64
import json
import os
import signal
import sys

from tests.extensions import unruly_server
from tests.extensions.web_server import web_server
from tests.settings.files import write
from tests.support.app import ENTER
from tests.support.model import Reply, call
from tests.support.terminal import until
from tests.terminal.steps import BYPASS, DONE, held, runs, says


def test_init_drafts_instructions_that_the_next_session_follows(start, model, project):
    app = start(Reply([call("write_file", path="AGENTS.md", content="Build with MAKE-ALL.\n")]), says("DRAFTED"), DONE)
    app.send("/init keep it brief")
    app.answer("[y] once", "y" + ENTER)
    app.see("DRAFTED")
    assert "AGENTS.md" in model.requests[0].history() and "keep it brief" in model.requests[0].history()
    app.idle()
    app.send("/clear")
    app.miss("DRAFTED")
    app.send("build it")
    app.see("ALL-DONE")
    assert "MAKE-ALL" in json.dumps(model.requests[-1].body["system"])


def test_web_fetch_asks_again_where_a_redirect_leads(start, model):
    with web_server() as first, web_server() as second:
        target = f"http://localhost:{second.server_port}/page"
        first.pages["/"] = (302, {"Location": target}, b"")
        second.pages["/page"] = (200, {"Content-Type": "text/html"}, b"<h1>Manual</h1><script>HIDDEN</script>")
        fetches = [Reply([call("web_fetch", url=f"{first.url}/")]) for _ in range(2)]
        app = start(fetches[0], says("REFUSED"), fetches[1], DONE)
        app.send("read it")
        app.see("web_fetch(127.0.0.1)")
        assert first.requests == []
        app.answer("web_fetch(127.0.0.1)", "a" + ENTER)
        app.see("a redirect from 127.0.0.1")
        app.answer("web_fetch(localhost)", "n" + ENTER)
        app.see("REFUSED")
        assert second.requests == [] and model.requests[-1].last_result().startswith("Permission denied")
        app.send("try again")
        app.answer("web_fetch(localhost)", "y" + ENTER)
        app.see("ALL-DONE")
    assert model.requests[-1].last_result() == f"[Redirected to {target}]\n\n# Manual"


def test_an_image_mention_to_dos_and_a_subfolders_instructions(start, model, project):
    (project / "the mock.png").write_bytes(base64.b64decode(unruly_server.PNG))
    (project / "web").mkdir()
    (project / "web/CLAUDE.md").write_text("Indent with TABS-HERE.")
    (project / "web/page.html").write_text("<p>")

    def to_do(status):
        return call("todo_write", todos=[{"content": "Match the mock", "status": status}])

    begins = Reply([to_do("in_progress"), call("read_file", path="web/page.html")])
    app = start(begins, says("BEGUN"), says("PAUSED"), Reply([to_do("completed")]), DONE)
    app.send('build @"the mock.png" please')
    app.see("PAUSED", "Match the mock", "0/1 done")
    (image,) = [block for block in model.requests[0].blocks() if block["type"] == "image"]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": unruly_server.PNG}
    assert "TABS-HERE" not in json.dumps(model.requests[0].body) and "TABS-HERE" in model.requests[1].history()
    app.send("finish")
    app.see("ALL-DONE")
    app.miss("Match the mock")


def test_a_noisy_then_dying_mcp_server_spares_the_draft_and_the_screen(start, model, project):
    servers = {"mcpServers": {"s": {"command": sys.executable, "args": ["-S", unruly_server.__file__]}}}
    calls = Reply([call("mcp__s__noise"), call("mcp__s__hang")])
    flags = (*BYPASS, "--mcp-config", json.dumps(servers))
    app = start(calls, says("IT-DIED"), Reply([call("mcp__s__echo", n=1)]), DONE, flags=flags)
    app.send("go")
    until((project / "hanging").exists, "the call to begin")
    app.press("try it ")
    app.draft("try it")
    (marker,) = project.glob("pid-*")
    os.kill(int(marker.name[4:]), signal.SIGKILL)
    app.press("once more")
    app.see("IT-DIED")
    app.draft("try it once more")
    assert "went away" in model.requests[-1].last_result() and b"\x1b[2Jbanner" not in app.raw
    app.press(ENTER)
    app.see("ALL-DONE")
    assert model.requests[-1].last_result() == "echo {'n': 1}"


def test_what_someone_who_switches_expects_to_carry_over(start, model, project):
    files = {
        ".claude/settings.json": '{"permissions": {"deny": ["Read(./private.txt)", "Bash("], "allow": ["Bash"]}}',
        ".claude/commands/git/review.md": "REVIEW $ARGUMENTS",
        "private.txt": "HUSH",
        "sub/CLAUDE.md": "SUB-RULES",
        "sub/x.py": "ONE\nTWO\nTHREE\n",
    }
    for name, content in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(content)
    broken = '{"mcpServers": {"bad": {"command": "no-such-program"}}}'
    app = start(Reply([call("bash", command="touch x")]), flags=("--mcp-config", broken), ready="[y] trust it")
    app.see('allow without asking: "Bash"')
    app.press("n" + ENTER)
    app.see("lacks its closing parenthesis")
    app.send("/review @private.txt @sub/x.py#L2 @sub/ now")
    app.see(
        "private.txt is not attached", "+ Attached sub/x.py#L2", "+ Attached sub/\n", "server bad failed", "[y] once"
    )
    history = model.requests[0].history()
    assert all(text in history for text in ("REVIEW @private", "TWO", "SUB-RULES", "sub/CLAUDE.md"))
    assert "HUSH" not in history and "THREE" not in history


def test_the_commands_that_claude_code_has(start, model, project, home):
    write(home / ".claude/skills/tidy/SKILL.md", "Tidies up")
    write(home / ".claude/agents/critic.md", "---\ndescription: Finds fault\n---\nBe harsh.")
    write(
        home / ".claude/settings.json",
        '{"statusLine": {"a": 1}, "hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}}',
    )
    shared = write(project.parent / "shared/a.txt", "SHARED-TEXT")
    app = start(Reply([call("read_file", path=str(shared))]), says("FIRST"), says("SECOND"), says("OK"))
    for command, shown in (
        ("skills", "Tidies up"),
        ("agents", "Finds fault"),
        ("hooks", "1 hook."),
        ("add-dir ../shared", "now works in"),
    ):
        app.send(f"/{command}")
        app.see(shown)
    app.send("/plan look around")
    app.see("FIRST", " plan ·")
    app.idle()
    assert "SHARED-TEXT" in model.requests[-1].last_result()
    app.send("/fork")
    app.see("now a copy", "FIRST")
    app.send("more")
    app.see("SECOND")
    assert len(list(home.rglob("sessions/*/*.jsonl"))) == 2 and "SHARED-TEXT" in model.requests[-1].history()
    app.send("/doctor")
    app.see("0 failed")


def test_ctrl_b_moves_a_subagent_to_a_panel(start, project):
    task = Reply([call("subagent", description="Survey", prompt="Look")])
    app = start(task, runs(f"touch began; {held('go')}"), says("MOVING-ON"), says("REPORT"), DONE, flags=BYPASS)
    app.send("go")
    until((project / "began").exists, "the subagent's command")
    app.press("\x02")
    app.see("MOVING-ON", "bg_0001")
    (project / "go").touch()
    app.see("bg_0001 completed", "ALL-DONE")
