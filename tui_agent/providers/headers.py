"""The headers of ANTHROPIC_CUSTOM_HEADERS, which often hold a gateway's secret."""

from __future__ import annotations

import re

from tui_agent.errors import UserError
from tui_agent.settings.endpoint import HEADERS
from tui_agent.settings.values import Endpoint
from tui_agent.system.regex import regex

_HEADER = regex(r"([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([ -~\t]*)", re.ASCII)


def custom_headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {}
    for number, line in enumerate(endpoint.headers.split("\n"), 1):
        if header := _HEADER.fullmatch(line.strip()):
            headers[header[1]] = header[2]
        elif line.strip():
            raise UserError(f"Line {number} of {HEADERS} is not a header. Write it as Name: value, in ASCII.")
    return headers
