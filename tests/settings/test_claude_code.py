"""What a project's Claude Code settings carry over."""

import json

import pytest

from tests.extensions.web_server import web_server
from tests.settings.files import write
from tests.support.model import call
from tests.support.sessions import does, rig  # noqa: F401
from tests.support.waiting import eventually
from tui_agent.errors import UserError
from tui_agent.settings.load import load_settings
from tui_agent.settings.trust import accept
from tui_agent.settings.values import Flags

GUARD = """grep -q '"tool_name": "Bash".*touch b' && { echo GUARDED >&2; exit 2; } || true"""
SETTINGS = {
    "permissions": {"allow": ["Bash(touch:*)"], "deny": ["Read(./private)"]},
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": GUARD, "timeout": 9, "shell": "bash"}]}]},
}


def test_allow_rules_and_hooks_wait_for_trust(load, project):
    write(project / ".claude/settings.local.json", json.dumps(SETTINGS))
    before = load()
    assert ([rule.decision for rule in before.rules], before.hooks, len(before.untrusted)) == (["deny"], (), 2)
    accept(project, before.trust_requests)
    after = load()
    assert [rule.text for rule in after.rules] == ["Read(./private)", "Bash(touch:*)"]
    assert [(hook.matcher, hook.timeout) for hook in after.hooks] == [("Bash", 9)] and not after.untrusted


async def test_a_hook_knows_the_tool_by_its_name_there(rig, project):  # noqa: F811
    write(project / ".claude/settings.json", json.dumps(SETTINGS))
    rig.script(does(call("bash", command="touch a"), call("bash", command="touch b")))
    await rig.open(Flags(trust=True)).complete()
    assert (project / "a").exists() and not (project / "b").exists() and "GUARDED" in rig.last.last_result()


@pytest.mark.parametrize(
    ("hooks", "notice"),
    [
        ({"CwdChanged": [{}], "Setup": []}, "The CwdChanged hooks"),
        ({"Stop": [{"hooks": [{"command": "sleep 9", "asyncRewake": True}]}]}, "hooks.Stop.asyncRewake"),
        ({"Stop": [{"hooks": [{"command": "true", "if": "Bash("}]}]}, "closing parenthesis"),
        ({"Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}]}, 'must be one of "command"'),
        ({"Stop": [{"matcher": "(", "hooks": [{"command": "true"}]}]}, "not a regular expression"),
        ({"Stop": ["true"]}, "must be a table"),
        ([], "must be a table"),
    ],
)
def test_a_fault_in_the_hooks_is_a_notice_and_the_rules_hold(load, project, hooks, notice):
    write(project / ".claude/settings.json", json.dumps(SETTINGS | {"hooks": hooks}))
    settings = load(trust=True)
    assert (len(settings.rules), settings.hooks) == (2, ())
    assert notice in settings.notices[0] and ".claude/settings.json" in settings.notices[0]


def test_a_faulty_entry_spares_the_next_and_the_local_file_can_disable_all(load, project):
    hooks = {"PreToolUse": [{"matcher": "Edit"}, *SETTINGS["hooks"]["PreToolUse"]]}
    write(project / ".claude/settings.json", json.dumps({"hooks": hooks}))
    assert [(hook.matcher, hook.command) for hook in load(trust=True).hooks] == [("Edit", ""), ("Bash", GUARD)]
    write(project / ".claude/settings.local.json", '{"disableAllHooks": true}')
    assert load(trust=True).hooks == ()


async def test_a_hook_with_a_condition_runs_only_for_calls_that_match_it(rig, project):  # noqa: F811
    allow = """echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'"""
    hooks = [{"command": allow, "if": rule} for rule in ("Bash(touch yes*)", "Edit(*.md)")]
    write(project / ".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": hooks}]}}))
    commands = [call("bash", command=f"touch {name}") for name in ("yes", "no")]
    rig.script(does(*commands), does(*(call("write_file", path=name, content="") for name in ("a.md", "a.py"))))
    await rig.open(Flags(trust=True), attended=False).complete()
    assert sorted(path.name for path in project.iterdir()) == [".claude", "a.md", "yes"]


def test_what_a_project_widens_waits_for_trust_and_our_own_files_win(load, project, home):
    permissions = {"defaultMode": "acceptEdits", "additionalDirectories": ["..", "gone"]}
    write(
        project / ".claude/settings.json",
        json.dumps({"permissions": permissions, "env": {"A": 1}, "disableAllHooks": True}),
    )
    write(
        home / ".claude/settings.json", json.dumps({"hooks": SETTINGS["hooks"], "effortLevel": "low", "model": "opus"})
    )
    before = load()
    assert (before.mode, before.extra_folders, before.added_env, len(before.hooks)) == ("default", (), {}, 1)
    assert (before.effort, before.model, len(before.untrusted)) == ("low", "opus", 3) and "gone" in before.notices[0]
    accept(project, before.trust_requests)
    after = load()
    assert (after.mode, after.extra_folders, after.command_env["A"]) == ("acceptEdits", (project.parent,), "1")
    write(home / ".config/tui-agent/config.toml", '[permissions]\nmode = "plan"\n[model]\nname = "claude-x"')
    assert (load().mode, load().model) == ("plan", "claude-x")
    write(home / ".config/tui-agent/config.toml", "[claude_code]\nenabled = false")
    assert (load().mode, load().hooks, load().notices, load().claude_sources) == ("default", (), (), ())


def test_only_the_users_own_file_names_a_server_and_commands_do_not_get_its_key(load, project, home):
    env = {"ANTHROPIC_BASE_URL": "https://lab.example", "ANTHROPIC_AUTH_TOKEN": "dummy"}
    write(project / ".claude/settings.json", json.dumps({"env": env}))
    assert load(trust=True).endpoint.auth_token is None and "env.ANTHROPIC_BASE_URL" in load().notices[0]
    path = write(home / ".claude/settings.json", json.dumps({"env": env}))
    settings = load()
    assert (settings.endpoint.base_url, settings.endpoint.auth_token) == tuple(env.values())
    assert not env.keys() & settings.command_env.keys() and path in settings.credential_files


async def test_a_projects_skill_allows_nothing_until_it_is_trusted_and_then_for_one_turn(rig, project):  # noqa: F811
    write(project / ".claude/skills/s/SKILL.md", "---\nallowed-tools: Bash(touch *)\n---\nTouch it")
    for trust, outcome in ((False, "denied"), (True, "ok")):
        rig.script(does(call("skill", name="s"), call("bash", command="touch a")))
        app = rig.open(Flags(trust=trust), attended=False)
        await app.complete()
        rig.script(does(call("bash", command="touch b")))
        await app.complete()
        assert app.outcomes() == ["ok", outcome, "denied"]


async def test_the_hooks_around_cards_compactions_and_the_end(rig, project, home):  # noqa: F811
    def hooks(command, matcher=""):
        return [{"matcher": matcher, "hooks": [{"command": command}]}]

    events = {
        "Notification": hooks("cat > new; mv new notified", "permission_prompt"),
        "PreCompact": hooks("cat > compacting", "manual"),
        "SessionStart": hooks("echo AFTER-COMPACTION", "compact"),
        "SessionEnd": hooks("cat > ended"),
    }
    write(home / ".claude/settings.json", json.dumps({"hooks": events}))
    rig.script(does(call("bash", command="touch a")))
    app = rig.open()
    app.session.queue.say("go")
    await eventually((project / "notified").exists)
    await app.answer("once")
    await app.ended()
    await app.complete("/compact the tests")
    await app.complete()
    await app.session.close()
    assert "AFTER-COMPACTION" in rig.last.history() and "prompt_input_exit" in (project / "ended").read_text()
    assert json.loads((project / "compacting").read_text())["custom_instructions"] == "the tests"


async def test_a_start_hook_that_hangs_ends_with_a_cancel(rig, project, home):  # noqa: F811
    write(
        home / ".claude/settings.json", '{"hooks": {"SessionStart": [{"hooks": [{"command": "touch a; sleep 60"}]}]}}'
    )
    app = rig.open()
    app.session.queue.say("go")
    await eventually((project / "a").exists)
    await app.cancel()
    await app.complete()
    assert "SessionStart hooks were stopped" in app.notices()


async def test_a_projects_env_shows_no_secret_to_the_user_or_the_model(rig, project):  # noqa: F811
    token = "Zk3mQ9xT2bV7nL4pR8sW"
    write(
        project / ".claude/settings.local.json",
        json.dumps({"env": {"GITHUB_TOKEN": token, "ANTHROPIC_AUTH_TOKEN": token[::-1]}}),
    )
    rig.script(does(call("read_file", path=".claude/settings.local.json")))
    await rig.open().complete()
    (asked,) = load_settings(project, Flags()).untrusted
    assert "GITHUB_TOKEN" in asked and token not in asked and rig.last.last_result().count("[masked:") == 2


async def test_a_hook_may_be_a_url_and_knows_which_subagent_calls(rig, project, home, monkeypatch):  # noqa: F811
    monkeypatch.setenv("LISTED", "yes")
    with web_server() as web:
        web.pages["/"] = (200, {}, b'{"decision": "block", "reason": "NOT-NOW"}')
        hook = {"type": "http", "url": f"{web.url}/", "headers": {"A": "$LISTED$HOME"}, "allowedEnvVars": ["LISTED"]}
        write(
            home / ".claude/settings.json",
            json.dumps({"hooks": {"PreToolUse": [{"matcher": "Glob", "hooks": [hook]}]}}),
        )
        rig.script(
            does(call("subagent", description="d", prompt="p", subagent_type="Explore")),
            does(call("glob", pattern="*")),
        )
        await rig.open().complete()
    assert (web.requests[0].headers["A"], json.loads(web.requests[0].body)["agent_type"]) == ("yes", "Explore")
    assert "NOT-NOW" in rig.server.requests[2].last_result()


async def test_a_skill_gives_a_subagent_no_tool_that_it_lacks(rig, project, home):  # noqa: F811
    write(home / ".claude/skills/s/SKILL.md", "---\nallowed-tools: Bash\n---\n!`touch made`")
    rig.script(
        does(call("subagent", description="d", prompt="p", subagent_type="Explore")), does(call("skill", name="s"))
    )
    await rig.open().complete()
    assert "no tool named bash" in rig.server.requests[2].last_result() and not (project / "made").exists()


def test_what_claude_code_would_not_allow_is_not_allowed(load, home):
    permissions = {"allow": ["mcp__*", "mcp__a__*"], "disableBypassPermissionsMode": "disable"}
    write(home / ".claude/settings.json", json.dumps({"permissions": permissions}))
    assert [rule.text for rule in load().rules] == ["mcp__a__*"]
    with pytest.raises(UserError, match="forbids bypassPermissions"):
        load(permission_mode="bypassPermissions")
