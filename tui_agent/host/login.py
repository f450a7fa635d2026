"""Setting a provider up: asking its server, and saving what works."""

from __future__ import annotations

import re
from typing import get_args
from urllib.parse import urlsplit

from tui_agent.errors import BadKey, UserError
from tui_agent.protocol.values import ProviderInfo
from tui_agent.settings.endpoint import KEY, check_url, check_word
from tui_agent.settings.known_providers import KNOWN_PROVIDERS
from tui_agent.settings.providers import SAVED_KEY, check_base_url
from tui_agent.settings.saved_keys import read_keys
from tui_agent.settings.values import ANTHROPIC, ANTHROPIC_URL, Api, Endpoint, Settings


def known_providers(settings: Settings) -> list[ProviderInfo]:
    def described(name: str) -> ProviderInfo:
        known, endpoint = KNOWN_PROVIDERS[name], settings.endpoints.get(name)
        url = _address_of(name, settings)
        has_key = bool(endpoint and endpoint.base_url == url and endpoint.credential_source) or url in read_keys()
        return ProviderInfo(name, known.title, url, not known.api_key_env, has_key, known.model)

    return list(map(described, KNOWN_PROVIDERS))


def _address_of(provider: str, settings: Settings) -> str:
    """Of a known provider: what the user's own table says, or else its maker's."""
    endpoint = settings.endpoints.get(provider)
    return endpoint.base_url if endpoint and endpoint.has_own_table else KNOWN_PROVIDERS[provider].base_url


def _candidates(settings: Settings, provider: str, base_url: str | None, api_key: str | None) -> list[Endpoint]:
    """The server in each format that it may speak."""
    try:
        key, known = check_word(api_key, "The key") if api_key else None, KNOWN_PROVIDERS.get(provider)
    except UserError as error:
        raise BadKey(str(error)) from None
    url = base_url or (_address_of(provider, settings) if known else ANTHROPIC_URL)
    endpoints = []
    for api in (known.api,) if known else get_args(Api):
        address, usual = check_base_url(url, "The address", api), settings.endpoints.get(provider)
        saved = read_keys().get(address, {}) | read_keys().get(check_url(url, "The address"), {})
        earlier = usual.api_key if usual and usual.base_url == address else saved.get(SAVED_KEY) or saved.get(KEY)
        source = "what you pasted" if key else "the saved key" if earlier else ""
        endpoint = Endpoint(address, key or earlier, None, source, provider=provider or _name_for(address, settings))
        endpoints.append(endpoint._replace(api=api, url_setting="the address", key_variable=""))
    return endpoints


def _name_for(address: str, settings: Settings) -> str:
    """The one that it has already, or else its host's."""
    own = (
        name for name, each in settings.endpoints.items() if each.base_url == address and name not in KNOWN_PROVIDERS
    )
    name = next(own, None) or re.sub(r"\W+", "-", urlsplit(address).netloc).strip("-")
    is_taken = name in settings.endpoints and settings.endpoints[name].base_url != address
    return f"{name}-{len(settings.endpoints)}" if is_taken or name in KNOWN_PROVIDERS else name


async def list_models(settings: Settings, provider: str, base_url: str | None, api_key: str | None) -> list[str]:
    from tui_agent.providers import discovery

    is_new = provider or base_url or api_key
    candidates = _candidates(settings, provider, base_url, api_key) if is_new else [settings.endpoint]
    return await discovery.list_models(candidates[:2], settings)  # OpenAI's two formats share one list


async def save(settings: Settings, provider: str, base_url: str | None, api_key: str | None, model: str | None) -> str:
    """Returns the provider's name."""
    from tui_agent.providers import discovery
    from tui_agent.settings import saving

    endpoint, *others = candidates = _candidates(settings, provider, base_url, api_key)
    if others and model:
        endpoint = await discovery.find_format(candidates, settings, model)
    usual = settings.endpoints.get(ANTHROPIC, Endpoint())
    is_free = not usual.is_set_up or usual.base_url == endpoint.base_url  # or another server would take its place
    if provider == ANTHROPIC or (not provider and endpoint.api == "anthropic" and is_free):
        saving.save_credentials(None if provider else endpoint.base_url, api_key, model)
        saving.choose_provider(ANTHROPIC, model, has_rival=settings.endpoint.provider != ANTHROPIC)
        return ANTHROPIC
    earlier = settings.endpoints.get(endpoint.provider, endpoint)
    endpoint = endpoint._replace(
        key_variable=earlier.key_variable if earlier.api_key and earlier.base_url == endpoint.base_url else ""
    )
    saving.save_provider(endpoint, endpoint.api_key if api_key else None, model or "")
    return endpoint.provider
