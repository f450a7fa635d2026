"""Which server gets which credential: chosen from the environment and the .env files."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tui_agent.errors import UserError
from tui_agent.settings.files import read_text, short
from tui_agent.settings.saved_keys import keys_path, read_keys
from tui_agent.settings.values import ANTHROPIC, ANTHROPIC_URL, DEFAULT_MODEL, Endpoint, Settings, TrustRequest
from tui_agent.system.regex import regex
from tui_agent.system.text import one_line

KEY, TOKEN, URL = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"
MODEL, MODEL_ALIAS = "MODEL_ID", "ANTHROPIC_MODEL"
HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
WORKSPACE = "ANTHROPIC_WORKSPACE_ID"
NAMES = (KEY, TOKEN, URL, MODEL, MODEL_ALIAS, WORKSPACE)
_KEY_HEADER = regex(r"^[ \t]*(?:authorization|x-api-key)[ \t]*:.*\n?", re.I | re.M)


class Variable(NamedTuple):
    text: str
    origin: str  # "ANTHROPIC_API_KEY in ~/.config/tui-agent/.env"
    name: str = ""  # "ANTHROPIC_API_KEY", if it is set under such a name
    error: str = ""  # its line could not be parsed, which matters only if the value is needed

    def checked(self, check: Callable[[str, str], str]) -> str:
        if self.error:
            raise UserError(self.error)
        return check(self.text, self.origin)


Source = dict[str, Variable]


def check_word(text: str, origin: str) -> str:
    """A key, token or URL. The message never quotes it."""
    text = text.strip()
    if "${" in text or text.startswith("$"):
        raise UserError(f"{origin} refers to a variable, and those are not expanded. Write the value itself.")
    if invalid := re.search(r"[^!-~]|[\"'`]", text):
        raise UserError(
            f"{origin} has an invalid character ({invalid[0]!a}) at position {invalid.start() + 1}. "
            "Paste the value again, on one line, without spaces or quotes."
        )
    return text


def check_model(text: str, origin: str) -> str:
    text = text.strip()
    if not text or not text.isprintable() or re.search(r"[\"'“”‘’]|\$\{", text):
        raise UserError(f"{origin} is not a model's name: {one_line(text)!a}. Write the name alone, without quotes.")
    return text


def check_url(text: str, origin: str) -> str:
    """The base URL, without the part of the path that the SDK adds."""
    text = check_word(text, origin)
    try:
        parts = urlsplit(text)
        valid = (
            parts.scheme in ("http", "https") and parts.port != 0 and re.fullmatch(r"[\w.:%-]+", parts.hostname or "")
        )
    except ValueError:
        valid = False
    if "@" in text or "?" in text or "#" in text:
        raise UserError(f"{origin} has a login, a query or a fragment. Give the bare URL, and put a key in {KEY}.")
    if not valid:
        raise UserError(
            f"{origin} is not a valid URL: {one_line(text)}. Write it like {ANTHROPIC_URL} or http://localhost:11434."
        )
    path = parts.path.rstrip("/").removesuffix("/v1/messages").removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return bool(re.fullmatch(r"(.+\.)?localhost|127(\.\d{1,3}){3}|::1|0\.0\.0\.0", host))


def missing_key(endpoint: Endpoint) -> str:
    """A message, if it needs one and has none. A server on this machine needs none, nor one that names no variable."""
    is_keyless = not endpoint.key_variable or is_loopback(endpoint.base_url)
    if endpoint.credential_source or is_keyless or _KEY_HEADER.search(endpoint.headers):
        return ""
    if endpoint.provider == ANTHROPIC:
        return f"No API key. Set {KEY} or {TOKEN}, or run tui-agent once to set up."
    return (
        f"No API key for {endpoint.provider}. {endpoint.withheld_key or f'Set {endpoint.key_variable}, or use /login'}."
    )


def sets_a_name(names: Sequence[str] = NAMES) -> re.Pattern[str]:
    return re.compile(rf"^[^\w#\n]*(?:(?:export|set|setx|env)[\s:]+)?({'|'.join(names)})\b", re.I | re.M)


def environment_source(environ: Mapping[str, str], names: Sequence[str]) -> Source:
    return {
        name: Variable(environ[name], f"{name} in the environment", name)
        for name in names
        if environ.get(name, "").strip()
    }


def sets_other_variable(key: str | None, value: str | None, names: Sequence[str] = NAMES) -> bool:
    """Whether a parsed line is a sound setting of some other program, and no attempt at one of ours."""
    return key is not None and value is not None and key.isidentifier() and key.upper() not in names


def file_source(path: Path, named: bool = False, names: Sequence[str] = NAMES) -> Source:
    text = read_text(path, named, pipe=True) or ""
    if not (text and sets_a_name(names).search(text)):
        return {}
    from dotenv.parser import parse_stream  # not dotenv_values, which expands variables and logs to the screen

    source: Source = {}
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        if binding.key in names and binding.key and binding.value is not None:
            source[binding.key] = Variable(binding.value, f"{binding.key} in {short(path)}", binding.key)
        elif not sets_other_variable(binding.key, binding.value, names):
            for found in sets_a_name(names).finditer(written):
                name, line = found[1].upper(), binding.original.line + written.count("\n", 0, found.start(1))
                error = f"Cannot read line {line} of {short(path)}. Write it as {name}=value, closing any quote."
                source[name] = Variable("", f"{name} in {short(path)}", name, error)
    return {name: value for name, value in source.items() if value.text.strip() or value.error}


def first(sources: list[Source], *names: str) -> Variable | None:
    return next((source[name] for source in sources for name in names if name in source), None)


def address_in(source: Source) -> str:
    """The endpoint that a source's key was given for. A key that stands alone is Anthropic's."""
    return source[URL].checked(check_url) if URL in source else ANTHROPIC_URL


def _is_for(source: Source, address: str) -> bool:
    try:
        return address_in(source) == address
    except UserError:
        return False


class EndpointSources:
    """Chooses the endpoint first, and then only a credential that was given for it."""

    def __init__(
        self,
        env_file: Path | None,
        environ: Mapping[str, str],
        project_files: Sequence[Path],
        user_file: Path,
        own_names: Sequence[str],
        project_names: Sequence[str],
        claude_code: tuple[Source, Source],
    ) -> None:
        """The first of `project_files` that names an endpoint counts, or else the first that sets anything.

        The other providers' variables are read too, since a file may be a pipe. `claude_code` has those in the
        user's settings for it and in --settings, which count where ours name no server.
        """
        self.notices: list[str] = []
        names = (*NAMES, *own_names)
        self._named = file_source(env_file, named=True, names=names) if env_file else {}
        self._environment = environment_source(environ, names)
        self._headers = environ.get(HEADERS, "")
        self._user = file_source(user_file, names=names)
        self._user, self._named = (
            ours if first([ours], KEY, TOKEN, URL) else theirs | ours
            for ours, theirs in zip((self._user, self._named), claude_code, strict=True)
        )
        self.own = [self._named, self._environment, self._user]
        self.project_variables: Source = {}
        self._project: Source = {}
        self._url_from_project = False
        self._earlier: Source = {}
        self._withheld = self._unsent = ""
        self.resumed = False  # the endpoint is the resumed session's
        if env_file and not self._named:
            self.notices.append(f"{short(env_file)} sets none of {', '.join(NAMES)}, nor another provider's key.")
        own = {os.path.realpath(path) for path in (env_file, user_file) if path}
        for path in project_files:
            try:
                is_needed = (project_names or URL not in self._project) and os.path.realpath(path) not in own
                source = file_source(path, names=(*NAMES, *project_names)) if is_needed else {}
                self.project_variables = source | self.project_variables
                if URL not in self._project and (URL in source or not self._project):
                    self._project = {name: value for name, value in source.items() if name in NAMES}
            except UserError as error:
                self.notices.append(f"The project's .env is ignored. {error}")

    @property
    def names_anthropic(self) -> bool:
        """Ask after `endpoint`."""
        return bool(first([*self.own, self._project], KEY, TOKEN, URL) or _KEY_HEADER.search(self._headers))

    def general_model(self) -> Variable | None:
        """For another provider: a MODEL_ID that does not stand beside Anthropic's variables."""
        return first([source for source in self.own if not first([source], KEY, TOKEN, URL)], MODEL)

    def endpoint(self, granted: Callable[[TrustRequest], bool], earlier: tuple[str, str]) -> tuple[Endpoint, str]:
        """The endpoint, and where its URL came from. A resumed session stays with its `earlier` one."""
        url = first([self._named, self._environment], URL)
        if earlier[0] and not url:
            url, self.resumed = Variable(earlier[0], "the resumed session"), True
            self._earlier = file_source(Path(earlier[1])) if earlier[1] else {}
            self._url_from_project = URL in self._project and address_in(self._project) == url.text != self._saved_url()
        url = url or self._project_url(granted) or self._user.get(URL)
        self._report_overridden(url, URL)
        address = url.checked(check_url) if url else ANTHROPIC_URL
        headers = self._headers_for(address)
        if credential := self._credential(address):
            text = credential.checked(check_word)
            endpoint = Endpoint(
                address,
                api_key=text if credential.name == KEY else None,
                auth_token=text if credential.name == TOKEN else None,
                credential_source=credential.origin,
                headers=headers,
                unsent_credential=self._unsent,
            )
        else:
            withheld = self._withheld and f"{self._withheld} was not sent: put {URL} beside it, or use /login"
            endpoint = Endpoint(address, headers=headers, withheld_key=withheld)
        workspace = first(self.own, WORKSPACE) if not self._url_from_project else None
        endpoint = endpoint._replace(
            workspace=workspace.checked(check_word) if workspace else "",
            is_set_up=bool(url or credential),
            model=DEFAULT_MODEL if address == ANTHROPIC_URL else "",
        )
        return endpoint, url.origin if url else "default"

    def _headers_for(self, address: str) -> str:
        """They are for the exported endpoint, or else the saved one. A key among them counts as an exported key."""
        if _is_for(self._environment, address) and URL in self._environment:
            return self._headers
        if URL in self._environment or not _is_for(self._user, address):
            return ""
        if address == ANTHROPIC_URL or not _KEY_HEADER.search(self._headers):
            return self._headers
        self.notices.append(f"The key in {HEADERS} is not sent to {address}. To send it there, export {URL} too.")
        return _KEY_HEADER.sub("", self._headers).strip()

    def _saved_url(self) -> str:
        return address_in(self._user)

    def _project_url(self, granted: Callable[[TrustRequest], bool]) -> Variable | None:
        if not (url := self._project.get(URL)) or (address := url.checked(check_url)) == self._saved_url():
            return None
        if not first([self._project], KEY, TOKEN) and not is_loopback(address):
            self.notices.append(
                f"{url.origin} is ignored: a project's endpoint never gets a key from elsewhere. "
                f"Put {KEY} in the same file, or pass --env-file .env."
            )
        elif granted(TrustRequest("endpoint", "", address)):
            self._url_from_project = True
            return url
        self._project = {}  # its key and model were meant for that endpoint
        return None

    def _credential(self, address: str) -> Variable | None:
        where = short(keys_path())
        saved = {
            name: Variable(text, f"{name} in {where}", name) for name, text in read_keys().get(address, {}).items()
        }
        named = {name: value for name, value in self._environment.items() if name == URL} | self._named
        sources = [named, self._earlier, self._environment, self._user, saved | {URL: Variable(address, "")}]
        # What a project has for the usual endpoint may well be meant for its own code.
        sources.insert(0 if self._url_from_project else len(sources), self._project)
        candidates = [(value, source) for source in sources if (value := first([source], KEY, TOKEN))]
        chosen = next((value for value, source in candidates if _is_for(source, address)), None)
        self._report_overridden(chosen, KEY, TOKEN)
        others = (source.get(name) for source in sources for name in (KEY, TOKEN) if _is_for(source, address))
        self._unsent = next((each.origin for each in others if each and chosen and each.name != chosen.name), "")
        self._withheld = candidates[0][0].origin if candidates and not chosen else ""
        if self._withheld and not is_loopback(address):  # a local server seldom needs one
            fix = f"If it is meant for that server, put {URL} beside it"
            self.notices.append(f"{candidates[0][0].origin} is not sent to {address}: it was not given for it. {fix}.")
        return chosen

    def model(
        self, address: str, *, flag: Variable | None, project_config: Variable | None, user_config: Variable | None
    ) -> Variable | None:
        """Call it after `endpoint`, which may set the project's .env aside."""
        named, earlier, environment, project, user = (
            first([source], MODEL, MODEL_ALIAS)
            for source in (self._named, self._earlier, self._environment, self._project, self._user)
        )
        configured = project_config or user or user_config
        chosen = flag or named or earlier or environment
        if project and not chosen and (self._url_from_project or not configured):
            try:  # MODEL_ID is a common name: it may be the project's own
                if "claude" in project.checked(check_model).lower() or address != ANTHROPIC_URL:
                    chosen = project
                else:
                    self.notices.append(f"{project.origin} names no model of Anthropic's. It is ignored.")
            except UserError as error:
                self.notices.append(f"{error} It is ignored.")
        chosen = chosen or configured
        if not flag:
            self._report_overridden(chosen, MODEL, MODEL_ALIAS)
        return chosen and chosen._replace(text=chosen.checked(check_model))

    def _report_overridden(self, chosen: Variable | None, *names: str) -> None:
        for source in (self._named, self._project, self._user):
            overridden = first([source], *names)
            if chosen and overridden and overridden.text.strip().rstrip("/") != chosen.text.strip().rstrip("/"):
                self.notices.append(f"{overridden.origin} is not used: {chosen.origin} wins.")


def key_files(settings: Settings) -> list[Path]:
    """The .env files that hold a credential for the model, which no copy and no confined command may see."""
    files = [path for path in settings.credential_files if path.is_file()]
    endpoints = (settings.endpoint, *settings.endpoints.values())
    names = {
        KEY,
        TOKEN,
        *(endpoint.key_variable for endpoint in endpoints if endpoint.key_variable and endpoint.api_key),
    }
    keyed = [path for path in files if re.search("|".join(names).encode(), path.read_bytes())]
    return [*(path.parent.resolve() / path.name for path in keyed), *(path.resolve() for path in keyed)]
