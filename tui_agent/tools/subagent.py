"""The subagent tool."""

from __future__ import annotations

from tui_agent.engine.ports import AgentKind, Guidance
from tui_agent.engine.session.subagents import GENERAL, Subagents
from tui_agent.engine.tool import Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.system.text import Json, one_line
from tui_agent.tools import specs

MAX_LIST_CHARACTERS = 20_000


class Subagent(Tool):
    spec = specs.SUBAGENT
    description = (
        "Hand a self-contained task, such as a broad search, to a fresh agent with your tools. "
        "It sees only `prompt`, and reports back. Several run side by side."
    )
    schema = object_schema(
        {"description": {"type": "string", "description": "A title of a few words"}, "prompt": {"type": "string"}},
        {"run_in_background": {"type": "boolean"}},
    )
    unlisted_arguments = {"subagent_type": {"type": "string"}}
    side_by_side = True
    may_change = True

    def __init__(self, subagents: Subagents, guidance: Guidance) -> None:
        self._subagents = subagents
        self._guidance = guidance

    @property
    def definition(self) -> Json:
        if not (kinds := [kind for kind in self._guidance.agents().values() if kind.prompt]):
            return super().definition
        longest = max(60, MAX_LIST_CHARACTERS // len(kinds))
        listing = "".join(f"\n- {kind.name}: {one_line(kind.description, longest)}" for kind in kinds)
        properties = {**self.schema["properties"], "subagent_type": {"type": "string"}}
        return super().definition | {
            "description": f"{self.description} Name a subagent_type if one of these fits:{listing}",
            "input_schema": {**self.schema, "properties": properties},
        }

    def _kind(self, call: Call) -> AgentKind:
        kinds = {GENERAL.name: GENERAL} | self._guidance.agents()
        name = call.arguments.get("subagent_type") or GENERAL.name
        if not (kind := kinds.get(name) or next((kinds[each] for each in kinds if each.lower() == name.lower()), None)):
            raise ToolError(
                f"There is no subagent_type {one_line(name, 60)!r}. Use one of {', '.join(kinds)}, or none."
            )
        return kind

    def action(self, call: Call) -> Action:
        if not call.arguments["prompt"].strip():
            raise ToolError("`prompt` is empty. Give the subagent its whole task.")
        return Action(self.name, "internal", call.arguments["description"], other_target=self._kind(call).name)

    async def run(self, call: Call) -> ToolResult:
        arguments, kind = call.arguments, self._kind(call)
        name, in_background = (
            one_line(arguments["description"], 80),
            arguments.get("run_in_background", kind.in_background),
        )
        return await self._subagents.run(call, name or "subagent", arguments["prompt"], kind, in_background)
