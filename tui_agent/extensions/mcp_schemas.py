"""Turns the input schema of an MCP tool into one that model APIs take: JSON Schema 2020-12, with an object on top."""

from __future__ import annotations

import json
import re
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError

from tui_agent.system.text import Json, one_line

MAX_SCHEMA_CHARACTERS = 100_000
_CHOICES = ("allOf", "anyOf", "oneOf")
_HOLD_SCHEMAS = (
    *_CHOICES,
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "not",
    "if",
    "then",
    "else",
)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


def tool_schema(given: object) -> Json:
    """Raises ValueError if an API would refuse it, which would fail every request and not only this tool's calls."""
    if not isinstance(given := given or {}, dict):
        raise ValueError("its schema is not an object")
    if len(json.dumps(given)) > MAX_SCHEMA_CHARACTERS:
        raise ValueError(f"its schema is over {MAX_SCHEMA_CHARACTERS:,} characters")
    try:
        root = _modern(given)
        properties, required = _arguments(root, root, ())
        schema = {name: value for name, value in root.items() if name not in (*_CHOICES, "$ref", "required")}
        schema |= {"type": "object", "properties": properties} | ({"required": required} if required else {})
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))  # Python lacks some regexes
    except SchemaError as error:
        raise ValueError(f"{error.json_path}: {one_line(error.message, 80)}") from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("its schema cannot be read") from None
    if odd := [name for name in properties if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name)]:
        raise ValueError(f"APIs refuse the argument name {one_line(odd[0], 40)}")
    return schema


def _modern(schema: Any) -> Any:
    """With what earlier drafts say in other ways."""
    if isinstance(schema, list):
        return list(map(_modern, schema))
    if not isinstance(schema, dict):
        return schema
    new = {
        name: value for name, value in schema.items() if name != "$schema" and (value is not None or name == "const")
    }
    for name in new.keys() & _HOLD_SCHEMAS:
        new[name] = _modern(new[name])
    for name in new.keys() & _HOLD_NAMED_SCHEMAS:
        new[name] = {key: _modern(value) for key, value in (new[name] or {}).items()}
    if isinstance(new.get("items"), list):
        new |= {"prefixItems": new["items"]} if new["items"] else {}
        new["items"] = new.pop("additionalItems", {})
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    marked = [
        key
        for key, value in (schema.get("properties") or {}).items()
        if isinstance(value, dict) and value.get("required") is True
    ]
    listed = new.pop("required", None)
    required = list(dict.fromkeys([*(listed if isinstance(listed, list) else ()), *marked]))
    return new | ({"required": required} if required else {})


def _arguments(schema: Any, root: Json, followed: tuple[str, ...]) -> tuple[Json, list[str]]:
    """All that any of its choices takes, and those that every one needs. APIs refuse a choice at the top."""
    if not isinstance(schema, dict):
        return {}, []
    groups = [[_arguments(each, root, followed) for each in schema.get(word, ())] for word in _CHOICES]
    if (reference := schema.get("$ref")) and reference not in followed:
        target = root
        for step in reference.split("/")[1:]:
            target = target[step.replace("~1", "/").replace("~0", "~")]
        groups[0].append(_arguments(target, root, (*followed, reference)))
    options: dict[str, list[Any]] = {}
    for properties, _ in (each for group in groups for each in group):
        for name, option in properties.items():
            options[name] = options.get(name, []) + ([] if option in options.get(name, ()) else [option])
    required = [*schema.get("required", ()), *(name for _, names in groups[0] for name in names)]
    for group in filter(None, groups[1:]):
        required += [name for name in group[0][1] if all(name in names for _, names in group)]
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in options.items()}
    return merged | schema.get("properties", {}), list(dict.fromkeys(required))
