"""Approvals, hooks, the sandbox and subagents, all through the one gate."""

import json

import pytest

from tests.support.model import call
from tests.support.sessions import BYPASS, does, hook, refusal, says, until_file
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.settings.values import Flags


def subagents(rig, **calls):
    """The main agent starts one subagent for each call, and each of those makes its call and reports."""

    def answer(request):
        task = request.blocks()[0]["text"]
        if task not in calls:
            return says("Done.")
        return says(f"Report of {task}") if request.results() else does(calls[task])

    rig.script(does(*(call("subagent", description=task, prompt=task) for task in calls)), *[answer] * 9)


@pytest.fixture
async def confined(rig):
    app = rig.open()
    try:
        await app.session.set_sandbox(True)
    except UserError as error:
        pytest.skip(str(error))
    return app


async def test_yes_no_and_always(rig):
    commands = ("touch once", "touch refused", "make test", "make test", "touch later")
    rig.script(*(does(call("bash", command=command)) for command in commands))
    app = rig.open()
    app.session.queue.say("go")
    cards = [await app.answer(*answer) for answer in (["once"], ["no", "not there"], ["always"], ["no"])]
    await app.ended()
    assert [card.body for card in cards] == ["touch once", "touch refused", "make test", "touch later"]
    assert [path.name for path in rig.project.iterdir()] == ["once"]
    denial = rig.server.requests[2].last_result()
    assert denial.startswith("Permission denied") and "not there" in denial
    assert (await rig.resume(app)).state.grants == list(cards[2].grants) != []


async def test_bypassing_is_not_inherited_by_a_resume(rig):
    app = rig.open()
    app.session.emit(ev.SettingsChanged(mode="bypassPermissions", model="other", effort="low"))
    await app.complete()
    state = (await rig.resume(app)).state
    assert (state.mode, state.model, state.effort) == ("default", "other", "low")


async def test_a_hook_blocks_before_any_background_dispatch(rig):
    rig.configure(hook("PreToolUse", "cat > seen; echo not today >&2; exit 2", "bash"))
    rig.script(does(call("bash", command="touch ran", run_in_background=True)))
    app = rig.open(BYPASS)
    await app.complete()
    assert rig.last.last_result().startswith("Permission denied") and "not today" in rig.last.last_result()
    assert not app.session.tasks.background() and not (rig.project / "ran").exists()
    seen = json.loads((rig.project / "seen").read_text())
    assert (seen["tool_name"], seen["tool_input"]["command"]) == ("bash", "touch ran")


async def test_a_hook_cannot_allow_what_a_rule_denies(rig):
    rig.configure(hook("PreToolUse", """echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'"""))
    rig.script(does(call("bash", command="make a")), does(call("bash", command="touch b")))
    app = rig.open(Flags(disallowed_tools=("bash(make *)",)))
    await app.complete()
    assert app.outcomes() == ["denied", "ok"]


async def test_what_hooks_say_reaches_the_model(rig):
    stop = "[ -e checked ] || { touch checked; echo tests fail >&2; exit 2; }"
    hooks = {"UserPromptSubmit": "echo on branch main", "PostToolUse": "echo lint finding >&2; exit 2", "Stop": stop}
    rig.configure("".join(hook(*entry) for entry in hooks.items()))
    rig.script(does(call("glob", pattern="*")), says("Done."), says("Really done."))
    await rig.open().complete()
    assert all(words in rig.last.history() for words in ("on branch main", "lint finding", "tests fail"))
    assert len(rig.server.requests) == 3


async def test_a_blocked_prompt_goes_back_to_the_input(rig):
    rig.configure(hook("UserPromptSubmit", "echo has a secret >&2; exit 2"))
    app = rig.open()
    ending = await app.turn("my password")
    assert ending.outcome == "blocked" and "has a secret" in ending.detail
    assert app.of(ev.DraftRestored) == [ev.DraftRestored("my password")] and not rig.server.requests


async def test_a_stop_hook_cannot_hold_the_turn_for_ever(rig):
    rig.configure(hook("Stop", "exit 2"))
    assert (await rig.open().turn()).outcome == "limit"


async def test_a_hook_that_halts_the_users_own_task_is_a_plain_refusal(rig):
    rig.configure(hook("PreToolUse", """echo '{"continue": false, "stopReason": "frozen"}'"""))
    with pytest.raises(UserError, match="frozen"):
        await rig.open().session.commands.start_task("true")


async def test_confined_commands_run_unasked_and_leaving_asks(rig, confined):
    outside = rig.project.parent / "outside"
    write = f"touch inside; touch {outside}"
    rig.script(does(call("bash", command=write), call("bash", command=write, outside_sandbox=True)))
    confined.session.queue.say("go")
    card = await confined.card()
    assert (rig.project / "inside").exists() and not outside.exists() and not card.grants
    await confined.answer("once")
    await confined.ended()
    assert outside.exists()


async def test_switching_the_sandbox_on_frees_no_call_that_waits_unconfined(rig, confined):
    await confined.session.set_sandbox(False)
    subagents(rig, a=call("bash", command="touch a"), b=call("bash", command="touch b"))
    confined.session.queue.say("go")
    await eventually(lambda: sum(isinstance(e.event, ev.AssistantMessage) for e in confined.of(ev.SubagentEvent)) == 2)
    await confined.session.set_sandbox(True)
    await confined.answer("once")
    await confined.answer("no")
    await confined.ended()
    assert (rig.project / "a").exists() != (rig.project / "b").exists()


async def test_subagents_run_side_by_side_with_one_card_at_a_time(rig):
    subagents(
        rig,
        a=call("bash", command=f"touch a; {until_file('b')}"),
        b=call("bash", command=f"touch b; {until_file('a')}"),
    )
    app = rig.open()
    app.session.queue.say("go")
    await app.answer("once")
    await app.answer("once")
    await app.ended()
    assert [type(e) for e in app.of(ev.CardOpened | ev.CardClosed)] == [ev.CardOpened, ev.CardClosed] * 2
    assert [result["content"] for result in rig.last.results()] == ["Report of a", "Report of b"]
    assert "touch" not in rig.last.history() and app.state.usage.requests == 6
    assert "subagent" not in [tool["name"] for tool in rig.server.requests[1].body["tools"]]
    assert {change.path for change in (await app.session.undo.plan(app.session.undo.turns()[0].id)).files} == {"a", "b"}


async def test_a_subagents_failure_is_a_result(rig):
    rig.script(does(call("subagent", description="x", prompt="errand")), refusal(400, "no thanks"))
    app = rig.open()
    await app.complete()
    assert app.outcomes() == ["error"] and "no thanks" in rig.last.last_result()
