"""What a project's commands and skills allow while they run, which needs trust like any rule that it brings."""

from __future__ import annotations

from tui_agent.settings.projects import from_root
from tui_agent.settings.trust import Trust
from tui_agent.settings.values import Settings, TrustRequest

_FOLDERS = (".claude/commands", ".claude/skills", ".agents/skills", ".tui-agent/commands")


def with_prompt_rules(settings: Settings, trust_all: bool) -> Settings:
    """They are read once, so that a file which is written later allows nothing."""
    if not any((folder / name).is_dir() for folder in from_root(settings.project) for name in _FOLDERS):
        return settings
    from tui_agent.extensions.guidance import ProjectGuidance

    trust, asked = Trust(settings.project, trust_all), ProjectGuidance(settings, lambda path: False).project_rules()
    granted = {name: rules for name, rules in asked.items() if trust.granted(TrustRequest("allow_rule", name, rules))}
    return settings._replace(prompt_rules=granted, trust_requests=(*settings.trust_requests, *trust.pending))
