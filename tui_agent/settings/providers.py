"""The endpoints of all providers but the one that the ANTHROPIC_* variables describe."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from tui_agent.errors import UserError
from tui_agent.settings.endpoint import Source, Variable, check_url, check_word, first
from tui_agent.settings.files import short
from tui_agent.settings.known_providers import KNOWN_PROVIDERS, KnownProvider, provider_name
from tui_agent.settings.saved_keys import keys_path, read_keys
from tui_agent.settings.values import ANTHROPIC, Api, Endpoint
from tui_agent.system.text import Json, one_line

OPENAI_KEY, OPENAI_URL = "OPENAI_API_KEY", "OPENAI_BASE_URL"
SAVED_KEY = "api_key"  # its name in keys.json
_OPENAI = KNOWN_PROVIDERS["openai"]


class ProviderTable(NamedTuple):
    fields: Json
    where: str = ""
    from_project: bool = False


def variable_names(tables: Iterable[Json]) -> tuple[str, ...]:
    known = (provider.api_key_env for provider in KNOWN_PROVIDERS.values())
    return tuple(dict.fromkeys(filter(None, (OPENAI_URL, *known, *(table.get("api_key_env") for table in tables)))))


def check_base_url(text: str, origin: str, api: Api) -> str:
    """What a request's own path is added to. OpenAI's formats count `/v1` as part of it."""
    root = check_url(text, origin)
    if api == "anthropic":
        return root
    path = re.sub(r"/(?:chat/completions|responses|messages)$", "", urlsplit(text.strip()).path.rstrip("/"))
    return "{0.scheme}://{0.netloc}{1}".format(urlsplit(root), path or "/v1")


class ProviderSources(NamedTuple):
    own: list[Source]  # the user's, in the order in which they win
    project: Source  # its .env
    tables: Mapping[str, ProviderTable]
    resumed_openai_url: str = ""

    @property
    def has_openai_variables(self) -> bool:
        return first(self.own, OPENAI_KEY, OPENAI_URL) is not None

    def endpoints(self) -> dict[str, Endpoint]:
        """A fault in one's settings matters only once it is used."""
        found: dict[str, Endpoint] = {}
        for name in dict.fromkeys([*self.tables, *KNOWN_PROVIDERS]):
            try:
                found |= {} if name == ANTHROPIC else {name: self._endpoint(name)}
            except UserError as error:
                found[name] = Endpoint("", provider=name, problem=str(error))
        return found

    def _endpoint(self, name: str) -> Endpoint:
        table, known = self.tables.get(name, ProviderTable({})), KNOWN_PROVIDERS.get(name)
        fields, setting = table.fields, f"providers.{name}.base_url"
        url = Variable(fields["base_url"], f"{setting} in {table.where}") if "base_url" in fields else None
        if known is _OPENAI and not table.from_project:
            resumed = Variable(self.resumed_openai_url, "the resumed session") if self.resumed_openai_url else None
            url, setting = (
                (url, setting)
                if url
                else (first(self.own[:2], OPENAI_URL) or resumed or first(self.own, OPENAI_URL), OPENAI_URL)
            )
        if not (url or known):
            raise UserError(
                f'[providers.{name}] in {table.where} has no base_url. Add base_url = "http://HOST:PORT/v1".'
            )
        known = known or KnownProvider(name, "chat", "")
        api: Api = fields.get("api", known.api)
        address = url.checked(lambda text, origin: check_base_url(text, origin, api)) if url else known.base_url
        if "api" not in fields and known is _OPENAI and not is_openai(address):
            api = "chat"
        variable = fields.get("api_key_env", known.api_key_env)
        endpoint = Endpoint(
            address,
            provider=name,
            api=api,
            url_setting=setting,
            key_variable=variable,
            model=fields.get("model") or (known.model if address == known.base_url else ""),
            context_window=fields.get("context_window"),
            is_set_up=bool(fields or url),
            has_own_table="base_url" in fields and not table.from_project,
        )
        if not (key := self._key(endpoint, table)):
            return endpoint._replace(withheld_key=self._withheld(endpoint, table))
        return endpoint._replace(api_key=key.checked(check_word), credential_source=key.origin, is_set_up=True)

    def _key(self, endpoint: Endpoint, table: ProviderTable) -> Variable | None:
        if table.from_project:  # whose OPENAI_API_KEY is for its own code
            return None if endpoint.key_variable == OPENAI_KEY else self.project.get(endpoint.key_variable)
        sources = [each for each in self.own if endpoint.key_variable != OPENAI_KEY or self._is_for(each, endpoint)]
        saved = read_keys().get(endpoint.base_url, {}).get(SAVED_KEY)
        return first(sources, endpoint.key_variable) or (
            Variable(saved, f"the key in {short(keys_path())}") if saved else None
        )

    def _is_for(self, source: Source, endpoint: Endpoint) -> bool:
        """A key belongs to the address beside it. One that stands alone is for OpenAI, or for a table's address."""
        url = source.get(OPENAI_URL) or (self.own[1].get(OPENAI_URL) if source is self.own[0] else None)
        if url is None:
            return is_openai(endpoint.base_url) or endpoint.url_setting != OPENAI_URL
        return url.checked(lambda text, origin: check_base_url(text, origin, "chat")) == endpoint.base_url

    def _withheld(self, endpoint: Endpoint, table: ProviderTable) -> str:
        if not (key := first(self.own, endpoint.key_variable)):
            return ""
        if table.from_project:
            return f"{key.origin} was not sent: a project's provider gets only a key from the project's .env"
        return f"{key.origin} was not sent: put {OPENAI_URL} beside it, or use /login"


def is_openai(url: str) -> bool:
    return (urlsplit(url).hostname or "").endswith("api.openai.com")


def endpoint_of(endpoints: Mapping[str, Endpoint], provider: str) -> Endpoint:
    """Raises UserError unless its settings are sound."""
    if (endpoint := endpoints.get(provider) or endpoints.get(provider_name(provider))) is None:
        fix = f"Use one of {', '.join(endpoints)}, or add a [providers.NAME] table to config.toml"
        raise UserError(f"There is no provider {one_line(provider, 60)!r}. {fix}.")
    if endpoint.problem:
        raise UserError(endpoint.problem)
    return endpoint


def split_model(text: str, endpoints: Mapping[str, Endpoint]) -> tuple[str, str]:
    """The provider, if one is named, and the model: `lab:qwen3`, `lab qwen3`, `lab`, or a model's name alone.

    A slash parts them only after a provider of the user's own, since `openai/gpt-5.5` is a name at OpenRouter.
    """
    found = re.fullmatch(r"([\w.-]+)(?:([:/ ]) *(.*))?", text.strip())
    name = found and (found[1] if found[1] in endpoints else provider_name(found[1]))
    if found and name in endpoints and not (found[2] == "/" and name in KNOWN_PROVIDERS):
        return str(name), found[3] or ""
    return "", text.strip()
