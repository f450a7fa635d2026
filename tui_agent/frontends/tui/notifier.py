"""The window's title, and a bell or a desktop notification while the user looks elsewhere."""

from __future__ import annotations

import asyncio
import os
import subprocess
from collections.abc import Callable

from tui_agent.frontends.tui.ui import Ui
from tui_agent.system.text import one_line

_BELL = "\x07"
_TMUX_TIMEOUT = 2
_PASSTHROUGH_SECONDS = 0.5


class Notifier:
    def __init__(self, write: Callable[[str], None], ui: Ui, style: str) -> None:
        self.focused = True
        self._write = write
        self._ui = ui
        self._style = style
        self._title = ""
        self._news = ""  # stays in the title until the user is back
        self._tmux_lock = asyncio.Lock()

    def set_focus(self, focused: bool) -> None:
        self.focused, self._news = focused, ""

    def notify(self, news: str) -> None:
        news = one_line(news.replace(";", ","), 80)
        if not self.focused:
            self._news = news
        if self._style != "off" and os.environ.get("TMUX"):
            self._ui.spawn(self._notify_through_tmux(news))
        elif self._style != "off" and not self.focused:
            terminal = f"{os.environ.get('TERM_PROGRAM')} {os.environ.get('TERM')}"
            self._write((_notification(news, terminal) if self._style == "desktop" else "") + _BELL)

    async def _notify_through_tmux(self, news: str) -> None:
        """By default tmux reports no focus and passes nothing on. So we ask it, and briefly open this pane."""
        async with self._tmux_lock:
            facts = await _tmux(
                "display-message", "-p", "#{window_active_clients} #{client_termname} #{client_termtype}"
            )
            viewers, _, terminal = facts.partition(" ")
            if self.focused and viewers != "0":
                return
            self._write(_BELL)
            if self._style != "desktop":
                return
            own_setting = await _tmux("show-options", "-pqv", "allow-passthrough")
            try:
                for value in ("on", "all"):  # "all" covers a hidden window too, from tmux 3.4
                    await _tmux("set-option", "-p", "allow-passthrough", value)
                escaped = _notification(news, terminal).replace("\x1b", "\x1b\x1b")
                self._write(f"\x1bPtmux;{escaped}\x1b\\")
                await asyncio.sleep(_PASSTHROUGH_SECONDS)
            finally:
                setting = ("-p", "allow-passthrough", own_setting) if own_setting else ("-pu", "allow-passthrough")
                await _tmux("set-option", *setting)

    def forget_title(self) -> None:
        """Another program has had the terminal."""
        self._title = ""

    def set_title(self, project: str, state: str) -> None:
        title = " · ".join(filter(None, (self._news or state, one_line(project, 40), "tui-agent")))
        if title != self._title:
            self._title = title
            self._write(f"\x1b]2;{title}\x07")


def _notification(news: str, terminal: str) -> str:
    speaks_osc_9 = "iTerm" in terminal or "kitty" in terminal
    return f"\x1b]9;tui-agent: {news}\x07" if speaks_osc_9 else f"\x1b]777;notify;tui-agent;{news}\x07"


async def _tmux(command: str, *arguments: str) -> str:
    """About our own pane. Empty if it fails."""
    argv = ["tmux", command, "-t", os.environ.get("TMUX_PANE", ""), *arguments]
    try:
        done = await asyncio.to_thread(
            subprocess.run, argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TMUX_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace").strip()
