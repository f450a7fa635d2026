"""Long conversations."""

import json

import pytest

from tests.support.model import call, thinking
from tests.support.sessions import BYPASS, does, refusal, says, until_file
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.settings.values import Flags

OVERFLOW = refusal(400, "prompt is too long: 250000 tokens > 200000 maximum")
REQUEST = "Mend the cart, and keep <this> wording."


async def test_it_runs_by_itself_in_mid_turn_and_keeps_what_matters(rig):
    rig.configure("[model]\ncontext_window = 50000")
    todo = call("todo_write", todos=[{"content": "mend", "status": "pending"}])
    full = {"input_tokens": 1000, "cache_read_input_tokens": 44_000, "output_tokens": 10}
    rig.script(does(todo), does(thinking("hm"), call("bash", command="echo latest"), usage=full))
    app = rig.open(BYPASS)
    await app.complete(REQUEST)
    opening, latest, *_ = rig.last.body["messages"]
    assert [block["text"].splitlines()[-1] for block in opening["content"]] == [
        "Summary.",
        "To-do (pending): mend",
        REQUEST,
    ]
    assert [block["type"] for block in latest["content"]] == ["tool_use"] and "latest" in rig.last.last_result()
    resumed = await rig.resume(app)
    assert resumed.state.conversation.history.messages == app.state.conversation.history.messages
    assert sum(isinstance(event, ev.ToolFinished) for event in resumed.state.conversation.log) == 2


@pytest.mark.parametrize(("words", "kept"), [(10_000, ["thinking"]), (40_000, [])])
async def test_other_makers_models_keep_their_latest_thinking_whole_or_not_at_all(rig, words, kept):
    usage = {"input_tokens": 120_000, "output_tokens": 1}
    rig.script(
        does(
            thinking(" ".join(f"{n:05}" for n in range(words // 2))),
            call("glob", pattern="*"),
            usage=usage,
            chunk=10_000,
        )
    )
    app = rig.open(Flags(model="deepseek-chat"))
    await app.complete()
    assert app.of(ev.Compacted)
    assert [block["type"] for block in rig.last.body["messages"][1]["content"]] == [*kept, "tool_use"]


@pytest.mark.parametrize("summaries_fit", [True, False])
async def test_one_huge_result(rig, summaries_fit):
    def server(reply, room):
        return lambda request: OVERFLOW if len(json.dumps(request.body)) > room else reply

    rig.script(does(call("bash", command="seq 100000")), *[server(says("Done."), 20_000)] * 3)
    rig.server.summaries += [server(says("Summary."), 20_000 if summaries_fit else 0)] * 9
    app = rig.open(BYPASS)
    await app.complete(REQUEST)
    assert rig.last.history().count(REQUEST) >= 1 and "100000" in rig.last.last_result()
    assert ("outline" in app.notices()) != summaries_fit


async def test_there_is_no_compaction_loop(rig):
    rig.script(*[OVERFLOW] * 3)
    app = rig.open()
    ending = await app.turn()
    assert ending.outcome == "provider_error" and "even after compaction" in ending.detail
    assert len(app.of(ev.Compacted)) == 2
    await app.complete()


async def test_a_window_that_is_nearly_full_from_the_start_is_not_compacted_at_every_step(rig):
    rig.configure("[model]\ncontext_window = 50000")
    rig.script(*(does(call("glob", pattern="*")) for _ in range(6)))
    app = rig.open(system_prompt="word " * 33_000)
    await app.complete()
    assert len(app.of(ev.Compacted)) == 1


async def test_a_request_that_cannot_be_made_to_fit_is_not_sent(rig):
    rig.configure("[model]\ncontext_window = 1024")
    assert "window holds 1,024" in (await rig.open().turn()).detail and not rig.server.requests


async def test_a_prompt_that_the_server_finds_too_long_is_made_to_fit(rig):
    rig.script(*[lambda request: OVERFLOW if len(request.history()) > 50_000 else says("Fits.")] * 9)
    app = rig.open()
    await app.complete("word " * 20_000)
    assert rig.last.history().count("All of it is in") == 1
    await app.complete("shorter")
    assert rig.last.blocks()[-1]["text"] == "shorter"


async def test_compact_takes_a_focus(rig):
    app = rig.open()
    await app.complete("/compact")
    assert "nothing to compact" in app.notices()
    await app.complete("earlier words")
    await app.complete("/compact the database")
    asked = rig.server.summary_requests[0].history()
    assert "earlier words" in asked and "the database" in asked
    await app.complete("later")
    assert "earlier words" not in rig.last.history() and len(rig.server.requests) == 2


async def test_a_bad_key_costs_no_history(rig):
    rig.server.summaries.append(refusal(401, "expired"))
    app = rig.open()
    await app.complete()
    assert (await app.turn("/compact")).outcome == "provider_error" and not app.of(ev.Compacted)


async def test_an_overflow_in_a_turn_that_a_task_began(rig, tmp_path):
    app = rig.open(BYPASS)
    rig.script(does(call("bash", command=until_file(tmp_path / "go"), run_in_background=True)), says("Started."))
    await app.complete()
    rig.script(OVERFLOW, says("It has ended."))
    (tmp_path / "go").touch()
    await eventually(lambda: len(app.of(ev.TurnEnded)) == 2)
    assert app.of(ev.TurnEnded)[-1].outcome == "completed" and "<task_notification>" in rig.last.history()
