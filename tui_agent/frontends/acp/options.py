"""What an editor lets its user pick for a session: the mode, the model and its effort."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

from acp import schema

from tui_agent.errors import UserError
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.values import Mode
from tui_agent.system.text import clean

LISTING_SECONDS = 2  # that a new session waits for the servers' lists of models
MODES: dict[Mode, tuple[str, str]] = {
    "default": ("Ask", "Asks before it changes a file or runs a command"),
    "acceptEdits": ("Accept edits", "Changes the project's files unasked"),
    "plan": ("Plan", "Changes nothing, and proposes a plan"),
    "dontAsk": ("Don't ask", "Denies what no rule allows"),
    "bypassPermissions": ("Bypass permissions", "Asks nothing; deny rules still hold"),
}


def _select(
    key: str, category: str, current: str, choices: Iterable[tuple[str, str]]
) -> schema.SessionConfigOptionSelect:
    options = [schema.SessionConfigSelectOption(value=value, name=name) for value, name in choices]
    return schema.SessionConfigOptionSelect(
        id=key, name=key.capitalize(), category=category, type="select", current_value=current, options=options
    )


class SessionOptions:
    def __init__(self, client: SessionClient) -> None:
        self._client = client
        self._provider = client.status.provider  # its models go by their bare names
        self._models: dict[str, tuple[str, str]] = {}  # by value, the provider and the name

    async def listed(self) -> list[Any]:
        client = self._client
        if not self._models:
            self._value(client.status.provider, client.status.model)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LISTING_SECONDS):
                    for provider, names in (await client.request(rq.ListEveryModel())).items():
                        for name in names:
                            self._value(provider, name)
        status, efforts = client.status, await client.request(rq.ListEfforts())
        model, levels = self._value(status.provider, status.model), ("default", *efforts)
        options = [
            _select("mode", "mode", status.mode, ((mode, name) for mode, (name, _) in MODES.items())),
            _select("model", "model", model, zip(self._models, self._models, strict=True)),
        ]
        effort = status.effort if status.effort and status.effort in efforts else "default"
        return options + (
            [_select("effort", "thought_level", effort, zip(levels, levels, strict=True))] if efforts else []
        )

    def _value(self, provider: str, name: str) -> str:
        self._models[value := clean(name if provider == self._provider else f"{provider}:{name}")] = provider, name
        return value

    async def choose(self, key: str, value: str) -> None:
        if key == "mode" and value in MODES:
            change = rq.ChangeSettings(mode=value)
        elif key == "model" and value.strip():
            provider, name = self._models.get(value, ("", value))
            change = rq.ChangeSettings(model=name, provider=provider)
        elif key == "effort" and value in ("default", *await self._client.request(rq.ListEfforts())):
            change = rq.ChangeSettings(effort=value.removeprefix("default"))
        else:
            raise UserError(f"There is no {clean(key)} {clean(value)!r}. Pick one of those that the session offers.")
        await self._client.request(change)
