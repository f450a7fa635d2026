"""The log of what went wrong, for bug reports. Modules write to it through `logging`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from tui_agent.system.paths import make_private, state_dir
from tui_agent.system.regex import regex

MAX_BYTES = 1_000_000  # of the log, and of the one before it
_MAX_ENTRY_CHARACTERS = 20_000
_SECRET_NAME = regex("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|HEADERS", re.I)
_SECRET_SHAPE = regex(r"\bsk-[\w-]{8,}|(?<=://)[^/\s@]+(?=@)")
_secrets: set[str] = set()


def log_path() -> Path:
    return state_dir() / "tui-agent.log"


class _Log(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        make_private(Path(self.baseFilename).parent)
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="replace")

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for secret in sorted(_secrets, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        text, half = _SECRET_SHAPE.sub("[secret]", text), _MAX_ENTRY_CHARACTERS // 2
        return text if len(text) <= 2 * half else f"{text[:half]} […] {text[-half:]}"

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if stream := self.stream:  # other processes share the file, and any of them may rotate it
            self.stream = None
            try:
                stream.close()
            except OSError:
                self.handleError(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not print over the screen."""


def start(debug: bool, secrets: Iterable[str | None]) -> None:
    """May be called again, as when a key changes."""
    named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 8)
    _secrets.update(filter(None, (*secrets, *named)))
    logger, handler = logging.getLogger("tui_agent"), _Log(log_path(), maxBytes=MAX_BYTES, backupCount=1, delay=True)
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"))
    logger.handlers = [*(other for other in logger.handlers if not isinstance(other, _Log)), handler]
    logger.setLevel(logging.DEBUG if debug else logging.WARNING)


def describe_bug(error: BaseException, where: str) -> str:
    """Logs the traceback, and returns a message for the user."""
    logging.getLogger("tui_agent").error("A bug in %s", where, exc_info=error)
    return f"{error!r}. Details: {log_path()}"
