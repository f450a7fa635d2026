"""What a Session is built from. wiring.py fills it in."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from tui_agent.engine.model import Model
from tui_agent.engine.ports import Checkpoints, Guidance, Hooks, Policy, Secrets, Surroundings, Tasks, ToolServers
from tui_agent.engine.recorder import Journal
from tui_agent.protocol.values import RunOptions, Wake
from tui_agent.system.component import Component


class Dependencies(Component, kw_only=True):
    project: Path
    journal: Journal
    model: Model
    policy: Policy
    secrets: Secrets
    tasks: Tasks
    checkpoints: Checkpoints
    guidance: Guidance
    surroundings: Surroundings
    check_sandbox: Callable[[], None]  # raises UserError where there is none
    sandbox_fits: Callable[[], bool]
    recover_writes: Callable[[], list[Path]]  # those that a crash cut short
    prune: Callable[[], Coroutine[Any, Any, None]]  # old logs and checkpoints, if that is due
    options: RunOptions
    add_folder: Callable[[str], None]  # where the agent then works as in the project
    wake: Wake = "never"
    slash_commands: bool = True
    subagent_model: str = ""
    hooks: Hooks | None = None
    servers: ToolServers | None = None
