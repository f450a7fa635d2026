"""The bash tool."""

from __future__ import annotations

from tui_agent.engine.prompts import task_started
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.protocol.values import Outcome, TaskInfo
from tui_agent.tasks.records import Ending
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tasks.shell import check_command
from tui_agent.tasks.wording import for_the_model
from tui_agent.tools import specs

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 24 * 3600


class Bash(Tool):
    spec = specs.BASH
    description = (
        "Runs a command in a fresh bash in the project root, with no terminal or stdin. Returns the output and exit "
        "code. What it leaves running (`&`) is stopped: for servers and slow independent work use run_in_background, "
        "which returns a task id at once and notifies you when the task ends."
    )
    schema = object_schema(
        {"command": {"type": "string"}},
        {
            "run_in_background": {"type": "boolean"},
            "timeout": {"type": "number", "description": f"Seconds. Default {DEFAULT_TIMEOUT}; none in the background"},
            "outside_sandbox": {"type": "boolean", "description": "Only if a sandbox blocked it; needs approval"},
        },
    )

    def __init__(self, registry: TaskRegistry) -> None:
        self._registry = registry

    def action(self, call: Call) -> Action:
        command, timeout = call.arguments["command"], call.arguments.get("timeout")
        with for_the_model():
            check_command(command)
        if timeout is not None and not 0 < timeout <= MAX_TIMEOUT:
            raise ToolError(f"timeout is in seconds, and must be above 0 and at most {MAX_TIMEOUT}.")
        return Action(self.name, "command", command, leaves_sandbox=call.arguments.get("outside_sandbox") is True)

    async def run(self, call: Call) -> ToolResult:
        command, timeout = self.action(call).target, call.arguments.get("timeout")
        with for_the_model():
            if call.arguments.get("run_in_background") is True:
                task = await self._registry.start(command, timeout, call.confined, call.approved)
                return _started(task, "You will be notified when it ends.")
            timeout = timeout or (None if call.by_user else DEFAULT_TIMEOUT)
            output, result = await self._registry.run(call, command, timeout)
        if isinstance(result, TaskInfo):
            return _started(result, "The user moved it to the background. You will be notified when it ends.", output)
        outcome, summary, sentence = _verdict(result, timeout)
        remark = f"{'' if output else '(no output)'}\n[{sentence}]"
        return ToolResult(output + remark, outcome, summary, remark=remark)


def _started(task: TaskInfo, sentence: str, output: str = "") -> ToolResult:
    remark = f"{task_started(task.id)}\n{sentence}" + (" Output so far:\n" if output else "")
    return ToolResult(remark + output, summary=f"started {task.id}", task=task.id, remark=remark)


def _verdict(ending: Ending, timeout: float | None) -> tuple[Outcome, str, str]:
    if ending.cause == "timeout":
        advice = "Give it a longer timeout, or use run_in_background"
        return "timeout", f"timed out after {timeout:g} s", f"Timed out after {timeout:g} s and was killed. {advice}"
    if ending.cause == "lost":
        return "error", "lost", "Lost: the command's supervisor died, so it may not have finished"
    if ending.status == "stopped":
        return "signal", "stopped", "Stopped from outside before it finished"
    if ending.reason:
        return "signal", ending.reason, f"Killed by {ending.reason}, exit code {ending.exit_code}"
    return "error" if ending.code else "ok", f"exit {ending.code}", f"Exit code {ending.code}"
