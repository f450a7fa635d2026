"""The hooks in one of Claude Code's settings files. An error affects only its own entry, and lets no more through."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, cast, get_args

from tui_agent.errors import UserError
from tui_agent.protocol.values import HookEvent, Rule
from tui_agent.settings.config import checked_hook, checked_rule
from tui_agent.settings.schema import HOOK, LIST, NON_EMPTY_TEXT, TABLE, TEXT, WORDS, Validator
from tui_agent.settings.values import Hook
from tui_agent.system.text import Json, one_line

_GUARD_EVENTS = {"PreToolUse": "So the calls that it guards ask.", "UserPromptSubmit": "So no prompt is sent."}
_KNOWN_KEYS = (*HOOK, "if", "args", "async", "once", "statusMessage", "description", "name", "comment", "_comment")
_HTTP_KEYS = ("type", "url", "headers", "allowedEnvVars")
_DEFAULT_TIMEOUT, _LONGEST_TIMEOUT = 600, 86_400


def _valid_matcher(matcher: Any) -> str:
    """The matcher, or one for every tool if it cannot be read."""
    try:
        return str(re.compile(matcher).pattern)
    except (re.error, TypeError, OverflowError, RecursionError):
        return ""


def _headers(given: Json, allowed: Any) -> dict[str, str]:
    """Only the variables that the entry lists stay in them, to be filled in when it runs."""
    names = allowed if isinstance(allowed, list) else []
    variable = re.compile(r"\$\{?(\w+)\}?")
    return {
        name: variable.sub(lambda found: found[0] if found[1] in names else "", str(text))
        for name, text in given.items()
    }


class HookReader:
    def __init__(self, check: Validator) -> None:
        self._check = check
        self._hooks: list[Hook] = []

    def read(self, events: Any) -> list[Hook]:
        with self._reading("PreToolUse" if "PreToolUse" in str(events) else "", events):
            self._read_events(events)
        return self._hooks

    @contextlib.contextmanager
    def _reading(self, event: str, content: Any, matcher: Any = "") -> Iterator[None]:
        """A guard that cannot be read gives way to one that lets nothing pass unasked."""
        try:
            yield
        except UserError as error:
            is_async = isinstance(content, dict) and content.get("async")
            if event not in _GUARD_EVENTS or not content or is_async:
                self._check.notices.append(f"{error} That hook does not run.")
                return
            self._check.notices.append(f"{error} {_GUARD_EVENTS[event]}")
            problem = f"A {event} hook cannot run here. {error} Remove it, or set claude_code.enabled = false."
            self._hooks.append(
                Hook(cast(HookEvent, event), "", _valid_matcher(matcher), from_claude_code=True, problem=problem)
            )

    def _read_events(self, events: Any) -> None:
        check, ours = self._check, get_args(HookEvent)
        if others := [event for event in check.value("hooks", events, TABLE) if event not in ours and events[event]]:
            check.notices.append(f"The {one_line(', '.join(others), 300)} hooks in {check.where} do not run here.")
        for event in ours:
            with self._reading(event, events.get(event)):
                for group in check.value(f"hooks.{event}", events.get(event, []), LIST):
                    self._read_group(event, group)

    def _read_group(self, event: str, group: Any) -> None:
        check, key = self._check, f"hooks.{event}"
        matcher = (group.get("matcher") or "") if isinstance(group, dict) else ""
        with self._reading(event, group, matcher):
            for entry in check.value(f"{key}.hooks", check.value(key, group, TABLE).get("hooks"), LIST):
                with self._reading(event, entry, matcher):
                    self._hooks.append(self._hook(event, matcher, check.value(key, entry, TABLE)))

    def _hook(self, event: str, matcher: Any, entry: Json) -> Hook:
        check, key = self._check, f"hooks.{event}"
        headers = None
        if entry.get("type") == "http":
            url = check.value(f"{key}.url", entry.get("url"), NON_EMPTY_TEXT)
            headers = _headers(
                check.value(f"{key}.headers", entry.get("headers", {}), TABLE), entry.get("allowedEnvVars")
            )
            entry = {name: entry[name] for name in entry if name not in _HTTP_KEYS} | {"command": url}
        known = {name: value for name, value in entry.items() if name in HOOK}
        if isinstance(known.get("timeout"), int | float):  # people write milliseconds
            known["timeout"] = min(known["timeout"], _LONGEST_TIMEOUT)
        hook = checked_hook(event, known | {"matcher": matcher}, check, _DEFAULT_TIMEOUT)
        # Run without a key that we do not know, it would do something else than its author meant.
        given = [name for name, value in entry.items() if value and (name, value) != ("shell", "bash")]
        if unsupported := [name for name in given if name not in _KNOWN_KEYS]:
            raise check.error(f"{key}.{unsupported[0]}", "is not supported")
        if condition := check.value(f"{key}.if", entry.get("if") or "", TEXT):
            checked_rule(Rule("deny", condition, check.where), f"{key}.if in {check.where}")
        arguments = tuple(map(str, check.value(f"{key}.args", entry["args"], WORDS))) if "args" in entry else None
        return hook._replace(
            from_claude_code=True,
            headers=headers,
            condition=condition,
            arguments=arguments,
            in_background=bool(entry.get("async")),
        )
