"""The models of one endpoint: what each takes, and the requests to it."""

from __future__ import annotations

import asyncio
import importlib
import re
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from tui_agent.engine.model import Request
from tui_agent.protocol.values import EFFORTS
from tui_agent.providers import catalog, probing
from tui_agent.providers.catalog import Profile
from tui_agent.providers.dialects import dialect_of
from tui_agent.providers.faults import ImagesRejectedError, RejectedError
from tui_agent.providers.messages_stream import StreamedReply
from tui_agent.providers.wire_format import IMAGES, NOTICE, Feed, WireFormat, as_objects
from tui_agent.settings.values import ANTHROPIC_URL, Api, Endpoint, Settings
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.providers.connection import Connection

_SAFE_OUTPUT = 4096
_FORMATS = {  # a session mostly loads only one
    "anthropic": "messages_body:MessagesFormat",
    "chat": "chat_body:ChatFormat",
    "responses": "responses_body:ResponsesFormat",
}


def format_of(api: Api) -> type[WireFormat]:
    module, name = _FORMATS[api].split(":")
    kind: type[WireFormat] = getattr(importlib.import_module(f"tui_agent.providers.{module}"), name)
    return kind


def _connect(endpoint: Endpoint, idle_timeout: float) -> Connection:
    format_of(endpoint.api)  # imported here, in a thread, and not on the loop
    if endpoint.api == "anthropic":
        from tui_agent.providers.sdk_connection import SdkConnection

        return SdkConnection(endpoint, idle_timeout)
    from tui_agent.providers.connection import Connection

    return Connection(endpoint, idle_timeout)


class EndpointModels:
    def __init__(self, endpoint: Endpoint, settings: Settings, wire_events: bool = False) -> None:
        self.endpoint = endpoint
        self._settings = settings
        self._wire_events = wire_events
        self._loading: Future[Connection] | None = None
        self._formats: dict[str, WireFormat] = {}
        self._profiles: dict[str, Profile] = {}
        self._provisional: set[str] = set()  # to be probed again after their first reply
        self._answered: set[str] = set()
        self._told_of_effort: set[tuple[str, str]] = set()

    def load(self) -> Future[Connection]:
        def connect(result: Future[Connection]) -> None:
            try:
                result.set_result(_connect(self.endpoint, self._settings.idle_timeout))
            except Exception as error:
                result.set_exception(error)

        if self._loading is None:
            self._loading = Future()
            self._loading.set_running_or_notify_cancel()  # a cancelled turn must not cancel the load
            threading.Thread(target=connect, args=(self._loading,), name="load-client", daemon=True).start()
        return self._loading

    async def _connection(self) -> Connection:
        loading = self.load()
        return loading.result() if loading.done() else await asyncio.wrap_future(loading)

    def catalog_entry(self, model: str) -> catalog.Entry | None:
        dialect = dialect_of(self.endpoint, model)
        return None if dialect.is_local else catalog.find(model, dialect.seller)

    def known_profile(self, model: str) -> Profile:
        """Without asking the server."""
        if model in self._profiles:
            return self._profiles[model]
        profile = catalog.profile_of(model, self.catalog_entry(model))
        if self.endpoint.api != "anthropic":
            return profile._replace(efforts=EFFORTS, caching=False)
        return (
            profile._replace(thinking="adaptive")
            if dialect_of(self.endpoint, model).must_be_asked_to_think
            else profile
        )

    async def profile(self, model: str) -> Profile:
        if model not in self._profiles:
            settings = self._settings
            profile, provisional = await probing.probe(await self._connection(), model, self.known_profile(model))
            # These two settings are for the provider that they stand beside.
            is_usual = self.endpoint.provider == (settings.limits_provider or settings.endpoint.provider)
            window = self.endpoint.context_window or (is_usual and settings.context_window) or profile.window
            window = min(window, settings.largest_window or window)
            # Some servers count the output limit against the window.
            output = (is_usual and settings.max_tokens) or min(profile.max_output, max(256, window // 5))
            # By endpoint, not by model: the tools must stay the same when the model changes.
            eager = self.endpoint.base_url == ANTHROPIC_URL
            self._profiles[model] = profile._replace(window=window, max_output=output, eager_tools=eager)
            if provisional and model not in self._answered:
                self._provisional.add(model)
        return self._profiles[model]

    async def names(self) -> list[str]:
        connection = await self._connection()
        answer = await connection.ask(
            connection.models_path + ("?limit=1000" if self.endpoint.api == "anthropic" else "")
        )
        return [str(entry["id"]).removeprefix("models/") for entry in as_objects(answer.get("data")) if "id" in entry]

    def attempt(self, request: Request) -> StreamedReply:
        return StreamedReply(request, self._stream, self._wire_events, self._format(request.model).origin)

    def _format(self, model: str) -> WireFormat:
        if model not in self._formats:
            endpoint = self.endpoint
            self._formats[model] = format_of(endpoint.api)(endpoint.provider, model, dialect_of(endpoint, model))
        return self._formats[model]

    async def _stream(self, request: Request, feed: Feed) -> None:
        connection, model, complaint = await self._connection(), request.model, ""
        while True:
            wire, profile = self._format(model), await self.profile(model)
            self._tell_of_effort(request, profile, complaint, feed)
            try:
                await connection.stream(wire, model, wire.encode(request, profile), feed)
                break
            except RejectedError as error:
                complaint = error.server_message
                if "/v1/responses" in complaint and isinstance(wire, format_of("chat")):  # GPT, behind a gateway
                    self._formats[model] = format_of("responses")(self.endpoint.provider, model, wire.dialect)
                    continue
                if isinstance(error, ImagesRejectedError) and IMAGES not in profile.refused:
                    self._profiles[model] = profile._replace(refused=profile.refused | {IMAGES})
                    feed({"type": NOTICE, "text": f"{model} does not read images, so it gets none. Other models do."})
                    continue
                plainer = wire.without_refused(profile, complaint)
                if (plainer := _with_less_output(profile, complaint) if plainer == profile else plainer) == profile:
                    raise
                self._profiles[model] = plainer
        self._answered.add(model)
        if model in self._provisional:
            self._provisional.remove(model)
            del self._profiles[model]

    def _tell_of_effort(self, request: Request, profile: Profile, complaint: str, feed: Feed) -> None:
        effort, model = request.effort, request.model
        if effort and effort not in profile.efforts and (model, effort) not in self._told_of_effort:
            self._told_of_effort.add((model, effort))
            why = f" It takes {', '.join(profile.efforts)}." if profile.efforts else ""
            why = f" The server said: {one_line(complaint, 300)}" if complaint else why
            feed({"type": NOTICE, "text": f"The effort {effort} is not sent to {model}, which does not take it.{why}"})

    async def close(self) -> None:
        if self._loading and self._loading.done() and not self._loading.exception():
            await self._loading.result().close()


def _with_less_output(profile: Profile, complaint: str) -> Profile:
    if re.search(r"max_(?:completion_|output_)?tokens", complaint) and profile.max_output > _SAFE_OUTPUT:
        return profile._replace(max_output=max(_SAFE_OUTPUT, profile.max_output // 4))
    return profile
