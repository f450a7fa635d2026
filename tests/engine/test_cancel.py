"""Cancelling, in every state."""

import asyncio
import itertools

import psutil
import pytest

from tests.support.model import Reply, call, text, thinking
from tests.support.sessions import BYPASS, does, hook, refusal, says
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.protocol.values import Answer


async def no_task_is_left():
    await eventually(lambda: asyncio.all_tasks() == {asyncio.current_task()}, "every task to end")


async def test_the_stream_is_closed_and_its_text_kept(rig):
    rig.script(does(thinking("hm"), text("partial words"), fault="stall", fault_after=7))
    app = rig.open()
    app.session.queue.say("go")
    await eventually(app.streamed)
    app.session.queue.say("queued")
    await app.cancel()
    await eventually(lambda: rig.last.hung_up, "the hang-up")
    assert app.of(ev.DraftRestored) == [ev.DraftRestored("queued")]
    await app.complete("next")
    assert rig.last.body["messages"][1]["content"] == [thinking("hm"), text("partial words")]
    assert "cancelled" in rig.last.blocks()[-2]["text"]


@pytest.mark.parametrize("block", [thinking("unfinished"), text(" "), call("bash", command="touch ran")])
async def test_no_unfinished_block_is_ever_sent(rig, block):
    rig.script(does(block, fault="stall", fault_after=3))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: any(delta.text for delta in app.of(ev.ReplyDelta)))
    await app.cancel()
    await app.complete()
    assert len(rig.last.body["messages"]) == 1 and not (rig.project / "ran").exists()


async def test_a_retry_wait_is_cancelled(rig):
    rig.script(refusal(429, "slow down", "rate_limit_error", headers={"retry-after": "200"}))
    app = rig.open()
    app.session.queue.say("go")
    assert (await eventually(lambda: app.of(ev.Retrying)))[0].delay == 200
    await app.cancel()
    await no_task_is_left()
    assert len(rig.server.requests) == 1
    await app.complete()


async def test_the_second_of_three_calls_dies_with_its_tree(rig):
    slow = "sleep 300 & echo $! > pid; echo so far; wait"
    rig.script(does(*(call("bash", command=command) for command in ("echo one", slow, "touch third"))))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: "so far" in "".join(app.session.tasks.tail(c.id, 99) for c in app.of(ev.ToolStarted)))
    child = psutil.Process(int((rig.project / "pid").read_text()))
    await app.cancel()
    assert not child.is_running()
    await app.complete()
    first, second, third = rig.last.results()
    assert not first.get("is_error") and second["is_error"] and third["is_error"]
    assert "while it ran" in second["content"] and "so far" in second["content"] and "before it ran" in third["content"]
    assert not (rig.project / "third").exists()


async def test_a_cancelled_card_cannot_be_answered_later(rig):
    rig.script(does(call("bash", command="touch a")), does(call("bash", command="touch b")))
    app = rig.open()
    app.session.queue.say("go")
    stale = await app.card()
    await app.cancel()
    app.session.approvals.answer(Answer(stale.id, "once"))
    app.session.queue.say("again")
    await app.answer("no")
    await app.ended()
    assert app.outcomes() == ["cancelled", "denied"] and not list(rig.project.iterdir())


async def test_a_turn_cancelled_before_its_first_step_gives_the_prompt_back(rig):
    app = rig.open()
    app.session.queue.say("go")
    await app.cancel()
    assert app.of(ev.DraftRestored) == [ev.DraftRestored("go")] and not app.session.cancel()


def rich_turn(request):
    """Answers by what the request holds, so that a request which a cancel left in flight changes nothing."""
    blocks = request.blocks()
    if any(block.get("text") == "next" for block in blocks):
        return says("Back.")
    if blocks[0]["text"] == "errand":
        return says("Found.") if request.results() else does(call("glob", pattern="*"))
    reads = [call("read_file", path="old"), call("glob", pattern="*")]
    changes = [call("bash", command="touch ran"), call("write_file", path="new", content="x")]
    steps = {
        0: Reply([thinking("Hm."), text("Looking."), *reads]),
        2: Reply([*changes, call("subagent", description="look", prompt="errand")]),
    }
    return steps.get(len(request.results())) or says("Done.")


async def cancel_at(rig, place):
    """Cancels at the event in that place; false if the turn has fewer."""
    for name in ("ran", "new"):
        (rig.project / name).unlink(missing_ok=True)
    rig.server.script[:] = [rich_turn] * 20
    app = rig.open()
    session, count, cancelled = app.session, itertools.count(), []

    def react(event):
        if next(count) == place:
            cancelled.append(session.cancel())
        elif isinstance(event, ev.CardOpened):
            session.approvals.answer(Answer(event.card.id, "once"))

    stop_reacting = session.subscribe(react)
    ending = await app.turn()
    stop_reacting()
    assert app.of(ev.TurnEnded) == [ending] and ending.outcome == ("cancelled" if any(cancelled) else "completed")
    assert len(app.of(ev.CardOpened)) == len(app.of(ev.CardClosed)) and session.approvals.card is None
    results = {result.name: result for result in app.of(ev.ToolFinished)}
    for tool, name in (("bash", "ran"), ("write_file", "new")):
        if tool not in results or results[tool].summary == "not run":
            assert not (rig.project / name).exists()
        elif results[tool].outcome == "ok":
            assert (rig.project / name).exists()
    await no_task_is_left()
    await app.complete("next")
    request = next(request for request in reversed(rig.server.requests) if '"next"' in request.history())
    assert "was lost" not in request.history()
    assert sorted(r["tool_use_id"] for r in request.results()) == sorted(r.id for r in app.of(ev.ToolFinished))
    await session.close()
    return bool(cancelled)


@pytest.mark.parametrize("first", range(4))
async def test_a_cancel_at_every_event_leaves_a_session_that_works(rig, first):
    (rig.project / "old").write_text("text\n")
    rig.configure(hook("PreToolUse", "true", "write_file"))
    place = first
    while await cancel_at(rig, place):
        place += 4
    assert place > 60
