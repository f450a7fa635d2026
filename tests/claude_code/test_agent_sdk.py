"""The real claude-agent-sdk, with its cli_path pointed at us."""

import sys
from pathlib import Path

import pytest
from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    ClaudeSDKClient,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    query,
)

from tests.support.launching import environment
from tests.support.model import Model, call, text
from tests.support.sessions import does, says
from tests.support.waiting import eventually


@pytest.fixture
def model():
    with Model() as server:
        yield server
    assert server.violations == []


@pytest.fixture
def options(model, project):
    program = Path(sys.executable).with_name("tui-agent")
    return lambda **more: ClaudeAgentOptions(cli_path=program, cwd=project, env=environment(model.url), **more)


async def result_of(client, prompt=None):
    if prompt:
        await client.query(prompt)
    return [message async for message in client.receive_response()][-1]


async def test_a_query_with_a_schema_and_an_agent_of_its_own(model, options):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    scout = {"scout": AgentDefinition(description="Scouts", prompt="You scout.", tools=["Read"])}
    model.script += [
        does(call("Agent", description="Count", prompt="Count", subagent_type="scout")),
        *(says("Three."), says("It is three.")),
        *(does(call("StructuredOutput", count=count)) for count in ("many", 3)),
    ]
    given = options(output_format={"type": "json_schema", "schema": schema}, agents=scout, setting_sources=[])
    first, *_, result = [message async for message in query(prompt="How many?", options=given)]
    assert "scout" in first.data["agents"] and (result.subtype, result.structured_output) == ("success", {"count": 3})
    assert [tool["name"] for tool in model.requests[1].body["tools"]] == ["read_file"]
    assert "You scout." in str(model.requests[1].body["system"]) and "$.count" in model.requests[-1].last_result()


async def test_several_turns_with_an_interrupt(model, options):
    model.script += [says("One."), does(text("Half"), fault="stall", fault_after=3), says("Three.")]
    async with ClaudeSDKClient(options()) as client:
        await client.interrupt()  # with no turn, it stops nothing
        first = await result_of(client, "first")
        await client.query("second")
        await eventually(lambda: len(model.requests) == 2)
        await client.interrupt()
        second = await result_of(client)
        await client.set_model("claude-haiku-4-5")
        await client.set_permission_mode("plan")
        third = await result_of(client, "third")
    assert (first.result, second.subtype, third.result, third.num_turns) == (
        "One.",
        "error_during_execution",
        "Three.",
        1,
    )
    assert first.session_id == third.session_id and model.requests[-1].body["model"] == "claude-haiku-4-5"
    assert all(word in model.requests[-1].history() for word in ("first", "second", "Plan mode is on"))


async def test_can_use_tool_allows_denies_and_changes_a_call_but_not_past_a_rule(model, options, project):
    asked = []

    async def decide(tool, arguments, context):
        asked.append((tool, arguments))
        if tool == "Write":
            return PermissionResultAllow(updated_input=arguments | {"file_path": f"{arguments['file_path']}.moved"})
        return {
            "touch yes": PermissionResultAllow(),
            "touch no": PermissionResultDeny(message="Not that one"),
            "touch other": PermissionResultAllow(updated_input={"command": "touch ruled"}),
        }[arguments["command"]]

    model.script += [does(call("bash", command=f"touch {name}")) for name in ("yes", "no", "other")]
    model.script += [does(call("write_file", path="a", content="x")), says("Done.")]
    async with ClaudeSDKClient(options(can_use_tool=decide, disallowed_tools=["Bash(touch ruled)"])) as client:
        assert len((await result_of(client, "Go")).permission_denials) == 2
    assert asked[0] == ("Bash", {"command": "touch yes"}) and asked[-1][1]["file_path"] == str(project / "a")
    assert sorted(path.name for path in project.iterdir()) == ["a.moved", "yes"]
    assert "Not that one" in model.requests[-1].history() and "a.moved" in model.requests[-1].last_result()


async def test_hooks_in_the_program_are_refused_and_never_skipped(options):
    with pytest.raises(Exception, match="does not take the option hooks"):
        async with ClaudeSDKClient(options(hooks={"PreToolUse": [HookMatcher(hooks=[print])]})):
            pass
