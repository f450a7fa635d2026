"""Whatever is added to a History, in whatever order, the API accepts it and earlier requests stay its prefix."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import openai_model
from tests.support.model import Handler, Reply, text, thinking, violation
from tui_agent.engine.history.messages import History, result_block, size_of
from tui_agent.engine.model import ModelError, Request
from tui_agent.providers.catalog import Profile
from tui_agent.providers.dialects import Dialect
from tui_agent.providers.endpoint_model import format_of
from tui_agent.providers.messages_stream import StreamedReply

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
ids = st.sampled_from("abcdef")
words = st.sampled_from(["", " \n", "word", "字"])
calls = ids.map(lambda name: {"type": "tool_use", "id": name, "name": "bash", "input": {}})
results = st.builds(result_block, ids, words, st.booleans(), st.sampled_from([(), (IMAGE,)]))
steps = st.one_of(
    st.tuples(st.just("assistant"), st.lists(words.map(text) | words.map(thinking) | calls, max_size=4)),
    st.tuples(st.just("user"), st.lists(words.map(text) | results | st.just(IMAGE), max_size=4)),
    st.tuples(st.just("strip"), st.sampled_from(["thinking", "image"])),
    st.tuples(st.just("request"), st.none()),
)
WIRES = {api: format_of(api)(api, "m", Dialect()) for api in ("anthropic", "chat", "responses")}


def sent(history):
    body = WIRES["anthropic"].encode(Request("m", None, "", [], history), Profile(caching=False))
    messages = json.loads(body)["messages"]
    assert violation({"messages": messages}) is None
    assert messages[0]["role"] == "user" and messages == History(messages).messages
    assert all(message["content"][-1]["type"] != "thinking" for message in messages)
    assert history.characters == sum(size_of(block) for message in messages for block in message["content"])
    return [(message["role"], block) for message in messages for block in message["content"]]


@settings(max_examples=150)
@given(st.lists(steps, max_size=14))
def test_any_sequence_gives_valid_requests(sequence):
    history, before = History(), []
    for kind, value in [*sequence, ("request", None)]:
        if kind == "assistant":
            history.add_assistant(value)
        elif kind == "user":
            history.add_user(value)
        elif kind == "strip":
            history, before = history.stripped(value), []
        else:
            now = sent(history)
            assert now[: len(before)] == before
            before = now


def received(api, blocks, cut, history):
    """The reply as the history gets it, from a stream that a cancel may `cut` short."""
    write = openai_model.FORMATS[api][1] if api != "anthropic" else lambda *given: Handler.events(None, *given)
    events = [{"type": event} if event == "[DONE]" else event for event in write(Reply(blocks), {"model": "m"})]

    async def send(request, feed):
        decoder = WIRES[api].decoder(feed)
        for event in events[:cut]:
            decoder.feed(event)

    reply = StreamedReply(Request("m", None, "", [], history), send, False, WIRES[api].origin)
    try:
        reply.run(lambda event: None).send(None)
    except StopIteration as finished:
        return finished.value.message["content"]
    except ModelError:
        return (reply.partial() or {"content": []})["content"]


apis = st.sampled_from(list(WIRES))
blocks = st.lists(words.map(text) | words.map(thinking) | calls, max_size=4)
exchanges = st.tuples(apis, blocks, st.none() | st.integers(0, 12))


@settings(max_examples=200)
@given(st.lists(exchanges | steps.filter(lambda step: step[0] in ("user", "strip")), max_size=10))
def test_replies_in_any_formats_and_cut_anywhere_give_valid_requests_in_each(sequence):
    history = History()
    for step in sequence:
        if step[0] == "user":
            history.add_user(step[1])
        elif step[0] == "strip":
            history = history.stripped(step[1])
        else:
            history.for_request()
            history.add_assistant(received(*step, history))
        for api, wire in WIRES.items():
            body = json.loads(wire.encode(Request("m", None, "", [], history), Profile()))
            messages = list(openai_model.FORMATS[api][0](body)) if api != "anthropic" else body["messages"]
            assert violation({"messages": messages}) is None
