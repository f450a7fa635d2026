"""A supervisor outlives an upgrade, so a new app must send the orders that release 0.1.0 understands."""

import asyncio
import contextlib
import shutil

import pytest

from tests.tasks import harness
from tui_agent.tasks.records import session_dir

registries = pytest.fixture(harness.registries)


async def test_a_supervisor_of_the_first_release_is_attached_to_and_stopped(registries):
    folder = shutil.copytree(harness.SAMPLES / "v1/bg_0002", session_dir("one") / "bg_0002")
    received = bytearray()

    async def old_supervisor(reader, writer):
        """It ignores unknown orders. After a stop it writes its marker, which was recorded from it, and hangs up."""
        while b"s" not in received and (orders := await reader.read(64)):
            received.extend(order for order in orders if order in b"skdla")
        shutil.copy(harness.SAMPLES / "v1-stopped/exit.json", folder)
        writer.close()

    with contextlib.chdir(folder):  # the full path is too long for a socket's address
        server = await asyncio.start_unix_server(old_supervisor, "control")
    async with server:
        registry = registries()
        assert registry.info("bg_0002").status == "running"
        async with asyncio.timeout(30):
            task = await registry.stop("bg_0002", by_user=True)
    assert received == b"as" and (task.status, task.exit_code) == ("stopped", 143)
