"""Merges flags, the environment, the user's files and the project's files into the settings of one run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tui_agent.errors import UserError
from tui_agent.protocol.values import Rule
from tui_agent.settings.claude_code import ClaudeSettings, claude_files
from tui_agent.settings.command_env import command_env
from tui_agent.settings.config import DECISIONS, PROJECT_CONFIG, Config, checked_rule, read_config, read_servers
from tui_agent.settings.endpoint import EndpointSources, Variable, check_model, missing_key
from tui_agent.settings.files import read_text, short
from tui_agent.settings.known_providers import provider_name
from tui_agent.settings.projects import from_root, in_main_checkout, local_file
from tui_agent.settings.providers import ProviderSources, ProviderTable, endpoint_of, variable_names
from tui_agent.settings.schema import EFFORT
from tui_agent.settings.trust import Trust, hook_request, rule_request
from tui_agent.settings.values import (
    ANTHROPIC,
    ANTHROPIC_URL,
    DEFAULT_MODEL,
    Endpoint,
    Flags,
    Hook,
    Settings,
    TrustRequest,
)
from tui_agent.system.paths import config_dir
from tui_agent.system.text import Json, one_line

_FIELDS = {  # the key in config.toml -> the field of Settings
    "model.subagent": "subagent_model",
    "model.effort": "effort",
    "model.max_tokens": "max_tokens",
    "model.context_window": "context_window",
    "model.idle_timeout": "idle_timeout",
    "permissions.mode": "mode",
    "sandbox.enabled": "sandbox",
    "sandbox.network": "sandbox_network",
    "tasks.wake": "wake",
    "ui.theme": "theme",
    "ui.notify": "notify",
}
_RESUMED = "the resumed session"
_NARROWEST_FIRST = ("plan", "default", "acceptEdits", "bypassPermissions")


def load_settings(project: Path, flags: Flags, environ: Mapping[str, str] = os.environ) -> Settings:
    return _Loader(project, flags).settings(environ)


def rule_files(project: Path) -> list[Path]:
    folders = from_root(project)
    ours = [path for folder in folders for path in {folder / PROJECT_CONFIG, local_file(folder, PROJECT_CONFIG)}]
    return [config_dir() / "config.toml", *ours, *(path for path, _ in claude_files(folders))]


def restrictions(project: Path) -> list[Rule]:
    """The deny and ask rules that the files hold now."""
    return [rule for rule in _Loader(project, Flags()).rules() if rule.decision != "allow"]


class _Loader:
    """Reads the files once. Each method merges one kind of setting, and leaves out what is not trusted."""

    def __init__(self, project: Path, flags: Flags) -> None:
        self._project, self._flags = project, flags
        self._trust = Trust(project, everything=flags.trust)
        self._notices: list[str] = []
        self._folders = from_root(project)
        self._project_configs = [read_config(local_file(each, PROJECT_CONFIG), self._notices) for each in self._folders]
        for config, folder in zip(self._project_configs, self._folders[:-1], strict=False):
            config.folder = str(folder)
        self._user_config = read_config(config_dir() / "config.toml", self._notices)
        self._claude = ClaudeSettings(self._folders, self._notices)

    def settings(self, environ: Mapping[str, str]) -> Settings:
        flags = self._flags
        env_file = _absolute(flags.env_file) if flags.env_file else None
        project_envs, user_env = self._env_files(), config_dir() / ".env"
        if not env_file and flags.earlier[1] and flags.earlier_provider not in ("", ANTHROPIC):
            env_file = Path(flags.earlier[1]) if os.path.exists(flags.earlier[1]) else None
        tables = self._provider_tables()
        own_names = variable_names(table.fields for table in tables.values())
        project_names = [table.fields.get("api_key_env", "") for table in tables.values() if table.from_project]
        variables = EndpointSources(
            env_file, environ, project_envs, user_env, own_names, list(filter(None, project_names))
        )
        earlier = flags.earlier if flags.earlier_provider in ("", ANTHROPIC) else ("", "")
        anthropic, url_source = variables.endpoint(self._trust.granted, earlier)
        if variables.resumed and not env_file and flags.earlier[1]:
            env_file = Path(flags.earlier[1])
        resumed_openai = flags.earlier[0] if flags.earlier_provider == "openai" else ""
        others = ProviderSources(variables.own, variables.project_variables, tables, resumed_openai)
        endpoints = {ANTHROPIC: anthropic, **others.endpoints()}
        provider = usual = self._provider(
            others.has_openai_variables and not (variables.names_anthropic or anthropic.is_set_up)
        )
        if flags.provider or flags.earlier_provider:
            provider = Variable(flags.provider or flags.earlier_provider, "--provider" if flags.provider else _RESUMED)
        limited = usual.text if usual.name else flags.provider or usual.text
        endpoint = endpoint_of(endpoints, provider.text)
        if endpoint is anthropic:
            model = self._model(variables, endpoint.base_url)
        else:
            model, url_source, variables.notices = self._model_at(endpoint, variables), endpoint.url_setting, []
        values, sources = self._single_values()
        hooks, keys, writable = self._hooks(), self._keys(), self._writable_folders()
        rules, servers = self.rules(), self._servers()
        return Settings(
            self._project,
            endpoint,
            endpoints=endpoints,
            endpoint_resumed=variables.resumed if endpoint is anthropic else provider.origin == _RESUMED,
            limits_provider=limited if limited in endpoints else provider_name(limited),
            needs_credential=bool(missing_key(endpoint)),
            model=model.text if model else None,
            rules=rules,
            hooks=hooks,
            sandbox_writable=writable,
            mcp_servers=servers,
            keys=keys,
            command_env=command_env(environ, self._project, endpoint),
            credential_files=tuple(filter(os.path.isfile, filter(None, (env_file, *project_envs, user_env)))),
            env_file=str(env_file or ""),
            # There can be pages of allow rules, and what runs by itself must not hide behind them.
            trust_requests=tuple(sorted(self._trust.pending, key=lambda request: request.kind == "allow_rule")),
            notices=tuple(one_line(notice, 500) for notice in variables.notices + self._notices),
            sources={
                "provider": provider.origin,
                "base_url": url_source,
                "credential": endpoint.credential_source or "none",
                "model": model.origin if model else "none",
                **sources,
            },
            **values,
        )

    def _env_files(self) -> list[Path]:
        """Nearest first. Git ignores them, so a linked worktree has none unless it shares its main checkout's."""
        own = self._folders[::-1]
        return [folder / ".env" for folder in (*own, *filter(None, map(in_main_checkout, own)))]

    def _provider_tables(self) -> dict[str, ProviderTable]:
        """A project's table takes the place of the user's whole, so that it cannot borrow its key."""
        user = self._user_config
        tables = {name: ProviderTable(fields, user.where) for name, fields in user.providers.items()}
        for config in self._project_configs:
            for name, fields in config.providers.items():
                if self._trust.granted(TrustRequest("provider", name, fields), config.folder):
                    tables[name] = ProviderTable(fields, config.where, from_project=True)
        return tables

    def _provider(self, only_openai_is_set: bool) -> Variable:
        """A project's choice needs trust: it would send the conversation elsewhere, on the user's key."""
        user = self._user_config
        chosen = Variable("openai", "the OPENAI_* variables") if only_openai_is_set else Variable(ANTHROPIC, "default")
        for config in (user, *self._project_configs):
            if name := config.values.get("model.provider"):
                request = TrustRequest("setting", "model.provider", name)
                if config is user or name == chosen.text or self._trust.granted(request, config.folder):
                    chosen = Variable(name, f"model.provider in {config.where}", "model.provider")
        return chosen

    def _model(self, variables: EndpointSources, url: str) -> Variable | None:
        model = variables.model(
            url,
            flag=Variable(self._flags.model, "--model") if self._flags.model else None,
            project_config=_model_in(self._project_configs, ANTHROPIC),
            user_config=_model_in([self._user_config], ANTHROPIC),
        )
        return model or (Variable(DEFAULT_MODEL, "default") if url == ANTHROPIC_URL else None)

    def _model_at(self, endpoint: Endpoint, variables: EndpointSources) -> Variable | None:
        named = _model_in([self._user_config, *self._project_configs], endpoint.provider)
        general = variables.general_model()
        general = None if general and general.text.startswith("claude-") and (named or endpoint.model) else general
        own = Variable(endpoint.model, f"the provider {endpoint.provider}") if endpoint.model else None
        chosen = Variable(self._flags.model, "--model") if self._flags.model else general or named or own
        return chosen and Variable(chosen.checked(check_model), chosen.origin)

    def _single_values(self) -> tuple[Json, dict[str, str]]:
        """By field of Settings: the values, and where each came from."""
        from_flags = _values_from_flags(self._flags)
        values, sources = {}, {}
        for key, field in _FIELDS.items():
            values[field], sources[field] = from_flags.get(field) or self._value_from_files(key, field)
        return values, sources

    def _value_from_files(self, key: str, field: str) -> tuple[Any, str]:
        value, source = getattr(Settings, field), "default"
        if key in self._user_config.values:
            value, source = self._user_config.values[key], self._user_config.where
        for config in self._project_configs:
            if key not in config.values:
                continue
            new = config.values[key]
            if not _widens(field, value, new) or self._trust.granted(TrustRequest("setting", key, new), config.folder):
                value, source = new, config.where
        return value, source

    def _hooks(self) -> tuple[Hook, ...]:
        offered = [hook._replace(folder=config.folder) for config in self._project_configs for hook in config.hooks]
        # One without a command runs nothing and only narrows, so it needs no trust.
        trusted = [
            hook
            for hook in offered + self._claude.hooks
            if not hook.command or self._trust.granted(hook_request(hook), hook.folder)
        ]
        unique: dict[str, Hook] = {}  # a hook that was copied from one file to another runs once
        for hook in self._user_config.hooks + trusted:
            unique.setdefault(repr((hook_request(hook), hook.folder)), hook)
        return tuple(unique.values())

    def _keys(self) -> dict[str, str]:
        return self._user_config.keys | {
            action: keys
            for config in self._project_configs
            for action, keys in config.keys.items()
            if self._trust.granted(TrustRequest("key_binding", action, keys), config.folder)
        }

    def _writable_folders(self) -> tuple[Path, ...]:
        trusted = [
            folder
            for config in self._project_configs
            for folder in _writable_in(config, self._project)
            if self._trust.granted(TrustRequest("writable_folder", "", str(folder)), config.folder)
        ]
        return (*_writable_in(self._user_config, self._project), *trusted)

    def rules(self) -> tuple[Rule, ...]:
        from_project = [rule for config in self._project_configs for rule in _rules_in(config, "project")]
        rules = [
            *_rules_from_flags(self._flags),
            *filter(self._is_trusted, from_project),
            *_rules_in(self._user_config, "user"),
            *filter(self._is_trusted, self._claude.rules),
        ]
        return tuple(dict.fromkeys(rules))

    def _is_trusted(self, rule: Rule) -> bool:
        return rule.decision != "allow" or self._trust.granted(rule_request(rule.text), rule.base)

    def _servers(self) -> dict[str, Json]:
        servers = dict(self._user_config.servers)
        for folder, config in zip(self._folders, self._project_configs, strict=True):
            for name, entry in (self._shared_servers(folder / ".mcp.json") | config.servers).items():
                if entry.get("disabled") or self._trust.granted(TrustRequest("mcp_server", name, entry), config.folder):
                    runs_above = config.folder and "command" in entry
                    servers[name] = entry | {"cwd": str(folder / entry.get("cwd", ""))} if runs_above else entry
        for value in self._flags.mcp_config:
            if value.lstrip().startswith("{"):
                servers |= read_servers(value, "--mcp-config", self._notices)
            else:
                path = _absolute(value)
                servers |= read_servers(read_text(path, named=True) or "", short(path), self._notices)
        return {name: entry for name, entry in servers.items() if not entry.get("disabled")}

    def _shared_servers(self, path: Path) -> dict[str, Json]:
        try:
            return read_servers(read_text(path) or "", short(path), self._notices)
        except UserError as error:  # the file is shared with other agents, which may accept more
            self._notices.append(f"{error} Its servers are not started.")
            return {}


def _absolute(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()


def _model_in(configs: Sequence[Config], provider: str) -> Variable | None:
    """The last wins. A name belongs to the provider beside it, and Claude's to Anthropic if there is none."""
    for config in reversed(configs):
        name = config.values.get("model.name", "")
        owner = config.values.get("model.provider", ANTHROPIC if name.startswith("claude-") else provider)
        if name and provider in (owner, provider_name(owner)):
            return Variable(name, f"model.name in {config.where}")
    return None


def _writable_in(config: Config, project: Path) -> list[Path]:
    base, folders = Path(config.folder or project), config.values.get("sandbox.writable", ())
    return [Path(os.path.realpath(base / os.path.expanduser(folder))) for folder in folders]


def _rules_in(config: Config, source: str) -> list[Rule]:
    return [
        checked_rule(Rule(decision, text, source, config.folder), f"permissions.{decision} in {config.where}")
        for decision in DECISIONS
        for text in config.values.get(f"permissions.{decision}", ())
    ]


def _rules_from_flags(flags: Flags) -> list[Rule]:
    if not (flags.disallowed_tools or flags.allowed_tools):
        return []
    from tui_agent.permissions.rules import split_rules

    denied = [Rule("deny", text, "flag") for value in flags.disallowed_tools for text in split_rules(value)]
    allowed = [Rule("allow", text, "flag") for value in flags.allowed_tools for text in split_rules(value)]
    return [
        *(checked_rule(rule, "--disallowedTools") for rule in denied),
        *(checked_rule(rule, "--allowedTools") for rule in allowed),
    ]


def _values_from_flags(flags: Flags) -> dict[str, tuple[Any, str]]:
    """By field of Settings: the value, and the flag that gave it."""
    values: dict[str, tuple[Any, str]] = {}
    if flags.effort:
        if not EFFORT.accepts(flags.effort):
            raise UserError(f"--effort must be {EFFORT.description}.")
        values["effort"] = flags.effort, "--effort"
    if flags.permission_mode:
        values["mode"] = flags.permission_mode, "--permission-mode"
    if flags.sandbox or flags.no_sandbox:
        values["sandbox"] = flags.sandbox, "--sandbox" if flags.sandbox else "--no-sandbox"
    return values


def _widens(field: str, old: Any, new: Any) -> bool:
    if field == "mode":
        return _NARROWEST_FIRST.index(new) > _NARROWEST_FIRST.index(old)
    if field in ("sandbox", "subagent_model"):
        return bool(new != old)  # confined commands run unasked, and another model may be another provider's
    return field in ("sandbox_network", "wake") and new and not old
