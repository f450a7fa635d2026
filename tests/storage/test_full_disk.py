"""A real full disk: a small tmpfs, in a mount namespace of the test's own."""

import os
import subprocess
import sys

import pytest

from tests.storage.turns import fill
from tests.support.launching import environment
from tests.support.model import Model
from tests.terminal.steps import runs, says

SESSION = """
import asyncio, os
from pathlib import Path
from tests.support.waiting import eventually
from tui_agent.bootstrap import Bootstrap, Flags, RunOptions
from tui_agent.engine import events as ev

async def main(disk):
    session = Bootstrap(Path.cwd(), Flags(permission_mode="bypassPermissions"), RunOptions()).open()
    session.subscribe(lambda event: isinstance(event, ev.Notice) and print(event.text))
    session.queue.say("too much to save")
    await session.idle()
    await session.checkpointer.end()
    assert not session.recorder.save_failed and not list(disk.rglob("tmp_*"))
    try:
        (disk / "filler").write_bytes(bytes(20_000_000))
    except OSError:
        session.queue.say("UNSAVED " * 2000)
    await session.idle()
    assert session.recorder.save_failed
    (disk / "filler").unlink()
    await eventually(lambda: not session.recorder.save_failed)
    assert "THE-END" in Path(session.dependencies.journal.path).read_text()
    await session.close()

asyncio.run(main(Path(os.environ["XDG_STATE_HOME"])))
"""


@pytest.mark.skipif(os.system("unshare -rm true 2>/dev/null") != 0, reason="needs user namespaces")
def test_the_journal_comes_first_and_is_saved_as_soon_as_there_is_room(project, tmp_path, pytestconfig):
    fill(project, {f"file{number}": os.urandom(1_000_000) for number in range(20)})
    (disk := tmp_path / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=12m none "$0" && exec "$@"', disk]
    with Model(runs("touch made"), says("Done."), says("THE-END")) as model:
        env = environment(model.url, XDG_STATE_HOME=str(disk), PYTHONPATH=str(pytestconfig.rootpath))
        done = subprocess.run([*mount, sys.executable, "-c", SESSION], cwd=project, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"nearly full" in done.stdout and b"being saved again" in done.stdout
