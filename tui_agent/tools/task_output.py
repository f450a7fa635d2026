"""The task_output tool."""

from __future__ import annotations

import asyncio
import math
import re
import warnings
from collections.abc import Callable

from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tasks.wording import for_the_model, state_of
from tui_agent.tools import specs

DEFAULT_WAIT = 30
MAX_WAIT = 3600
MAX_PATTERN_CHARACTERS = 1000


class TaskOutput(Tool):
    spec = specs.TASK_OUTPUT
    description = (
        "Returns a background task's status and its output since the last read. "
        "Blocks until the task ends, `until` matches or `wait` is over, so wait once instead of polling."
    )
    schema = object_schema(
        {"task_id": {"type": "string"}},
        {
            "wait": {"type": "number", "description": f"Seconds; default {DEFAULT_WAIT}. 0 returns at once"},
            "until": {"type": "string", "description": "Regex to await in the unread output"},
        },
    )
    argument_aliases = dict.fromkeys(("shell_id", "bash_id", "id"), "task_id")
    unlisted_arguments = {"block": {"type": "boolean"}, "timeout": {"type": "number"}}
    side_by_side = True

    def __init__(self, registry: TaskRegistry, longest_wait: Callable[[], float] = lambda: math.inf) -> None:
        self._registry = registry
        self._longest_wait = longest_wait

    def adapt(self, arguments: Json, called_as: str) -> Json:
        if "wait" not in arguments and isinstance(arguments.get("timeout"), int | float):
            arguments["wait"] = arguments.pop("timeout") / (1000 if called_as in self.spec.aliases else 1)
        return arguments | ({"wait": 0} if arguments.get("block") is False else {})

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", call.arguments["task_id"])

    async def run(self, call: Call) -> ToolResult:
        task_id, wait, until = (
            call.arguments["task_id"],
            call.arguments.get("wait"),
            call.arguments.get("until") or None,
        )
        wait = DEFAULT_WAIT if wait is None else wait
        if not 0 <= wait <= MAX_WAIT:
            raise ToolError(f"wait is in seconds, and must be between 0 and {MAX_WAIT}.")
        wait = min(wait, round(self._longest_wait() + 0.1, 1))
        if until:
            _check_pattern(until)
        waiting, listening = spawn(self._registry.wait(task_id, wait, until)), spawn(call.wait_for_user())
        try:
            await asyncio.wait([waiting, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            if interrupted := waiting.cancel():
                await asyncio.wait([waiting])
        with for_the_model():
            matched = not waiting.cancelled() and waiting.result()
        task = self._registry.info(task_id)
        heading = f"Task {task.id}: {state_of(task)}"
        if matched:
            heading += "; `until` matched"
        elif interrupted:
            heading += "; the wait ended early, so that you can hear the user"
        elif wait and task.status == "running":
            heading += f" after {wait:g} s{'; `until` has not matched' if until else ''}"
        output = await self._registry.unread(task_id)
        return ToolResult(f"[{heading}]\n{output or '(no new output)'}", summary=state_of(task))


def _check_pattern(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise ToolError(f"until is longer than {MAX_PATTERN_CHARACTERS:,} characters. Match a short piece of a line.")
    try:
        with warnings.catch_warnings(action="ignore"):  # they would be printed over the screen
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise ToolError(f"until is not a valid Python regex: {error}. Escape special characters with \\.") from error
