"""Whatever is added to a History, in whatever order, the API accepts it and earlier requests stay its prefix."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model import text, thinking, violation
from tui_agent.engine.history.messages import History, result_block, size_of
from tui_agent.engine.model import Request
from tui_agent.providers.catalog import Profile
from tui_agent.providers.request_body import RequestEncoder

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
ENCODER = RequestEncoder()


def sent(history):
    body = ENCODER.encode(Request("m", None, "", [], history), Profile(caching=False))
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
