"""Subagents in the background, and of the user's own kinds."""

import asyncio

import pytest

from tests.settings.files import write
from tests.support.model import call
from tests.support.sessions import BYPASS, does, says, until_file
from tests.support.waiting import eventually
from tui_agent.cli.main import main
from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.settings.values import Flags

REPORT = " ".join(f"finding-{number}" for number in range(2000))


def script(rig, own, main_replies, **arguments):
    """Each agent gets its own replies, whichever asks first."""
    main_replies = [does(call("subagent", description="Survey", prompt="SUB-TASK", **arguments)), *main_replies]

    def reply(request):
        replies = own if "You are a subagent" in str(request.body["system"]) else main_replies
        return replies.pop(0) if replies else says("Done.")

    rig.script(*[reply] * 20)


async def test_its_whole_report_wakes_the_model_and_messages_meanwhile_do_not_reach_it(rig):
    script(
        rig,
        [does(call("bash", command=until_file("go"))), does(call("bash", command="touch made")), says(REPORT)],
        [],
        run_in_background=True,
    )
    app = rig.open(BYPASS)
    await app.complete()
    await app.complete("something else")
    with pytest.raises(UserError, match="subagent is at work"):
        await app.session.undo.rewind(app.state.conversation.turns[0].id, None, conversation=True, overwrite=False)
    (rig.project / "go").touch()
    await eventually(lambda: len(app.of(ev.TurnEnded)) == 3)
    assert REPORT in rig.last.blocks()[-1]["text"] and (rig.project / "made").exists()
    assert "bash touch made" in app.session.tasks.read_log("bg_0001")
    assert "made" in [file.path for file in (await app.session.undo.plan(app.state.conversation.turns[0].id)).files]


@pytest.mark.parametrize("by", ["panel", "command line", "quit"])
async def test_one_that_was_moved_outlives_a_cancel_and_stops_with_its_command(rig, by):
    script(
        rig,
        [does(call("bash", command=f"trap 'touch ended' EXIT; touch began; {until_file('never')}"))],
        [does(call("task_output", task_id="bg_0001"))],
    )
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually((rig.project / "began").exists)
    assert app.session.subagents.move_to_background()
    await eventually(lambda: any(started.name == "task_output" for started in app.of(ev.ToolStarted)))
    await app.cancel()
    assert app.session.tasks.info("bg_0001").status == "running"
    if by == "panel":
        await app.session.tasks.stop("bg_0001", by_user=True)
    elif by == "command line":
        assert await asyncio.to_thread(main, ["tasks", "stop", f"{app.session.id}/bg_0001"]) == 0
    app = await rig.resume(app, keep_tasks=True)
    assert app.session.tasks.info("bg_0001").status == "stopped" and (rig.project / "ended").exists()


async def test_a_headless_run_waits_for_it(rig):
    script(rig, [does(call("bash", command="sleep 0.2")), says("FOUND")], [says("Waiting.")], run_in_background=True)
    await rig.open(BYPASS, attended=False).complete()
    assert "FOUND" in rig.last.blocks()[-1]["text"]


async def test_its_card_can_be_refused_with_no_turn(rig):
    script(rig, [does(call("bash", command="touch made"))], [], run_in_background=True)
    app = rig.open()
    await app.complete()
    assert "Survey" in (await app.card()).title
    app.session.cancel()
    await app.task_ended("bg_0001")
    assert not (rig.project / "made").exists()


@pytest.mark.parametrize(("main_model", "used"), [("claude-sonnet-4-5", "claude-haiku-5-5"), ("qwen", "qwen")])
async def test_a_kind_has_its_tools_and_its_model_where_that_exists(rig, main_model, used):
    header = "description: Looks\ntools: Bash, Read, Edit\ndisallowedTools: Edit\nmodel: haiku\nmemory: user"
    write(rig.project / ".claude/agents/looker.md", f"---\n{header}\n---\nYou look.")
    script(rig, [], [], subagent_type="Looker")
    app = rig.open(Flags(model=main_model))
    await app.complete()
    body = rig.server.requests[1].body
    assert body["model"] == used and "no effect here: memory" in app.notices()
    assert [tool["name"] for tool in body["tools"]] == ["bash", "read_file", "task_output", "task_input", "task_stop"]


async def test_a_rule_may_name_a_kind(rig):
    script(rig, [], [], subagent_type="Explore")
    app = rig.open(Flags(disallowed_tools=("Agent(Explore)",)))
    await app.complete()
    assert app.outcomes() == ["denied"]
