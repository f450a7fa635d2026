"""Runs the user's hook commands, and reads their answers by Claude Code's conventions."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from tui_agent.engine.ports import CommandOutput, Tasks
from tui_agent.engine.tool import Action
from tui_agent.errors import UserError
from tui_agent.extensions.hook_input import hook_input
from tui_agent.extensions.hook_scripts import command_line
from tui_agent.permissions.policy import RulePolicy
from tui_agent.protocol.values import Extension, HookEvent, HookResult, Rule, ToolSpec
from tui_agent.settings.values import Hook
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json, clean_json, clip, one_line, plain
from tui_agent.tools.specs import SPECS

MAX_HOOK_CHARACTERS = 10_000
_TAKE_NO_MATCHER = ("UserPromptSubmit", "Stop")
_CANNOT_BLOCK = ("SessionStart", "SessionEnd", "Notification")
_ENV_FILE_SECONDS = 60
_ENVIRONMENT_BEFORE_AND_AFTER = r'env -0; printf "\0"; . "$CLAUDE_ENV_FILE" >&2; env -0'

Environment = Mapping[str, str | None]


class CommandHooks:
    def __init__(
        self, hooks: Sequence[Hook], tasks: Tasks, project: Path, export: Callable[[Environment], None]
    ) -> None:
        """`export` changes the environment of commands."""
        self._hooks = hooks
        self._tasks = tasks
        self._project = project
        self._export = export

    def listed(self) -> list[Extension]:
        return [
            Extension(f"{hook.event} {hook.matcher}".strip(), hook.command or hook.problem, hook.source)
            for hook in self._hooks
        ]

    def wanted(self, event: HookEvent, subject: str = "") -> bool:
        return bool(self._matching(event, subject))

    async def run(self, event: HookEvent, subject: str, payload: Json) -> list[HookResult]:
        if event != "SessionStart":
            return await self._run_all(event, subject, payload, {})
        with tempfile.NamedTemporaryFile(prefix="tui-agent-env-") as file:
            env = {"CLAUDE_ENV_FILE": file.name}
            results = await self._run_all(event, subject, payload, env)
            return results + (
                await self._load_environment(env) if os.path.exists(file.name) and os.path.getsize(file.name) else []
            )

    async def _run_all(self, event: HookEvent, subject: str, payload: Json, env: dict[str, str]) -> list[HookResult]:
        """One after another, so that a linter sees what a formatter left."""
        results = []
        has_failed = payload.get("tool_response", {}).get("outcome", "ok") != "ok"
        for hook in self._matching(event, subject):
            if (has_failed and hook.from_claude_code) or (hook.condition and not self._meets_condition(hook, payload)):
                continue
            stdin = (
                json.dumps(clean_json(hook_input(hook, payload, self._project)), ensure_ascii=False).encode() + b"\n"
            )
            if hook.in_background:
                spawn(self._run_one(hook, stdin, env))
                continue
            result = await self._run_one(hook, stdin, env)
            results.append(
                result._replace(message=result.message or result.block) if event in _CANNOT_BLOCK else result
            )
            if result.halt or (result.block and event in ("PreToolUse", "UserPromptSubmit")):
                break
        return results

    async def _load_environment(self, env: dict[str, str]) -> list[HookResult]:
        """Runs the file once, and keeps what that did to the environment."""
        try:
            captured = await self._tasks.capture(_ENVIRONMENT_BEFORE_AND_AFTER, b"", _ENV_FILE_SECONDS, env)
        except UserError as error:
            captured = CommandOutput(None, "", str(error))
        before, after = (
            dict(entry.partition("=")[::2] for entry in listing.split("\0") if entry)
            for listing in captured.stdout.partition("\0\0")[::2]
        )
        if not after:
            problem = f"What the hooks wrote to $CLAUDE_ENV_FILE could not be run. {one_line(captured.stderr, 400)}"
            return [HookResult("", captured.exit_code, message=problem)]
        self._export(
            {name: after.get(name) for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        )
        return []

    def _matching(self, event: HookEvent, subject: str) -> list[Hook]:
        takes_all = not subject or event in _TAKE_NO_MATCHER
        return [hook for hook in self._hooks if hook.event == event and (takes_all or _matches(hook.matcher, subject))]

    def _meets_condition(self, hook: Hook, payload: Json) -> bool:
        """As a deny rule would: by any part of a command, and through wrappers and links."""
        tool, arguments = payload.get("tool_name", ""), payload.get("tool_input", {})
        spec = SPECS.get(tool, ToolSpec(tool))
        if spec.kind in ("read", "write"):
            target = os.path.expanduser(arguments.get("path") or ".")
        else:
            target = str(arguments.get(spec.subject, ""))
        options = [f"{name}:{value}".lower() for name, value in arguments.items() if isinstance(value, int | float)]
        cwd = arguments.get("cwd") if spec.kind == "command" else None
        folder = os.path.join(self._project, os.path.expanduser(cwd)) if cwd else ""
        action = Action(
            tool, "internal" if spec.kind == "input" else spec.kind, target, options=tuple(options), folder=folder
        )
        policy = RulePolicy(self._project, [Rule("deny", hook.condition, "hook", base=hook.folder)])
        return bool(tool) and policy.judge(action, "bypassPermissions").decision == "deny"

    async def _run_one(self, hook: Hook, stdin: bytes, env: dict[str, str]) -> HookResult:
        if not hook.command and hook.event == "UserPromptSubmit":
            return HookResult("", None, block=hook.problem)
        if not hook.command:
            return HookResult("", None, permission="ask", message=hook.problem)
        folder = Path(hook.folder or self._project)
        env = {**env, "CLAUDE_PROJECT_DIR": str(folder)}
        try:
            captured = await self._tasks.capture(command_line(hook, folder), stdin, hook.timeout, env, str(folder))
        except (UserError, OSError) as error:
            return _failed_to_start(hook, HookResult(hook.command, None), str(error))
        return _interpret(hook, captured)


def _matches(matcher: str, tool: str) -> bool:
    matcher = matcher.strip()
    names = (tool, *SPECS.get(tool, ToolSpec(tool)).aliases)
    if matcher in ("", "*"):
        return True
    if re.fullmatch(r"[\w|, -]+", matcher):  # a list of whole names
        return any(name.lower() in re.split(r"[|, ]+", matcher.lower()) for name in names)
    return any(re.search(matcher, name) for name in names)


def _text(value: object) -> str:
    return clip(plain(value).strip(), MAX_HOOK_CHARACTERS) if isinstance(value, str) else ""


def _title(hook: Hook) -> str:
    return f"The {hook.event} hook `{one_line(hook.command, 80)}`"


def _no_answer(hook: Hook, result: HookResult, why: str) -> HookResult:
    """A guard that gave no answer has not let the call through."""
    message = f"{_title(hook)} {why}."
    return result._replace(message=message, block=message if hook.event == "PreToolUse" else "")


def _failed_to_start(hook: Hook, result: HookResult, why: str) -> HookResult:
    message = f"{_title(hook)} could not be run ({one_line(why, 400)})."
    if hook.event == "UserPromptSubmit":
        return result._replace(block=message)
    return result._replace(message=message, permission="ask" if hook.event == "PreToolUse" else "")


def _interpret(hook: Hook, captured: CommandOutput) -> HookResult:
    result = HookResult(hook.command, captured.exit_code, _text(captured.stdout), _text(captured.stderr))
    if result.exit_code is None:
        result = _no_answer(hook, result, f"timed out after {hook.timeout:g} s")
        return result._replace(block=result.message) if hook.event == "UserPromptSubmit" else result
    if result.exit_code == 2:
        return result._replace(
            block=result.stderr or result.stdout or f"{_title(hook)} blocked this, giving no reason."
        )
    answered = _read_answer(hook, result, captured.stdout)
    if not result.exit_code or answered.block or answered.halt or answered.permission == "ask":
        return answered
    if result.exit_code in (126, 127):  # not executable, or not found
        return _failed_to_start(hook, result, result.stderr)
    output = one_line(result.stderr or result.stdout, 400)
    return result._replace(message=f"{_title(hook)} failed with exit {result.exit_code}. {output}".strip())


def _read_answer(hook: Hook, result: HookResult, output: str) -> HookResult:
    if not re.match(r'\{\s*["}]', result.stdout):
        return result._replace(context=result.stdout if hook.event in ("UserPromptSubmit", "SessionStart") else "")
    try:
        answer = json.loads(output.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        return result if result.exit_code else _no_answer(hook, result, f"printed JSON that cannot be read ({error})")
    return _apply_answer(hook, result, answer)


def _apply_answer(hook: Hook, result: HookResult, answer: Json) -> HookResult:
    specific = answer["hookSpecificOutput"] if isinstance(answer.get("hookSpecificOutput"), dict) else {}
    decisions = (specific.get("permissionDecision"), answer.get("decision"))
    reason = _text(specific.get("permissionDecisionReason")) or _text(answer.get("reason"))
    message, block = _text(answer.get("systemMessage")), ""
    permission: Literal["", "allow", "ask"] = ""
    if "deny" in decisions or "block" in decisions:
        block = reason or f"{_title(hook)} blocked this, giving no reason."
    elif hook.event == "PreToolUse":
        if "updatedInput" in specific:  # what it would allow is not what would run
            permission, message = "ask", f"{_title(hook)} tried to rewrite the call, which is not supported."
        elif "ask" in decisions:
            permission, message = "ask", message or reason
        elif "allow" in decisions or "approve" in decisions:
            permission = "" if hook.condition else "allow"
            result = result._replace(allows=(hook.condition,) if hook.condition else ())
    halt = _text(answer.get("stopReason")) or f"{_title(hook)} ended the turn."
    return result._replace(
        block=block,
        permission=permission,
        context=_text(specific.get("additionalContext")),
        halt=halt if answer.get("continue") is False else "",
        message=message,
    )
