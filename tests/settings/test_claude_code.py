"""What a project's Claude Code settings carry over."""

import json

import pytest

from tests.settings.files import write
from tests.support.model import call
from tests.support.sessions import does, rig  # noqa: F401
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
        ({"SessionStart": [{}], "Notification": []}, "The SessionStart hooks"),
        ({"Stop": [{"hooks": [{"command": "sleep 9", "async": True}]}]}, "hooks.Stop.async"),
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
