"""Every use of Textual's private API. Check this module when you raise Textual's version."""

from __future__ import annotations

import contextlib
import inspect
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from textual import events
from textual._xterm_parser import XTermParser
from textual.actions import parse
from textual.app import App
from textual.dom import DOMNode
from textual.driver import Driver
from textual.drivers._writer_thread import MAX_QUEUED_WRITES
from textual.drivers.linux_driver import LinuxDriver
from textual.widgets import TextArea

__all__ = ["BaseApp", "BaseDriver", "BaseTextArea", "XTermParser", "default_stop_signal", "run_binding"]


@contextlib.contextmanager
def default_stop_signal() -> Iterator[None]:
    """SIGTSTP then stops the process, unless no shell could resume it."""
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, handler)


class BaseApp(App[None], inherit_bindings=False):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._disable_tooltips = self._disable_notifications = True
        self._sync_available = True  # frames are marked from the first on; a terminal without the mode ignores it

    @property
    def driver(self) -> Driver | None:
        return self._driver

    @property
    def crash(self) -> Exception | None:
        return self._exception

    def app_context(self) -> AbstractContextManager[None]:
        return self._context()

    def write_to_terminal(self, sequence: str) -> None:
        if self._driver and sequence:
            self._driver.write(sequence)

    def fail(self, error: Exception) -> None:
        """Ends the app."""
        self._handle_exception(error)

    def _fatal_error(self) -> None:
        self._close_messages_no_wait()  # launch reports it in one line, in place of Textual's traceback

    async def on_event(self, event: events.Event) -> None:
        await super().on_event(event)
        if isinstance(event, events.Resize):  # on a busy machine Textual's timer for it can miss, and then for good
            self._check_resize()


class BaseDriver(LinuxDriver):
    @property
    def has_terminal(self) -> bool:
        """False while an editor has it."""
        return self._writer_thread is not None and self._writer_thread.is_alive()

    @property
    def is_stalled(self) -> bool:
        """The terminal has stopped reading."""
        return self._writer_thread is not None and self._writer_thread._queue.qsize() > MAX_QUEUED_WRITES

    def never_block(self) -> None:
        if self._writer_thread:
            self._writer_thread._queue.maxsize = 0

    def write_to(self, file: Any) -> None:
        self._file = file

    def enable_mouse(self) -> None:
        self._enable_mouse_support()

    # Textual acts inside the signal's handler, where it can wait for a lock that the interrupted code holds.
    def _sigcont_application(self, *_: object) -> None:
        self._outside_the_handler(super()._sigcont_application)

    def _sigtstp_application(self, *_: object) -> None:
        if self.has_terminal:
            self._outside_the_handler(super()._sigtstp_application)
        else:  # Textual's SIGSTOP would stop us even where no shell could resume us
            with default_stop_signal():
                signal.raise_signal(signal.SIGTSTP)

    def _outside_the_handler(self, act: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(lambda: None if self._app._exit else act())


class BaseTextArea(TextArea):
    def apply_theme(self) -> bool:
        """False if it has none yet."""
        if self._theme:
            self._theme.apply_css(self)
        return bool(self._theme)

    def take_refresh(self) -> bool:
        """Whether it has asked to be drawn since the last call."""
        asked = bool(self._dirty_regions)
        self._dirty_regions.clear()
        return asked

    def watch_virtual_size(self) -> None:
        self._layout_updates += 1  # Textual would keep a height that it measured between two quick edits


def run_binding(node: DOMNode, key: str) -> bool | Awaitable[object]:
    """Runs the key's action now, where Textual would queue it behind later keys. False if it has none."""
    for binding in node._bindings.key_to_bindings.get(key, [])[:1]:
        _, name, arguments = parse(binding.action)
        result = getattr(node, f"action_{name}")(*arguments)
        return result if inspect.isawaitable(result) else True
    return False
