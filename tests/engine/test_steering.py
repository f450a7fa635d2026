"""A "no", a message and the user's own command take effect at once."""

import asyncio
import threading

import pytest

from tests.support.model import call
from tests.support.sessions import BYPASS, does, hook, says, until_file
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.settings.values import Flags
from tui_agent.tools import bash

EDIT = call("write_file", path="README.md", content="changed")


def run(command, **more):
    return call("bash", command=command, **more)


def made(rig):
    return sorted(path.name for path in rig.project.iterdir())


def texts(request):
    return [result["content"] for result in request.results()]


async def test_after_a_no_the_rest_of_the_reply_does_not_run(rig):
    rig.script(does(run("make check"), run("touch committed"), run("make other"), call("glob", pattern="*")))
    rig.script(does(run("touch later")))
    app = rig.open(Flags(allowed_tools=("bash(touch *)",)))
    app.session.queue.say("go")
    await app.answer("no", "stop, don't commit")
    await app.ended()
    assert made(rig) == ["later"] and len(app.of(ev.CardOpened)) == 1
    denial, *rest = texts(rig.server.requests[1])
    assert denial.startswith("Permission denied") and all(text.startswith("Not run") for text in rest)
    assert rig.last.history().count("stop, don't commit") == 1
    assert "another way" not in str(rig.last.body)


async def test_a_no_spares_the_user_the_cards_of_calls_beside_it(rig):
    for name in (".env", ".env.local"):
        (rig.project / name).write_text("SECRET=1")
    rig.script(does(call("read_file", path=".env"), call("read_file", path=".env.local")))
    app = rig.open()
    app.session.queue.say("go")
    await app.answer("no")
    await app.ended()
    assert sorted(app.outcomes()) == ["cancelled", "denied"] and len(app.of(ev.CardOpened)) == 1


@pytest.mark.parametrize("refuser", ["rule", "hook"])
async def test_after_a_refusal_only_calls_that_change_nothing_run(rig, refuser):
    if refuser == "hook":
        rig.configure(hook("PreToolUse", "! grep -q 'make check' || exit 2"))
    rig.script(does(run("make check"), run("touch made"), EDIT, run("ls"), call("glob", pattern="*")))
    app = rig.open(Flags(permission_mode="bypassPermissions", disallowed_tools=("bash(make *)",) * (refuser == "rule")))
    await app.complete()
    assert app.outcomes() == ["denied", "cancelled", "cancelled", "ok", "ok"] and not made(rig)


async def test_a_message_is_heard_before_the_next_change(rig):
    rig.script(does(run(until_file("go")), EDIT, call("glob", pattern="*")), does(run("touch wanted")))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: app.of(ev.ToolStarted))
    app.session.queue.say("don't touch the README")
    (rig.project / "go").touch()
    await app.ended()
    assert app.outcomes() == ["ok", "cancelled", "ok", "ok"] and made(rig) == ["go", "wanted"]
    assert rig.server.requests[1].blocks()[-1]["text"] == "don't touch the README"


async def test_a_message_sent_while_a_hook_runs_is_heard_first(rig):
    rig.configure(hook("PreToolUse", f"touch hooked; {until_file('go')}"))
    rig.script(does(EDIT))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually((rig.project / "hooked").exists)
    app.session.queue.say("wait")
    (rig.project / "go").touch()
    await app.ended()
    assert made(rig) == ["go", "hooked"]


async def test_a_waiting_card_outlasts_a_message_and_a_yes_runs_its_call_alone(rig):
    rig.script(does(run("touch first"), run("touch second")))
    app = rig.open()
    app.session.queue.say("go")
    await app.card()
    app.session.queue.say("only the first")
    await app.answer("once")
    await app.ended()
    assert made(rig) == ["first"] and len(app.of(ev.CardOpened)) == 1


async def test_a_scheduled_prompt_holds_nothing_back(rig):
    rig.script(does(run(until_file("go")), EDIT))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: app.of(ev.ToolStarted))
    await app.session.scheduler.run(app.session.scheduler.add("1h look at the logs").id)
    (rig.project / "go").touch()
    await app.ended()
    assert made(rig) == ["README.md", "go"]


async def test_a_subagent_hears_a_message_before_its_next_change_and_so_does_its_parent(rig):
    errand = call("subagent", description="work", prompt="work")
    rig.script(does(errand, run("touch by_parent")), does(run(until_file("go")), EDIT), says("Left it."))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: any(isinstance(nested.event, ev.ToolStarted) for nested in app.of(ev.SubagentEvent)))
    app.session.queue.say("hands off")
    (rig.project / "go").touch()
    await app.ended()
    assert made(rig) == ["go"]
    assert [request.history().count("hands off") for request in rig.server.requests] == [0, 0, 1, 1]


async def test_a_no_to_a_subagent_reaches_its_parent(rig):
    errand = call("subagent", description="work", prompt="work")
    rig.script(does(errand, run("touch committed")), does(run("make check")), says("Gave up."))
    app = rig.open(Flags(allowed_tools=("bash(touch *)",)))
    app.session.queue.say("go")
    await app.answer("no", "not today")
    await app.ended()
    assert not made(rig)
    assert [request.history().count("not today") for request in rig.server.requests] == [0, 0, 1, 1]


@pytest.mark.parametrize("more", [{}, {"until": "never"}])
async def test_a_message_ends_a_wait_and_the_task_goes_on(rig, more):
    rig.script(does(run("sleep 100", run_in_background=True), call("task_output", task_id="bg_0001", wait=600, **more)))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: len(app.of(ev.ToolStarted)) == 2)
    app.session.queue.say("never mind")
    assert (await app.ended()).outcome == "completed"
    assert "ended early" in texts(rig.last)[1] and "never mind" in rig.last.history()
    assert app.session.tasks.info("bg_0001").status == "running"


@pytest.mark.parametrize("resume", [False, True])
async def test_the_model_hears_that_the_user_stopped_a_task(rig, resume):
    app = rig.open()
    await app.complete()
    await app.session.tasks.stop(await app.session.commands.start_task("sleep 100"), by_user=True)
    await (await rig.resume(app) if resume else app).complete()
    assert "<reason>by the user</reason>" in rig.last.history()


async def test_closing_does_not_hurry_a_task_that_is_shutting_down(rig):
    app = rig.open()
    await app.session.commands.start_task("trap 'touch saving; sleep 0.3; touch saved; exit' INT; touch up; sleep 100")
    await eventually((rig.project / "up").exists)
    stopping = asyncio.ensure_future(app.session.tasks.stop("bg_0001", by_user=True))
    await eventually((rig.project / "saving").exists)
    await app.session.close()
    assert (await stopping).status == "stopped" and (rig.project / "saved").exists()


async def test_the_answer_to_a_question_is_heard_before_the_next_change(rig):
    rig.script(does(call("ask_user", question="May I?"), EDIT))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await app.answer("once", "no, leave it")
    await app.ended()
    assert not made(rig)


async def test_the_reason_for_keeping_a_mentioned_file_back_reaches_the_model(rig):
    (rig.project / ".env").write_text("SECRET=1")
    app = rig.open()
    app.session.queue.say("look at @.env")
    await app.answer("no", "use the example")
    await app.ended()
    assert "use the example" in rig.last.history() and "SECRET" not in rig.last.history()


async def test_a_message_waits_a_moment_for_the_users_command_and_no_longer(rig):
    app = rig.open()
    app.session.queue.submit("!sleep 100", "shell")
    app.session.queue.say("hello")
    await eventually(lambda: app.of(ev.AssistantMessage))
    assert "still running: sleep 100" in rig.last.history() and not app.outcomes()


async def test_the_users_command_runs_during_a_request_and_joins_the_next(rig):
    asked, answer = threading.Event(), threading.Event()
    rig.script(lambda _: asked.set() or (answer.wait(30) and does(call("glob", pattern="*"))))
    app = rig.open()
    app.session.queue.say("go")
    await eventually(asked.is_set)
    app.session.queue.submit("!echo out$((1+1))", "shell")
    await eventually(lambda: app.outcomes() == ["ok"])
    answer.set()
    await app.ended()
    first, second = (request.body["messages"] for request in rig.server.requests)
    assert len(second[0]["content"]) == len(first[0]["content"]) and "out2" in second[-1]["content"][-1]["text"]


async def test_the_users_command_has_no_time_limit_and_holds_up_no_later_message(rig, monkeypatch):
    monkeypatch.setattr(bash, "DEFAULT_TIMEOUT", 0.001)
    app = rig.open()
    app.session.queue.say("first")
    app.session.queue.submit(f"!{until_file('go')}; echo over", "shell")
    await eventually(lambda: app.of(ev.TurnEnded))
    app.session.queue.say("second")
    await eventually(lambda: len(app.of(ev.AssistantMessage)) == 2)
    assert app.session.busy and not app.outcomes()
    (rig.project / "go").touch()
    await app.ended()
    assert app.outcomes() == ["ok"] and [turn.text for turn in app.session.undo.turns()] == ["first", "second"]
    await app.session.undo.rewind(app.session.undo.turns()[1].id, None, conversation=True, overwrite=False)
    assert not app.state.conversation.started_calls


async def test_a_cancel_stops_the_users_command_with_the_turn(rig):
    rig.script(says("never ends", fault="stall", fault_after=3))
    app = rig.open()
    app.session.queue.say("go")
    await eventually(app.streamed)
    app.session.queue.submit("!echo begun | tee begun; sleep 100", "shell")
    await eventually((rig.project / "begun").exists)
    await app.cancel()
    assert app.outcomes() == ["cancelled"] and len(app.of(ev.TurnEnded)) == 1
    await app.complete()
    assert "The user ran a command" in rig.last.history()
