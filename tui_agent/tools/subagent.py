"""The subagent tool."""

from __future__ import annotations

from tui_agent.engine.session.subagents import Subagents
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.tools import specs


class Subagent(Tool):
    spec = specs.SUBAGENT
    description = (
        "Hand a self-contained task, such as a broad search, to an agent with a fresh context and your tools. "
        "It sees only `prompt` and returns its report. Several in one reply run side by side."
    )
    schema = object_schema(
        {"description": {"type": "string", "description": "A title of a few words"}, "prompt": {"type": "string"}}
    )
    unlisted_arguments = {"subagent_type": {"enum": ["general-purpose"]}}
    side_by_side = True
    may_change = True

    def __init__(self, subagents: Subagents) -> None:
        self._subagents = subagents

    def action(self, call: Call) -> Action:
        if not call.arguments["prompt"].strip():
            raise ToolError("`prompt` is empty. Give the subagent its whole task.")
        return Action(self.name, "internal", call.arguments["description"])

    async def run(self, call: Call) -> ToolResult:
        return await self._subagents.run(call, call.arguments["description"] or "subagent", call.arguments["prompt"])
