"""What servers really send, and how streams fail."""

import json
import socket
from pathlib import Path

import pytest

from tests.support.model import Reply, call, text, thinking
from tests.support.sessions import BYPASS, does, refusal, says
from tui_agent.engine import events as ev
from tui_agent.providers.wire_format import usage_from

SAMPLES = Path(__file__).parents[1] / "samples/streams"
JSON = {"content-type": "application/json"}


def stream(*events):
    return Reply(raw="".join(f"data:{json.dumps(event)}\r\n\r\n" for event in events).encode())


def at_once(*blocks):
    """A reply that is not streamed, so no delay in the test's own server can look like a stall."""
    return Reply(raw=json.dumps({"content": blocks, "stop_reason": "end_turn"}).encode(), headers=JSON)


async def replay(rig, name):
    rig.script(Reply(raw=(SAMPLES / name).read_bytes()))
    app = rig.open(attended=False)
    await app.complete()
    return app, app.of(ev.AssistantMessage)[0].message


@pytest.mark.parametrize(("name", "tokens_in"), [("llama-server-text.sse", 1), ("ollama-text.sse", 15)])
async def test_recorded_text(rig, name, tokens_in):
    app, message = await replay(rig, name)
    assert message["content"] == [text(app.streamed())] == [text("Hello! How can I help you today?")]
    assert (message["usage"]["input_tokens"], message["usage"]["output_tokens"]) == (tokens_in, 10)


async def test_recorded_overlapping_blocks(rig):
    app, message = await replay(rig, "llama-server-thinking.sse")
    assert rig.server.violations.pop() == "invalid signature in thinking block"  # llama.cpp's, sent back to Anthropic's
    thought, words = message["content"]
    assert thought["thinking"].startswith("\n<h1>Hello World") and thought["signature"] == ""
    assert app.streamed().startswith(words["text"]) and "output limit" in app.notices()


async def test_a_recorded_call(rig):
    _, message = await replay(rig, "llama-server-tool_use.sse")
    (use,) = message["content"]
    assert use["name"] == "bash" and use["input"]["command"] and rig.last.results()[0]["tool_use_id"] == use["id"]


async def test_a_recorded_call_that_was_cut_off_never_runs(rig):
    app, _ = await replay(rig, "llama-server-tool_use_truncated.sse")
    assert not app.of(ev.ToolStarted) and "cut off" in rig.last.last_result()


async def test_a_recorded_overflow(rig):
    rig.script(Reply(status=400, raw=(SAMPLES / "llama-server-overflow.json").read_bytes(), headers=JSON))
    app = rig.open()
    await app.complete()
    assert len(app.of(ev.Compacted)) == 1


@pytest.mark.parametrize("fault", ["end", "drop", "error", "stall"])
async def test_a_fault_inside_a_call_is_retried_in_view_and_the_call_runs_once(rig, fault):
    rig.configure("[model]\nidle_timeout = 0.1" if fault == "stall" else "")
    blocks = [text("First."), call("bash", command="echo x >> runs")]
    rig.script(does(*blocks, fault=fault, fault_after=6), at_once(*blocks), at_once())
    app = rig.open(BYPASS)
    await app.complete()
    assert app.of(ev.Retrying) and (rig.project / "runs").read_text() == "x\n"
    assert rig.last.history().count("First.") == 1


@pytest.mark.parametrize("fault", ["drop", "stall"])
async def test_a_fault_after_a_whole_reply_is_none(rig, fault):
    rig.script(says("Whole.", fault=fault, fault_after=6))
    await rig.open().complete()
    assert len(rig.server.requests) == 1


async def test_slow_prefill_is_no_stall(rig):
    rig.configure("[model]\nidle_timeout = 0.3")
    rig.script(*[says("At last.", prefill=0.5)] * 3)
    app = rig.open()
    await app.complete()
    assert app.streamed().endswith("At last.")


async def test_lasting_silence_is_a_timeout(rig):
    rig.configure("[model]\nidle_timeout = 0.1")
    rig.script(*[says("So far", fault="stall", fault_after=3)] * 3)
    app = rig.open()
    ending = await app.turn()
    assert ending.outcome == "provider_timeout" and "idle_timeout" in ending.detail


async def test_the_text_of_a_failed_reply_is_kept_and_marked(rig):
    rig.script(says("So far", fault="error", fault_after=3, error=("billing_error", "Pay up")))
    app = rig.open()
    await app.turn()
    await app.complete()
    _, kept, mark, _ = (block["text"] for block in rig.last.blocks())
    assert kept == "So far" and "interrupted" in mark


async def test_retries_end(rig):
    rig.script(*[refusal(529, "Overloaded", "overloaded_error")] * 9)
    app = rig.open()
    assert (await app.turn()).outcome == "provider_error"
    assert [retry.attempt for retry in app.of(ev.Retrying)] == [1, 2, 3, 4, 5, 6, 7] and len(rig.server.requests) == 8


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (refusal(401, "invalid x-api-key"), "ANTHROPIC_API_KEY in the environment"),
        (refusal(400, "Your credit balance is too low"), "out of credit"),
        (refusal(429, "You exceeded your current quota"), "out of credit"),
        (says("x", fault="error", fault_after=1, error=("billing_error", "Pay up")), "out of credit"),
        (refusal(404, "model: nonesuch"), "/model"),
        (refusal(400, "smol:latest does not support tools"), "cannot call tools"),
        (refusal(429, "later", headers={"retry-after": "9999"}), "9999 s"),
        (refusal(307, "", headers={"location": "/elsewhere"}), "ANTHROPIC_BASE_URL"),
        (Reply(raw=b"<html>Welcome</html>", headers={"content-type": "text/html"}), "ANTHROPIC_BASE_URL"),
        (does(call("bash", command="touch ran"), stop_reason="refusal"), "declined"),
    ],
)
async def test_what_will_not_pass_fails_at_once_with_its_cure(rig, reply, words):
    rig.script(reply)
    app = rig.open(BYPASS)
    ending = await app.turn()
    assert ending.outcome == "provider_error" and words in ending.detail and "\n" not in ending.detail
    assert len(rig.server.requests) == 1 and not app.of(ev.ToolStarted)


async def test_a_server_that_is_not_running_is_named(rig, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url := f"http://127.0.0.1:{deaf.getsockname()[1]}")
        ending = await rig.open().turn()
    assert ending.outcome == "provider_error" and f"Cannot reach {url}" in ending.detail


async def test_blank_blocks_and_empty_replies_are_never_sent_back(rig):
    rig.script(does(text(""), text("\n"), call("glob", pattern="*")), does(), does(thinking("only this")))
    app = rig.open()
    await app.complete()
    assert [block["type"] for block in rig.last.blocks()] == ["text", "tool_use", "tool_result", "text", "text"]


async def test_odd_fields_and_call_ids(rig):
    def use(index, **fields):
        block = {"type": "tool_use", "name": "glob", "input": {"pattern": "*"}, **fields}
        return {"type": "content_block_start", "index": index, "content_block": block}

    reply = stream(
        {"type": "message_start", "message": {"content": None, "usage": {"input_tokens": 7, "output_tokens": None}}},
        {"type": "something_new"},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "never opened"}},
        *(use(1, id="functions.glob:0"), use(2, id="functions.glob:0"), use(3)),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": 0}},
    )
    rig.script(reply, reply)
    app = rig.open()
    await app.complete()
    assert app.outcomes() == ["ok"] * 6 and app.of(ev.UsageRecorded)[0].usage == {"input_tokens": 7}


@pytest.mark.parametrize("count", [1000.0, -5, 10**400, "many"], ids=lambda count: str(count)[:6])
async def test_an_odd_token_count_never_lowers_the_cost(rig, count):
    rig.script(Reply([text("Done.")], usage={"input_tokens": count, "output_tokens": 10}))
    app = rig.open()
    await app.complete()
    (spent,) = app.of(ev.UsageRecorded)
    for usage in (spent.usage, usage_from(count, None, 10, None)):
        assert (usage["input_tokens"], usage["output_tokens"]) == (1000, 10) if count == 1000 else usage == {}
    assert bool(spent.dollars) if count == 1000 else spent.dollars is None


async def test_a_server_that_does_not_stream(rig):
    rig.script(at_once(text("All at once.")))
    app = rig.open()
    await app.complete()
    assert app.of(ev.AssistantMessage)[0].message["content"] == [text("All at once.")]


def refuses_thinking(reply):
    complaint = refusal(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    return lambda request: complaint if "thinking" in request.history() else reply


async def test_refused_thinking_is_stripped_once_and_for_good(rig):
    rig.script(does(thinking("old"), text("One.")), refuses_thinking(None), does(thinking("fresh"), text("Two.")))
    app = rig.open()
    await app.complete()
    await app.complete()
    await (await rig.resume(app)).complete()
    assert [block["thinking"] for block in rig.last.blocks() if "thinking" in block] == ["fresh"]


async def test_a_server_that_refuses_all_thinking_gets_no_more_in_that_turn(rig):
    rig.script(*(refuses_thinking(does(thinking("hm"), call("glob", pattern="*"))) for _ in range(8)))
    app = rig.open()
    await app.complete()
    assert len(app.of(ev.BlocksStripped)) == 2
    rig.script(does(thinking("kept"), call("glob", pattern="*")))
    await app.complete()
    assert "kept" in rig.last.history()


async def test_a_refused_image_leaves_the_history(rig):
    rig.script(refusal(500, "image input is not supported"))
    app = rig.open()
    app.session.queue.say(
        "look", [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}]
    )
    assert (await app.ended()).outcome == "completed"
    assert [block["type"] for block in rig.last.blocks()] == ["text", "text"]
