"""The rules and hooks in Claude Code's settings. They hold here as they do there.

The files are another program's, so an error affects only its own entry, and never in a way that lets more through.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast, get_args

from tui_agent.errors import UserError
from tui_agent.protocol.values import HookEvent, Rule
from tui_agent.settings.config import DECISIONS, checked_hook, checked_rule, parse_json
from tui_agent.settings.files import read_text, short
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.schema import HOOK, TABLE, TEXT, WORDS, Validator, ValueType
from tui_agent.settings.values import Hook
from tui_agent.system.text import Json, one_line

_SHARED, _LOCAL = ".claude/settings.json", ".claude/settings.local.json"
_GUARD_EVENTS = {"PreToolUse": "So the calls that it guards ask.", "UserPromptSubmit": "So no prompt is sent."}
_IGNORED_KEYS = ("once", "statusMessage", "description", "name", "comment", "_comment")
_LIST = ValueType(lambda value: isinstance(value, list), "a list in square brackets")
_LONGEST_TIMEOUT = 86_400


def claude_files(folders: Sequence[Path]) -> list[tuple[Path, Path | None]]:
    """Each with the folder that its paths start from; None for the user's own."""
    found: dict[Path, Path | None] = {}
    for folder in folders:
        main = in_main_checkout(folder)
        found |= dict.fromkeys([folder / _SHARED, *([main / _LOCAL] if main else []), folder / _LOCAL], folder)
    return list(({Path.home() / _SHARED: None} | found).items())


def _valid_matcher(matcher: Any) -> str:
    """The matcher, or one for every tool if it cannot be read."""
    try:
        return str(re.compile(matcher).pattern)
    except (re.error, TypeError, OverflowError, RecursionError):
        return ""


class ClaudeSettings:
    def __init__(self, folders: Sequence[Path], notices: list[str]) -> None:
        self.rules: list[Rule] = []
        self.hooks: list[Hook] = []
        self._notices = notices
        disabled, project = False, folders[-1]
        for path, folder in claude_files(folders):
            name = str(path.relative_to(project)) if path.is_relative_to(project) else short(path)
            self._check = Validator(name, notices)
            # What cannot be read may hold restrictions, so that stops the start.
            document = self._check.value("The content", parse_json(read_text(path) or "", name), TABLE)
            base = "" if folder in (None, project) else str(folder)
            self._read_rules(document.get("permissions") or {}, base, DECISIONS if folder else DECISIONS[:2])
            if folder:
                self._folder = base
                hooks = document.get("hooks", {})
                with self._reading_hooks("PreToolUse" if "PreToolUse" in str(hooks) else "", hooks):
                    self._read_hooks(hooks)
                disabled = document.get("disableAllHooks", disabled)
        if disabled is True:
            self.hooks.clear()

    @contextlib.contextmanager
    def _reading_hooks(self, event: str, content: Any, matcher: Any = "") -> Iterator[None]:
        """A guard that cannot be read gives way to one that lets nothing pass unasked."""
        try:
            yield
        except UserError as error:
            is_async = isinstance(content, dict) and content.get("async")
            if event not in _GUARD_EVENTS or not content or is_async:
                self._notices.append(f"{error} That hook does not run.")
                return
            self._notices.append(f"{error} {_GUARD_EVENTS[event]}")
            problem = f"A {event} hook cannot run here. {error}"
            self.hooks.append(
                Hook(cast(HookEvent, event), "", _valid_matcher(matcher), from_claude_code=True, problem=problem)
            )

    def _read_rules(self, permissions: Any, base: str, decisions: Sequence[Any]) -> None:
        for decision in decisions:
            texts = self._check.value("permissions", permissions, TABLE).get(decision) or []
            try:
                self._check.value(f"permissions.{decision}", texts, _LIST)
            except UserError as error:
                if decision != "allow":
                    raise
                self._notices.append(f"{error} They do not hold.")
                continue
            for text in texts:
                self._read_rule(Rule(decision, str(text), self._check.where, base))

    def _read_rule(self, rule: Rule) -> None:
        from tui_agent.permissions.rules import check_claude_code_rule, tool_of

        try:
            check_claude_code_rule(rule.text)
            self.rules.append(rule)
        except UserError as error:
            if rule.decision != "allow" and (tool := tool_of(rule.text)):
                self._notices.append(f"{rule.source}: {error} So every call of {tool} asks.")
                self.rules.append(rule._replace(unclear_for=tool))
            else:
                self._notices.append(f"{rule.source}: {error} It does not hold.")

    def _read_hooks(self, events: Any) -> None:
        check, ours = self._check, get_args(HookEvent)
        if others := [event for event in check.value("hooks", events, TABLE) if event not in ours and events[event]]:
            self._notices.append(f"The {one_line(', '.join(others))} hooks in {check.where} do not run here.")
        for event in ours:
            with self._reading_hooks(event, events.get(event)):
                for group in check.value(f"hooks.{event}", events.get(event, []), _LIST):
                    self._read_group(event, group)

    def _read_group(self, event: str, group: Any) -> None:
        check, key = self._check, f"hooks.{event}"
        matcher = (group.get("matcher") or "") if isinstance(group, dict) else ""
        with self._reading_hooks(event, group, matcher):
            for entry in check.value(f"{key}.hooks", check.value(key, group, TABLE).get("hooks"), _LIST):
                with self._reading_hooks(event, entry, matcher):
                    self.hooks.append(self._hook(event, matcher, check.value(key, entry, TABLE)))

    def _hook(self, event: str, matcher: Any, entry: Json) -> Hook:
        check, key = self._check, f"hooks.{event}"
        known = {name: value for name, value in entry.items() if name in HOOK}
        if isinstance(known.get("timeout"), int | float):  # people write milliseconds
            known["timeout"] = min(known["timeout"], _LONGEST_TIMEOUT)
        hook = checked_hook(event, known | {"matcher": matcher}, check)
        # Run without a key such as "async", it would do something else than its author meant.
        given = [name for name, value in entry.items() if value and (name, value) != ("shell", "bash")]
        if unsupported := [name for name in given if name not in (*HOOK, "if", "args", *_IGNORED_KEYS)]:
            raise check.error(f"{key}.{unsupported[0]}", "is not supported")
        if condition := check.value(f"{key}.if", entry.get("if") or "", TEXT):
            checked_rule(Rule("deny", condition, check.where), f"{key}.if in {check.where}")
        arguments = tuple(map(str, check.value(f"{key}.args", entry["args"], WORDS))) if "args" in entry else None
        return hook._replace(from_claude_code=True, condition=condition, arguments=arguments, folder=self._folder)
