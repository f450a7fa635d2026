"""Jobs: detached runs of the agent on a copy of the project.

The public names here belong to `sandboxes`, the remote-execution library that jobs are built on. They load on first
use, so that importing this package costs nothing.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tui_agent.jobs.sandboxes.base import Sandbox, SandboxError
    from tui_agent.jobs.sandboxes.e2b import E2BSandbox
    from tui_agent.jobs.sandboxes.execution import exec_and_wait
    from tui_agent.jobs.sandboxes.local import LocalSandbox
    from tui_agent.jobs.sandboxes.ssh import SSHSandbox

__all__ = ["E2BSandbox", "LocalSandbox", "SSHSandbox", "Sandbox", "SandboxError", "exec_and_wait"]

_MODULES = {
    "E2BSandbox": "e2b",
    "LocalSandbox": "local",
    "SSHSandbox": "ssh",
    "Sandbox": "base",
    "SandboxError": "base",
    "exec_and_wait": "execution",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.sandboxes.{_MODULES[name]}"), name)
