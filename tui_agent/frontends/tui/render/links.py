"""Makes paths and addresses clickable, in terminals that know OSC 8."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import quote

from rich.segment import Segment
from rich.style import Style

from tui_agent.system.regex import regex
from tui_agent.system.text import visible_name

_LONGEST = 2000  # terminals drop longer ones
_ADDRESS = regex(r"(https?://[!#-;=?-~]*[\w/=#])", re.A)
_LINKABLE = regex(rf"{_ADDRESS.pattern}|(?<![\w./-])[\w./-]{{1,200}}\.[a-z]\w{{0,7}}(?::\d+)?", re.A)
_PATH = regex(r"([\w./~@+-]{1,300}?)(?::\d+(?:[:-]\d+)?)?")


class Links:
    project = Path()

    def name(self, path: str) -> str:
        """Short, and on one line."""
        return visible_name(path[:_LONGEST].removeprefix(f"{self.project}/"))

    def to_file(self, path: str) -> Style:
        whole = os.path.normpath(self.project / os.path.expanduser(path.replace("\0", "")))
        return self._to(f"file://{quote(os.uname().nodename)}{quote(whole, errors='surrogateescape')}")

    def to_address(self, address: str) -> Style:
        """Other schemes can start a program."""
        return self._to(quote(address, safe="%/:=&?~#+!$,@*[]()")) if _ADDRESS.match(address) else Style()

    def to_mentioned_file(self, text: str) -> Style:
        """For `src/cart.py:12`, if there is such a file."""
        found = _PATH.fullmatch(text)
        return self.to_file(found[1]) if found and os.path.isfile(self.project / found[1]) else Style()

    def in_text(self, text: str, style: Style) -> list[Segment]:
        segments, start = [], 0
        for found in _LINKABLE.finditer(text) if "." in text else ():
            if link := self.to_address(found[0]) or self.to_mentioned_file(found[0]):
                segments += [Segment(text[start : found.start()], style), Segment(found[0], style + link)]
                start = found.end()
        return [segment for segment in (*segments, Segment(text[start:], style)) if segment.text]

    def _to(self, address: str) -> Style:
        return Style(link=address) if len(address) <= _LONGEST else Style()


links = Links()
