"""The engine's model: every provider that is set up, each connected once it is used."""

from __future__ import annotations

from collections.abc import Callable

from tui_agent.engine.model import Attempt, ModelChoice, Request
from tui_agent.errors import UserError
from tui_agent.providers import catalog
from tui_agent.providers.endpoint_model import EndpointModels
from tui_agent.settings.endpoint import missing_key
from tui_agent.settings.providers import endpoint_of, split_model
from tui_agent.settings.values import ANTHROPIC, ANTHROPIC_URL, Endpoint, Settings
from tui_agent.system.text import Json


class Models:
    def __init__(self, settings: Settings, wire_events: bool = False) -> None:
        self.on_use: Callable[[Endpoint], None] = lambda endpoint: None  # its key is the agent's from then on
        self._settings = settings
        self._wire_events = wire_events
        self._endpoints = {**settings.endpoints, settings.endpoint.provider: settings.endpoint}
        self._used: dict[str, EndpointModels] = {}

    def _at(self, provider: str) -> EndpointModels:
        endpoint = endpoint_of(self._endpoints, provider or self._settings.endpoint.provider)
        if endpoint.provider not in self._used:
            self._used[endpoint.provider] = EndpointModels(endpoint, self._settings, self._wire_events)
        return self._used[endpoint.provider]

    def choose(self, text: str, provider: str = "", is_name: bool = False) -> ModelChoice:
        named, model = ("", text) if is_name else split_model(text, self._endpoints)
        endpoint = self._at(named or provider).endpoint
        if named and named != provider and (problem := missing_key(endpoint)):
            raise UserError(problem)
        if not (model := model or endpoint.model):
            raise UserError(f"Name one of {endpoint.provider}'s models too, as in {endpoint.provider}:NAME.")
        self.on_use(endpoint)
        settings = self._settings
        is_claude_codes = settings.model_is_claude_codes and model == settings.model
        if endpoint.provider == ANTHROPIC:
            model = settings.model_aliases.get(model.lower().removesuffix("[1m]"), model)
        name = catalog.anthropics_name(model) if endpoint.base_url == ANTHROPIC_URL or is_claude_codes else model
        return ModelChoice(name, endpoint.provider, endpoint.base_url)

    def choose_beside(self, name: str, model: str, provider: str) -> ModelChoice | None:
        choice = self.choose(name, provider, is_name=True)
        if not catalog.is_claude(full := catalog.anthropics_name(choice.name)):
            return choice
        return choice._replace(name=full) if model.startswith("claude-") else None

    def providers(self) -> list[str]:
        return [
            name for name, each in self._endpoints.items() if each.is_set_up and not (each.problem or missing_key(each))
        ]

    def warm_up(self) -> None:
        self._at("").load()

    async def context_window(self, model: str, provider: str = "") -> int:
        return (await self._at(provider).profile(model)).window

    def price(self, model: str, usage: Json, provider: str = "") -> float | None:
        return catalog.price(self._at(provider).catalog_entry(model), usage)

    def efforts(self, model: str, provider: str = "") -> tuple[str, ...]:
        return self._at(provider).known_profile(model).efforts

    def binds_thinking(self, model: str) -> bool:
        return catalog.is_claude(model)

    async def models(self, provider: str = "") -> list[str]:
        return await self._at(provider).names()

    def attempt(self, request: Request) -> Attempt:
        return self._at(request.provider).attempt(request)

    async def close(self) -> None:
        for models in self._used.values():
            await models.close()
