"""The window's title, and a bell or a desktop notification while the user looks elsewhere."""

from __future__ import annotations

import os
from collections.abc import Callable

from tui_agent.system.text import one_line


class Notifier:
    def __init__(self, write: Callable[[str], None], style: str) -> None:
        self.focused = True
        self._write = write
        self._style = style
        self._title = ""
        self._news = ""  # stays in the title until the user is back

    def set_focus(self, focused: bool) -> None:
        self.focused, self._news = focused, ""

    def notify(self, news: str) -> None:
        if self.focused:
            return
        self._news = news = one_line(news.replace(";", ","), 80)
        if self._style == "desktop":
            speaks_osc_9 = os.environ.get("TERM_PROGRAM") == "iTerm.app" or "kitty" in os.environ.get("TERM", "")
            self._write(f"\x1b]9;tui-agent: {news}\x07" if speaks_osc_9 else f"\x1b]777;notify;tui-agent;{news}\x07")
        if self._style != "off":
            self._write("\x07")

    def set_title(self, project: str, state: str) -> None:
        title = " · ".join(filter(None, (self._news or state, one_line(project, 40), "tui-agent")))
        if title != self._title:
            self._title = title
            self._write(f"\x1b]2;{title}\x07")
