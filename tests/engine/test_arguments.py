"""A call runs as it was plainly meant, or not at all."""

import json

import pytest

from tests.support.model import call
from tests.support.sessions import BYPASS, does, hook
from tui_agent.engine import events as ev
from tui_agent.engine.loop.arguments import normalized
from tui_agent.extensions.mcp_tools import McpTool
from tui_agent.settings.values import Flags


async def results(rig, *calls, flags=BYPASS):
    rig.script(*map(does, calls))
    app = rig.open(flags, attended=False)
    await app.complete()
    return app.of(ev.ToolFinished)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({"append": True}, "`append`"), ({"file_path": "other"}, "`file_path` and `path` differ")],
)
async def test_nothing_runs_with_an_argument_that_is_not_understood(rig, arguments, named):
    (rig.project / "log").write_text("old\n")
    _, refused = await results(
        rig, call("read_file", path="log"), call("write_file", path="log", content="x", **arguments)
    )
    assert refused.outcome == "error" and named in refused.text and "edit_file" in refused.text
    assert (rig.project / "log").read_text() == "old\n"


async def test_other_agents_names_and_values_as_strings_work(rig):
    todos = json.dumps([{"content": "a", "status": "completed", "activeForm": "Doing a"}])
    done = await results(
        rig,
        call("Write", file_path="a.md", content="One\ntwo\ntwo\n"),
        call("write_file", path="a.txt", content=1, description="A number"),
        call("Edit", file_path="a.md", old_string="two", new_string="2", replace_all="True"),
        call("Read", file_path="a.md", offset="2", limit=1.0),
        call("grep", pattern="one|1", include="*.md", **{"-i": "true"}),
        call("Grep", pattern="2", output_mode="count", type="md"),
        call("TodoWrite", todos=todos),
        call("Bash", command="sleep 30", timeout="200", description="Wait"),
        call("bash", command="echo hi", background="true", description="Greet"),
        call("TaskOutput", task_id="bg_0001", block=True, timeout=30_000),
    )
    assert [result.text for result in done[3:6]] == [
        "2\t2\n[Lines 2-2 of 3. Continue with offset=3.]",
        "a.md:1:One",
        "a.md:2",
    ]
    assert [result.summary for result in done[6:9]] == ["1 of 1 done", "timed out after 0.2 s", "started bg_0001"]
    assert done[9].text.endswith("\nhi") and (done[3].name, done[3].target) == ("read_file", "a.md")


async def test_rules_and_hooks_see_the_normalised_call(rig):
    rig.configure(hook("PreToolUse", "cat >> seen", "bash"))
    flags = Flags(
        permission_mode="bypassPermissions", disallowed_tools=("Bash(run_in_background:true)", "read_file(x)")
    )
    calls = call("Bash", cmd="true", background="true"), call("bash", command="true", keep_running=True)
    done = await results(rig, *calls, call("Read", file_path="x"), flags=flags)
    assert [result.outcome for result in done] == ["denied"] * 3
    seen = json.loads((rig.project / "seen").read_text().splitlines()[0])
    assert (seen["tool_name"], seen["tool_input"]) == ("bash", {"command": "true", "run_in_background": True})


def test_an_mcp_tool_gets_the_types_of_its_schema_and_all_else_as_it_is():
    properties = {
        "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "id": {"type": ["string", "integer"]},
        "x": True,
    }
    tool = McpTool("mcp__a__b", "a", {"name": "b", "inputSchema": {"properties": properties}}, None)
    given = {"n": "3", "id": "4", "x": "5", "description": None}
    assert normalized({"name": tool.name, "input": given}, {tool.name: tool})["input"] == {**given, "n": 3}


async def test_a_command_runs_and_is_judged_in_its_cwd(rig):
    (rig.project / "web").mkdir()
    (rig.project / "README").write_text("top\n")
    (rig.project / "web/private").write_text("inner\n")
    flags = Flags(allowed_tools=("bash(make clean)",), disallowed_tools=("read_file(web/private)",))
    commands = [("pwd; cat ../README", "web"), ("cat private", "web"), ("make clean", ".."), ("pwd", "absent")]
    read, private, outside, absent = await results(
        rig, *(call("bash", command=c, cwd=d) for c, d in commands), flags=flags
    )
    assert read.text.startswith(f"{rig.project}/web\ntop")
    assert "forbids" in private.text and "leaves the project" in outside.text and "Omit `cwd`" in absent.text
