import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tui_agent.extensions.mcp_schemas import tool_schema

TEXT = {"type": "string"}
KINDS = {name: {"properties": {"kind": {"const": name}, name: TEXT}, "required": ["kind", name]} for name in "ab"}


@pytest.mark.parametrize(
    ("schema", "properties", "required"),
    [
        ({}, {}, None),
        ({"properties": {"at": {"items": [TEXT, TEXT]}}}, {"at": {"prefixItems": [TEXT, TEXT], "items": {}}}, None),
        ({"properties": {"required": TEXT | {"required": True}}}, {"required": TEXT}, ["required"]),
        ({"properties": {"n": {"minimum": 0, "exclusiveMinimum": True}}}, {"n": {"exclusiveMinimum": 0}}, None),
        ({"properties": {"s": {"pattern": r"\p{L}"}}}, {"s": {"pattern": r"\p{L}"}}, None),
        (
            {"oneOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}], "$defs": KINDS},
            {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": TEXT, "b": TEXT},
            ["kind"],
        ),
    ],
)
def test_a_schema_is_converted(schema, properties, required):
    converted = tool_schema(schema)
    assert (converted["type"], converted["properties"], converted.get("required")) == ("object", properties, required)


_WORDS = st.sampled_from(["type", "properties", "items", "required", "anyOf", "$ref", "#", "string", "a"])
_VALUES = st.recursive(
    _WORDS | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=12,
)


@given(schema=_VALUES)
def test_any_schema_comes_out_valid_or_is_refused(schema):
    try:
        converted = tool_schema(schema)
    except ValueError:
        return
    Draft202012Validator.check_schema(converted)
    assert converted["type"] == "object" and "anyOf" not in converted
