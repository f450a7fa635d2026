"""The task_stop tool."""

from __future__ import annotations

from tui_agent.engine.tool import Action, Call, Tool, ToolResult, object_schema
from tui_agent.tasks.registry import TaskRegistry
from tui_agent.tasks.wording import for_the_model, state_of
from tui_agent.tools import specs
from tui_agent.tools.task_output import ID_ALIASES


class TaskStop(Tool):
    spec = specs.TASK_STOP
    description = "Stops a background task and every process that it started."
    schema = object_schema({"task_id": {"type": "string"}})
    argument_aliases = ID_ALIASES
    may_change = True
    serves = ("bash", "subagent")

    def __init__(self, registry: TaskRegistry) -> None:
        self._registry = registry

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", call.arguments["task_id"])

    async def run(self, call: Call) -> ToolResult:
        with for_the_model():
            before = self._registry.info(call.arguments["task_id"])
            task = await self._registry.stop(before.id)
        already = "" if before.is_alive else " had already ended"
        left = "; what it left running is now stopped" if before.left_running else ""
        return ToolResult(f"[Task {task.id}{already}: {state_of(task)}{left}]", summary=state_of(task))
