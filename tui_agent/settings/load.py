"""Weighs flags, the environment, the user's files and the project's files into the settings of one run."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tui_agent.errors import UserError
from tui_agent.protocol.values import Rule
from tui_agent.settings.claude_code import ClaudeSettings, claude_files
from tui_agent.settings.command_env import command_env
from tui_agent.settings.config import DECISIONS, PROJECT_CONFIG, Config, read_config, read_servers
from tui_agent.settings.endpoint import EndpointSources, Value, is_loopback
from tui_agent.settings.files import read_text, short
from tui_agent.settings.projects import from_root, in_main_checkout, local_file
from tui_agent.settings.schema import EFFORT
from tui_agent.settings.trust import ALLOW, Trust, describe, describe_hook, describe_rule
from tui_agent.settings.values import ANTHROPIC_URL, DEFAULT_MODEL, Flags, Hook, Settings
from tui_agent.system.paths import config_dir
from tui_agent.system.text import Json, one_line

_FIELDS = {  # the key in config.toml -> the field of Settings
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
_NARROWEST_FIRST = ("plan", "default", "acceptEdits", "bypassPermissions")


def load_settings(project: Path, flags: Flags, environ: Mapping[str, str] = os.environ) -> Settings:
    notices: list[str] = []
    trust = Trust(project, everything=flags.trust)
    folders = from_root(project)
    user, local, claude = _read(folders, notices)

    env_file = _given_path(flags.env_file) if flags.env_file else None
    project_envs, user_env = _env_files(folders), config_dir() / ".env"
    variables = EndpointSources(env_file, environ, project_envs, user_env)
    endpoint, url_source = variables.endpoint(trust.granted, flags.earlier)
    env_file = env_file or (Path(flags.earlier[1]) if flags.earlier[1] and not variables.named else None)
    given_model = Value(flags.model, "--model") if flags.model else None
    local_model = next(filter(None, map(_model, reversed(local))), None)
    model = variables.model(given_model, local_model, _model(user), endpoint.base_url)
    if not model and endpoint.base_url == ANTHROPIC_URL:
        model = Value(DEFAULT_MODEL, "default")

    values, sources = _single_values(flags, local, user, trust)
    sources = {
        "base_url": url_source,
        "credential": endpoint.credential_source or "none",
        "model": model.origin if model else "none",
        **sources,
    }
    offered = [hook._replace(folder=config.folder) for config in local for hook in config.hooks] + claude.hooks
    local_hooks = [hook for hook in offered if not hook.command or trust.granted(describe_hook(hook), hook.folder)]
    local_keys, local_folders = {}, []
    for config in local:
        for name, keys in config.keys.items():
            if trust.granted(describe("bind", {name: keys}), config.folder):
                local_keys[name] = keys
        for folder in _writable(config, Path(config.folder or project)):
            if trust.granted(describe("sandbox may write in", folder), config.folder):
                local_folders.append(folder)
    return Settings(
        project,
        endpoint,
        needs_credential=not (endpoint.credential_source or is_loopback(endpoint.base_url)),
        model=model.text if model else None,
        rules=_rules(flags, local, user, claude, trust.granted),
        hooks=_each_once(user.hooks + local_hooks),
        sandbox_writable=(*_writable(user, project), *local_folders),
        mcp_servers=_servers(folders, flags, local, user, trust, notices),
        keys=user.keys | local_keys,
        command_env=command_env(environ, project, endpoint),
        credential_files=tuple(path for path in (env_file, *project_envs, user_env) if path and os.path.isfile(path)),
        env_file=str(env_file or ""),
        # There can be pages of allow rules, and what runs by itself must not hide behind them.
        untrusted=tuple(sorted(trust.withheld, key=lambda line: line.startswith(ALLOW))),
        notices=tuple(one_line(notice, 500) for notice in variables.notices + notices),
        sources=sources,
        **values,
    )


def _env_files(folders: list[Path]) -> list[Path]:
    """Nearest first. Git ignores them, so a linked worktree has none unless it shares its main checkout's."""
    shared = filter(None, map(in_main_checkout, reversed(folders)))
    return [folder / ".env" for folder in (*reversed(folders), *shared)]


def _read(folders: list[Path], notices: list[str]) -> tuple[Config, list[Config], ClaudeSettings]:
    local = [read_config(local_file(folder, PROJECT_CONFIG), notices) for folder in folders]
    for config, folder in zip(local, folders[:-1], strict=False):
        config.folder = str(folder)
    return read_config(config_dir() / "config.toml", notices), local, ClaudeSettings(folders, notices)


def rule_files(project: Path) -> list[Path]:
    folders = from_root(project)
    ours = [path for folder in folders for path in {folder / PROJECT_CONFIG, local_file(folder, PROJECT_CONFIG)}]
    return [config_dir() / "config.toml", *ours, *(path for path, _ in claude_files(folders))]


def restrictions(project: Path) -> list[Rule]:
    """The deny and ask rules that the files hold now."""
    user, local, claude = _read(from_root(project), [])
    return [rule for rule in _rules(Flags(), local, user, claude, lambda *_: False) if rule.decision != "allow"]


def _each_once(hooks: list[Hook]) -> tuple[Hook, ...]:
    """A hook that was copied from one file to another runs once."""
    firsts: dict[str, Hook] = {}
    for hook in hooks:
        firsts.setdefault(describe_hook(hook) + hook.folder, hook)
    return tuple(firsts.values())


def _given_path(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()


def _model(config: Config) -> Value | None:
    name = config.values.get("model.name")
    return Value(name, f"model.name in {config.where}") if name else None


def _writable(config: Config, project: Path) -> list[Path]:
    folders = config.values.get("sandbox.writable", ())
    return [Path(os.path.realpath(project / os.path.expanduser(folder))) for folder in folders]


def _single_values(flags: Flags, local: list[Config], user: Config, trust: Trust) -> tuple[Json, dict[str, str]]:
    if flags.effort and not EFFORT.fits(flags.effort):
        raise UserError(f"--effort must be {EFFORT.wanted}.")
    given = {
        "effort": (flags.effort, "--effort"),
        "mode": (flags.permission_mode, "--permission-mode"),
        "sandbox": (flags.sandbox, "--sandbox"),
    }
    values, sources = {}, {}
    for key, field in _FIELDS.items():
        value, source = getattr(Settings, field), "default"
        if key in user.values:
            value, source = user.values[key], user.where
        if field in given and given[field][0]:
            value, source = given[field]
        elif field == "sandbox" and flags.no_sandbox:
            value, source = False, "--no-sandbox"
        else:
            for config in (config for config in local if key in config.values):
                wanted = config.values[key]
                if not _widens(field, value, wanted) or trust.granted(describe(f"set {key}", wanted), config.folder):
                    value, source = wanted, config.where
        values[field], sources[field] = value, source
    return values, sources


def _widens(field: str, old: Any, new: Any) -> bool:
    if field == "mode":
        return _NARROWEST_FIRST.index(new) > _NARROWEST_FIRST.index(old)
    if field == "sandbox":
        return bool(new != old)  # turning it on widens too: confined commands run unasked
    return field in ("sandbox_network", "wake") and new and not old


def _rules(
    flags: Flags, local: list[Config], user: Config, claude: ClaudeSettings, granted: Callable[[str, str], bool]
) -> tuple[Rule, ...]:
    rules = []
    for flag, decision, given in (
        ("--disallowedTools", DECISIONS[0], flags.disallowed_tools),
        ("--allowedTools", DECISIONS[2], flags.allowed_tools),
    ):
        for value in given:
            from tui_agent.permissions.rules import split_rules

            rules += [checked_rule(Rule(decision, text, "flag"), flag) for text in split_rules(value)]
    for source, config in (*(("project", each) for each in local), ("user", user)):
        for decision in DECISIONS:
            for text in config.values.get(f"permissions.{decision}", ()):
                rule = checked_rule(
                    Rule(decision, text, source, config.folder), f"permissions.{decision} in {config.where}"
                )
                if source == "user" or decision != "allow" or granted(describe_rule(text), rule.base):
                    rules.append(rule)
    rules += [rule for rule in claude.rules if rule.decision != "allow" or granted(describe_rule(rule.text), rule.base)]
    return tuple(dict.fromkeys(rules))


def checked_rule(rule: Rule, origin: str) -> Rule:
    from tui_agent.permissions.rules import check_rule

    try:
        check_rule(rule.text)
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None
    return rule


def _servers(
    folders: list[Path], flags: Flags, local: list[Config], user: Config, trust: Trust, notices: list[str]
) -> dict[str, Json]:
    servers = dict(user.servers)
    for folder, config in zip(folders, local, strict=True):
        path, offered = folder / ".mcp.json", {}
        try:
            offered = read_servers(read_text(path) or "", short(path), notices)
        except UserError as error:  # the file is shared with other agents, which may accept more
            notices.append(f"{error} Its servers are not started.")
        for name, entry in (offered | config.servers).items():
            if entry.get("disabled") or trust.granted(describe("MCP server", {name: entry}), config.folder):
                elsewhere = config.folder and "command" in entry
                servers[name] = entry | ({"cwd": str(folder / entry.get("cwd", ""))} if elsewhere else {})
    for value in flags.mcp_config:
        if value.lstrip().startswith("{"):
            servers |= read_servers(value, "--mcp-config", notices)
        else:
            path = _given_path(value)
            servers |= read_servers(read_text(path, named=True) or "", short(path), notices)
    return {name: entry for name, entry in servers.items() if not entry.get("disabled")}
