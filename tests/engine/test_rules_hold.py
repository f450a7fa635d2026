"""A rule holds wherever and however it was written."""

import json
import sys
from pathlib import Path

import pytest

from tests.engine.test_undo_whose import GIT, runs, sh
from tests.storage.turns import fill
from tests.support.model import call, thinking
from tests.support.sessions import BYPASS, does, hook, refusal, says
from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.protocol.values import Answer
from tui_agent.settings.load import load_settings
from tui_agent.settings.trust import accept
from tui_agent.settings.values import Flags

TRUST = Flags(trust=True)
DENY = json.dumps({"hookSpecificOutput": {"permissionDecision": "deny"}})
ALLOW = json.dumps({"hookSpecificOutput": {"permissionDecision": "allow"}})


def claude(folder, name="settings.json", guard=None, event="PreToolUse", **permissions):
    hooks = {event: [{"hooks": [{"type": "command", **guard}]}]} if guard else {}
    fill(folder, {f".claude/{name}": json.dumps({"permissions": permissions, "hooks": hooks})})


def read(path):
    return call("read_file", path=path)


def bash(command, **more):
    return call("bash", command=command, **more)


async def outcomes(rig, flags, *calls):
    """Of one call after another, with nobody there to approve."""
    rig.script(*map(does, calls))
    await (app := rig.open(flags, attended=False)).complete()
    return app.outcomes()


@pytest.mark.parametrize("start", ["project/apps/web", "worktree", "worktree/apps/web"])
async def test_the_settings_at_the_root_hold_below_it_and_in_a_worktree(rig, project, start):
    fill(
        project, dict.fromkeys(["apps/web/data", "apps/web/open"], "x") | {"guard.sh": "! grep -q forbidden || exit 2"}
    )
    claude(project, guard={"command": "sh guard.sh"}, deny=["Read(/apps/web/data)"])
    sh(project, f"git init -q && git add . && {GIT} commit -qm first && git worktree add -q ../worktree")
    claude(project, "settings.local.json", deny=["Bash(echo local)"])
    accept(project, load_settings(project, Flags()).trust_requests)
    rig.project = project.parent / start
    here = "" if "web" in start else "apps/web/"
    calls = read(f"{here}data"), bash("echo forbidden"), bash("echo local"), read(f"{here}open")
    assert await outcomes(rig, BYPASS, *calls) == ["denied", "denied", "denied", "ok"]


async def test_a_deny_rule_stops_an_import_in_the_instructions(rig, project):
    fill(project, {"AGENTS.md": "@notes.txt @style.txt", "notes.txt": "<private>", "style.txt": "<public>"})
    claude(project, deny=["Read(notes.txt)"])
    await rig.open().complete()
    assert "<public>" in str(rig.last.body) and "<private>" not in str(rig.last.body)


async def test_your_own_claude_code_rules_hold(rig, project, home):
    fill(project, {"customers.csv": "x", "asked": "x"})
    claude(home, deny=["Read(./customers.csv)"], ask=["Read(asked)"], allow=["Bash(touch:*)"])
    assert await outcomes(rig, None, read("customers.csv"), read("asked"), bash("touch a")) == [
        "denied",
        "denied",
        "ok",
    ]


@pytest.mark.parametrize(
    ("rule", "blocked", "free"),
    [
        ("Read(secrets/**)", read("apps/api/secrets/a"), read("dumpx.sql")),
        ("Read(dump[0-9].sql)", read("dump1.sql"), read("dumpx.sql")),
        ("Read(data/**)", call("write_file", path="data/new.txt", content=""), read("dumpx.sql")),
        ("Bash(run_in_background:true)", bash("true", run_in_background=True), bash("true")),
        ("Bash(description:deploy)", bash("true"), read("dumpx.sql")),
        ("Bash(rm -rf", bash("true"), read("dumpx.sql")),
    ],
)
async def test_a_rule_is_no_weaker_than_in_claude_code(rig, project, rule, blocked, free):
    fill(project, dict.fromkeys(["apps/api/secrets/a", "dump1.sql", "dumpx.sql"], "x"))
    claude(project, deny=[rule])
    assert await outcomes(rig, BYPASS, blocked, free) == ["denied", "ok"]


async def test_a_rule_names_an_mcp_tool_as_its_server_does(rig):
    server = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "extensions/unruly_server.py")]}
    flags = BYPASS._replace(
        mcp_config=(json.dumps({"mcpServers": {"s": server}}),), disallowed_tools=(f"mcp__s__{'x' * 100}",)
    )
    rig.script(lambda request: does(*(call(t["name"]) for t in request.body["tools"] if "xxx" in t["name"])))
    await (app := rig.open(flags)).complete()
    assert app.outcomes() == ["denied"]


async def test_a_rule_that_is_saved_in_mid_session_holds_from_the_next_call(rig, project):
    fill(project, {"a": "x"})
    rig.script(
        does(read("a")),
        lambda _: claude(project, deny=["Read(a)"]) or does(read("a")),
        lambda _: fill(project, {".claude/settings.json": "{"}) or runs("echo"),
    )
    await (app := rig.open()).complete()
    assert app.outcomes() == ["ok", "denied", "error"]


async def test_restrictions_that_cannot_be_read_stop_the_start(rig, project):
    fill(project, {".claude/settings.json": '{"permissions": {"deny": [\n"Read(a)"\n"Read(b)"]}}'})
    with pytest.raises(UserError, match=r"\.claude/settings\.json.*line 3"):
        rig.open()


@pytest.mark.parametrize(
    ("guard", "outcome"),
    [
        ({"command": f"echo '{DENY}'; exit 1"}, "denied"),
        ({"command": "echo", "args": [DENY]}, "denied"),
        ({"command": "exit 2", "timeout": 120_000}, "denied"),
        ({"command": "./missing.sh"}, "denied"),
        ({"type": "prompt", "prompt": "Is it safe?"}, "denied"),
        ({"command": "exit 1"}, "ok"),
    ],
)
async def test_a_guard_holds(rig, project, guard, outcome):
    claude(project, guard=guard)
    assert await outcomes(rig, TRUST, bash("echo")) == [outcome]


@pytest.mark.parametrize("entry", [[{"matcher": "Bash", "command": "exit 2"}], {"hooks": [{"command": "exit 2"}]}])
async def test_a_guard_of_the_wrong_shape_makes_its_calls_ask(rig, project, entry):
    fill(project, {".claude/settings.json": json.dumps({"hooks": {"PreToolUse": entry}})})
    assert await outcomes(rig, TRUST, bash("echo")) == ["denied"]


@pytest.mark.parametrize(
    ("guard", "requests"),
    [
        ({"command": "sleep 60", "timeout": 0.05}, 0),
        ({"command": "./missing.sh"}, 0),
        ({"command": "true", "unheard_of": True}, 0),
        ({"command": "exit 2", "once": True}, 0),
        ({"command": "true", "once": True}, 1),
    ],
)
async def test_a_prompt_is_sent_only_if_its_guard_has_let_it(rig, project, guard, requests):
    claude(project, guard=guard, event="UserPromptSubmit")
    await rig.open(TRUST).turn()
    assert len(rig.server.requests) == requests


@pytest.mark.parametrize(
    ("condition", "guarded"),
    [("Read(/web/data/**)", read("data/a")), ("Bash(run_in_background:true)", bash("true", run_in_background=True))],
)
async def test_a_hooks_condition_is_read_as_a_rule_in_its_file_would_be(rig, project, condition, guarded):
    fill(project, {"web/data/a": "x", "web/open": "x"})
    sh(project, "git init -q")
    claude(project, guard={"command": "exit 2", "if": condition})
    rig.project = project / "web"
    assert await outcomes(rig, TRUST, guarded, read("open"), bash("true")) == ["denied", "ok", "ok"]


async def test_a_hook_allows_only_the_parts_that_its_condition_matches(rig, project):
    fill(project, {".env": "A=1"})
    claude(project, guard={"command": f"echo '{ALLOW}'", "if": "Bash(touch *)"})
    assert await outcomes(rig, TRUST, bash("touch a"), bash("touch a; cat .env")) == ["ok", "denied"]


@pytest.mark.parametrize("script", [".claude/hooks/check.sh", "tools/check.sh"])
async def test_a_hooks_script_is_protected(rig, project, script):
    fill(project, {script: "true\n"})
    claude(project, guard={"command": f'sh "$CLAUDE_PROJECT_DIR"/{script}'})
    edit = call("edit_file", path=script, old_text="true", new_text="false")
    tries = (
        edit,
        bash(f"sh -c 'echo false > $0' {script}"),
        bash(f"mv {Path(script).parent} old; echo false > {script}"),
    )
    await outcomes(rig, TRUST._replace(sandbox=True, permission_mode="acceptEdits"), *tries)
    assert (project / script).read_text() == "true\n"


async def test_a_mention_goes_through_the_hooks(rig, project):
    fill(project, {"notes.txt": "private words"})
    rig.configure(hook("PreToolUse", "exit 2", "read_file"))
    await (app := rig.open()).complete("see @notes.txt")
    assert "private words" not in rig.last.history() and "a hook blocked" in app.notices()


async def test_an_answer_counts_only_for_the_card_that_is_open(rig, project):
    rig.script(runs("touch one"), says("Done."), runs("touch two"))
    (app := rig.open()).session.queue.say("go")
    first = await app.answer("once")
    await app.ended()
    app = await rig.resume(app)
    app.session.approvals.answer(Answer(first.id, "once"))
    app.session.queue.say("go")
    assert (await app.answer("no")).id != first.id
    await app.ended()
    assert not (project / "two").exists()


async def test_a_hooks_allow_does_not_open_what_asks_every_time(rig, project):
    rig.configure(hook("PreToolUse", f"echo '{ALLOW}'"))
    writes = (call("write_file", path=path, content="") for path in ("a", ".mcp.json"))
    assert await outcomes(rig, None, *writes) == ["ok", "denied"]


async def test_a_card_that_waits_its_turn_is_settled_by_the_grant_before_it(rig, tmp_path):
    fill(tmp_path, {"outside": "x"})
    rig.script(does(read("../outside"), read("../outside")))
    (app := rig.open()).session.queue.say("go")
    await app.answer("always")
    await app.ended()
    assert app.outcomes() == ["ok", "ok"] and len(app.of(ev.CardOpened)) == 1


@pytest.mark.parametrize(("name", "shown"), [("notes", True), (".env.local", False)])
async def test_a_failed_edit_quotes_only_a_file_that_may_be_read(rig, project, name, shown):
    fill(project, {name: "the password is hunter\n"})
    await outcomes(rig, None, call("edit_file", path=name, old_text="the password is hunted", new_text=""))
    assert ("is hunter" in rig.last.last_result()) == shown


async def test_a_subagent_stops_at_the_budget(rig):
    costly = {"input_tokens": 1000, "output_tokens": 1_000_000}
    rig.script(does(call("subagent", description="look", prompt="look")), does(call("glob", pattern="*"), usage=costly))
    assert (await rig.open(max_budget_usd=1).turn()).outcome == "limit"
    assert len(rig.server.requests) == 2


async def test_thinking_is_dropped_when_the_tools_change(rig, project):
    rig.script(does(thinking("Earlier thought"), call("glob", pattern="*")))
    await (app := rig.open()).complete()
    assert "Earlier thought" in rig.last.history()
    (app := await rig.resume(app)).session.emit(app.state.prepared.replace(tools=app.state.prepared.tools[1:]))
    await app.complete()
    assert "Earlier thought" not in rig.last.history()


async def test_a_hook_of_the_main_checkout_runs_in_the_worktree(rig, project):
    sh(project, f"git init -q && {GIT} commit -qm first --allow-empty && git worktree add -q ../worktree")
    claude(project, "settings.local.json", guard={"command": 'touch here "$CLAUDE_PROJECT_DIR/named"'})
    rig.project = project.parent / "worktree"
    await outcomes(rig, TRUST, bash("true"))
    assert sorted(path.name for path in rig.project.iterdir()) == [".git", "here", "named"]


async def test_a_guard_that_cannot_run_makes_only_its_own_tools_ask(rig, project):
    group = {"matcher": "Ba.*", "hooks": [{"type": "prompt", "prompt": "Is it safe?"}]}
    fill(project, {".claude/settings.json": json.dumps({"hooks": {"PreToolUse": [group]}}), "a": "x"})
    assert await outcomes(rig, TRUST, read("a"), bash("true")) == ["ok", "denied"]


async def test_a_local_server_that_wants_a_key_says_which_was_held_back(rig, home, monkeypatch):
    fill(home, {".config/tui-agent/.env": f"ANTHROPIC_BASE_URL={rig.server.url}\n"})
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    rig.script(refusal(401, "no key", "authentication_error"))
    assert "ANTHROPIC_API_KEY in the environment was not sent" in str(await rig.open().turn())


async def test_a_rule_for_a_path_holds_in_a_worktree_and_its_main_checkout(rig, project):
    fill(project, dict.fromkeys(["full/x", "relative/x", "open"], "x"))
    sh(project, f"git init -q && git add . && {GIT} commit -qm first && git worktree add -q ../worktree")
    rig.project = project.parent / "worktree"
    denied = (f"read_file({project}/full/**)", "read_file(relative/**)", f"write_file({project}/**)")
    calls = bash("cat full/x"), read(f"{project}/relative/x"), read("open"), call("write_file", path="new", content="")
    assert await outcomes(rig, BYPASS._replace(disallowed_tools=denied), *calls) == ["denied", "denied", "ok", "ok"]
