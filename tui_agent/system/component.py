"""The base of a class that is given its collaborators by keyword."""

import msgspec


class Component(msgspec.Struct, eq=False, dict=True, weakref=True):
    """Like a dataclass, and fifty times as quick to define, which shortens the start."""

    __repr__ = object.__repr__
