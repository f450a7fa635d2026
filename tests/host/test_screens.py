"""Screens on one host: what each sees, whenever it comes and however slowly it reads."""

import asyncio
import json
import random
from pathlib import Path

import pytest

from tests.support.model import call, text
from tests.support.served import Served
from tests.support.sessions import BYPASS, does, refusal, says, until_file
from tests.support.waiting import eventually
from tui_agent.errors import UserError
from tui_agent.host import peer, server, wire
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import read_history
from tui_agent.protocol.values import Answer
from tui_agent.settings.values import Flags
from tui_agent.storage import hosts
from tui_agent.system.spawn import spawn

KEPT = (ev.PromptSent, ev.Reply, ev.CallFinished, ev.TurnStarted, ev.TurnEnded)


@pytest.fixture
async def serve(rig):
    made = []

    def serve(flags=BYPASS):
        made.append(served := Served(rig.project, flags))
        served.local.request(rq.OpenSession()).result()
        return served

    yield serve
    for served in made:
        await served.close()


class Screen:
    """Reads the history whenever it is replaced, and then follows the events."""

    async def attach(self, served):
        self.snapshots, self._past, self._since, self._reading = 0, [], [], None
        self.client = await served.attach("visitor", self._on_event)
        await self.client.request(wire.SetRole("screen"))
        return self

    def _on_event(self, event):
        self._since.append(event)
        if isinstance(event, ev.HistoryReplaced):
            if self._reading:
                self._reading.cancel()
            self.snapshots, self._since, self._reading = self.snapshots + 1, [], spawn(self._read())

    async def _read(self):
        self._past = [event async for event in read_history(self.client)]

    async def events(self, *kinds):
        await self.client.request(rq.GetUsage())
        await self._reading
        return [event for event in (*self._past, *self._since) if isinstance(event, kinds)]

    @property
    def transport(self):
        return self.client._writer.transport


@pytest.mark.parametrize("seed", range(3))
async def test_screens_that_come_at_any_moment_see_everything_once(rig, serve, seed, monkeypatch):
    monkeypatch.setattr("tui_agent.host.history.PAGE_EVENTS", 3)
    words = [f"step {number} " + "word " * 12 for number in range(5)]
    rig.script(*(does(text(each), call("bash", command="echo hi"), chunk=5, pace=0.002) for each in words))
    first, moments, late = await Screen().attach(served := serve()), random.Random(seed), []
    first.client.subscribe(lambda _: late.append(spawn(Screen().attach(served))) if moments.random() < 0.04 else None)
    await first.client.request(rq.SendPrompt("go"))
    await first.client.request(rq.WaitUntilIdle())
    whole = await first.events(*KEPT)
    assert len(late) > 1 and sum(isinstance(event, ev.CallFinished) for event in whole) == 5
    for screen in await asyncio.gather(*late):
        assert await screen.events(*KEPT) == whole
        streamed = ""
        for event in await screen.events(ev.ReplyDelta, ev.Reply):
            if isinstance(event, ev.Reply):
                assert streamed in ("", event.text)
                streamed = ""
            elif event.kind == "text":
                streamed += event.text


async def test_a_screen_that_does_not_read_holds_nothing_up_and_catches_up(rig, serve, monkeypatch):
    monkeypatch.setattr(peer, "MAX_BACKLOG", 20_000)
    rig.script(*(does(call("bash", command=f"seq {start} {start + 4000}")) for start in range(10_000, 10_025)))
    rig.configure("[model]\ncontext_window = 2000000")
    stalled, reading = await Screen().attach(served := serve()), await Screen().attach(served)
    await stalled.events()
    stalled.transport.pause_reading()
    await reading.client.request(rq.SendPrompt("go"))
    await reading.client.request(rq.WaitUntilIdle())
    assert max(each._writer.transport.get_write_buffer_size() for each in served.host._peers) < 100_000
    stalled.transport.resume_reading()
    await eventually(lambda: stalled.snapshots == 2)
    assert await stalled.events(*KEPT) == await reading.events(*KEPT) and not stalled.client.status.busy


async def test_the_first_answer_wins_and_the_loser_saves_no_rule(rig, project, serve):
    rig.script(does(call("bash", command="touch made")))
    one, other = await Screen().attach(served := serve(Flags())), await Screen().attach(served)
    await one.client.request(rq.SendPrompt("go"))
    card = await eventually(lambda: other.client.status.card)
    replies = [
        one.client.request(rq.AnswerCard(Answer(card.id, "no", "not now"))),
        other.client.request(rq.AnswerCard(Answer(card.id, "project"))),
    ]
    assert await asyncio.gather(*replies) == [True, False]
    await one.client.request(rq.WaitUntilIdle())
    assert list(project.iterdir()) == []
    assert [each.text for each in await other.events(ev.Notice)] == [
        "Run command was answered on another screen: no: not now"
    ]


async def test_a_cancel_gives_the_queue_back_to_the_screen_that_sent_it(rig, serve):
    rig.script(does(call("bash", command=until_file("never"))))
    one, other = await Screen().attach(served := serve()), await Screen().attach(served)
    await one.client.request(rq.SendPrompt("go"))
    await eventually(lambda: served.local.session.state.conversation.started_calls)
    await one.client.request(rq.SendPrompt("later"))
    await other.client.request(rq.Cancel())
    await other.client.request(rq.WaitUntilIdle())
    assert (await one.events(ev.DraftRestored), await other.events(ev.DraftRestored)) == (
        [],
        [ev.DraftRestored("later")],
    )


async def test_a_message_that_comes_back_with_no_screen_there_is_kept(rig, home, serve):
    rig.script(does(call("bash", command=until_file("go"))), refusal(400, "no"))
    visitor = await (served := serve()).attach("visitor")
    await visitor.request(rq.SendPrompt("go"))
    await eventually(lambda: served.local.session.state.conversation.started_calls)
    await visitor.request(rq.SendPrompt("keep me"))
    await visitor.request(rq.Cancel())
    await eventually(lambda: any("keep me" in path.read_text() for path in home.rglob("*.draft")))
    assert await (await Screen().attach(served)).events(ev.DraftRestored) == [ev.DraftRestored("keep me")]


async def test_a_prompt_that_is_sent_again_counts_once(rig, serve):
    client = await serve().attach()
    for _ in range(2):
        await client.request(rq.SendPrompt("only once", id="abc"))
        await client.request(rq.WaitUntilIdle())
    assert len(rig.server.requests) == 1


@pytest.mark.parametrize("detaches", [False, True])
async def test_only_detaching_lets_a_task_wake_the_model_unseen(rig, project, serve, detaches):
    rig.script(does(call("bash", command=until_file("end"), run_in_background=True)), says("Started."), says("Heard."))
    client = await (served := serve()).attach()
    await client.request(rq.SendPrompt("go"))
    await client.request(rq.WaitUntilIdle())
    if detaches:
        await client.request(wire.Detach(wakes=True))
    await client.disconnect()
    await eventually(lambda: not served.host._peers)
    (project / "end").touch()
    await served.host.ended.wait()
    assert len(rig.server.requests) == 2 + detaches and hosts.running() == []


async def test_a_schedule_is_skipped_while_the_turn_finishes_unseen(rig, project, serve):
    rig.script(does(call("bash", command=until_file("end"))))
    client = await (served := serve()).attach()
    await client.request(rq.SendPrompt("go"))
    name = await client.request(rq.AddSchedule("1s tick"))
    await client.disconnect()
    due = served.local.session.scheduler.due
    first = due[name]
    await eventually(lambda: due[name] != first)
    (project / "end").touch()
    await served.host.ended.wait()
    assert "tick" not in rig.last.history()


async def test_a_card_waits_unseen_until_the_limit(rig, serve, monkeypatch):
    monkeypatch.setattr(server, "UNSEEN_SECONDS", 0.3)
    rig.script(does(call("bash", command="touch made")))
    client = await (served := serve(Flags())).attach()
    await client.request(rq.SendPrompt("go"))
    await eventually(lambda: client.status.card)
    await client.disconnect()
    await eventually(
        lambda: [(host.session.status, host.session.screens) for host in hosts.running()] == [("waiting", 0)]
    )
    await served.host.ended.wait()


async def test_only_the_owner_can_reach_a_host(serve):
    serve()
    (host,) = hosts.running()
    assert [Path(path).stat().st_mode & 0o777 for path in (host.socket, host.socket.parent)] == [0o600, 0o700]


async def test_an_undo_follows_the_preview_of_its_own_screen(rig, serve):
    rig.script(does(call("bash", command="touch made")))
    one, other = await (served := serve()).attach(), await served.attach()
    await one.request(rq.SendPrompt("go"))
    await one.request(rq.WaitUntilIdle())
    (turn,) = await one.request(rq.ListTurns())
    for client in (one, other):
        await client.request(rq.PreviewUndo(turn.id))
    with pytest.raises(UserError, match="Another screen"):
        await one.request(rq.Undo(turn.id, files=True, conversation=True, overwrite=True))


async def test_a_screen_gets_a_quick_stream_whole_in_few_events(rig, serve):
    words, content = "word " * 400, "line\n" * 2000
    rig.script(does(text(words), call("write_file", path="a", content=content), chunk=5), says(""))
    screen = await Screen().attach(serve())
    await screen.client.request(rq.SendPrompt("go"))
    await screen.client.request(rq.WaitUntilIdle())
    deltas = (await screen.events(ev.ReplyDelta, ev.Reply))[:200]
    deltas = deltas[: [type(each) for each in deltas].index(ev.Reply)]
    sent = {kind: "".join(each.text for each in deltas if each.kind == kind) for kind in ("text", "call")}
    assert sent["text"] == words and json.loads(sent["call"]) == {"path": "a", "content": content}
