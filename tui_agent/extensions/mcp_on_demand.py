"""With many MCP tools, the model gets their names, and looks up the schemas that it needs.

It calls them through a tool that stays the same, so the prompt cache holds and every provider takes the request.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Mapping, Sequence

from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Action, Call, Tool, ToolError, ToolResult, object_schema
from tui_agent.protocol.values import ToolSpec, Verbs
from tui_agent.system.text import Json, counted, one_line

MOST_OFFERED = 80  # OpenAI takes 128 tools in all
MOST_OFFERED_CHARACTERS = 40_000
_LONGEST_LIST = 12_000  # characters
_MOST_FOUND = 8


def with_finder(by_server: Mapping[str, Sequence[Tool]], forbids: Callable[[str], bool]) -> list[Tool]:
    """The smallest servers' tools are offered as they are, for as long as they fit."""
    sizes = {server: sum(len(json.dumps(tool.definition)) for tool in tools) for server, tools in by_server.items()}
    count = characters = 0
    for server in sorted(sizes, key=sizes.__getitem__):
        count, characters = count + len(by_server[server]), characters + sizes[server]
        for tool in by_server[server]:
            tool.on_demand = count > MOST_OFFERED or characters > MOST_OFFERED_CHARACTERS
    tools = [tool for each in by_server.values() for tool in each]
    held_back = [tool for tool in tools if tool.on_demand and not forbids(tool.name)]
    return [*tools, FindTools(held_back), UseTool()] if held_back else tools


class FindTools(Tool):
    spec = ToolSpec(
        "find_tools", ("ToolSearch",), "internal", "query", "search", verbs=Verbs("Find", "Finding", "Found")
    )
    schema = object_schema({"query": {"type": "string", "description": "Tools' names, or words for what you need"}})
    side_by_side = True
    serves = ("mcp__",)

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        names: dict[str, list[str]] = {}
        for tool in tools:
            server, _, name = tool.name.removeprefix("mcp__").partition("__")
            names.setdefault(server, []).append(name)
        lines = (
            f"\nmcp__{server}__ ({len(each)} tools): {one_line(', '.join(each), _LONGEST_LIST // len(names))}"
            for server, each in names.items()
        )
        self.description = f"Gives the schemas of further tools, which you then call through use_tool.{''.join(lines)}"

    def action(self, call: Call) -> Action:
        return Action(self.name, "internal", call.arguments["query"])

    async def run(self, call: Call) -> ToolResult:
        words = re.findall(r"[\w-]+", call.arguments["query"].lower())

        def score(tool: Tool) -> int:
            name, description = tool.name.lower(), tool.description.lower()
            is_named = (word == name or name.endswith(f"__{word}") for word in words)
            return 100 * sum(is_named) + sum(3 * (word in name) + (word in description) for word in words)

        if not (found := sorted(filter(score, self._tools), key=score, reverse=True)):
            raise ToolError("No tool matches. Try other words, or a name from this tool's description.")
        lines: list[str] = []
        for line in (json.dumps(tool.definition, ensure_ascii=False) for tool in found[:_MOST_FOUND]):
            lines += [line] if not lines or sum(map(len, lines)) + len(line) < MAX_RESULT_CHARACTERS - 1000 else []
        more = [f"[{len(found) - len(lines)} more match less well.]"] if len(found) > len(lines) else []
        return ToolResult("\n".join(lines + more), summary=counted(len(lines), "tool"))


class UseTool(Tool):
    spec = ToolSpec("use_tool", kind="internal", subject="name")
    description = "Calls a tool whose schema find_tools gave."
    schema = object_schema({"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": True}})
    serves = ("mcp__",)

    def stands_for(self, arguments: Json) -> tuple[str, Json] | None:
        name, given = arguments.get("name"), arguments.get("arguments", {})
        if isinstance(given, str):
            with contextlib.suppress(ValueError, RecursionError):
                given = json.loads(given)
        is_whole = isinstance(given, dict) and arguments.keys() <= {"name", "arguments"}
        return (name, given) if is_whole and isinstance(name, str) and name.startswith("mcp__") else None

    def action(self, call: Call) -> Action:
        raise ToolError("`name` must be a tool's full name, which begins with mcp__.")

    async def run(self, call: Call) -> ToolResult:
        raise AssertionError("every call is either another tool's, or refused")
