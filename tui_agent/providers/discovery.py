"""Finds out what a server that is being set up offers, and which format it speaks."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from tui_agent.engine.history.messages import History, text_block
from tui_agent.engine.model import ModelError, Request
from tui_agent.errors import BadKey, UserError
from tui_agent.providers.endpoint_model import EndpointModels
from tui_agent.providers.faults import RefusedKeyError, UnreachableError
from tui_agent.settings.values import Endpoint, Settings

T = TypeVar("T")
REPLY_SECONDS = 20  # a server that is still at work by then has not refused the path


async def _first_to_answer(
    candidates: Sequence[Endpoint], settings: Settings, ask: Callable[[EndpointModels], Awaitable[T]]
) -> tuple[T | None, ModelError | None]:
    """Or else the failure that says most."""
    failures = []
    for endpoint in candidates:
        models = EndpointModels(endpoint, settings._replace(endpoint=endpoint, max_tokens=16, limits_provider=""))
        try:
            return await ask(models), None
        except UnreachableError as error:
            return None, error
        except ModelError as error:
            failures.append(error)
        finally:
            await models.close()
    return None, min(failures, key=lambda error: error.fault == "absent")


async def list_models(candidates: Sequence[Endpoint], settings: Settings) -> list[str]:
    """Empty if it answers, but keeps no list."""
    names, error = await _first_to_answer(candidates, settings, EndpointModels.names)
    if error and error.fault not in ("absent", "rejected"):
        raise _for_user(error)
    return names or []


async def find_format(candidates: Sequence[Endpoint], settings: Settings, model: str) -> Endpoint:
    """Only a real request tells: servers answer a path that they lack in every way."""

    async def ask(models: EndpointModels) -> Endpoint:
        history = History([{"role": "user", "content": [text_block("Say ok.")]}])
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                await models.attempt(Request(model, None, "", [], history)).run(lambda _: None)
        except TimeoutError:
            pass
        return models.endpoint

    found, error = await _first_to_answer(candidates, settings, ask)
    if found:
        return found
    if error and error.fault == "absent":
        formats = "Anthropic's Messages API, Chat Completions or Responses"
        raise UserError(f"{candidates[0].base_url} speaks none of {formats}. Check the address.")
    raise _for_user(error)


def _for_user(error: ModelError | None) -> UserError:
    return BadKey(str(error)) if isinstance(error, RefusedKeyError) else UserError(str(error))
