"""Loads the instructions of a skill, which the system prompt lists by description only."""

from __future__ import annotations

from collections.abc import Callable

from tui_agent.engine.tool import Action, Call, Tool, ToolResult, object_schema
from tui_agent.tools import specs


class Skill(Tool):
    spec = specs.SKILL
    description = "Load the instructions of a listed skill."
    schema = object_schema({"name": {"type": "string"}})
    argument_aliases = {"skill": "name"}
    side_by_side = True

    def __init__(self, load: Callable[[str], str]) -> None:
        self._load = load

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", call.arguments["name"])

    async def run(self, call: Call) -> ToolResult:
        return ToolResult(self._load(call.arguments["name"]), summary="loaded", pinned=True)
