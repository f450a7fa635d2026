"""A connection through Anthropic's SDK. Importing this is slow, so it happens in a thread."""

# ruff: noqa: E402
from __future__ import annotations

from typing import Any

from tui_agent.providers import lean_sdk

lean_sdk.import_sdk()

import httpx2
from anthropic._client import AsyncAnthropic
from anthropic._exceptions import APIConnectionError
from anthropic._types import Omit

from tui_agent.providers import transport
from tui_agent.providers.connection import Connection, StatusError
from tui_agent.settings.values import ANTHROPIC_URL, Endpoint


class _Client(AsyncAnthropic):
    def _make_status_error(self, err_msg: str, *, body: object, response: httpx2.Response) -> Any:  # type: ignore[misc]
        """Making any of the SDK's own would import every generated type, and hold up the loop for seconds."""
        return StatusError(response, body)


class SdkConnection(Connection):
    failures = (*Connection.failures, APIConnectionError)

    def __init__(self, endpoint: Endpoint, idle_timeout: float) -> None:
        super().__init__(endpoint, idle_timeout)
        self._client = _Client(
            # Without an explicit credential the SDK would look for one of its own.
            api_key=None if endpoint.auth_token else endpoint.api_key or "none",
            auth_token=endpoint.auth_token,
            base_url=endpoint.base_url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=transport.CONNECT_TIMEOUT),
            open_telemetry=False,
            http_client=self._http,
        )
        self._client._custom_headers = {}  # the SDK takes them from the environment for any endpoint

    def _credentials(self) -> dict[str, Any]:
        endpoint = self.endpoint
        secret = endpoint.api_key or endpoint.auth_token
        headers: dict[str, Any] = {"Authorization": f"Bearer {secret}" if secret else Omit()}
        if endpoint.api_key and endpoint.base_url != ANTHROPIC_URL:
            headers["x-api-key"] = endpoint.api_key
        return headers | ({"anthropic-workspace-id": endpoint.workspace} if endpoint.workspace else {})

    async def _send(self, path: str, content: bytes | None, timeout: float | None) -> httpx2.Response:
        options: Any = {"headers": self._headers, **({"timeout": timeout} if timeout else {})}
        if content is None:
            return await self._client.get(path, cast_to=httpx2.Response, options=options)
        post: Any = self._client.post
        response: httpx2.Response = await post(
            path, cast_to=httpx2.Response, content=content, options=options, stream=timeout is None
        )
        return response
