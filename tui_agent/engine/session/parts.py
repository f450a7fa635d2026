"""What a Session is made of. wiring.py fills it in."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tui_agent.engine.model import Model
from tui_agent.engine.options import RunOptions
from tui_agent.engine.ports import Checkpoints, Guidance, Hooks, Policy, Secrets, Tasks, ToolServers
from tui_agent.engine.session.recorder import Journal


@dataclass
class Parts:
    project: Path
    journal: Journal
    model: Model
    policy: Policy
    secrets: Secrets
    tasks: Tasks
    checkpoints: Checkpoints
    guidance: Guidance
    check_sandbox: Callable[[], None]  # raises UserError where there is none
    mend_writes: Callable[[], list[Path]]  # those that a crash cut short
    tidy: Callable[[], Coroutine[Any, Any, None]]  # prunes old logs and checkpoints, if that is due
    options: RunOptions
    wake: bool = False
    hooks: Hooks | None = None
    servers: ToolServers | None = None
