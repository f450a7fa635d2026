"""A model behind Anthropic's Messages API, or behind a server that speaks it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from tui_agent.engine.model import Request
from tui_agent.providers import catalog, probing
from tui_agent.providers.catalog import Profile
from tui_agent.providers.faults import RejectedError
from tui_agent.providers.headers import custom_headers
from tui_agent.providers.messages_stream import StreamedReply
from tui_agent.providers.request_body import RequestEncoder
from tui_agent.settings.values import ANTHROPIC_URL, Settings
from tui_agent.system.text import Json

if TYPE_CHECKING:
    from tui_agent.providers.client import Connection

_SAFE_OUTPUT = 4096


class MessagesApi:
    def __init__(self, settings: Settings, wire_events: bool = False) -> None:
        self._wire_events = wire_events
        self._encoder = RequestEncoder()
        self._settings = settings
        self._loading: Future[Connection] | None = None
        self._profiles: dict[str, Profile] = {}
        self._provisional: set[str] = set()  # to be probed again after their first reply
        self._answered: set[str] = set()

    def warm_up(self) -> None:
        self._load()

    def _load(self) -> Future[Connection]:
        def connect(result: Future[Connection]) -> None:
            try:
                from tui_agent.providers.client import Connection

                settings = self._settings
                result.set_result(
                    Connection(settings.endpoint, settings.idle_timeout, custom_headers(settings.endpoint))
                )
            except Exception as error:
                result.set_exception(error)

        if self._loading is None:
            self._loading = Future()
            self._loading.set_running_or_notify_cancel()  # a cancelled turn must not cancel the load
            threading.Thread(target=connect, args=(self._loading,), name="load-sdk", daemon=True).start()
        return self._loading

    async def _connection(self) -> Connection:
        loading = self._load()
        return loading.result() if loading.done() else await asyncio.wrap_future(loading)

    async def _profile(self, model: str) -> Profile:
        if model not in self._profiles:
            profile, provisional = await probing.probe(await self._connection(), model, catalog.profile_of(model))
            window = self._settings.context_window or profile.window
            # Some servers count the output limit against the window.
            output = self._settings.max_tokens or min(profile.max_output, max(256, window // 5))
            # By endpoint, not by model: the tools must stay the same when the model changes.
            eager = self._settings.endpoint.base_url == ANTHROPIC_URL
            self._profiles[model] = profile._replace(window=window, max_output=output, eager_tools=eager)
            if provisional and model not in self._answered:
                self._provisional.add(model)
        return self._profiles[model]

    async def context_window(self, model: str) -> int:
        return (await self._profile(model)).window

    def price(self, model: str, usage: Json) -> float | None:
        return catalog.price(model, usage)

    def efforts(self, model: str) -> tuple[str, ...]:
        return (self._profiles.get(model) or catalog.profile_of(model)).efforts

    def binds_thinking(self, model: str) -> bool:
        return catalog.is_claude(model)

    async def models(self) -> list[str]:
        answer = await (await self._connection()).ask("/v1/models?limit=1000")
        return [str(entry["id"]) for entry in probing.listed(answer) if "id" in entry]

    def attempt(self, request: Request) -> StreamedReply:
        return StreamedReply(request, self._stream, self._wire_events)

    async def _stream(self, request: Request, feed: Callable[[Json], None]) -> None:
        connection, model = await self._connection(), request.model
        while True:
            profile = await self._profile(model)
            try:
                await connection.stream(model, self._encoder.encode(request, profile), feed)
                break
            except RejectedError as error:
                if (plainer := _without_refused(profile, error.server_message)) == profile:
                    raise
                self._profiles[model] = plainer
        self._answered.add(model)
        if model in self._provisional:
            self._provisional.remove(model)
            del self._profiles[model]

    async def close(self) -> None:
        if self._loading and self._loading.done() and not self._loading.exception():
            await self._loading.result().close()


def _without_refused(profile: Profile, complaint: str) -> Profile:
    """Gateways and look-alike servers take fewer parameters than the model's name promises."""
    if "cache_control" in complaint:
        return profile._replace(caching=False)
    if "output_config" in complaint or "effort" in complaint:
        return profile._replace(efforts=())
    if "thinking" in complaint:
        return profile._replace(thinking="")
    if "max_tokens" in complaint and profile.max_output > _SAFE_OUTPUT:
        return profile._replace(max_output=max(_SAFE_OUTPUT, profile.max_output // 4))
    return profile
