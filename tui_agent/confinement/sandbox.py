"""Confines commands to the project, with what the operating system offers."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.errors import UserError
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.confinement.bubblewrap import Bubblewrap

CHECK_SECONDS = 10

_FILES = (
    "read-only file system|permission denied|operation not permitted|resource busy|EROFS|EACCES|EPERM|^bwrap: |"
    "can only add regular files|unsupported file type"  # git, on meeting a hidden file
)
_NETWORK = (
    "network is unreachable|could not resolve|name resolution|name or service not known|nodename nor servname|"
    "connection refused|(?:failed to|couldn't|could not|unable to) connect|dns error|"
    "\\bENOTFOUND|EAI_AGAIN|ENETUNREACH|"
    "ECONNREFUSED"
)
_LIKE_AN_ERROR = r"^(?![^\s:]+:\d+[:-]|\s*\d+[:\t-]).*(?:error|errno|ERR!|warn|fatal|fail|cannot|unable)|^[\w./-]+: "
_TEMP = Path("/tmp")


class Confinement:
    def __init__(
        self,
        project: Path,
        writable: Sequence[Path],
        network: bool,
        hidden_files: Sequence[Path],
        scripts: Sequence[Path] = (),
        logs: Path | None = None,
    ) -> None:
        """`logs` is the session's folder of logs, which commands may read."""
        self.running_tasks: Callable[[], list[int]] = list  # the processes of the confined ones
        self._scripts, self._logs = scripts, [logs] if logs else []
        self._name = logs.name if logs else os.urandom(8).hex()
        self._works: bool | None = None
        self._project, self._writable, self._network, self._hidden_files = project, writable, network, hidden_files
        self._scratch: Path | None = None
        self._last_secrets: Sequence[Path] = ()

    def add_writable(self, folder: Path) -> None:
        self._writable = [*self._writable, folder]

    def works(self) -> bool:
        """Asked while the sandbox is off, so unlike `check` it leaves no trace in the project or the home."""
        if self._works is None:
            try:
                self._check_owner()
                self._works = self._bubblewrap.starts() if self._bubblewrap else os.path.exists("/usr/bin/sandbox-exec")
            except UserError:
                self._works = False
        return self._works

    def describe(self) -> str:
        """For the model."""
        bubblewrap = self._bubblewrap
        places = ", ".join(["the project", *map(str, self._writable), "/tmp" if bubblewrap else "$TMPDIR"])
        if self._network:
            network = "The network works."
        elif bubblewrap and bubblewrap.loopback:
            network = "No network, but they reach each other on localhost, which nothing outside the sandbox shares."
        else:
            network = "No network, and no command reaches another's server."
        return f"on. Commands need no approval, and write only in {places} (private to this session). {network}"

    @property
    def temp_folder(self) -> Path | None:
        return self._scratch and self._scratch / "tmp"

    def forget_loopback(self) -> None:
        """So that the next command joins that of the running tasks."""
        if bubblewrap := vars(self).get("_bubblewrap"):
            vars(bubblewrap).pop("loopback", None)

    def keep_temp_folder(self) -> None:
        from tui_agent.confinement import scratch

        scratch.keep(self._scratch_folder())

    def to_host(self, path: Path) -> Path:
        """Where the file is that a confined command knows as `path`."""
        if not (path.is_relative_to(_TEMP) and ".." not in path.parts and self._bubblewrap):
            return path
        own = [scratch := self._scratch_folder(), *self._logs, self._project, *self._writable]
        if any(path.is_relative_to(folder) for folder in (*own, *self._bubblewrap.shown_in_temp())):
            return path
        return scratch / "tmp" / path.relative_to(_TEMP)

    def from_host(self, path: Path) -> Path:
        temp = self.temp_folder
        return _TEMP / path.relative_to(temp) if temp and path.is_relative_to(temp) and self._bubblewrap else path

    def check(self) -> None:
        """Runs a command in the sandbox, and raises UserError if that fails."""
        import subprocess

        self._check_owner()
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

    def _check_owner(self) -> None:
        """Root has no special rights in the sandbox."""
        if os.getuid() == 0 and self._bubblewrap and self._project.is_dir():
            status = self._project.stat()
            if status.st_uid != 0 and not status.st_mode & 0o002:
                raise UserError(
                    f"In the sandbox, root cannot write in {self._project}, which belongs to user {status.st_uid}. "
                    "Run as that user, or without the sandbox."
                )

    def wrap(self, argv: list[str], secrets: Sequence[Path] = (), folder: str = "") -> list[str]:
        """The command line that runs `argv` confined. Raises UserError rather than confine it less."""
        from tui_agent.confinement import seatbelt
        from tui_agent.confinement.layout import build_layout

        self._last_secrets = secrets
        if folder:  # it may have another name in there, or be out of sight
            argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(self.from_host(Path(folder))), *argv]
        try:
            key_files = [path for path in self._hidden_files if path.is_file()]  # a folder called .env is a virtualenv
            layout = build_layout(
                self._project.resolve(), self._writable, [*key_files, *secrets], self._scripts, self._logs
            )
            return (self._bubblewrap or seatbelt).wrap(argv, layout, self._scratch_folder(), self._network)
        except OSError as error:
            raise UserError(f"The sandbox cannot be set up ({error}). Fix that, or run without the sandbox.") from None

    def explain_block(self, output: str, failed: bool = True) -> str:
        """A note for the model, if a command's output suggests that the sandbox blocked it.

        A pipe hides a failure, so a command that has not `failed` counts too, by its lines that read like errors.
        """
        ends = f"{output[:20_000]}\n{output[-20_000:]}"
        if not failed:
            ends = "\n".join(line for line in ends.split("\n") if re.search(_LIKE_AN_ERROR, line[:500], re.IGNORECASE))
        names = set(re.split(r"""[\s/'"`:,]+""", ends))
        hidden = next((path for path in self._last_secrets if path.name in names), None)
        if hidden and re.search(f"{_FILES}|no such file|ENOENT", ends, re.IGNORECASE | re.MULTILINE):
            limit = f"hides {one_line(str(hidden))}, which is secret or under a deny or ask rule for reading"
        elif not self._network and re.search(_NETWORK, ends, re.IGNORECASE):
            limit = "has no network, and its localhost is its own"
        elif re.search(_FILES, ends, re.IGNORECASE | re.MULTILINE):
            limit = (
                "lets commands write only in the project, $TMPDIR and caches, protects git's and the agent's settings, "
                "and hides credentials and Unix sockets"
            )
        else:
            return ""
        return (
            f"The sandbox may have blocked this: it {limit}. If the command needs more, repeat the bash call with "
            "`outside_sandbox: true`, which the user must approve."
        )

    @cached_property
    def _bubblewrap(self) -> Bubblewrap | None:
        """None on macOS."""
        from tui_agent.confinement import bubblewrap, layout

        system: str = sys.platform
        if system == "linux":
            writable = layout.real_paths([self._project, *self._writable])
            return bubblewrap.Bubblewrap(self._project, writable, lambda: self.running_tasks())
        if system == "darwin":
            return None
        raise UserError(f"There is no sandbox for {system}. Run without it, in a container.")

    def _scratch_folder(self) -> Path:
        from tui_agent.confinement import scratch

        if self._scratch is None or not self._scratch.is_dir():
            self._scratch = scratch.create(self, self._name)
        return self._scratch
