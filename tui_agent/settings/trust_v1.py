"""Reads version 1 of a trust record, which stored the lines that the user was shown. Its wording is frozen here."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable

from tui_agent.settings.values import TrustRequest
from tui_agent.system.regex import regex

# Invisible characters were shown with Python's escapes, two of which JSON lacks.
_ESCAPE = regex(r"\\\\|\\x([0-9a-f]{2})|\\U([0-9a-f]{8})")


def migrate(lines: Iterable[str]) -> list[TrustRequest]:
    """A line that cannot be read is dropped, so the user is asked about it again."""
    requests = []
    for line in lines:
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            requests.append(_parse(line))
    return requests


def _parse(line: str) -> TrustRequest:
    label, _, text = line.partition(": ")
    if label == "endpoint":
        return TrustRequest("endpoint", "", text.removeprefix("send the conversation to "))
    value = json.loads(_ESCAPE.sub(_unescape, text))
    match label.split(" "):
        case ["allow", "without", "asking"]:
            return TrustRequest("allow_rule", "", value)
        case ["sandbox", "may", "write", "in"]:
            return TrustRequest("writable_folder", "", value)
        case ["set", name]:
            return TrustRequest("setting", name, value)
        case ["hook", event]:
            return TrustRequest("hook", event, value | ({"args": json.loads(value["args"])} if "args" in value else {}))
        case ["bind"] | ["MCP", "server"]:
            ((name, inner),) = value.items()
            return TrustRequest("key_binding" if label == "bind" else "mcp_server", name, inner)
    raise ValueError(label)


def _unescape(found: re.Match[str]) -> str:
    code = found[1] or found[2]
    return chr(int(code, 16)) if code else found[0]
