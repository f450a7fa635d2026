"""The log: tracebacks, no keys, and a bounded size."""

import logging
import stat

import pytest

from tests.support.launching import KEY
from tests.support.model import call
from tests.support.sessions import does
from tui_agent.settings.values import Flags
from tui_agent.system import log


@pytest.mark.parametrize("debug", [False, True])
async def test_a_bug_in_a_tool_leaves_its_traceback_and_no_secret(rig, monkeypatch, debug):
    async def broken_tool(_):
        raise KeyError(f"k {KEY} gateway123 hunter2hunter2 https://me:pass@proxy")

    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2hunter2")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: Bearer gateway123")
    rig.script(does(call("glob", pattern="*")))
    app = rig.open(Flags(debug=debug))
    app.session.tools["glob"].run = broken_tool
    await app.complete("private words")
    written = log.log_path().read_text()
    assert "in broken_tool" in written and "KeyError: 'k [secret] [secret] [secret] https://[secret]@proxy'" in written
    assert ("glob began" in written) == debug and "private words" not in written
    assert str(log.log_path()) in rig.last.last_result() and stat.S_IMODE(log.log_path().stat().st_mode) == 0o600


def test_it_stays_within_two_files_of_bounded_size():
    log.start(debug=False, secrets=())
    for _ in range(200):
        logging.getLogger("tui_agent.anything").error("x" * 100_000)
    sizes = [path.stat().st_size for path in log.log_path().parent.iterdir()]
    assert len(sizes) == 2 and max(sizes) <= log.MAX_BYTES
