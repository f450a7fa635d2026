"""Starts the process of one attempt, and waits for its files.

Ray sends this module to nodes that may lack tui-agent, so it uses the standard library alone.
"""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

_STOP_SECONDS = 20


class Lost(Exception):
    """The attempt ended without a result, through no fault of the agent."""

    def __init__(self, cause: str, dollars: float = 0.0) -> None:
        super().__init__(cause)
        self.dollars = dollars


def is_whole_zip(data: bytes) -> bool:
    return data.startswith(b"PK") and data[-22:-18] == b"PK\x05\x06"


def run(python: str, order: bytes, pack: bytes, env: Mapping[str, str], should_stop: Callable[[], bool]) -> bytes:
    """The attempt lasts as long as its stdin is open, so it ends with us, however we end."""
    argv = [python, "-P", "-m", "tui_agent", "batch", "attempt", str(len(order)), str(len(pack))]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=env, cwd="/", start_new_session=True
        )
        assert process.stdin and process.stdout
        chunks = []
        try:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.writelines((order, pack))
                process.stdin.flush()
            while not should_stop():  # waking often also lets Ray's cancel through
                if select.select([process.stdout], [], [], 0.1)[0]:
                    if not (chunk := os.read(process.stdout.fileno(), 1 << 20)):
                        break
                    chunks.append(chunk)
        except KeyboardInterrupt:  # Ray's cancel
            pass
        finally:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            while select.select([process.stdout], [], [], _STOP_SECONDS)[0] and (
                chunk := os.read(process.stdout.fileno(), 1 << 20)
            ):
                chunks.append(chunk)
            process.stdout.close()
            process.wait()
        if not is_whole_zip(archive := b"".join(chunks)):
            errors.seek(0)
            cause = errors.read()[-500:].decode(errors="replace").strip() or "Its process was killed."
            with contextlib.suppress(ValueError):
                raise Lost(cause, float(archive))
            raise Lost(cause)
    return archive


def run_on_node(order: bytes, pack: bytes, bundle: tuple[str, bytes, bytes] | None) -> bytes:
    """`bundle` is the driver's own code: a name, an archive and an installer. None on the driver's own Ray."""
    python = sys.executable
    if bundle:
        name, archive, installer = bundle
        target = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tui-agent", name)
        python = str(target / "bin/python")
        if not (target / "ready").exists():
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, "bundle.zip").write_bytes(archive)
                argv = [sys.executable, "-P", "-", f"{scratch}/bundle.zip", str(target)]
                if (done := subprocess.run(argv, input=installer, capture_output=True)).returncode:
                    cause = done.stderr[-400:].decode(errors="replace")
                    raise Lost(f"tui-agent cannot be installed on {os.uname().nodename}: {cause}")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "PYTHONBREAKPOINT"))}
    return run(python, order, pack, env, lambda: False)
