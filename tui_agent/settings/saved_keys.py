"""The keys of endpoints that the user has set up before, so that changing to another loses none."""

from __future__ import annotations

import json
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.settings.files import read_text, short
from tui_agent.system.paths import config_dir

VERSION = 1


def keys_path() -> Path:
    return config_dir() / "keys.json"


def read_keys() -> dict[str, dict[str, str]]:
    """By endpoint, the variables that were saved for it."""
    try:
        stored = json.loads(read_text(keys_path()) or '{"version": 1, "endpoints": {}}')
        if stored["version"] > VERSION:
            raise UserError(f"{short(keys_path())} was written by a newer tui-agent. Upgrade.")
        return {url: {name: str(text) for name, text in saved.items()} for url, saved in stored["endpoints"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{short(keys_path())} is damaged. Fix it, or delete it and use /login.") from None


def with_keys(url: str, variables: dict[str, str]) -> str:
    """The file's new text."""
    return json.dumps({"version": VERSION, "endpoints": read_keys() | {url: variables}}, indent=2) + "\n"
