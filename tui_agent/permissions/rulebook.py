"""The rules in force, sorted by what they apply to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tui_agent.engine.tool import Action
from tui_agent.permissions.files import ProjectPaths
from tui_agent.permissions.patterns import RulePath, matches_text, matches_tool
from tui_agent.permissions.rules import PATH_TOOLS, parse_rule
from tui_agent.protocol.values import Rule
from tui_agent.tools.specs import SPECS


def _covered_by(tool: str) -> tuple[str, ...]:
    """The other tools for which a rule about this one holds."""
    return SPECS[tool].covers if tool in SPECS else ()


class CompiledRule(NamedTuple):
    text: str
    pattern: str
    paths: RulePath | None

    def covers(self, path: str) -> bool:
        return self.paths is None or self.paths.matches(path)


class Rulebook:
    def __init__(self, rules: Sequence[Rule], places: ProjectPaths) -> None:
        self.rules, self._places = list(rules), places
        self._found: dict[tuple[str, str], list[CompiledRule]] = {}

    def entries(self, decision: str, tool: str) -> list[CompiledRule]:
        if (decision, tool) not in self._found:
            self._found[decision, tool] = [
                entry for rule in self.rules if rule.decision == decision and (entry := self._entry(rule, tool))
            ]
        return self._found[decision, tool]

    def unclear(self, tool: str) -> Rule | None:
        """A deny or ask rule for this tool that cannot be honoured."""
        for rule in self.rules:
            if rule.unclear_for and (matches_tool(rule.unclear_for, tool) or tool in _covered_by(rule.unclear_for)):
                return rule
        return None

    def for_options(self, decision: str, action: Action) -> CompiledRule | None:
        """A rule such as `Bash(run_in_background:true)`."""
        for entry in self.entries(decision, action.tool):
            pattern = entry.pattern.replace("dangerouslyDisableSandbox", "outside_sandbox").replace(" *", ":*")
            if re.match(r"\w+:", pattern) and any(matches_text(pattern, option) for option in action.options):
                return entry
        return None

    def for_path(self, decision: str, tool: str, path: str) -> CompiledRule | None:
        return next((entry for entry in self.entries(decision, tool) if entry.covers(path)), None)

    def allows_path(self, tool: str, path: str, secret: bool) -> bool:
        """A secret is covered only by a rule that is about secrets, such as `read_file(.env*)`."""
        return any(
            entry.covers(path) and (not secret or (entry.paths and entry.paths.names_secrets()))
            for entry in self.entries("allow", tool)
        )

    def lets_read(self, path: str) -> bool:
        """Whether an allow rule opens a secret file, and no other rule closes it."""
        closed = any(self.for_path(decision, "read_file", path) for decision in ("deny", "ask"))
        same = (path, *(twin for _, twin in self._places.twins(path)))  # a worktree's is often a link to the original
        return not closed and any(self.allows_path("read_file", each, secret=True) for each in same)

    def _entry(self, rule: Rule, tool: str) -> CompiledRule | None:
        if rule.unclear_for:
            return None
        parsed = parse_rule(rule.text)
        # To forbid one tool outright leaves its siblings; a path that is out of bounds is so for all of them.
        shared = bool(parsed.pattern) or rule.decision == "allow" or parsed.tool == "edit_file"
        also = _covered_by(parsed.tool)
        if (parsed.tool, rule.decision) == ("read_file", "deny") and parsed.from_claude_code:  # as in Claude Code
            also += tuple(name for name, spec in SPECS.items() if spec.kind == "write")
        if not (matches_tool(parsed.tool, tool) or (shared and tool in also)):
            return None
        on_paths = parsed.pattern and parsed.tool in PATH_TOOLS
        paths = RulePath(parsed, rule.decision == "allow", self._places, rule.base) if on_paths else None
        return CompiledRule(rule.text, parsed.pattern, paths)
