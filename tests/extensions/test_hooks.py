import asyncio
import json
import os
import re
import shlex
import sys
from pathlib import Path

import psutil
import pytest

from tests.settings.files import write
from tests.support.waiting import eventually
from tui_agent.extensions.hooks import MAX_HOOK_CHARACTERS, CommandHooks
from tui_agent.settings.config import read_config
from tui_agent.settings.values import Hook
from tui_agent.tasks.registry import TaskRegistry

BASH_CALL = {"tool_name": "bash", "tool_input": {"command": "ls"}}


@pytest.fixture
async def run(project):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    tasks = TaskRegistry("session", project, {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    yield lambda *hooks, payload=BASH_CALL: CommandHooks(hooks, tasks, project, print).run(
        hooks[0].event, payload.get("tool_name", ""), payload
    )
    await tasks.close(keep=False)


def printing(answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def specific(**fields):
    return printing({"hookSpecificOutput": fields})


@pytest.mark.parametrize(
    ("matcher", "matched"),
    [
        ("", "bash edit_file write_file mcp__a__bash"),
        ("*", "bash edit_file write_file mcp__a__bash"),
        ("bash", "bash"),
        ("Edit|Write", "edit_file write_file"),
        ("^(Bash|Multi.*)$", "bash edit_file"),
        ("mcp__a__.*", "mcp__a__bash"),
    ],
)
def test_matchers(project, matcher, matched):
    hooks = CommandHooks([Hook("PreToolUse", "true", matcher)], None, project, print)
    tools = ["bash", "edit_file", "write_file", "mcp__a__bash"]
    assert [tool for tool in tools if hooks.wanted("PreToolUse", tool)] == matched.split()
    assert not hooks.wanted("Stop")


async def test_a_hook_reads_the_call_in_both_spellings(run, project):
    arguments = {"path": "a.py", "file_path": "decoy", "old_text": "é\ud800", "new_text": ""}
    hook = Hook("PreToolUse", 'cat > "$CLAUDE_PROJECT_DIR/input"')
    await run(hook, payload={"tool_name": "edit_file", "tool_input": arguments})
    seen = json.loads((project / "input").read_text())
    assert seen["hook_event_name"] == "PreToolUse"
    assert (seen["tool_input"]["file_path"], seen["tool_input"]["old_string"]) == (str(project / "a.py"), "é\ufffd")
    assert arguments["file_path"] == "decoy"


async def test_answers(run):
    for event, command, expected in [
        ("PreToolUse", "echo fine", {}),
        ("PreToolUse", r"printf '\033[31mno\n' >&2; exit 2", {"block": "no"}),
        ("PreToolUse", "exit 2", {"block": "giving no reason"}),
        ("PreToolUse", "echo oops >&2; exit 1", {"message": "exit 1. oops"}),
        ("PreToolUse", specific(permissionDecision="deny", permissionDecisionReason="why"), {"block": "why"}),
        ("PreToolUse", specific(permissionDecision="allow"), {"permission": "allow"}),
        ("PreToolUse", specific(permissionDecision="allow", updatedInput={}), {"permission": "ask", "message": "rewr"}),
        ("PreToolUse", """echo '{"decision": '""", {"block": "cannot be read", "message": "cannot be read"}),
        ("PreToolUse", printing({"decision": [], "hookSpecificOutput": 1, "systemMessage": {}}), {}),
        ("UserPromptSubmit", "echo on main", {"context": "on main"}),
        ("PostToolUse", specific(additionalContext="more", permissionDecision="allow"), {"context": "more"}),
        ("Stop", printing({"decision": "block", "reason": "go on"}), {"block": "go on"}),
        ("Stop", printing({"continue": False, "stopReason": "a", "systemMessage": "b"}), {"halt": "a", "message": "b"}),
    ]:
        (result,) = await run(Hook(event, command))
        said = {
            name: text
            for name in ("block", "permission", "context", "halt", "message")
            if (text := getattr(result, name))
        }
        assert said.keys() == expected.keys(), command
        assert all(expected[name] in said[name] for name in said), command


@pytest.mark.parametrize(("event", "blocks"), [("PreToolUse", True), ("PostToolUse", False)])
async def test_only_a_guard_blocks_by_timing_out(run, project, event, blocks):
    results = await run(Hook(event, "sleep 60", timeout=0.05), Hook(event, "touch next"))
    assert "timed out" in results[0].message and bool(results[0].block) == blocks
    assert (project / "next").exists() != blocks


async def test_a_hook_that_is_killed_has_not_timed_out_or_passed(run):
    (result,) = await run(Hook("PreToolUse", "kill -9 $$"))
    assert "failed" in result.message


async def test_output_is_bounded_and_input_need_not_be_read(run):
    (result,) = await run(Hook("Stop", "seq 300000 >&2; exit 2"), payload={"prompt": "x" * 500_000})
    assert result.block.startswith("1\n2\n") and len(result.block) <= MAX_HOOK_CHARACTERS


async def test_cancelling_ends_the_hook(run, project):
    running = asyncio.ensure_future(run(Hook("Stop", "echo $$ > new; mv new pid; sleep 60")))
    await eventually((project / "pid").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await eventually(lambda: not psutil.pid_exists(int((project / "pid").read_text())))


def recipe(event, folder):
    manual = (Path(__file__).parents[2] / "docs/hooks.md").read_text()
    text = re.search(rf"```toml\n(\[\[hooks\.{event}.*?)```", manual, re.S)[1]
    return read_config(write(folder / "recipe.toml", text), []).hooks[0]


async def test_the_manuals_lint_recipe(run, project, tmp_path):
    hook, payload = recipe("PostToolUse", tmp_path), {"tool_name": "write_file", "tool_input": {"path": "my file.py"}}
    source = write(project / "my file.py", "x=missing")
    assert "F821" in (await run(hook, payload=payload))[0].block
    assert source.read_text() == "x = missing\n"
    write(source, "x=1")
    assert (await run(hook, payload=payload))[0].exit_code == 0


async def test_the_manuals_test_recipe(run, project, tmp_path):
    hook = recipe("Stop", tmp_path)
    write(project / "test_sum.py", "def test_sum(): assert 1 + 1 == 30")
    assert "1 failed" in (await run(hook, payload={}))[0].block
    write(project / "test_sum.py", "def test_sum(): assert 1 + 1 == 2")
    assert (await run(hook, payload={}))[0].exit_code == 0
