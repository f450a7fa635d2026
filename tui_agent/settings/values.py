"""The settings of one run, merged from every source."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tui_agent.errors import UserError
from tui_agent.protocol.values import HookEvent, Mode, Rule
from tui_agent.system.text import Json, visible

ANTHROPIC_URL = "https://api.anthropic.com"
DEFAULT_MODEL = "claude-opus-5-6"
ANTHROPIC = "anthropic"  # the provider that the ANTHROPIC_* variables describe, wherever they point
Api = Literal["anthropic", "chat", "responses"]


class Flags(NamedTuple):
    """The settings that the command line can give."""

    model: str | None = None
    effort: str | None = None
    permission_mode: Mode | None = None
    allowed_tools: tuple[str, ...] = ()
    disallowed_tools: tuple[str, ...] = ()
    sandbox: bool = False
    env_file: str | None = None
    mcp_config: tuple[str, ...] = ()
    trust: bool = False
    debug: bool = False
    no_sandbox: bool = False
    reset_rules: bool = False
    provider: str | None = None
    extra_folders: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # in Claude Code's form, each a file or JSON
    setting_sources: tuple[str, ...] | None = None  # which of Claude Code's files are read
    agents: str | None = None
    tools: tuple[str, ...] | None = None
    strict_mcp_config: bool = False
    no_slash_commands: bool = False
    without_effect: tuple[str, ...] = ()
    new_session_id: str = ""
    fork: bool = False
    earlier: tuple[str, str] = ("", "")  # the endpoint that a resumed session had, and its --env-file
    earlier_provider: str = ""


class Endpoint(NamedTuple):
    base_url: str = ANTHROPIC_URL
    api_key: str | None = None  # at most one of the two is set
    auth_token: str | None = None
    credential_source: str = ""  # for messages: "ANTHROPIC_API_KEY in ~/.config/tui-agent/.env"
    headers: str = ""  # as in ANTHROPIC_CUSTOM_HEADERS
    withheld_key: str = ""  # a sentence on a key that was given for another endpoint, if this one has none
    unsent_credential: str = ""  # where a token is that the key has won over
    workspace: str = ""
    provider: str = ANTHROPIC
    api: Api = "anthropic"
    url_setting: str = "ANTHROPIC_BASE_URL"
    key_variable: str = "ANTHROPIC_API_KEY"
    model: str = ""  # if no other is named
    context_window: int | None = None
    is_set_up: bool = False  # the user has given it a key, an address or a table
    has_own_table: bool = False  # which names its address, in the user's config.toml
    is_patient: bool = False  # a rate limit is waited out for an hour and more
    problem: str = ""  # with its settings, which matters only once it is used

    def __repr__(self) -> str:
        """Without its secrets."""
        return f"Endpoint({self.provider}, {self.base_url})"


class Hook(NamedTuple):
    event: HookEvent
    command: str  # empty for a guard that cannot be run here
    matcher: str = ""
    timeout: float = 60
    from_claude_code: bool = False  # written for Claude Code, so it knows the tools by their names there
    condition: str = ""  # a rule that the call must match
    arguments: Sequence[str] | None = None  # if given, `command` is a program and no shell reads it
    folder: str = ""  # of its own project, if that is above ours
    problem: str = ""  # why there is no command
    source: str = ""  # its file
    headers: Mapping[str, str] | None = None  # if given, `command` is a URL that the input is posted to
    in_background: bool = False  # nothing waits for it, or reads its answer


class TrustRequest(NamedTuple):
    """Something that a project asks for, which counts only once the user accepts it. Trust records store these."""

    kind: Literal[
        "endpoint", "allow_rule", "hook", "mcp_server", "key_binding", "writable_folder", "setting", "provider"
    ]
    name: str  # of the hook's event, the server, the action, the setting, or the command that has a rule
    value: Any  # as JSON holds it

    def describe(self) -> str:
        """One line in which nothing can hide, and which differs whenever the request does."""
        if self.kind == "endpoint":
            return visible(f"endpoint: send the conversation to {self.value}")
        if (self.kind, self.name) == ("setting", "env"):
            from tui_agent.permissions.credentials import is_credential

            shown = {name: "[a secret]" if is_credential(name, text) else text for name, text in self.value.items()}
            return visible(f"set for commands: {json.dumps(shown, ensure_ascii=False)}")
        label, shown = {
            "allow_rule": (f"allow without asking{self.name and f', when {self.name} is used'}", self.value),
            "hook": (f"hook {self.name}", self.value),
            "mcp_server": ("MCP server", {self.name: self.value}),
            "key_binding": ("bind", {self.name: self.value}),
            "writable_folder": ("sandbox may write in", self.value),
            "provider": ("send the conversation to", {self.name: self.value}),
            "setting": (f"set {self.name}", self.value),
        }[self.kind]
        return visible(f"{label}: {json.dumps(shown, ensure_ascii=False, sort_keys=True)}")


class Settings(NamedTuple):
    project: Path
    endpoint: Endpoint = Endpoint()
    endpoints: Mapping[str, Endpoint] = {}  # of every provider
    endpoint_resumed: bool = False  # it is the resumed session's, and no flag or variable named it
    needs_credential: bool = False  # there is none, and the endpoint is not on this machine
    model: str | None = None  # None: the endpoint is not Anthropic's, so the user must pick one
    model_is_claude_codes: bool = False  # so `opus` and the like mean what they mean there, at any address
    model_aliases: Mapping[str, str] = {}
    subagent_model: str = ""
    effort: str | None = None
    context_window: int | None = None
    max_tokens: int | None = None
    limits_provider: str = ""  # that those two are for
    largest_window: int | None = None  # of any model
    idle_timeout: float = 90
    mode: Mode = "default"
    no_bypass: str = ""  # the file that forbids that mode
    rules: tuple[Rule, ...] = ()
    wake: bool | None = None
    on_hangup: str = "continue"  # or "cancel"
    hooks: tuple[Hook, ...] = ()
    extra_folders: tuple[Path, ...] = ()  # where the agent works as in the project
    claude_sources: tuple[str, ...] = ("user", "project", "local")  # whose files for Claude Code are read
    project_guidance: bool = True  # its instructions, skills, commands and subagents are read
    prompt_rules: Mapping[str, list[str]] = {}  # by a project's file, its trusted allow rules
    agents: Mapping[str, Any] = {}  # from --agents
    tools: Sequence[str] | None = None  # the only built-in ones
    slash_commands: bool = True
    sandbox: bool = False
    sandbox_writable: tuple[Path, ...] = ()
    sandbox_network: bool = False
    mcp_servers: Mapping[str, Json] = {}  # entries as in .mcp.json
    server_sources: Mapping[str, str] = {}
    theme: str = "auto"  # or "dark", "light"
    notify: str = "bell"  # or "desktop", "off"
    keys: Mapping[str, str] = {}  # action name -> keys, comma-separated
    command_env: Mapping[str, str] = {}  # the whole environment of commands
    added_env: Mapping[str, str] = {}  # the part of it that settings give
    own_proxy: Mapping[str, str] = {}  # for the agent's own requests too
    originals: tuple[str, ...] = ()  # the roots of the checkouts that it is a worktree or a copy of
    credential_files: tuple[Path, ...] = ()  # .env files that were consulted, which the sandbox hides
    env_file: str = ""  # that named the endpoint
    trust_requests: tuple[TrustRequest, ...] = ()  # what the project asks for and has not been granted
    notices: tuple[str, ...] = ()
    sources: Mapping[str, str] = {}  # name -> where its value came from, for display

    def __repr__(self) -> str:
        """Without its secrets."""
        return f"Settings({self.project})"

    @property
    def secrets(self) -> list[str]:
        """Of every provider."""
        endpoints = (self.endpoint, *self.endpoints.values())
        return list(dict.fromkeys(secret for each in endpoints for secret in (each.api_key, each.auth_token) if secret))

    @property
    def untrusted(self) -> tuple[str, ...]:
        """The trust requests as they are shown, a line each."""
        return tuple(request.describe() for request in self.trust_requests)


def check_mode(mode: Mode | None, no_bypass: str) -> None:
    if mode == "bypassPermissions" and no_bypass:
        raise UserError(f"disableBypassPermissionsMode in {no_bypass} forbids bypassPermissions. Use another mode.")
