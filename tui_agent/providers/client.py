"""The SDK's client, set up for one endpoint. Importing this is slow, so it happens in a thread."""

# ruff: noqa: E402
from __future__ import annotations

import asyncio
import contextlib
import json
import os
import ssl
from collections.abc import AsyncGenerator, Callable
from typing import Any

from tui_agent.providers import lean_sdk

lean_sdk.load()

import httpx2
from anthropic._client import AsyncAnthropic
from anthropic._exceptions import APIConnectionError
from anthropic._types import Omit

from tui_agent.engine.model import ModelError
from tui_agent.providers import faults
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.network import check_network_environment
from tui_agent.settings.values import ANTHROPIC_URL, Endpoint
from tui_agent.system.text import Json

CONNECT_TIMEOUT = 10
FIRST_BYTE_TIMEOUT = 600
LOCAL_FIRST_BYTE_TIMEOUT = 3600  # a laptop can take that long to read a long prompt
QUESTION_TIMEOUT = 3
LAST_CHANCE = 0.5
DRAIN_TIMEOUT = 0.25  # after a whole reply, for the end that lets the connection be used again
# Waking for every token costs more than handling it, so a long reply is read in small batches.
GATHER, GATHER_AFTER = 0.03, 0.5  # seconds
MAX_EVENT_BYTES = 64_000_000


class _StatusError(Exception):
    """Making any of the SDK's own would import every generated type, and hold up the loop for seconds."""

    def __init__(self, response: httpx2.Response, body: object) -> None:
        self.response = response
        self.body = body


class _Client(AsyncAnthropic):
    def _make_status_error(self, err_msg: str, *, body: object, response: httpx2.Response) -> Any:  # type: ignore[misc]
        return _StatusError(response, body)


def _http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    # Plain HTTP needs no certificates, and loading them is slow. A redirect could carry the key to another host.
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if endpoint.base_url.startswith("http:") else True
    try:  # not the SDK's own client, which fails on networks in NO_PROXY
        if not is_loopback(endpoint.base_url):
            return httpx2.AsyncClient(verify=verify, follow_redirects=False)
        transport = httpx2.AsyncHTTPTransport(verify=verify)  # no proxy could reach this machine's loopback
        return httpx2.AsyncClient(transport=transport, follow_redirects=False)
    except Exception:
        check_network_environment(os.environ)
        raise


class Connection:
    def __init__(self, endpoint: Endpoint, idle_timeout: float, custom_headers: dict[str, str]) -> None:
        self._endpoint = endpoint
        self._idle_timeout = idle_timeout
        self._reached = False
        self._headers: dict[str, Any] = {"content-type": "application/json"}
        if endpoint.api_key and endpoint.base_url != ANTHROPIC_URL:
            self._headers["x-api-key"] = endpoint.api_key
        if not (endpoint.api_key or endpoint.auth_token):
            self._headers["Authorization"] = Omit()
        self._client = _Client(
            # Without an explicit credential the SDK would look for one of its own.
            api_key=None if endpoint.auth_token else endpoint.api_key or "none",
            auth_token=endpoint.auth_token,
            base_url=endpoint.base_url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            open_telemetry=False,
            http_client=_http_client(endpoint),
        )
        self._client._custom_headers = custom_headers  # the SDK takes them from the environment for any endpoint

    async def ask(self, path: str, body: Json | None = None, timeout: float | None = None) -> Json:
        """A small question about the server. Raises ModelError."""
        options: Any = {"headers": self._headers, "timeout": timeout or QUESTION_TIMEOUT}
        try:
            if body is None:
                response = await self._client.get(path, cast_to=httpx2.Response, options=options)
            else:
                response = await self._client.post(path, cast_to=httpx2.Response, body=body, options=options)
            answer = response.json()
            self._adapt_to_server(response)
        except (_StatusError, APIConnectionError) as error:
            raise self._explain(error, "") from error
        except ValueError as error:
            raise faults.not_the_api(self._endpoint) from error
        return answer if isinstance(answer, dict) else {}

    def _adapt_to_server(self, response: httpx2.Response) -> None:
        if "llama.cpp" in response.headers.get("server", ""):  # it promises keep-alive, but hangs up after a stream
            self._headers["connection"] = "close"

    async def stream(self, model: str, body: bytes, feed: Callable[[Json], None]) -> None:
        patience: float = LOCAL_FIRST_BYTE_TIMEOUT if is_loopback(self._endpoint.base_url) else FIRST_BYTE_TIMEOUT
        loop, options = asyncio.get_running_loop(), {"headers": self._headers}
        begun = whole = False

        def give_up_soon() -> None:
            """Not at once: after a sleep of this process, what arrived meanwhile has yet to be read."""
            deadline.reschedule(loop.time() + min(patience, LAST_CHANCE))

        alarm = loop.call_later(patience, give_up_soon)
        try:
            async with asyncio.timeout(None) as deadline:
                response: Any = await self._client.post(  # type: ignore[call-overload]
                    "/v1/messages", cast_to=httpx2.Response, content=body, options=options, stream=True
                )
                self._reached = True
                self._adapt_to_server(response)
                next_pause = loop.time() + GATHER_AFTER
                async with contextlib.aclosing(response), contextlib.aclosing(self._events(response)) as chunks:
                    async for events in chunks:
                        if whole:
                            continue
                        for event in events:
                            if event.get("type") == "error" or ("type" not in event and "error" in event):
                                raise faults.from_response(200, event, None, self._endpoint, model)
                            if event.get("type") != "ping":
                                feed(event)
                                begun, whole = True, whole or event.get("type") == "message_stop"
                        patience = DRAIN_TIMEOUT if whole else self._idle_timeout if begun else patience
                        alarm.cancel()
                        deadline.reschedule(None)
                        alarm = loop.call_later(patience, give_up_soon)
                        if not whole and loop.time() > next_pause:
                            await asyncio.sleep(GATHER)
                            next_pause = loop.time() + GATHER / 10
        except TimeoutError as error:
            if not whole:
                raise faults.silence(patience, begun) from error
        except (_StatusError, APIConnectionError, httpx2.HTTPError) as error:
            if not whole:
                raise self._explain(error, model) from error
        finally:
            alarm.cancel()

    async def _events(self, response: httpx2.Response) -> AsyncGenerator[list[Json], None]:
        """The events that each chunk completes."""
        kind = response.headers.get("content-type", "")
        if "json" in kind or "html" in kind:
            yield self._whole_reply(await response.aread())
            return
        pending = bytearray()
        async for chunk in response.aiter_bytes():
            pending += chunk
            if len(pending) > MAX_EVENT_BYTES:
                raise faults.not_the_api(self._endpoint)
            lines: list[bytearray] = []
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
            yield [event for line in lines if (event := _event(line))]
        if pending.rstrip().endswith(b"}") and (last := _event(pending)):
            yield [last]

    def _whole_reply(self, content: bytes) -> list[Json]:
        try:
            message = json.loads(content)
        except ValueError:
            message = None
        if isinstance(message, dict) and "error" in message:
            return [{**message, "type": "error"}]
        if not isinstance(message, dict) or "content" not in message:
            raise faults.not_the_api(self._endpoint)
        return [{"type": "message_start", "message": message}, {"type": "message_stop"}]

    def _explain(self, error: Exception, model: str) -> ModelError:
        if isinstance(error, _StatusError):
            retry_after = error.response.headers.get("retry-after")
            return faults.from_response(error.response.status_code, error.body, retry_after, self._endpoint, model)
        if not (self._reached or is_loopback(self._endpoint.base_url)):
            check_network_environment(os.environ)
        return faults.from_connection(error, self._endpoint, self._reached)

    async def close(self) -> None:
        await self._client.close()


def _event(line: bytearray) -> Json | None:
    if not line.startswith(b"data:") or not line[5:].strip().removeprefix(b"[DONE]"):
        return None
    try:
        event = json.loads(line[5:].decode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise ModelError("transient", "The server sent a garbled event", attempts=3) from error
    return event if isinstance(event, dict) else None
