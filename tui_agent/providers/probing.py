"""Asks a server for a model's limits and features. Each kind of server answers differently."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tui_agent.engine.model import ModelError
from tui_agent.protocol.values import EFFORTS
from tui_agent.providers.catalog import Profile
from tui_agent.providers.faults import UnreachableError
from tui_agent.providers.wire_format import as_objects
from tui_agent.settings.endpoint import is_loopback
from tui_agent.system.text import Json

if TYPE_CHECKING:
    from tui_agent.providers.connection import Connection

OLLAMA_LOAD_TIMEOUT = 300


def _get_nested(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _first_positive(*candidates: Any) -> int | None:
    return next((value for value in candidates if isinstance(value, int) and value > 0), None)


async def probe(connection: Connection, model: str, known: Profile) -> tuple[Profile, bool]:
    """The profile, corrected by the server, and whether asking again later could tell more."""
    try:
        if known.caching:
            return _with_server_facts(await connection.ask(f"/v1/models/{quote(model, safe='')}"), known), False
        entries = as_objects((await connection.ask(connection.models_path)).get("data"))
        named = [entry for entry in entries if entry.get("id") in (model, f"{model}:latest")]
        # llama-server answers to any name with its one model.
        entry = next(iter(named or (entries if len(entries) == 1 else [])), {})
        profile = _with_server_facts(entry, known)
        if entry and profile.window == known.window and await _is_ollama(connection):
            profile = profile._replace(window=await _ollama_window(connection, str(entry.get("id"))) or known.window)
        elif entry and profile.window == known.window and is_loopback(connection.endpoint.base_url):
            profile = profile._replace(window=await _lm_studio_window(connection, model) or known.window)
        return profile, False
    except ModelError as error:
        return known, isinstance(error, UnreachableError)


def _with_server_facts(entry: Json, known: Profile) -> Profile:
    window = _first_positive(
        *map(entry.get, ("max_input_tokens", "max_model_len", "context_length")), _get_nested(entry, "meta", "n_ctx")
    )
    longest = _first_positive(entry.get("max_tokens"), _get_nested(entry, "top_provider", "max_completion_tokens"))
    output = min(known.max_output, longest or known.max_output)
    profile = known._replace(window=window or known.window, max_output=output)
    if effort := _get_nested(entry, "capabilities", "effort"):
        profile = profile._replace(efforts=tuple(level for level in EFFORTS if _get_nested(effort, level, "supported")))
    if types := _get_nested(entry, "capabilities", "thinking", "types"):
        if _get_nested(types, "adaptive", "supported"):
            return profile._replace(thinking="summarized" if known.thinking == "summarized" else "adaptive")
        return profile._replace(thinking="budget" if _get_nested(types, "enabled", "supported") else "")
    return profile


async def _is_ollama(connection: Connection) -> bool:
    try:
        return "version" in await connection.ask(connection.beside_api("/api/version"))
    except ModelError:
        return False


async def _ollama_window(connection: Connection, model: str) -> int | None:
    """Ollama cuts a long history silently, and tells the true window only of a model that is loaded."""
    only_loads_it = {"model": model, "stream": False}
    await connection.ask(connection.beside_api("/api/generate"), only_loads_it, OLLAMA_LOAD_TIMEOUT)
    loaded = as_objects((await connection.ask(connection.beside_api("/api/ps"))).get("models"))
    return _first_positive(*(entry.get("context_length") for entry in loaded if entry.get("name") == model))


async def _lm_studio_window(connection: Connection, model: str) -> int | None:
    try:
        entries = as_objects((await connection.ask(connection.beside_api("/api/v0/models"))).get("data"))
    except ModelError:
        return None
    return _first_positive(*(entry.get("loaded_context_length") for entry in entries if entry.get("id") == model))
