"""Loads the instructions of a skill, which the system prompt lists by description only."""

from __future__ import annotations

from tui_agent.engine.ports import Guidance
from tui_agent.engine.session.invocations import Invocations
from tui_agent.engine.tool import Action, Call, Tool, ToolResult, object_schema
from tui_agent.tools import specs


class Skill(Tool):
    spec = specs.SKILL
    description = "Load the instructions of a listed skill."
    schema = object_schema({"name": {"type": "string"}}, {"args": {"type": "string"}})
    argument_aliases = {"skill": "name", "arguments": "args"}

    def __init__(self, guidance: Guidance, invocations: Invocations) -> None:
        self._guidance = guidance
        self._invocations = invocations

    def action(self, call: Call) -> Action:
        names = self._guidance.load_skill(call.arguments["name"], "").names
        return Action(self.name, "internal", names[0], other_target=names[-1])

    async def run(self, call: Call) -> ToolResult:
        invocation = self._guidance.load_skill(call.arguments["name"], call.arguments.get("args", ""))
        return ToolResult(await self._invocations.text_of(invocation, call), summary="loaded", pinned=True)
