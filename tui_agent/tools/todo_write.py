"""The model's to-do list, which the user sees."""

from __future__ import annotations

from tui_agent.engine import events as ev
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.tools import specs

MAX_TODOS = 100
_TODO = object_schema(
    {"content": {"type": "string"}, "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]}}
)


class TodoWrite(Tool):
    spec = specs.TODO_WRITE
    description = "Replace your to-do list, which the user sees. For work of three or more steps; keep it current."
    schema = object_schema({"todos": {"type": "array", "items": _TODO}})

    def __init__(self, emit: ev.Emit) -> None:
        self._emit = emit

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", "")

    async def run(self, call: Call) -> ToolResult:
        todos = [{"content": todo["content"][:500], "status": todo["status"]} for todo in call.arguments["todos"]]
        if len(todos) > MAX_TODOS:
            raise ToolError(f"The list holds at most {MAX_TODOS} items. Group the small ones.")
        self._emit(ev.TodosSet(todos))
        progress = f"{sum(todo['status'] == 'completed' for todo in todos)} of {len(todos)} done"
        return ToolResult("\n".join([progress, *(f"[{t['status']}] {t['content']}" for t in todos)]), summary=progress)
