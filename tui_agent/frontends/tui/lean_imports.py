"""Imports Textual and the Markdown parser without the optional parts that the screen never uses."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

# Read once, as Textual is imported. Its use of the kitty keyboard protocol garbles what an input method commits.
_TEXTUAL_SETTINGS = {"TEXTUAL_DISABLE_KITTY_KEY": "1", "TEXTUAL_FPS": "500", "TEXTUAL_ANIMATIONS": "none"}


class _Unused:
    """Stands in for a module whose names are imported and never called."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


@contextlib.contextmanager
def _in_place(modules: Mapping[str, Any]) -> Iterator[None]:
    """None makes a module seem absent. Afterwards each can be imported as usual."""
    names = modules.keys() - sys.modules.keys()
    sys.modules.update({name: modules[name] for name in names})
    try:
        yield
    finally:
        for name in names:
            sys.modules.pop(name, None)


def import_asyncio() -> None:
    with _in_place({"ssl": None}):  # only hosts use the network
        importlib.import_module("asyncio")


def import_textual() -> None:
    import_asyncio()
    ours = _TEXTUAL_SETTINGS.keys() - os.environ.keys()
    os.environ.update({name: _TEXTUAL_SETTINGS[name] for name in ours})
    importlib.import_module("textual.constants")
    for name in ours:  # commands must not inherit them
        del os.environ[name]
    # Textual's own command palette, which loads a dozen widgets, and its downloads.
    with _in_place({"tree_sitter": None, "textual.command": _Unused(), "platformdirs": _Unused()}):
        importlib.import_module("textual.app")
        importlib.import_module("textual.widgets._text_area")


def import_markdown() -> None:
    with _in_place({"linkify_it": None}):
        importlib.import_module("markdown_it")
