"""Carries the settings that are in force here to a job, which then reads none from its copy of the project."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tui_agent.errors import UserError
from tui_agent.permissions.patterns import escape_command, escape_path
from tui_agent.permissions.rules import parse_rule
from tui_agent.protocol.values import Rule
from tui_agent.settings import search_paths
from tui_agent.settings.command_env import command_env
from tui_agent.settings.endpoint import missing_key
from tui_agent.settings.load import load_settings
from tui_agent.settings.providers import endpoint_of, split_model
from tui_agent.settings.values import ANTHROPIC, Endpoint, Flags, Hook, Settings
from tui_agent.system.paths import config_dir

VARIABLE = "TUI_AGENT_JOB_SETTINGS"  # they hold secrets, so they travel in the environment and never in a file
MAX_BYTES = 120_000  # Linux takes 128 KiB in one variable
_COPIED_SETTINGS = (
    *("model", "subagent_model", "effort", "context_window", "max_tokens", "limits_provider", "idle_timeout"),
    *("mode", "wake", "sandbox", "sandbox_network", "mcp_servers"),
    *("model_is_claude_codes", "model_aliases", "largest_window", "prompt_rules", "agents", "tools", "slash_commands"),
    *("added_env", "project_guidance", "no_bypass"),
)


def with_flags(settings: Settings, flags: Flags) -> Settings:
    """`settings`, which may reflect the app's own flags, with a job's flags on top."""
    if flags.setting_sources is not None:
        raise UserError("This job takes the settings that are in force here, so it takes no --setting-sources.")
    if flags._replace(permission_mode=None) == Flags():
        return settings
    # The provider may be known only to `settings`, through the app's --trust or --env-file.
    is_same = flags.provider == settings.endpoint.provider and not (flags.env_file or flags.trust)
    given = load_settings(settings.project, flags._replace(provider=ANTHROPIC) if is_same else flags)
    changes: dict[str, Any] = {
        "model": given.model if flags.model else settings.model,
        "effort": flags.effort or settings.effort,
        "sandbox": flags.sandbox or (settings.sandbox and not flags.no_sandbox),
        "rules": (*settings.rules, *(rule for rule in given.rules if flags.trust or rule.source == "flag")),
    }
    trusts_endpoint = flags.trust and any(each.kind in ("endpoint", "provider") for each in settings.trust_requests)
    if flags.provider and not (flags.env_file or trusts_endpoint):
        endpoint = endpoint_of({**settings.endpoints, settings.endpoint.provider: settings.endpoint}, flags.provider)
        changes |= {"endpoint": endpoint, "needs_credential": bool(missing_key(endpoint))}
        changes["model"] = changes["model"] if endpoint is settings.endpoint else given.model
    if flags.env_file or trusts_endpoint:
        changes |= {name: getattr(given, name) for name in ("endpoint", "endpoints", "needs_credential", "model")}
        changes["credential_files"] = (*settings.credential_files, *given.credential_files)
    if flags.mcp_config or flags.trust:
        changes["mcp_servers"] = {**settings.mcp_servers, **given.mcp_servers}
    changes |= {"tools": given.tools} if flags.tools is not None else {}
    changes |= {
        "agents": {**settings.agents, **given.agents},
        "slash_commands": settings.slash_commands and given.slash_commands,
    }
    if flags.strict_mcp_config:
        changes["mcp_servers"] = given.mcp_servers
    if flags.trust or flags.settings:
        changes |= {name: {**getattr(settings, name), **getattr(given, name)} for name in ("added_env", "prompt_rules")}
        changes["hooks"] = (*settings.hooks, *(hook for hook in given.hooks if hook not in settings.hooks))
    if flags.trust:
        changes |= {"sandbox_writable": given.sandbox_writable, "sandbox_network": given.sandbox_network}
    return settings._replace(**changes)


def in_copy(settings: Settings, root: Path, copy: Path, project: Path) -> Settings:
    """For a session that the user opens in a job's copy. `project` is the project's place there."""
    there = unpack(pack(settings, root, copy, remote=False), project)
    changed = ("project", "rules", "hooks", "sandbox_writable", "credential_files", "command_env", "originals")
    return settings._replace(**{name: getattr(there, name) for name in changed}, trust_requests=())


def pack(settings: Settings, root: Path, copy: Path, *, remote: bool) -> str:
    """`root` is the folder that was copied to `copy`. Other paths of this machine mean nothing on a remote."""
    writable = [
        copy / folder.relative_to(root) if folder.is_relative_to(root) else folder
        for folder in settings.sandbox_writable
        if folder.is_relative_to(root) or not remote
    ]
    needed = split_model(settings.subagent_model, settings.endpoints)[0]  # it gets no other provider's key
    if remote:  # they hold the user's own tokens
        own = {name for name, source in settings.server_sources.items() if source.endswith(".claude.json")}
        servers = {name: entry for name, entry in settings.mcp_servers.items() if name not in own}
        settings = settings._replace(added_env={}, mcp_servers=servers)
    text = json.dumps(
        {
            **{name: getattr(settings, name) for name in _COPIED_SETTINGS},
            "endpoint": settings.endpoint._asdict(),
            "endpoints": {name: each._asdict() for name, each in settings.endpoints.items() if name == needed},
            "rules": list(dict.fromkeys(new for rule in settings.rules for new in move_rule(rule, root, copy))),
            "hooks": [hook._replace(folder=_move_folder(hook.folder, root, copy)) for hook in settings.hooks],
            "sandbox_writable": writable,
            "credential_files": [] if remote else settings.credential_files,
            "claude_sources": settings.claude_sources,
            "originals": [] if remote else [root, *settings.originals],
            "origin": settings.project,
            "moved": (root, copy),
        },
        default=str,
    )
    if len(text) > MAX_BYTES:
        raise UserError(f"Rules, hooks and MCP servers are over a job's limit of {MAX_BYTES // 1000} KB.")
    return text


def unpack(text: str, project: Path) -> Settings:
    fields = json.loads(text)
    endpoint = Endpoint(**fields["endpoint"])
    env = command_env({**os.environ, **fields["added_env"]}, Path(fields["origin"]), endpoint)
    return Settings(
        project,
        endpoint,
        endpoints={name: Endpoint(**each) for name, each in fields["endpoints"].items()},
        rules=tuple(Rule(*rule) for rule in fields["rules"]),
        hooks=tuple(Hook(*hook) for hook in fields["hooks"]),
        sandbox_writable=tuple(map(Path, fields["sandbox_writable"])),
        credential_files=tuple(
            dict.fromkeys((project / ".env", config_dir() / ".env", *map(Path, fields["credential_files"])))
        ),
        claude_sources=tuple(fields["claude_sources"]),
        originals=tuple(fields["originals"]),
        command_env=search_paths.for_copy(env, *map(Path, fields["moved"])),
        **{name: fields[name] for name in _COPIED_SETTINGS},
    )


def _move_folder(folder: str, root: Path, copy: Path) -> str:
    return str(copy / Path(folder).relative_to(root)) if folder and Path(folder).is_relative_to(root) else folder


def move_rule(rule: Rule, root: Path, copy: Path) -> list[Rule]:
    """A rule that names the project by its full path must cover the copy, and one that allows, the copy alone."""
    if rule.unclear_for:
        return [rule]
    rule = rule._replace(base=_move_folder(rule.base, root, copy))
    tool, pattern, foreign = parse_rule(rule.text)
    escaped_copy = (escape_command if tool == "bash" else escape_path)(str(copy))
    if tool == "bash":
        patterns = [re.sub(rf"(?<![\w/.-]){re.escape(str(root))}(?![\w.-])", lambda _: escaped_copy, pattern)]
    elif pattern.startswith(("~/", "//" if foreign and rule.decision == "allow" else "/")):
        parts = [part for part in os.path.expanduser(pattern).split("/") if part]
        patterns = ["/".join([escaped_copy, *rest]) for rest in _pattern_suffixes(parts, root.parts[1:])]
    else:
        patterns = []
    moved = [rule._replace(text=f"{tool}({new})") for new in dict.fromkeys(patterns) if new != pattern]
    return moved if moved and rule.decision == "allow" else [rule, *moved]


def _pattern_suffixes(pattern: Sequence[str], folder: Sequence[str]) -> list[Sequence[str]]:
    """What is left of a path pattern for each way in which it can match its way down to `folder`."""
    if not folder or not pattern:
        return [pattern]
    if pattern[0] == "**":
        return [
            *(_pattern_suffixes(pattern[1:], folder) if pattern[1:] else ()),
            *_pattern_suffixes(pattern, folder[1:]),
        ]
    return _pattern_suffixes(pattern[1:], folder[1:]) if fnmatchcase(folder[0], pattern[0]) else []
