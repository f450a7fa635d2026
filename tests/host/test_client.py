"""A real session through the protocol alone: directly, and over a socket."""

import gc
import tracemalloc

import pytest

from tests.storage.turns import fill
from tests.support.model import Model, call
from tests.support.served import Served
from tests.support.sessions import BYPASS, does, says
from tests.support.waiting import eventually
from tui_agent.attach.remote import RemoteClient
from tui_agent.engine.events import LimitsSet
from tui_agent.errors import UserError
from tui_agent.host.local import connect
from tui_agent.host.wire import SetRole
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import read_history
from tui_agent.protocol.values import Answer, RunOptions
from tui_agent.settings.values import Flags
from tui_agent.system.paths import config_dir


@pytest.fixture(params=["direct", "socket"])
async def open_client(rig, request):
    closers = []

    async def open_client(flags=BYPASS, session_id=None):
        if request.param == "direct":
            client = connect(rig.project, flags, RunOptions(), session_id)
            closers.append(lambda: client.request(rq.CloseSession()))
        else:
            client = await (served := Served(rig.project, flags, session_id)).attach()
            closers.append(served.close)
        await client.request(rq.OpenSession(session_id))
        return client

    yield open_client
    for close in closers:
        await close()


async def turn(client, prompt="go"):
    await client.request(rq.SendPrompt(prompt))
    await client.request(rq.WaitUntilIdle())


async def history(client):
    if isinstance(client, RemoteClient):  # it reads a snapshot, which attaching renews
        await client.request(SetRole("screen"))
    return [event async for event in read_history(client)]


async def test_a_turn_with_a_card_and_its_undo(rig, project, open_client):
    rig.script(does(call("bash", command="touch made")), says("Made."))
    client, events = await open_client(Flags()), []
    client.subscribe(events.append)
    await client.request(rq.SendPrompt("make it", (rq.Attachment("log", "words"),)))
    card = await eventually(lambda: client.status.card)
    assert client.status.busy and (card.body, card.language) == ("touch made", "bash")
    await client.request(rq.AnswerCard(Answer(card.id, "always")))
    await client.request(rq.WaitUntilIdle())
    past = await history(client)
    assert past[1] == ev.PromptSent("make it", ("log",)) and past == [event for event in events if event in past]
    assert not client.status.busy and [rule.text for rule in await client.request(rq.ListRules())] == ["bash(touch *)"]

    (only,) = await client.request(rq.ListTurns())
    undo = rq.Undo(only.id, files=True, conversation=True, overwrite=False)
    with pytest.raises(UserError, match="preview"):
        await client.request(undo)
    assert [file.path for file in (await client.request(rq.PreviewUndo(only.id))).files] == ["made"]
    await client.request(undo)
    assert not (project / "made").exists() and ev.HistoryReplaced() in events
    assert await history(client) == [ev.Restored(files=True, conversation=True)]


async def test_history_comes_in_pages_and_long_results_from_the_disk(rig, project, open_client, monkeypatch):
    fill(project, {"long": "a line of text\n" * 1000})
    rig.script(does(call("read_file", path="long")))
    await turn(client := await open_client())
    whole = await history(client)
    await client.request(rq.CloseSession())
    monkeypatch.setattr("tui_agent.host.history.PAGE_EVENTS", 2)
    client = await open_client(session_id="")
    assert (await client.request(rq.ReadHistory())).next == 2 and await history(client) == whole
    assert [event.text for event in whole if isinstance(event, ev.CallFinished)] == [rig.last.last_result()]


async def test_memory_follows_the_context_window(rig, project, open_client):
    rig.configure("[model]\ncontext_window = 50000")
    fill(project, {"long": f"{'x' * 99}\n" * 400})
    rig.script(*(does(call("read_file", path="long")) for _ in range(100)))
    await turn(client := await open_client())
    await client.request(rq.CloseSession())
    tracemalloc.start()
    try:
        await open_client(session_id="")
        gc.collect()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000, "the results alone are 4 MB"


async def test_a_new_session_can_keep_the_settings(open_client):
    client = await open_client(Flags())
    await client.request(rq.ChangeSettings(mode="plan", model="other"))
    before = client.status
    await client.request(rq.OpenSession(keep_settings=True))
    assert client.status.session_id != before.session_id and (client.status.mode, client.status.model) == (
        "plan",
        "other",
    )


async def test_a_refused_resume_changes_nothing(rig, open_client, monkeypatch):
    fill(config_dir(), {".env": f"ANTHROPIC_BASE_URL={rig.server.url}\n"})
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    with Model() as other:
        await (elsewhere := rig.open()).complete()
        elsewhere.session.emit(LimitsSet(other.url, "", "m", ["bash"]))
        client = await open_client()
        with pytest.raises(UserError, match="open in another"):
            await client.request(rq.OpenSession(elsewhere.session.id))
        await client.request(rq.OpenSession())
        await turn(client)
        assert not other.requests and await client.request(rq.ListRules()) == []


async def test_a_resume_says_what_it_keeps_and_never_widens_the_mode(rig, open_client):
    rig.configure('[permissions]\nmode = "bypassPermissions"')
    client = await open_client(Flags(permission_mode="acceptEdits", disallowed_tools=("bash(make *)",)))
    await turn(client)
    await client.request(rq.CloseSession())
    client = await open_client(Flags(), "")
    assert client.status.mode == "acceptEdits" and "bash(make *) (--reset-rules" in client.preferences.notices[-1]
