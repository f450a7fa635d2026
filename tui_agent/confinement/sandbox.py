"""Confines commands to the project, with what the operating system offers."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.errors import UserError
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.confinement.layout import SandboxLayout

CHECK_SECONDS = 10

_FILES = (
    "read-only file system|permission denied|operation not permitted|resource busy|EROFS|EACCES|EPERM|^bwrap: |"
    "can only add regular files|unsupported file type"  # git, on meeting a hidden file
)
_NETWORK = (
    "network is unreachable|could not resolve|name resolution|name or service not known|nodename nor servname|"
    "connection refused|(?:failed to|couldn't|could not|unable to) connect|dns error|ENOTFOUND|EAI_AGAIN|ENETUNREACH|"
    "ECONNREFUSED"
)


class Confinement:
    def __init__(
        self,
        project: Path,
        writable: Sequence[Path],
        network: bool,
        hidden_files: Sequence[Path],
        scripts: Sequence[Path] = (),
    ) -> None:
        self._scripts = scripts
        self._project, self._writable, self._network, self._hidden_files = project, writable, network, hidden_files
        self._scratch: Path | None = None
        self._last_secrets: Sequence[Path] = ()

    def check(self) -> None:
        """Runs a command in the sandbox, and raises UserError if that fails."""
        import subprocess

        argv = self.wrap(["/bin/sh", "-c", "echo confined"])
        try:
            done = subprocess.run(
                argv, env={}, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=CHECK_SECONDS, check=False
            )
            if done.returncode == 0 and done.stdout == b"confined\n":
                return
            cause = one_line(done.stderr.decode(errors="replace")) or f"exit status {done.returncode}"
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", None) or f"no answer in {CHECK_SECONDS} s"
        fix = "Let bubblewrap create user namespaces" if sys.platform == "linux" else "Start outside other sandboxes"
        raise UserError(f"The sandbox does not start here ({cause.rstrip('.')}). {fix}, or run without the sandbox.")

    def wrap(self, argv: list[str], secrets: Sequence[Path] = ()) -> list[str]:
        """The command line that runs `argv` confined. Raises UserError rather than confine it less."""
        from tui_agent.confinement.layout import build_layout

        self._last_secrets = secrets
        try:
            key_files = [path for path in self._hidden_files if path.is_file()]  # a folder called .env is a virtualenv
            layout = build_layout(self._project.resolve(), self._writable, [*key_files, *secrets], self._scripts)
            return self._backend(argv, layout, self._scratch_folder(), self._network)
        except OSError as error:
            raise UserError(f"The sandbox cannot be set up ({error}). Fix that, or run without the sandbox.") from None

    def explain_block(self, output: str) -> str:
        """A note for the model, if the output of a failed command suggests that the sandbox blocked it."""
        ends = f"{output[:20_000]}\n{output[-20_000:]}"
        names = set(re.split(r"""[\s/'"`:,]+""", ends))
        hidden = next((path for path in self._last_secrets if path.name in names), None)
        if hidden and re.search(f"{_FILES}|no such file|ENOENT", ends, re.IGNORECASE | re.MULTILINE):
            limit = f"hides {one_line(str(hidden))}, which is secret or under a deny or ask rule for reading"
        elif not self._network and re.search(_NETWORK, ends, re.IGNORECASE):
            limit = "has no network"
        elif re.search(_FILES, ends, re.IGNORECASE | re.MULTILINE):
            limit = (
                "lets commands write only in the project and $TMPDIR, protects git's and the agent's settings, "
                "and hides credentials and Unix sockets"
            )
        else:
            return ""
        return (
            f"The sandbox may have blocked this: it {limit}. If the command needs more, repeat the bash call with "
            "`outside_sandbox: true`, which the user must approve."
        )

    @cached_property
    def _backend(self) -> Callable[[list[str], SandboxLayout, Path, bool], list[str]]:
        from tui_agent.confinement import bubblewrap, layout, seatbelt

        system: str = sys.platform
        if system == "linux":
            return bubblewrap.Bubblewrap(self._project, layout.real_paths([self._project, *self._writable])).wrap
        if system == "darwin":
            return seatbelt.wrap
        raise UserError(f"There is no sandbox for {system}. Run without it, in a container.")

    def _scratch_folder(self) -> Path:
        from tui_agent.confinement import scratch

        if self._scratch is None or not self._scratch.is_dir():
            self._scratch = scratch.create(owner=self)
        return self._scratch
