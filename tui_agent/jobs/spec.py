"""What one job is to do, apart from its settings."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.jobs.records import OPTIONS, PROMPT
from tui_agent.protocol.values import Mode
from tui_agent.settings.values import Settings, check_mode
from tui_agent.system.text import clean

BUDGET_MARGIN = 30  # seconds; the agent enforces its own time budget, and what launched it only if it fails to


class JobSpec(NamedTuple):
    """The fields after `mode` are the keys of options.json, and the names of a headless run's options."""

    prompt: str
    mode: Mode = "acceptEdits"
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    include_partial_messages: bool = False
    include_hook_events: bool = False
    max_turns: int | None = None
    max_budget_usd: float | None = None
    time_budget: float | None = None
    keep_tasks: bool = False
    json_schema: str | None = None

    @classmethod
    def from_flags(cls, prompt: str, options: argparse.Namespace) -> JobSpec:
        if options.add_dir:
            raise UserError("A job works only in its copy of the project, so it takes no --add-dir.")
        return cls(
            prompt, options.permission_mode or "acceptEdits", *(getattr(options, name) for name in cls._fields[2:])
        )

    def settings_from(self, settings: Settings) -> Settings:
        """With its mode. Raises UserError if no job can run with them."""
        if settings.needs_credential:
            raise UserError(
                f"A job needs an API key. Set {settings.endpoint.key_variable}, or run tui-agent once to set up."
            )
        if not settings.model:
            raise UserError(f"A job needs a model for {settings.endpoint.base_url}. Set MODEL_ID, or pass --model.")
        check_mode(self.mode, settings.no_bypass)
        return settings._replace(mode=self.mode)

    def write(self, folder: Path) -> None:
        (folder / PROMPT).write_bytes(clean(self.prompt).encode())
        (folder / OPTIONS).write_text(json.dumps({name: getattr(self, name) for name in self._fields[2:]}))
