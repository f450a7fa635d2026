"""Regular expressions that are compiled on first use. A run needs few of them, and compiling all slows its start."""

from __future__ import annotations

import re
from typing import Any, AnyStr, cast


class LazyPattern:
    def __init__(self, source: Any, flags: int) -> None:
        self._definition = source, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(*self._definition), name))
        return found


def regex(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Call the result's own methods: the functions of `re` do not take it."""
    return cast("re.Pattern[AnyStr]", LazyPattern(source, flags))
