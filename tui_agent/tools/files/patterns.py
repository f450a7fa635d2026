"""The plain patterns that one glob stands for."""

from __future__ import annotations

import re

from tui_agent.engine.tool import ToolError
from tui_agent.system.regex import regex

MAX_ALTERNATIVES = 256
_BRACES = regex(r"(?<!\\)\{([^{}]*,[^{}]*)\}")


def with_plain_brackets(patterns: list[str]) -> list[str]:
    """`[id]` may be a set of letters, or the very name of a folder, as in Next.js."""
    plain = [re.sub(r"(?<!\\)\[", r"\\[", pattern) for pattern in patterns]
    return list(dict.fromkeys([*patterns, *plain]))


def expand_braces(pattern: str) -> list[str]:
    """As in *.{ts,tsx}."""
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
