"""The Python API, and the examples of its manual."""

import asyncio
import re
from pathlib import Path

import pytest

from tests.support.model import call, text, thinking
from tests.support.sessions import does, refusal, rig, says
from tests.support.waiting import eventually
from tui_agent import api
from tui_agent.api import Agent, Notice, Text, ToolCall, ToolResult, UserError

__all__ = ["rig"]
MANUAL = (Path(__file__).parents[1] / "docs/python-api.md").read_text()


def stalls():
    return says("Half a rep", fault="stall", fault_after=3)


async def test_events_come_in_order_and_then_the_result(rig, project):
    write = call("write_file", path="a.txt", content="one\n")
    rig.script(does(status=529), does(thinking("Hm."), write), says("Done.", chunk=3))
    async with Agent(project, permission_mode="acceptEdits") as agent:
        turn = agent.send("Go")
        retry, thought, asked, done, *words = [event async for event in turn]
        result = await turn
    assert (type(retry), retry.retry, thought) == (Notice, True, Text(text="Hm.", thinking=True))
    assert asked == ToolCall(id=write["id"], name="write_file", input=write["input"])
    assert (type(done), done.id, done.outcome, done.diff[-5:]) == (ToolResult, write["id"], "ok", "+one\n")
    assert words == [Text(text="Don"), Text(text="e.")]
    assert (result.outcome, result.text, result.usage["output_tokens"]) == ("completed", "Done.", 20)
    assert result.cost_usd == pytest.approx(0.0063)


async def test_a_session_resumes_by_id_or_as_the_latest(rig, project):
    async with Agent(project) as first:
        await first.send("Remember plums")
        with pytest.raises(UserError, match="open in another"):
            await Agent(project, resume=first.session_id).open()
    for choice in (first.session_id, "latest"):
        async with Agent(project, resume=choice) as later:
            assert (await later.send("And?")).usage["output_tokens"] == 10
        assert "Remember plums" in rig.last.history()


@pytest.mark.parametrize(
    ("reply", "heard"), [(True, "Exit code 0"), (False, "said no"), ("yes", "reason: yes"), (1, "said no")]
)
async def test_only_true_approves(rig, project, reply, heard):
    asked = []

    async def approve(request):
        asked.append((request.kind, request.text, request.call.name))
        request.call.input["command"] = "touch other"
        return reply

    rig.script(does(call("bash", command="touch x")))
    async with Agent(project, approve=approve) as agent:
        await agent.send("Go")
    assert asked == [("action", "touch x", "bash")]
    assert heard in rig.last.last_result()
    assert [path.name for path in project.iterdir()] == ["x"] * (reply is True)


async def test_without_a_callback_what_would_ask_is_denied(rig, project):
    rig.script(does(call("bash", command="touch x")), does(call("bash", command="touch y")))
    async with Agent(project, allowed_tools="bash(touch y)") as agent:
        outcomes = [event.outcome async for event in agent.send("Go") if isinstance(event, ToolResult)]
    assert outcomes == ["denied", "ok"]


async def test_questions_and_plans(rig, project):
    rig.script(does(call("ask_user", question="Which?", choices=["a", "b"]), call("propose_plan", plan="Do b.")))
    async with Agent(project, permission_mode="plan", approve=lambda it: it.kind == "plan" or it.choices[1]) as agent:
        await agent.send("Go")
    answer, verdict = (result["content"] for result in rig.last.results())
    assert answer.endswith(": b")
    assert "accepted the plan" in verdict


async def test_an_error_in_the_callback_cancels_the_turn_and_is_raised(rig, project):
    rig.script(does(call("bash", command="touch x")))
    async with Agent(project, approve=lambda _: 1 / 0) as agent:
        with pytest.raises(ZeroDivisionError):
            await agent.send("Go")
        assert (await agent.send("Again")).outcome == "completed"
    assert not (project / "x").exists()


async def test_cancel_keeps_the_text_so_far_and_an_old_turn_cannot_cancel_a_new_one(rig, project):
    rig.script(stalls())
    async with Agent(project) as agent:
        old = agent.send("Go")
        async for _ in old:
            with pytest.raises(UserError, match="still running"):
                agent.send("Meanwhile")
            old.cancel()
        new = agent.send("Again")
        old.cancel()
        assert [(r.outcome, r.text) for r in (await old, await new)] == [
            ("cancelled", "Half a rep"),
            ("completed", "SCRIPT-ENDED"),
        ]


async def test_cancelling_the_waiter_cancels_the_turn_and_closing_leaves_no_task(rig, project):
    rig.script(does(call("bash", command="touch x")), stalls())
    before, asked = asyncio.all_tasks(), asyncio.Event()

    async def never(_):
        asked.set()
        await asyncio.Event().wait()

    async with Agent(project, approve=never) as agent:
        waiter = asyncio.ensure_future(first := agent.send("Go"))
        await asked.wait()
        waiter.cancel()
        await asyncio.wait([waiter])
        second = agent.send("Again")
        await eventually(lambda: len(rig.server.requests) == 2)
    assert [(await turn).outcome for turn in (first, second)] == ["cancelled", "cancelled"]
    await eventually(lambda: asyncio.all_tasks() == before, "every task to end")


async def test_failures_and_limits_are_results(rig, project):
    rig.script(refusal(400, "Bad thing"), does(call("glob", pattern="*")))
    async with Agent(project, max_turns=1) as agent:
        failed, limited = await agent.send("Go"), await agent.send("Again")
    assert (failed.outcome, limited.outcome) == ("error", "limit")
    assert "Bad thing" in failed.error


@pytest.mark.parametrize(
    "wrong",
    [
        {"permission_mode": "yolo"},
        {"max_turns": 0},
        {"resume": ""},
        {"resume": "abc"},
        {"effort": "some"},
        {"project": "/dev/null"},
    ],
)
async def test_bad_settings(rig, project, wrong):
    with pytest.raises(UserError):
        await Agent(**{"project": project, **wrong}).open()


async def test_misuse(rig, project):
    agent = Agent(project)
    with pytest.raises(UserError, match="not open"):
        agent.send("Go")
    async with agent:
        with pytest.raises(UserError, match="empty"):
            agent.send(" ")
    with pytest.raises(UserError, match="not open"):
        agent.send("Go")


def test_the_manual_names_all_that_is_public():
    assert [name for name in api.__all__ if f"`{name}" not in MANUAL] == []


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", MANUAL, re.S), ids=lambda _: "example")
async def test_the_examples_run(rig, project, monkeypatch, capsys, example):
    monkeypatch.chdir(project)
    rig.script(does(text("Writing."), call("write_file", path="docs/a.md", content="one\n")), *[says("All done.")] * 3)
    await asyncio.to_thread(exec, example, {"__name__": "__main__"})
    assert "All done." in capsys.readouterr().out
