"""Reads a call as the model meant it wherever that is plain, and refuses the rest in words that it can act on."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from tui_agent.engine.tool import Tool, ToolError, find_tool
from tui_agent.system.text import Json, one_line

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


def normalized(block: Json, tools: Mapping[str, Tool]) -> Json:
    """The tool_use `block` under the tool's own names and types. What is not understood stays, for the check."""
    if (tool := find_tool(block["name"], tools)) is None:
        return block
    if other_call := tool.stands_for(block["input"]):
        return normalized({**block, "name": other_call[0], "input": other_call[1]}, tools)
    arguments, properties = dict(block["input"]), tool.accepted_arguments
    if tool.spec.kind != "external":  # there a null may mean something
        arguments = {name: value for name, value in arguments.items() if value is not None}
        for other, own in tool.argument_aliases.items():
            if other in arguments and arguments.setdefault(own, arguments[other]) == arguments[other]:
                del arguments[other]
        if "description" not in properties:  # it only comments on the call
            arguments.pop("description", None)
    arguments = tool.adapt(_coerced(arguments, {"properties": properties}), block["name"])
    return {**block, "name": tool.name, "input": arguments}


def _coerced(value: Any, schema: Any) -> Any:
    """Some servers send every value as a string."""
    if not isinstance(schema, dict):
        return value
    kinds = _kinds(schema)
    if isinstance(value, str) and kinds and "string" not in kinds:
        parsed = _parsed(value)
        value = parsed if any(type(_whole(parsed)) in _TYPES.get(kind, ()) for kind in kinds) else value
    if kinds == {"string"} and type(value) is int:
        return str(value)
    if isinstance(value, dict) and isinstance(properties := schema.get("properties"), dict):
        return {name: _coerced(item, properties.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_coerced(item, schema.get("items")) for item in value]
    return _whole(value) if "integer" in kinds else value


def _kinds(schema: Json) -> set[str]:
    """The types that a schema takes; none if it does not say."""
    choices = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else [schema]
    named = [choice.get("type") if isinstance(choice, dict) else None for choice in choices]
    kinds = [kind for each in named for kind in (each if isinstance(each, list) else [each])]
    return set(map(str, kinds)) if all(isinstance(kind, str) for kind in kinds) else set()


def _parsed(text: str) -> Any:
    try:
        value = json.loads({"True": "true", "False": "false"}.get(text.strip(), text), strict=False)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, float) and not math.isfinite(value) else value


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def check_arguments(arguments: Json, tool: Tool) -> None:
    accepted, required = tool.accepted_arguments, tool.schema["required"]
    problems = [
        f"`{name}` and `{tool.argument_aliases[name]}` differ, so send one"
        if name in tool.argument_aliases
        else f"there is no argument `{one_line(name, 40)}`"
        for name in arguments
        if name not in accepted
    ]
    if problems := problems + _object_problems(arguments, {"properties": accepted, "required": required}, ""):
        expected = ", ".join(name + ("" if name in required else "?") for name in tool.schema["properties"])
        raise ToolError(f"Nothing ran: {'; '.join(problems[:5])}. {tool.name} takes: {expected}. {tool.description}")


def _object_problems(value: Json, schema: Json, prefix: str) -> list[str]:
    properties = schema.get("properties", {})
    problems = [f"`{prefix}{name}` is missing" for name in schema.get("required", ()) if name not in value]
    for name, item in value.items():
        if name in properties:
            problems += _problems(item, properties[name], prefix + name)
    return problems


def _problems(value: Any, schema: Json, name: str) -> list[str]:
    kind = schema.get("type")
    if kind in _TYPES and type(value) not in _TYPES[kind]:
        return [f"`{name}` must be of type {kind}, not {str(value)[:40]!r}"]
    if "enum" in schema and value not in schema["enum"]:
        return [f"`{name}` must be one of {schema['enum']}"]
    if kind == "object":
        return _object_problems(value, schema, f"{name}.")
    if kind == "array":
        items = schema.get("items", {})
        return [problem for place, item in enumerate(value) for problem in _problems(item, items, f"{name}[{place}]")]
    return []
