"""The flags of a command that attaches to a live session: each applies to it, or is refused by name."""

from __future__ import annotations

import os
from typing import Any

from tui_agent.errors import UserError
from tui_agent.host.spec import HostSpec
from tui_agent.protocol import requests as rq

_SET_AT_THE_START = {
    "allowed_tools": "--allowedTools",
    "disallowed_tools": "--disallowedTools",
    "env_file": "--env-file",
    "mcp_config": "--mcp-config",
    "trust": "--trust",
    "debug": "--debug",
    "reset_rules": "--reset-rules",
    "settings": "--settings",
    "setting_sources": "--setting-sources",
    "agents": "--agents",
    "tools": "--tools",
    "strict_mcp_config": "--strict-mcp-config",
    "no_slash_commands": "--disable-slash-commands",
    "system_prompt": "--system-prompt",
    "append_system_prompt": "--append-system-prompt",
}


def _values(spec: HostSpec) -> dict[str, Any]:
    return spec.flags._asdict() | spec.options._asdict()


def requests_for(wanted: HostSpec, live: HostSpec, session_id: str) -> list[rq.Request[Any]]:
    """What makes the live session fit the flags. A flag that it was started with too is no change."""
    ours, theirs, unset = _values(wanted), _values(live), wanted.flags._field_defaults | wanted.options._field_defaults

    def differs(name: str) -> bool:
        if name.endswith("allowed_tools"):
            return not set(ours[name]) <= set(theirs[name]) - {rule.text for rule in live.dropped}
        return ours[name] not in (unset[name], theirs[name])

    if refused := [flag for name, flag in _SET_AT_THE_START.items() if differs(name)]:
        raise UserError(
            f"Session {session_id[:8]} is running, so it cannot take {', '.join(refused)}. "
            f"Leave that out, or close it first with `tui-agent sessions stop {session_id[:8]}`."
        )
    flags = wanted.flags
    if flags.provider and not flags.model and flags.provider != live.flags.provider:
        raise UserError(f"Session {session_id[:8]} is running, so --provider needs --model too.")
    sandbox = flags.sandbox if flags.sandbox or flags.no_sandbox else None
    settings = rq.ChangeSettings(flags.permission_mode, flags.model, flags.effort, sandbox, flags.provider or "")
    folders = [rq.AddFolder(os.path.abspath(os.path.expanduser(folder))) for folder in flags.extra_folders]
    return [*([] if settings == rq.ChangeSettings() else [settings]), *folders]
