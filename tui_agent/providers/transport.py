"""HTTP for any wire format: the client, and reading a reply as server-sent events under a timeout."""

from __future__ import annotations

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from tui_agent.protocol.message import from_json
from tui_agent.providers import faults
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.network import check_network_environment
from tui_agent.settings.values import Endpoint
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json

# Seconds
CONNECT_TIMEOUT = 10
FIRST_BYTE_TIMEOUT = 600
LOCAL_FIRST_BYTE_TIMEOUT = 3600  # a laptop can take that long to read a long prompt
DRAIN_TIMEOUT = 0.25  # after a whole reply, for the end of the body, which lets the connection be reused
TIMEOUT_GRACE = 0.5  # if this process was suspended, what arrived meanwhile has yet to be read
# Waking for every token costs more than handling it, so a long reply is read in small batches.
BATCH_INTERVAL = 0.033
BATCH_AFTER = 0.2

MAX_EVENT_BYTES = 64_000_000
DONE, END = "[DONE]", "[END]"  # the types of the events for that word, and for the clean end of the body


def http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    # Plain HTTP needs no certificates, and loading them is slow. A redirect could carry the key to another host.
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if endpoint.base_url.startswith("http:") else True
    try:  # not the SDK's own client, which fails on networks in NO_PROXY
        if not is_loopback(endpoint.base_url):
            return httpx2.AsyncClient(verify=verify, follow_redirects=False)
        transport = httpx2.AsyncHTTPTransport(verify=verify)  # no proxy could reach this machine's loopback
        return httpx2.AsyncClient(transport=transport, follow_redirects=False)
    except Exception:
        check_network_environment(os.environ)  # the library's own message would show part of a proxy's password
        raise


def is_streamed(response: httpx2.Response) -> bool:
    """Not every server labels its stream, so anything but JSON and HTML counts as one."""
    content_type = response.headers.get("content-type", "")
    return "json" not in content_type and "html" not in content_type


class ReplyReader:
    """Reads one reply. Only the wire format can tell when that has started and finished, so the caller says."""

    def __init__(self, endpoint: Endpoint, idle_timeout: float) -> None:
        self.finished = False
        self._started = False
        self._endpoint = endpoint
        self._idle_timeout = idle_timeout
        self._timeout: float = LOCAL_FIRST_BYTE_TIMEOUT if is_loopback(endpoint.base_url) else FIRST_BYTE_TIMEOUT
        self._loop = asyncio.get_running_loop()
        self._last_read = self._loop.time()
        self._received: list[bytes] = []
        self._has_news = asyncio.Event()
        self._deadline = asyncio.timeout(None)
        self._timer = self._loop.call_later(self._timeout, self._check_silence)

    @asynccontextmanager
    async def timeout(self) -> AsyncIterator[None]:
        """Wraps the request and the reading. Raises ModelError if the server goes silent before the reply's end."""
        try:
            async with self._deadline:
                yield
        except TimeoutError as error:
            if not self.finished:
                raise faults.from_timeout(self._timeout, self._started) from error
        finally:
            self._timer.cancel()

    def mark_started(self) -> None:
        if not self._started:
            self._started = True
            self._set_timeout(self._idle_timeout)

    def mark_finished(self) -> None:
        self.finished = True
        self._set_timeout(DRAIN_TIMEOUT)

    async def read_events(self, response: httpx2.Response, on_event: Callable[[Json], None]) -> None:
        """Passes on the JSON object of each event, until the reply has finished."""
        receiving = spawn(self._receive(response))
        receiving.add_done_callback(lambda _: self._has_news.set())
        labelled = {"content-type": "text/event-stream"}
        body = httpx2.Response(200, headers=labelled, content=self._batches(receiving), request=response.request)
        try:
            async for sse in httpx2.EventSource(body, max_event_size=MAX_EVENT_BYTES):
                if not self.finished and (event := _parse(sse.data)):
                    on_event(event)
        except httpx2.SSEError as error:
            raise faults.not_the_api(self._endpoint) from error
        finally:
            if not receiving.done():
                receiving.cancel()
                await asyncio.wait([receiving])
            _ = receiving.cancelled() or receiving.exception()  # or asyncio reports one that came after another fault
        if not self.finished:
            on_event({"type": END})

    async def _receive(self, response: httpx2.Response) -> None:
        """Any bytes count as activity, also a keep-alive comment or a part of an event."""
        next_pause = self._loop.time() + BATCH_AFTER
        async for chunk in response.aiter_bytes():
            self._received.append(chunk)
            self._has_news.set()
            if self.finished:
                continue
            self._last_read = self._loop.time()
            if self._last_read > next_pause:
                await asyncio.sleep(0)  # this may have been the reply's end
                await asyncio.sleep(0 if self.finished else BATCH_INTERVAL)
                next_pause = self._loop.time() + BATCH_INTERVAL / 10

    async def _batches(self, receiving: asyncio.Task[None]) -> AsyncIterator[bytes]:
        """All that has come since the last one: a server sends a chunk for each token."""
        batch = b""
        while self._received or not receiving.done():
            await self._has_news.wait()
            self._has_news.clear()
            if self._received:
                batch, self._received = b"".join(self._received), []
                yield batch
        receiving.result()
        if batch.rstrip().endswith(b"}") or batch.isspace():
            yield b"\n\n"  # some servers leave out the blank line after their last event

    def _set_timeout(self, seconds: float) -> None:
        self._timeout, self._last_read = seconds, self._loop.time()
        self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self._check_silence)

    def _check_silence(self, in_grace: bool = False) -> None:
        """One timer that re-arms itself is cheaper than a new one for every chunk."""
        remaining = self._last_read + self._timeout - self._loop.time()
        if remaining > 0:
            self._timer = self._loop.call_later(remaining, self._check_silence)
        elif not in_grace:
            self._timer = self._loop.call_later(min(self._timeout, TIMEOUT_GRACE), self._check_silence, True)
        else:
            self._deadline.reschedule(self._loop.time())


def _parse(data: str) -> Json | None:
    try:
        event = from_json(data, Any)
    except (ValueError, RecursionError) as error:
        if data.strip() in ("", DONE):
            return {"type": DONE} if data.strip() else None
        raise faults.garbled_event() from error
    return event if isinstance(event, dict) else None
