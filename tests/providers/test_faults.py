"""Classifying errors by their wording. The sentences are written after those of each kind of server."""

import pytest

from tui_agent.providers.faults import ErrorBody, from_response
from tui_agent.settings.values import Endpoint

KEY = "sk-dummy-0123456789"


def classify(status, message):
    return from_response(status, ErrorBody("", message), endpoint=Endpoint("http://localhost", KEY), model="m")


@pytest.mark.parametrize(
    "message",
    [
        "prompt is too long: 213462 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 198157 + 21333 > 200000",
        "Input is too long for requested model.",
        "This model's maximum context length is 131072 tokens. However, you requested 140000 tokens",
        "Your input exceeds the context window of this model",
        "Your request exceeded model token limit: 262144",
        "invalid params, context window exceeds limit (2013)",
        "Prompt exceeds max length",
        "Prompt 超长",
        "Range of input length should be [1, 129024]",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Please reduce the length of the messages or completion",
        "prompt token count of 130000 exceeds the limit of 128000",
        "Trying to keep the first 9000 tokens when context overflows. The model is loaded with context length of 4096",
        "prompt too long; exceeded max context length by 100 tokens",
    ],
)
def test_an_overflow_in_any_wording(message):
    assert {classify(status, message).fault for status in (400, 500)} == {"overflow"}


@pytest.mark.parametrize(
    ("status", "message", "fault"),
    [
        (413, "", "overflow"),
        (429, "Too many tokens, please wait before trying again", "transient"),
        (429, "Quota exceeded for input tokens per minute", "transient"),
        (429, "The load balancer is busy", "transient"),
        (500, "Provisioning failed", "transient"),
        (400, "max_tokens exceeds the maximum output tokens of this model", "rejected"),
        (400, "thinking block is bound to a different conversation", "thinking"),
        (402, "Insufficient Balance", "fatal"),
    ],
)
def test_look_alikes(status, message, fault):
    assert classify(status, message).fault == fault


def test_a_key_that_the_server_echoes_is_not_shown():
    assert KEY not in str(classify(401, f"Incorrect key: {KEY}"))
