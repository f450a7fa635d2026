"""The base of every message, and its JSON form."""

import json
from typing import Any, Self, dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True)  # type checkers do not see that subclasses inherit `frozen`
class Message(msgspec.Struct, frozen=True, tag=True):
    """Immutable, and equal only to a message of its own class."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


def to_json(value: object) -> str:
    # Python's own encoder, because a file name that is not UTF-8 holds surrogates, which msgspec's refuses.
    return json.dumps(msgspec.to_builtins(value))


def from_json(text: str | bytes, kind: Any) -> Any:
    """`kind` is a type, or a union of message classes."""
    return msgspec.convert(json.loads(text), kind)
