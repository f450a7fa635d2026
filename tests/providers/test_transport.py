"""Reading server-sent events, whatever their framing and however they are split."""

import asyncio

import httpx2
import pytest

from tui_agent.engine.model import ModelError
from tui_agent.providers import transport
from tui_agent.settings.values import Endpoint

URL = "http://127.0.0.1:1"  # never contacted
FIRST, LAST = {"text": "中\u2028"}, {"n": 2}


async def read(chunks, idle_timeout=60):
    response = httpx2.Response(200, content=chunks, request=httpx2.Request("POST", URL))
    reader, events = transport.ReplyReader(Endpoint(URL), idle_timeout), []
    async with reader.timeout():
        reader.mark_started()
        await reader.read_events(response, events.append)
    return [event for event in events if event.get("type") not in (transport.DONE, transport.END)]


async def split(text, size=1 << 20):
    data = text.encode()
    for start in range(0, len(data), size):
        yield data[start : start + size]


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "text",
    [
        'event: a\ndata: {"text":\ndata: "中\u2028"}\n\ndata: {"n": 2}\n\n',
        ': hello\r\n\r\ndata:{"text": "中\u2028"}\r\n\r\ndata:\r\n\r\ndata:{"n": 2}\r\n\r\ndata: [DONE]\r\n\r\n',
        'data: {"text": "中\u2028"}\n\ndata: {"n": 2}',
        'data: {"text": "中\u2028"}\n\ndata: {"n": 2}\n',
        'data: {"text": "中\u2028"}\n\ndata: {"n": 2}\n\ndata: {"cut": "of',
    ],
    ids=["multi-line data", "comments and CRLF", "no last newline", "no last blank line", "cut off"],
)
async def test_framing(text, size):
    assert await read(split(text, size)) == [FIRST, LAST]


async def test_a_garbled_event_is_worth_a_retry_and_an_endless_one_is_not(monkeypatch):
    monkeypatch.setattr(transport, "MAX_EVENT_BYTES", 100)
    for text, fault in (("data: {oops\n\n", "transient"), ("data: " + "x" * 200, "absent")):
        with pytest.raises(ModelError) as caught:
            await read(split(text))
        assert caught.value.fault == fault


async def test_keep_alive_comments_hold_off_the_idle_timeout():
    async def slow_server():
        for _ in range(30):  # over twice the timeout and its grace, in all
            await asyncio.sleep(0.03)
            yield b": keep-alive\n\n"
        yield b'data: {"n": 2}\n\n'

    assert await read(slow_server(), idle_timeout=0.2) == [LAST]
