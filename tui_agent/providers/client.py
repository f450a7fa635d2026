"""Anthropic's SDK client, set up for one endpoint. Importing this is slow, so it happens in a thread."""

# ruff: noqa: E402
from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from typing import Any

from tui_agent.providers import lean_sdk

lean_sdk.import_sdk()

import httpx2
from anthropic._client import AsyncAnthropic
from anthropic._exceptions import APIConnectionError
from anthropic._types import Omit

from tui_agent.engine.model import ModelError
from tui_agent.providers import faults, transport
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.network import check_network_environment
from tui_agent.settings.values import ANTHROPIC_URL, Endpoint
from tui_agent.system.text import Json

QUESTION_TIMEOUT = 3  # seconds
# An error event in mid-stream has no HTTP status of its own.
_STATUS_OF_ERROR_TYPE = {
    "invalid_request_error": 400,
    "exceed_context_size_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class _StatusError(Exception):
    """Making any of the SDK's own would import every generated type, and hold up the loop for seconds."""

    def __init__(self, response: httpx2.Response, body: object) -> None:
        self.response = response
        self.body = body


class _Client(AsyncAnthropic):
    def _make_status_error(self, err_msg: str, *, body: object, response: httpx2.Response) -> Any:  # type: ignore[misc]
        return _StatusError(response, body)


class Connection:
    def __init__(self, endpoint: Endpoint, idle_timeout: float, custom_headers: dict[str, str]) -> None:
        self._endpoint = endpoint
        self._idle_timeout = idle_timeout
        self._has_connected = False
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
            timeout=httpx2.Timeout(None, connect=transport.CONNECT_TIMEOUT),
            open_telemetry=False,
            http_client=transport.http_client(endpoint),
        )
        self._client._custom_headers = custom_headers  # the SDK takes them from the environment for any endpoint

    async def ask(self, path: str, body: Json | None = None, timeout: float | None = None) -> Json:
        """A small JSON request: GET, or POST if there is a body. Raises ModelError."""
        options: Any = {"headers": self._headers, "timeout": timeout or QUESTION_TIMEOUT}
        try:
            if body is None:
                response = await self._client.get(path, cast_to=httpx2.Response, options=options)
            else:
                response = await self._client.post(path, cast_to=httpx2.Response, body=body, options=options)
            answer = response.json()
            self._adapt_to_server(response)
        except (_StatusError, APIConnectionError) as error:
            raise self._to_model_error(error, model="") from error
        except ValueError as error:
            raise faults.not_the_api(self._endpoint) from error
        return answer if isinstance(answer, dict) else {}

    async def stream(self, model: str, body: bytes, feed: Callable[[Json], None]) -> None:
        """Sends one Messages request, and passes each event of the reply to `feed`. Raises ModelError."""
        reader = transport.ReplyReader(self._endpoint, self._idle_timeout)

        def on_event(event: Json) -> None:
            kind = event.get("type")
            if kind == "error" or (kind is None and "error" in event):
                error = faults.parse_error(event)
                status = _STATUS_OF_ERROR_TYPE.get(error.type, 500)
                raise faults.from_response(status, error, endpoint=self._endpoint, model=model)
            if kind != "ping":
                feed(event)
                reader.mark_started()
            if kind == "message_stop":
                reader.mark_finished()

        try:
            async with reader.timeout(), contextlib.aclosing(await self._post_message(body)) as response:
                if transport.is_streamed(response):
                    await reader.read_events(response, on_event)
                else:
                    for event in self._as_events(await response.aread()):
                        on_event(event)
        except (_StatusError, APIConnectionError, httpx2.HTTPError) as error:
            if not reader.finished:
                raise self._to_model_error(error, model) from error

    async def close(self) -> None:
        await self._client.close()

    async def _post_message(self, body: bytes) -> httpx2.Response:
        response: httpx2.Response = await self._client.post(  # type: ignore[call-overload]
            "/v1/messages", cast_to=httpx2.Response, content=body, options={"headers": self._headers}, stream=True
        )
        self._has_connected = True
        self._adapt_to_server(response)
        return response

    def _adapt_to_server(self, response: httpx2.Response) -> None:
        if "llama.cpp" in response.headers.get("server", ""):  # it promises keep-alive, but hangs up after a stream
            self._headers["connection"] = "close"

    def _as_events(self, content: bytes) -> list[Json]:
        """The events that stand for a reply which was not streamed."""
        try:
            message = json.loads(content)
        except ValueError:
            message = None
        if isinstance(message, dict) and "error" in message:
            return [{**message, "type": "error"}]
        if not isinstance(message, dict) or "content" not in message:
            raise faults.not_the_api(self._endpoint)
        return [{"type": "message_start", "message": message}, {"type": "message_stop"}]

    def _to_model_error(self, error: Exception, model: str) -> ModelError:
        if isinstance(error, _StatusError):
            return faults.from_response(
                error.response.status_code,
                faults.parse_error(error.body),
                endpoint=self._endpoint,
                model=model,
                retry_after=error.response.headers.get("retry-after"),
            )
        if not (self._has_connected or is_loopback(self._endpoint.base_url)):
            check_network_environment(os.environ)
        return faults.from_connection(error, self._endpoint, has_connected=self._has_connected)
