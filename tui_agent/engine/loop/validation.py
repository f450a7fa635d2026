"""Checks a call's arguments against the top levels of its tool's schema, in words that a model can act on."""

from __future__ import annotations

from typing import Any

from tui_agent.engine.tool import ToolError
from tui_agent.system.text import Json

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


def checked_arguments(arguments: Json, schema: Json) -> Json:
    """The arguments, less the nulls that some models give for "not set"."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if problems := _object_problems(given, schema, ""):
        expected = ", ".join(
            name + ("" if name in schema.get("required", ()) else "?") for name in schema.get("properties", {})
        )
        raise ToolError(f"Bad arguments: {'; '.join(problems[:5])}. This tool takes: {expected or 'nothing'}.")
    return given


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
