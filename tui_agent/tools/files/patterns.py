"""Brace expansion for globs, as in *.{ts,tsx}."""

from __future__ import annotations

import re

from tui_agent.engine.tool import ToolError

MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")


def expand_braces(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        current = pending.pop()
        if found := _BRACES.search(current):
            pending += [current[: found.start()] + option + current[found.end() :] for option in found[1].split(",")]
        else:
            done.append(current)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise ToolError(f"The braces give more than {MAX_ALTERNATIVES} patterns. Use a wildcard instead.")
    return list(dict.fromkeys(reversed(done)))
