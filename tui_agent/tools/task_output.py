"""The task_output tool, and the waiting that it shares with the other tools for tasks."""

from __future__ import annotations

import asyncio
import functools
import re
import warnings
from collections.abc import Callable, Sequence

from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.spawn import spawn
from tui_agent.system.text import Json
from tui_agent.tasks import typed, waiting
from tui_agent.tasks.client import TerminalState
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tasks.wording import for_the_model, state_of
from tui_agent.tools import specs

DEFAULT_WAIT = 30
MAX_WAIT = 3600
MAX_PATTERN_CHARACTERS = 1000
ID_ALIASES = dict.fromkeys(("shell_id", "bash_id", "id"), "task_id")

_PAUSES = {
    "input": "waiting for input",
    "password": "waiting for a password",
    "quiet": "gone quiet",
    "drawing": "it keeps drawing",
}
_FOR_THE_USER = "The user is asked to type it. To wait for that, call task_input with `wait` and no text."


class TaskWaiter:
    def __init__(self, registry: TaskRegistry, longest_wait: Callable[[], float], attended: bool) -> None:
        self.registry = registry
        self._longest_wait = longest_wait
        self._attended = attended

    def refuse_password(self, terminal: TerminalState) -> None:
        """Before a card could ask in vain."""
        if self._attended and terminal.waiting == "password":
            raise ToolError(f"Nothing was typed: it asks for a password. {_FOR_THE_USER}")

    async def report(
        self, call: Call, task_id: str, seconds: float, is_fresh: bool = False, pieces: Sequence[typed.Piece] = ()
    ) -> ToolResult:
        """Types the `pieces`, waits, and says what ended the wait. It `is_fresh` if the call has just started it."""
        seconds, until = min(seconds, round(self._longest_wait() + 0.1, 1)), call.arguments.get("until")
        with for_the_model():
            entry = self.registry.entry(task_id)
        echoed = [line.strip() for line in typed.lines_after("", pieces) if line.strip()]
        search = functools.partial(self.registry.matches, task_id, until, echoed) if until else None
        is_typed = not pieces

        async def type_and_wait() -> waiting.Cause:
            nonlocal is_typed
            if pieces:
                async with asyncio.timeout(min(MAX_WAIT, self._longest_wait() + 1)):
                    await waiting.type_into(entry, pieces, call.notes["terminal"], self._attended)
                is_typed = True
            return await waiting.wait_for_news(entry, seconds, search, is_fresh or bool(pieces), self._attended)

        work, listening = spawn(type_and_wait()), spawn(call.wait_for_user())
        try:
            await asyncio.wait([work, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            if work.cancel():
                await asyncio.wait([work])
        if not is_typed and (work.cancelled() or isinstance(work.exception(), TimeoutError)):
            raise ToolError(
                "The input was not confirmed: the user has this terminal's keyboard. Look before you retry."
            )
        with for_the_model():
            cause = None if work.cancelled() else work.result()
        task = entry.describe()
        entry.awaits_prompt = task.tty and task.waiting != "input" and cause != "matched"
        heading = f"[Task {task.id}: {state_of(task)}{_why(task, cause, seconds, bool(until))}]"
        heading += f"\n{_FOR_THE_USER}" if task.waiting == "password" and self._attended else ""
        output = await self.registry.unread(task_id)
        summary = _PAUSES.get(task.waiting) or state_of(task)
        return ToolResult(f"{heading}\n{output or '(no new output)'}", summary=summary, remark=f"{heading}\n")


def _why(task: TaskInfo, cause: waiting.Cause | None, seconds: float, has_pattern: bool) -> str:
    facts = [_PAUSES.get(task.waiting or str(cause), "")]
    if cause == "matched":
        facts.append("`until` matched")
    elif cause is None:
        facts.append("the wait ended early, so that you can hear the user")
    elif has_pattern and task.is_alive:
        facts.append("`until` has not matched")
    waited = f" after {seconds:g} s" if cause == "time" and seconds and task.is_alive else ""
    return waited + "".join(f"; {fact}" for fact in facts if fact)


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
    argument_aliases = ID_ALIASES
    unlisted_arguments = {"block": {"type": "boolean"}, "timeout": {"type": "number"}}
    side_by_side = True
    serves = ("bash", "subagent")

    def __init__(self, waiter: TaskWaiter) -> None:
        self._waiter = waiter

    def adapt(self, arguments: Json, called_as: str) -> Json:
        if "wait" not in arguments and isinstance(arguments.get("timeout"), int | float):
            arguments["wait"] = arguments.pop("timeout") / (1000 if called_as in self.spec.aliases else 1)
        return arguments | ({"wait": 0} if arguments.get("block") is False else {})

    def action(self, call: Call) -> Action:
        check_waiting(call.arguments)
        return Action(self.name, "internal", call.arguments["task_id"])

    async def run(self, call: Call) -> ToolResult:
        return await self._waiter.report(call, call.arguments["task_id"], call.arguments.get("wait", DEFAULT_WAIT))


def check_waiting(arguments: Json) -> None:
    if not 0 <= arguments.get("wait", 0) <= MAX_WAIT:
        raise ToolError(f"wait is in seconds, and must be between 0 and {MAX_WAIT}.")
    check_pattern("until", arguments.get("until") or "")


def check_pattern(name: str, pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise ToolError(f"{name} is longer than {MAX_PATTERN_CHARACTERS:,} characters. Match a short piece of a line.")
    try:
        with warnings.catch_warnings(action="ignore"):  # they would be printed over the screen
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise ToolError(f"{name} is not a valid Python regex: {error}. Escape special characters with \\.") from error
