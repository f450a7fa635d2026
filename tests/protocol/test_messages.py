"""Every message survives a round trip through JSON."""

from typing import Any, get_args

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect as info

from tui_agent.engine import events as records
from tui_agent.errors import UserError
from tui_agent.protocol import events, requests
from tui_agent.protocol.message import from_json, to_json

REQUESTS = [
    kind
    for kind in vars(requests).values()
    if isinstance(kind, type) and issubclass(kind, requests.Request) and not kind.__subclasses__()
]
TEXT = st.text(max_size=5).map(lambda text: f"x{text}") | st.just("not utf-8: \udcff")


def values_of(kind, depth=0):
    def inner(each):
        return values_of(each, depth + 1)

    match kind:
        case info.StructType() | info.NamedTupleType():
            return st.builds(kind.cls, **{field.name: inner(field.type) for field in kind.fields})
        case info.UnionType():
            flat = [each for each in kind.types if depth < 2 or getattr(each, "cls", None) is not events.SubagentEvent]
            return st.one_of(*(st.deferred(lambda each=each: inner(each)) for each in flat))
        case info.ListType() | info.VarTupleType() | info.FrozenSetType():
            shape = {info.ListType: list, info.VarTupleType: tuple, info.FrozenSetType: frozenset}[type(kind)]
            return st.lists(inner(kind.item_type), max_size=2).map(shape)
        case info.TupleType():
            return st.tuples(*map(inner, kind.item_types))
        case info.DictType():
            return st.dictionaries(st.text(max_size=3), inner(kind.value_type), max_size=2)
        case info.LiteralType():
            return st.sampled_from(kind.values)
    return {
        info.StrType: TEXT,
        info.AnyType: TEXT | st.lists(st.integers(), max_size=2),
        info.IntType: st.integers(0, 2**40),
        info.FloatType: st.floats(allow_nan=False, allow_infinity=False),
        info.BoolType: st.booleans(),
        info.NoneType: st.none(),
    }[type(kind)]


def survives(data, kind, read_as=None):
    value = data.draw(values_of(info.type_info(kind)))
    assert from_json(to_json(value), read_as or kind) == value


@pytest.mark.parametrize("kind", get_args(events.Event), ids=lambda kind: kind.__name__)
@settings(max_examples=5)
@given(data=st.data())
def test_an_event(kind, data):
    survives(data, kind, events.Event)


@pytest.mark.parametrize("kind", REQUESTS, ids=lambda kind: kind.__name__)
@settings(max_examples=5)
@given(data=st.data())
def test_a_request_and_its_reply(kind, data):
    survives(data, kind)
    assert kind.reply_type() is not Any
    survives(data, kind.reply_type())


def test_messages_of_different_classes_differ():
    assert records.PromptDequeued("x") != records.PanelDismissed("x")
    with pytest.raises(msgspec.ValidationError):
        from_json(to_json(requests.GetJob("x")), requests.StopJob)


def test_an_empty_prompt_is_refused():
    with pytest.raises(UserError, match="empty"):
        requests.SendPrompt(" \n")
