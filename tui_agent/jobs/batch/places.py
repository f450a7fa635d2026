"""Where attempts run: in processes here, or as Ray tasks."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import re
import secrets
import shutil
import socket
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from tui_agent.errors import UserError
from tui_agent.jobs.batch import worker
from tui_agent.jobs.batch.sources import Source
from tui_agent.jobs.workspace.checkout import PACK
from tui_agent.system.text import one_line

LOCAL_PARALLEL = 4
_CANCEL_SECONDS = 15
_CONNECT_SECONDS = 10


class Place(Protocol):
    parallel: int

    async def run(self, order: bytes, source: Source) -> bytes:
        """The attempt's files. Raises worker.Lost if it died, or a cancel stopped it and its processes have gone."""

    def forget(self, source: Source) -> None:
        """No more attempts need it."""

    def close(self) -> None: ...


class Here:
    def __init__(self, parallel: int | None) -> None:
        self.parallel = parallel or LOCAL_PARALLEL
        self._threads = ThreadPoolExecutor(self.parallel)

    async def run(self, order: bytes, source: Source) -> bytes:
        stop = threading.Event()
        running = asyncio.wrap_future(
            self._threads.submit(worker.run, sys.executable, order, b"", os.environ, stop.is_set)
        )
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            stop.set()
            return await running

    def forget(self, source: Source) -> None:
        pass

    def close(self) -> None:
        self._threads.shutdown()


def import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise UserError("--on ray needs Ray. Install tui-agent again with the extra `ray`, as '.[ray]'.") from None
    return ray


class OnRay:
    def __init__(self, address: str, parallel: int | None, with_mcp: bool) -> None:
        """With no `address` it starts a Ray of its own."""
        options: dict[str, Any] = {
            "address": address or "local",
            "log_to_driver": False,
            "logging_level": logging.ERROR,
        }
        self._own_folder = ""
        if not address:  # whoever can reach a Ray can run anything on it
            os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        self._ray = ray = import_ray()
        if not address:
            self._own_folder = tempfile.mkdtemp(prefix="ray", dir=os.environ.get("RAY_TMPDIR"))
            options |= {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "_temp_dir": self._own_folder}
        try:
            _check_port(address)
            with contextlib.chdir("/"):  # Ray's workers import from the folder that it starts in
                _join(ray, options)
        except Exception as error:  # Ray raises many kinds
            cause = one_line(re.sub(r"(?s)Traceback.*\n(?=\S)", "", str(error)), 400)
            raise UserError(f"Cannot {f'join Ray at {address}' if address else 'start Ray'}: {cause}") from None
        ray.cloudpickle.register_pickle_by_value(worker)
        cpus = ray.cluster_resources().get("CPU", 0)
        self.parallel = parallel or max(LOCAL_PARALLEL, int(cpus))
        # An attempt mostly waits for the model, so several may share a core.
        share = min(1, max(0.01, int(100 * cpus / self.parallel) / 100)) if cpus else 1
        self._task = ray.remote(num_cpus=share, max_retries=3, scheduling_strategy="SPREAD")(worker.run_on_node)
        self._bundle = ray.put(_bundle(with_mcp)) if address else None
        self._packs: dict[Path, Any] = {}

    async def run(self, order: bytes, source: Source) -> bytes:
        ray = self._ray
        if source.folder not in self._packs:
            self._packs[source.folder] = ray.put((source.folder / PACK).read_bytes())
        task = self._task.remote(order, self._packs[source.folder], self._bundle)
        running = asyncio.wrap_future(task.future())
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError:
            ray.cancel(task)
            running.add_done_callback(lambda _: running.cancelled() or running.exception())
            if not (await asyncio.wait([running], timeout=_CANCEL_SECONDS))[0]:
                raise
        try:
            archive: bytes = running.result()
        except Exception as error:
            cause = getattr(error, "cause", None) or error
            raise worker.Lost(str(cause), getattr(cause, "dollars", 0.0)) from None
        return archive

    def forget(self, source: Source) -> None:
        self._packs.pop(source.folder, None)

    def close(self) -> None:
        self._ray.shutdown()
        if self._own_folder:
            shutil.rmtree(self._own_folder, ignore_errors=True)


def _check_port(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    if (parts := urlsplit(address if "://" in address else f"//{address}")).port:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


def _join(ray: Any, options: dict[str, Any], tries: int = 4) -> None:
    try:
        ray.init(**options)
    except ConnectionAbortedError:  # behind ray://, the process that the head forks for a client dies now and then
        if tries == 1:
            raise
        ray.shutdown()
        _join(ray, options, tries - 1)


def _bundle(with_mcp: bool) -> tuple[str, bytes, bytes]:
    from tui_agent.jobs import bundle

    return *bundle.make_bundle(with_mcp), Path(bundle.__file__).with_name("installer.py").read_bytes()
