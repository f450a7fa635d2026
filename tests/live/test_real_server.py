"""A session against a real local model server with a small window. See docs/models.md."""

import os

import pytest

from tests.support.sessions import Rig
from tests.support.waiting import eventually
from tui_agent.bootstrap import Bootstrap
from tui_agent.engine import events as ev
from tui_agent.protocol.values import RunOptions
from tui_agent.settings.values import Flags

URL = os.environ.get("TUI_AGENT_LIVE_URL")
WINDOW = int(os.environ.get("TUI_AGENT_LIVE_WINDOW", 4096))
pytestmark = [pytest.mark.skipif(not URL, reason="set TUI_AGENT_LIVE_URL"), pytest.mark.timeout(900)]


@pytest.fixture
async def start(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", URL)
    models = await Bootstrap(project, Flags(), RunOptions()).models_at(None, None)
    rig = Rig(project, server=None)

    def opened(settings=""):
        rig.configure(f"[model]\nmax_tokens = 30\n{settings}")
        flags = Flags(model=os.environ.get("TUI_AGENT_LIVE_MODEL") or models[0])
        app = rig.open(flags, attended=False, system_prompt="Be brief.")
        # A short request is quick on a slow machine, and with this tool alone a real model can change nothing.
        app.session.tools = {"read_file": app.session.tools["read_file"]}
        return app

    yield opened
    for driver in rig.drivers:
        await driver.session.close()


async def test_a_reply_a_cancel_and_a_compaction(start):
    app = start()
    await app.complete("Say hello.")
    assert len(app.of(ev.ReplyDelta)) > 4 and app.streamed().strip() and app.state.usage.tokens["output_tokens"]
    assert await app.session.dependencies.model.context_window(app.state.model) == WINDOW

    app.events.clear()
    app.session.queue.say("Write a long story about a lighthouse.")
    await eventually(app.streamed, "the first words", timeout=600)
    await app.cancel()
    assert app.of(ev.AssistantMessage)[-1].interrupted
    await app.complete("Say goodbye.")

    await app.complete("/compact")
    assert app.of(ev.Compacted)[-1].summary.strip()
    await app.complete("Say hello again.")


@pytest.mark.parametrize("believed", [WINDOW, 1_000_000], ids=["foreseen", "refused"])
async def test_too_much_output(start, believed):
    app = start(f"context_window = {believed}")
    await app.complete("Say hello.")
    app.session.emit(ev.Note("The build log:\n" + "the step went well and the next one began\n" * (WINDOW // 6)))
    await app.complete("Say goodbye.")
    if believed > WINDOW and not app.of(ev.Compacted):
        pytest.skip("this server cuts a long history instead of refusing it")
    assert app.of(ev.Compacted) and app.session.context_tokens < WINDOW
