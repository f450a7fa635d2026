"""Merges flags, the environment, the user's files and the project's files into the settings of one run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tui_agent.errors import UserError
from tui_agent.protocol.values import NARROWEST_FIRST, Rule
from tui_agent.settings import claude_code, servers
from tui_agent.settings.command_env import command_env
from tui_agent.settings.config import DECISIONS, PROJECT_CONFIG, Config, checked_rule, read_config, read_json_flag
from tui_agent.settings.endpoint import NAMES, EndpointSources, Source, Variable, check_model, missing_key
from tui_agent.settings.known_providers import provider_name
from tui_agent.settings.projects import from_root, in_main_checkout, local_file
from tui_agent.settings.providers import ProviderSources, ProviderTable, endpoint_of, variable_names
from tui_agent.settings.schema import EFFORT, checked_agents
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
    check_mode,
)
from tui_agent.system.paths import config_dir
from tui_agent.system.text import Json, one_line

_FIELDS = {  # the key in config.toml -> the field of Settings
    "model.subagent": "subagent_model",
    "model.effort": "effort",
    "model.max_tokens": "max_tokens",
    "model.context_window": "context_window",
    "model.largest_window": "largest_window",  # only Claude Code's settings have it
    "model.idle_timeout": "idle_timeout",
    "permissions.mode": "mode",
    "sandbox.enabled": "sandbox",
    "sandbox.network": "sandbox_network",
    "tasks.wake": "wake",
    "session.on_hangup": "on_hangup",
    "ui.theme": "theme",
    "ui.notify": "notify",
}
_CLAUDE_MODEL = "model"  # the key in Claude Code's settings
_RESUMED = "the resumed session"


def load_settings(project: Path, flags: Flags, environ: Mapping[str, str] = os.environ) -> Settings:
    return _Loader(project, flags).settings(environ)


def rule_files(project: Path) -> list[Path]:
    folders = from_root(project)
    ours = [path for folder in folders for path in {folder / PROJECT_CONFIG, local_file(folder, PROJECT_CONFIG)}]
    return [config_dir() / "config.toml", *ours, *(path for path, _ in claude_code.claude_files(folders))]


def restrictions(project: Path, claude_sources: tuple[str, ...] | None = None) -> list[Rule]:
    """The deny and ask rules that the files hold now."""
    return [
        rule for rule in _Loader(project, Flags(setting_sources=claude_sources)).rules() if rule.decision != "allow"
    ]


class _Loader:
    """Reads the files once. Each method merges one kind of setting, and leaves out what is not trusted."""

    def __init__(self, project: Path, flags: Flags) -> None:
        self._project, self._flags = project, flags
        self._trust = Trust(project, everything=flags.trust)
        self._notices = [f"{flag} has no effect here." for flag in flags.without_effect]
        self._folders = from_root(project)
        self._project_configs = [read_config(local_file(each, PROJECT_CONFIG), self._notices) for each in self._folders]
        for config, folder in zip(self._project_configs, self._folders, strict=True):
            config.from_project, config.folder = True, "" if folder == project else str(folder)
        self._user_config = read_config(config_dir() / "config.toml", self._notices)
        ours = [self._user_config, *self._project_configs]
        enabled, _ = self._value_in(ours, "claude_code.enabled", True)
        sources = claude_code.SOURCES if flags.setting_sources is None else flags.setting_sources
        self._claude_sources = sources if enabled else ()
        self._reads_project = "project" in sources
        files = claude_code.read_files(self._folders, sources, self._notices) if enabled else []
        self._claude_flags = [claude_code.read_flag(value, project, self._notices) for value in flags.settings]
        self._claude_files, self._claude = files, [*files, *self._claude_flags]
        self._configs = [*files, *ours, *self._claude_flags]  # the last wins

    def settings(self, environ: Mapping[str, str]) -> Settings:
        flags = self._flags
        env_file = _absolute(flags.env_file) if flags.env_file else None
        project_envs, user_env = self._env_files(), config_dir() / ".env"
        if not env_file and flags.earlier[1] and flags.earlier_provider not in ("", ANTHROPIC):
            env_file = Path(flags.earlier[1]) if os.path.exists(flags.earlier[1]) else None
        tables = self._provider_tables()
        own_names = variable_names(table.fields for table in tables.values())
        project_names = [table.fields.get("api_key_env", "") for table in tables.values() if table.from_project]
        theirs = (_endpoint_variables(self._claude_files), _endpoint_variables(self._claude_flags))
        variables = EndpointSources(
            env_file, environ, project_envs, user_env, own_names, list(filter(None, project_names)), theirs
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
        no_bypass = next((each.where for each in self._claude if each.forbids_bypass), "")
        check_mode(values["mode"], no_bypass)
        hooks, keys, writable = self._hooks(), self._keys(), self._writable_folders()
        rules, mcp, added_env, extra_folders = self.rules(), self._servers(), self._env(), self._extra_folders()
        environ = {**environ, **added_env}
        keyed = [each.path for each in self._claude if each.endpoint_variables]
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
            mcp_servers={name: server.entry for name, server in mcp.items()},
            server_sources={name: server.where for name, server in mcp.items()},
            model_is_claude_codes=bool(model and (model.name == _CLAUDE_MODEL)),
            model_aliases={
                found[1].lower(): text.strip()
                for name, text in environ.items()
                if (found := claude_code.ALIAS_VARIABLE.fullmatch(name)) and text.strip()
            },
            extra_folders=extra_folders,
            claude_sources=self._claude_sources,
            project_guidance=self._reads_project,
            agents=checked_agents(read_json_flag("--agents", flags.agents)[0]) if flags.agents else {},
            tools=flags.tools,
            slash_commands=not flags.no_slash_commands,
            added_env=added_env,
            no_bypass=no_bypass,
            own_proxy={
                name: text
                for each in self._claude
                if not each.from_project
                for name, text in each.env.items()
                if claude_code.PROXY_VARIABLE.fullmatch(name)
            },
            keys=keys,
            command_env=command_env(environ, self._project, endpoint),
            credential_files=tuple(filter(os.path.isfile, filter(None, (env_file, *project_envs, user_env, *keyed)))),
            originals=tuple(map(str, filter(None, [in_main_checkout(self._folders[0])]))),
            env_file=str(env_file or ""),
            # There can be pages of allow rules, and what runs by itself must not hide behind them.
            trust_requests=tuple(sorted(self._trust.pending, key=lambda request: request.kind == "allow_rule")),
            notices=tuple(one_line(notice, 2000) for notice in variables.notices + self._notices),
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
            flag=Variable(self._flags.model, "--model") if self._flags.model else _claude_model(self._claude_flags),
            project_config=_model_in(self._project_configs, ANTHROPIC),
            user_config=_model_in([self._user_config], ANTHROPIC) or _claude_model(self._claude_files),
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
            usual = Settings._field_defaults[field]
            values[field], sources[field] = from_flags.get(field) or self._value_in(self._configs, key, usual)
        if not values["largest_window"]:
            del sources["largest_window"]
        return values, sources

    def _value_in(self, configs: Sequence[Config], key: str, value: Any) -> tuple[Any, str]:
        """The last that counts, and where it is from."""
        source = "default"
        for config in configs:
            if (new := config.values.get(key)) is None:
                continue
            if not _widens(key, value, new) or self._accepts(config, TrustRequest("setting", key, new)):
                value, source = new, config.where
        return value, source

    def _accepts(self, config: Config, request: TrustRequest) -> bool:
        return not config.from_project or self._trust.granted(request, config.folder)

    def _hooks(self) -> tuple[Hook, ...]:
        def are_off(configs: Iterable[claude_code.ClaudeSettings]) -> bool:
            return [None, *(each.disables_hooks for each in configs if each.disables_hooks is not None)][-1] is True

        # A project may turn its own hooks off, and not the user's.
        own_off, all_off = are_off(each for each in self._claude if not each.from_project), are_off(self._claude)
        theirs = [each for each in self._claude if not (own_off or (all_off and each.from_project))]
        unique: dict[str, Hook] = {}  # a hook that was copied from one file to another runs once
        for config in sorted([self._user_config, *self._project_configs, *theirs], key=lambda each: each.from_project):
            for hook in config.hooks:
                # One without a command runs nothing and only narrows, so it needs no trust.
                if not hook.command or self._accepts(config, hook_request(hook)):
                    unique.setdefault(
                        repr((hook_request(hook), config.folder)),
                        hook._replace(folder=config.folder, source=config.where),
                    )
        return tuple(unique.values())

    def _env(self) -> dict[str, str]:
        offered = [(each, {name: each.env[name] for name in each.env if name not in NAMES}) for each in self._claude]
        return {
            name: text
            for config, env in offered
            if env and self._accepts(config, TrustRequest("setting", "env", env))
            for name, text in env.items()
        }

    def _extra_folders(self) -> tuple[Path, ...]:
        given = [claude_code.existing_folder(name, self._project, "--add-dir") for name in self._flags.extra_folders]
        for config in self._claude:
            requests = {
                each: TrustRequest("setting", "additionalDirectories", str(each)) for each in config.extra_folders
            }
            given += [folder for folder, request in requests.items() if self._accepts(config, request)]
        return tuple(dict.fromkeys(given))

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
            *(rule for each in self._claude for rule in each.rules if not each.from_project or self._is_trusted(rule)),
        ]
        return tuple(dict.fromkeys(rules))

    def _is_trusted(self, rule: Rule) -> bool:
        return rule.decision != "allow" or self._trust.granted(rule_request(rule.text), rule.base)

    def _servers(self) -> dict[str, servers.Server]:
        sources = servers.ServerSources(
            folders=self._folders,
            user=self._user_config,
            projects=self._project_configs,
            claude_sources=self._claude_sources,
            reads_shared=self._reads_project,
            disabled_shared=[name for each in self._claude for name in each.disabled_servers],
            trust=self._trust,
            notices=self._notices,
        )
        found = {} if self._flags.strict_mcp_config else sources.servers()
        found |= servers.from_flags(self._flags.mcp_config, self._notices)
        return {name: server for name, server in found.items() if not server.entry.get("disabled")}


def _endpoint_variables(configs: Sequence[claude_code.ClaudeSettings]) -> Source:
    return {name: value for config in configs for name, value in config.endpoint_variables.items()}


def _claude_model(configs: Sequence[Config]) -> Variable | None:
    named = [each for each in configs if "model.name" in each.values]
    return Variable(named[-1].values["model.name"], f"model in {named[-1].where}", _CLAUDE_MODEL) if named else None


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


def _widens(key: str, old: Any, new: Any) -> bool:
    if key == "permissions.mode":
        return NARROWEST_FIRST.index(new) > NARROWEST_FIRST.index(old)
    # Confined commands run unasked, another model may be another provider's, and Claude Code's files hold rules.
    if key in ("sandbox.enabled", "model.subagent", "claude_code.enabled"):
        return bool(new != old)
    if key == "session.on_hangup":
        return (old, new) == ("cancel", "continue")
    return key in ("sandbox.network", "tasks.wake") and new and not old
