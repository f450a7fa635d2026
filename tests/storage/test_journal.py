"""The journal: cut anywhere, on a full disk, with two writers, and across versions."""

import json
import os
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.launching import environment
from tests.support.model import call, violation
from tests.support.sessions import BYPASS, does, rig, says, until_file  # noqa: F401
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import encode
from tui_agent.engine.session.recovery import end_crashed_turn
from tui_agent.errors import UserError
from tui_agent.protocol.values import Span
from tui_agent.storage import journal, sessions, summaries
from tui_agent.tasks.registry import TaskRegistry

# ruff: noqa: F811

SAMPLES = Path(__file__).parents[1] / "samples/journal"
SAMPLE = (SAMPLES / "v1.jsonl").read_bytes()


def place(project, content):
    path = sessions.new_path(project)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


async def test_the_sample_of_version_1_holds_every_record_and_goes_on(rig):
    lines = SAMPLE.splitlines()
    events = list(journal.events_in(lines))
    later = journal.events_in((SAMPLES / "v1-later-records.jsonl").read_bytes().splitlines())
    assert len(events) == len(lines) - 1
    assert {type(event) for event in (*events, *later)} == {*ev.RECORD_NAMES, ev.SubagentEvent}
    app = rig.open(session_id=place(rig.project, SAMPLE).stem)
    state = app.state
    assert (state.mode, state.grants, state.jobs, state.notified) == ("acceptEdits", ["bash(make *)"], ["j1"], {"bg_1"})
    assert state.usage.dollars == 0.75 and list(state.schedules) == ["every_1"]
    assert [turn.spans for turn in state.conversation.turns] == [[Span("aa", "bb")], []]
    await app.complete("now")
    texts = [block["text"] for block in rig.last.blocks()]
    assert texts[:3] == ["Summary", "again", "half a rep"] and texts[-2:] == ["waiting", "now"]


async def test_a_journal_with_prompts_before_their_turns_resumes_with_each_under_its_own(rig):
    sample = (SAMPLES / "v1-prompts-first.jsonl").read_bytes()
    assert sample.index(b'"type":"user"') < sample.index(b'"type":"turn_started"')
    app = rig.open(session_id=place(rig.project, sample).stem)
    turns = app.session.undo.turns()
    assert [(turn.text, len(turn.spans)) for turn in turns] == [("make first", 1), ("make second", 1)]
    await app.session.undo.rewind(turns[1].id, None, conversation=True, overwrite=False)
    await app.complete("now")
    assert "first.txt" in rig.last.history() and "second" not in rig.last.history()


def test_cut_at_every_byte_it_opens_and_takes_new_records(project, monkeypatch):
    monkeypatch.setattr(journal, "_WORTH_SYNCING", ())  # thousands of real ones would only measure the disk
    path = place(project, b"")
    whole = list(journal.events_in(SAMPLE.splitlines()))
    for size in range(len(SAMPLE) + 1):
        path.unlink()
        path.write_bytes(SAMPLE[:size])
        writer = journal.FileJournal(path, project)
        writer.resume()
        events = [event for event, _ in writer.read()]
        assert events == whole[: max(0, SAMPLE.count(b"\n", 0, size + 1) - 1)]
        writer.append(added := ev.Note("more"))
        writer.close()
        lines = path.read_bytes().splitlines()
        assert json.loads(lines[0])["version"] == 1
        assert list(journal.events_in(lines[-2:]))[-1] == added


async def test_cut_in_every_record_the_next_request_is_valid(rig):
    """A cut loses only the record that it falls in, as the test above shows, so these are all the cases."""
    for end in (place for place, byte in enumerate(SAMPLE) if byte == ord("\n")):
        app = rig.open(session_id=place(rig.project, SAMPLE[: end - 1]).stem)
        await app.complete()
        await app.session.close()
        assert sessions.read(Path(app.session.dependencies.journal.path)).conversation.log[-1].outcome == "completed"
        assert "was lost" not in rig.last.history() and not app.of(ev.ToolStarted)


def test_a_crash_leaves_no_call_looking_alive(project):
    started = ev.ToolStarted("user_1", "bash", "make")
    state = sessions.replay(
        (event, None) for event in (ev.TurnStarted("t"), ev.SubagentEvent("parent", started), started)
    )
    end_crashed_turn(state, TaskRegistry("crashed", project, {}), {}, state.apply)
    nested, own = state.conversation.log.part(3, 5)
    assert nested.event == own and (own.id, own.outcome) == ("user_1", "cancelled")
    history = state.conversation.history
    assert violation({"messages": history.messages}) is None and "$ make" in history.messages[0]["content"][0]["text"]


async def test_what_a_kill_would_leave_has_the_streamed_text(rig):
    rig.script(says("half a reply", fault="stall", fault_after=3))
    app = rig.open()
    app.session.queue.say("go")
    path = Path(app.session.dependencies.journal.path)
    await eventually(lambda: b"half a reply" in path.read_bytes())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    resumed = rig.open(session_id=place(rig.project, path.read_bytes()).stem)
    assert resumed.of(ev.TurnEnded)[0].outcome == "crashed"
    await resumed.complete()
    assert rig.last.blocks()[1]["text"] == "half a reply"


async def test_queued_messages_come_back_and_go_with_the_next_prompt(rig):
    rig.script(does(call("bash", command=until_file("never"))))
    app = rig.open(BYPASS)
    app.session.queue.say("first")
    await eventually(lambda: app.of(ev.ToolStarted))
    app.session.queue.say("queued")
    app = await rig.resume(app)
    assert [queued.text for queued in app.state.queue.values()] == ["queued"] and not app.session.busy
    await app.complete("next")
    assert [block["text"] for block in rig.last.blocks()[-2:]] == ["queued", "next"]


async def test_prompts_and_turn_ends_are_forced_to_the_disk_off_the_loop(rig, monkeypatch):
    app, synced, fsync = rig.open(), [], os.fsync
    path = Path(app.session.dependencies.journal.path)

    def watched(descriptor):
        if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
            assert threading.current_thread() is not threading.main_thread()
            synced.append(path.read_bytes())
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    rig.script(says("never ends", fault="stall", fault_after=3))
    app.session.queue.say("precious")
    await eventually(lambda: any(b"precious" in content for content in synced))
    await app.cancel()
    await eventually(lambda: b"turn_ended" in synced[-1])
    await eventually(lambda: all(thread.name != "sync-journal" for thread in threading.enumerate()))


FULL_DISK = """
import asyncio, os, resource
from pathlib import Path
from tui_agent.bootstrap import Bootstrap, Flags, RunOptions
from tui_agent.engine import events as ev

async def main():
    session = Bootstrap(Path.cwd(), Flags(), RunOptions()).open()
    session.subscribe(lambda event: isinstance(event, ev.Notice) and print(event.level, event.text))
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    for prompt, room in (("before", None), ("full", 20), ("freed", None), ("full to the end", 20)):
        limit = os.path.getsize(session.dependencies.journal.path) + room if room else most
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, most))
        session.queue.say(prompt)
        await session.idle()
    await session.close()

asyncio.run(main())
"""


async def test_a_full_disk_is_reported_and_corrupts_nothing(rig):
    command, env = [sys.executable, "-B", "-c", FULL_DISK], environment(rig.server.url)
    done = subprocess.run(command, cwd=rig.project, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and len(rig.server.requests) == 4
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["error", "info", "error"]
    assert "Cannot write" in done.stdout and "Free some space" in done.stdout
    app = rig.open(session_id="")
    await app.complete("after")
    turns = (await rig.resume(app)).state.conversation.turns
    assert [turn.text for turn in turns] == ["before", "full", "freed", "after"]


async def test_a_second_writer_is_told(rig):
    app = rig.open()
    await app.complete()
    with pytest.raises(UserError, match="open in another"):
        rig.open(session_id="")
    with pytest.raises(UserError, match="open in another"):
        sessions.delete(Path(app.session.dependencies.journal.path))
    await (await rig.resume(app)).complete()


async def test_a_newer_version_is_refused_untouched(rig):
    content = b'{"type":"session","version":2}\n{"type":"queued","id":"a","te'
    path = place(rig.project, content)
    with pytest.raises(UserError, match="newer"):
        rig.open(session_id=path.stem)
    assert path.read_bytes() == content and "newer" in summaries.describe(path).title


def test_added_fields_and_records_are_passed_over():
    lines = [b'{"type":"note","text":"kept","colour":"red"}', b'{"type":"novel"}', b"\0\0\xff", b'{"type":[]}', b"[]"]
    assert list(journal.events_in(lines)) == [ev.Note("kept")]


def test_the_history_of_a_released_session_is_sent_byte_for_byte():
    """The sample and what it sent were both recorded with the first release. Thinking is signed against these bytes."""
    messages = sessions.read(SAMPLES / "v1-history.jsonl").conversation.history.for_request()
    assert list(map(encode, messages)) == (SAMPLES / "v1-history.sent").read_bytes().splitlines()


def test_what_the_first_release_said_in_sentences_becomes_fields():
    conversation = sessions.read(SAMPLES / "v1-history.jsonl").conversation
    assert next(event for event in conversation.log if isinstance(event, ev.UserMessage)).attached == ["notes.md"]
    results = [event for event in conversation.log if isinstance(event, ev.ToolFinished)]
    assert [result.task for result in results if result.task] == ["bg_0001"]
    skill, plan = dict(conversation.known.pinned).values()
    assert "Ship it." in skill and "1. Edit the notes" in plan


def test_the_stored_names_never_change():
    pinned = json.loads((SAMPLES / "fields.json").read_text())
    assert {name: list(kind.__struct_fields__) for name, kind in ev.RECORDS.items()} == pinned
