"""A connection to one endpoint, in any wire format."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any
from urllib.parse import urljoin

import httpx2

from tui_agent import __version__
from tui_agent.engine.model import ModelError
from tui_agent.providers import faults, transport
from tui_agent.providers.headers import custom_headers
from tui_agent.providers.wire_format import Feed, WireFormat
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.network import check_network_environment
from tui_agent.settings.values import Endpoint
from tui_agent.system.text import Json

QUESTION_TIMEOUT = 3  # seconds


class StatusError(Exception):
    def __init__(self, response: httpx2.Response, body: object) -> None:
        self.response = response
        self.body = body


class Connection:
    failures: tuple[type[Exception], ...] = (StatusError, httpx2.HTTPError)

    def __init__(self, endpoint: Endpoint, idle_timeout: float) -> None:
        self.endpoint = endpoint
        self.models_path = "/v1/models" if endpoint.api == "anthropic" else "/models"
        self._idle_timeout = idle_timeout
        self._has_connected = False
        self._http = transport.http_client(endpoint)
        self._headers: dict[str, Any] = {"content-type": "application/json", "User-Agent": f"tui-agent/{__version__}"}
        self._headers |= self._credentials()
        for name, value in custom_headers(endpoint).items():  # the user's own win, in any spelling
            self._headers[next((own for own in self._headers if own.lower() == name.lower()), name)] = value

    def _credentials(self) -> dict[str, Any]:
        return {"Authorization": f"Bearer {self.endpoint.api_key}"} if self.endpoint.api_key else {}

    async def _send(self, path: str, content: bytes | None, timeout: float | None) -> httpx2.Response:
        """A GET, or with `content` a POST. With no timeout, the body is left to be read."""
        url = urljoin(f"{self.endpoint.base_url}/", path.removeprefix("/"))
        limits = httpx2.Timeout(timeout, connect=timeout or transport.CONNECT_TIMEOUT)
        request = self._http.build_request(
            "POST" if content else "GET", url, content=content, headers=self._headers, timeout=limits
        )
        response = await self._http.send(request, stream=timeout is None)
        if not response.is_success:
            async with contextlib.aclosing(response):
                raise StatusError(response, _parsed(await response.aread()))
        return response

    def beside_api(self, path: str) -> str:
        """A path of the server's own, such as Ollama's /api/ps."""
        return path if self.endpoint.api == "anthropic" else f"..{path}"

    async def ask(self, path: str, body: Json | None = None, timeout: float | None = None) -> Json:
        """A small JSON request: GET, or POST if there is a body. Raises ModelError."""
        try:
            response = await self._send(path, (body and json.dumps(body).encode()) or None, timeout or QUESTION_TIMEOUT)
            answer = response.json()
            self._adapt_to_server(response)
        except self.failures as error:
            raise self._to_model_error(error, model="") from error
        except ValueError as error:
            raise faults.not_the_api(self.endpoint) from error
        return answer if isinstance(answer, dict) else {"data": answer}

    async def stream(self, wire: WireFormat, model: str, body: bytes, feed: Feed) -> None:
        """Sends one request, and passes each event of the reply to `feed`. Raises ModelError."""
        reader, headers = transport.ReplyReader(self.endpoint, self._idle_timeout), httpx2.Headers()

        def pass_on(event: Json) -> None:
            if event.get("type") not in ("ping", transport.DONE, transport.END):
                feed(event)
                if event.get("type") != "message_start" or self.endpoint.api == "anthropic":  # others send it at once
                    reader.mark_started()
            if event.get("type") == "message_stop":
                reader.mark_finished()

        def on_event(event: Json) -> None:
            if error := faults.error_in(event):
                raise faults.from_response(
                    faults.status_of(error), error, endpoint=self.endpoint, model=model, headers=headers
                )
            decoder.feed(event)

        decoder = wire.decoder(pass_on)
        try:
            async with reader.timeout(), contextlib.aclosing(await self._send(wire.path, body, None)) as response:
                self._has_connected, headers = True, response.headers
                self._adapt_to_server(response)
                if transport.is_streamed(response):
                    await reader.read_events(response, on_event)
                elif isinstance(whole := _parsed(await response.aread()), dict) and faults.error_in(whole):
                    on_event(whole)
                elif not (isinstance(whole, dict) and decoder.feed_whole(whole)):
                    raise faults.not_the_api(self.endpoint)
        except self.failures as error:
            if not reader.finished:
                raise self._to_model_error(error, model) from error

    async def close(self) -> None:
        await self._http.aclose()

    def _adapt_to_server(self, response: httpx2.Response) -> None:
        if "llama.cpp" in response.headers.get("server", ""):  # it promises keep-alive, but hangs up after a stream
            self._headers["connection"] = "close"

    def _to_model_error(self, error: Exception, model: str) -> ModelError:
        if isinstance(error, StatusError):
            status, headers = error.response.status_code, error.response.headers
            return faults.from_response(
                status, faults.parse_error(error.body), endpoint=self.endpoint, model=model, headers=headers
            )
        if not (self._has_connected or is_loopback(self.endpoint.base_url)):
            check_network_environment(os.environ)
        return faults.from_connection(error, self.endpoint, has_connected=self._has_connected)


def _parsed(content: bytes) -> object:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")
