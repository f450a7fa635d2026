"""Kinds of subagent, from files and from --agents."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tui_agent.engine.ports import AgentKind
from tui_agent.extensions.documents import Scope
from tui_agent.extensions.front_matter import Fields, split_front_matter
from tui_agent.extensions.prompts import markdown_files, report_unused
from tui_agent.settings.files import short
from tui_agent.system.text import clean, one_line

_UNUSED = (
    "permissionMode",
    "hooks",
    "mcpServers",
    "skills",
    "memory",
    "isolation",
    "effort",
    "initialPrompt",
    "allowed-tools",
    "disallowed-tools",
)
_READING = ("read_file", "glob", "grep", "web_fetch", "skill")
# Instructions that were written for Claude Code ask for these.
BUILT_IN = {
    name: AgentKind(name, description, tools=_READING, source="built in")
    for name, description in (("Explore", "Searches and reads"), ("Plan", "Reads, and reports a plan"))
}


def find_agents(folders: Iterable[tuple[Path, Scope]]) -> dict[str, AgentKind]:
    """If two share a name, the earlier folder wins."""
    kinds: dict[str, AgentKind] = {}
    for folder, scope in folders:
        for path in markdown_files(folder, scope):
            fields, body = split_front_matter(scope.read(path))
            if not fields.text("description"):
                if fields:  # else it is a README or the like
                    scope.warn(f"{short(path)} has no description, so it is not offered as a subagent.")
                continue
            kind = _kind(fields.text("name") or path.stem, fields, body, short(path), scope)
            kinds.setdefault(kind.name, kind)
    return kinds


def given_agents(document: Mapping[str, Any], scope: Scope) -> dict[str, AgentKind]:
    kinds = {}
    for name, given in document.items():
        values = {
            key.lower(): ",".join(map(str, value)) if isinstance(value, list) else value for key, value in given.items()
        }
        fields = Fields({key: str(value) for key, value in values.items() if value is not None})
        kinds[one_line(name, 100)] = _kind(name, fields, given["prompt"], "--agents", scope)
    return kinds


def _kind(name: str, fields: Fields, prompt: str, source: str, scope: Scope) -> AgentKind:
    report_unused(fields, _UNUSED, source, scope)
    tools, steps = fields.listed("tools"), fields.text("maxturns")
    is_limited = (
        "tools" in fields and "*" not in tools and (bool(tools) or source == "--agents" or "[" in fields["tools"])
    )
    denied = fields.listed("disallowedtools") + (("Edit", "Write") if fields.text("permissionmode") == "plan" else ())
    return AgentKind(
        name=one_line(name, 100),
        description=one_line(fields.text("description"), 1024),
        prompt=clean(prompt),
        tools=tools if is_limited else None,
        denied_tools=denied,
        model=fields.text("model").replace("inherit", ""),
        max_steps=int(steps) if steps.isdecimal() else 0,
        in_background=fields.flag("background", False),
        source=source,
    )
