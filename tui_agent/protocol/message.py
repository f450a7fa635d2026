"""The base of every message, and its JSON form."""

import json
from typing import Any, Self, dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True)  # type checkers do not see that subclasses inherit `frozen`
class Message(msgspec.Struct, frozen=True, tag=True):
    """Immutable, and equal only to a message of its own class."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


# A file name that is not UTF-8 holds surrogates. msgspec refuses them, and Python's own json is six times slower.


def to_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value))


def from_json(text: str | bytes, kind: Any) -> Any:
    """`kind` is a type, or a union of message classes."""
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return msgspec.convert(json.loads(text), kind)
