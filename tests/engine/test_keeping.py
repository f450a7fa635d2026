"""What arrived stays, and the model keeps what it needs."""

import base64
import json
import os
import re
from pathlib import Path

import pytest

from tests.engine.test_undo_whose import after, runs, undo
from tests.storage.turns import fill
from tests.support.model import call, text, thinking
from tests.support.sessions import BYPASS, does, refusal, says
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_block
from tui_agent.engine.loop import agent, retry
from tui_agent.engine.session.export import as_markdown
from tui_agent.settings.values import Flags
from tui_agent.storage import sessions, summaries

FULL = {"input_tokens": 190_000, "output_tokens": 1}


def look(**more):
    return does(call("glob", pattern="*"), **more)


def export(app):
    return as_markdown(
        app.session.id,
        app.state.conversation.log,
        app.session.tasks.background(),
        app.session.dependencies.policy.hidden,
    )


@pytest.mark.parametrize("failed_once", [False, True])
async def test_an_attachment_stays_whole_through_a_compaction(rig, failed_once):
    log = "".join(f"line {number:08}\n" for number in range(51_000))
    app = await after(rig, says("Hello."))
    rig.server.summaries += [refusal(401, "expired")] * failed_once
    app.session.queue.say("find the error", [text_block(log)])
    await app.ended()
    if failed_once:
        await app.complete("continue")
    assert app.of(ev.Compacted) and rig.last.blocks()[-1 - failed_once]["text"] == log


@pytest.mark.parametrize("earlier", [False, True])
async def test_what_cannot_fit_goes_to_a_file_and_no_request_is_over_the_window(rig, earlier):
    rig.configure("[model]\ncontext_window = 8000")
    app, log = rig.open(), "".join(f"line {number}\n" for number in range(20_000))
    if earlier:
        await app.complete()

    def read_it(request):
        return does(call("read_file", path=re.search(r"All of it is in (\S+)", request.history())[1], limit=1))

    rig.script(read_it)
    app.session.queue.say("find the error", [text_block(log)])
    await app.ended()
    assert Path(app.of(ev.ToolFinished)[0].target).read_text() == log and app.outcomes() == ["ok"]
    assert "find the error" in rig.last.history() and "too long for the model" in app.notices()
    assert max(len(json.dumps(request.body)) for request in rig.server.requests) < 8000 * 4


@pytest.mark.parametrize("stop_reason", ["refusal", "max_tokens"])
@pytest.mark.parametrize("failures", [1, 2])
async def test_a_summary_that_broke_off_never_becomes_the_history(rig, stop_reason, failures):
    rig.server.summaries += [says("Three words only", stop_reason=stop_reason)] * failures
    app = await after(rig, says("EARLIER"))
    await app.complete("/compact")
    await app.complete()
    assert "Three words" not in rig.last.history() and ("Summary.", "EARLIER")[failures - 1] in rig.last.history()


async def test_a_plan_and_a_skill_are_restated_and_a_handled_message_is_marked_as_earlier(rig):
    fill(rig.project, {".claude/skills/ship/SKILL.md": "---\nname: ship # short\n---\nTHE-STEPS"})
    rig.script(does({**call("skill"), "input": {"name": "ship"}}, call("propose_plan", plan="THE-PLAN")))
    rig.script(look(), look(usage=FULL), look(), look(usage=FULL))
    app = rig.open(Flags(permission_mode="plan"))
    app.session.queue.say("go")
    await app.card()
    app.session.queue.say("STEERING")
    await app.answer("once")
    await app.ended()
    await (await rig.resume(app)).complete("/compact")
    in_turn = [block.get("text", "") for block in rig.last.body["messages"][0]["content"]]
    assert app.of(ev.Compacted) and in_turn[-1].startswith("[The user added this earlier") and in_turn[-2] == "go"
    for kept in (rig.last.history(), json.dumps(rig.drivers[-1].state.conversation.history.messages)):
        assert kept.count("THE-PLAN") == kept.count("THE-STEPS") == 1


@pytest.mark.parametrize("limit", ["ours", "the server's"])
async def test_old_images_go_before_any_text(rig, monkeypatch, limit):
    if limit == "ours":
        monkeypatch.setattr(agent, "MAX_REQUEST_BYTES", 1_000_000)
    too_large = refusal(413, "Request exceeds the maximum size", "request_too_large")
    rig.script(*[lambda request: too_large if len(request.history()) > 1_000_000 else says("Seen.")] * 20)
    app = rig.open()
    for number in range(7):
        source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(os.urandom(150_000)).decode()}
        app.session.queue.say(f"picture {number}", [{"type": "image", "source": source}])
        assert (await app.ended()).outcome == "completed"
    assert not app.of(ev.Compacted) and "picture 0" in rig.last.history() and source["data"] in rig.last.history()
    assert (await rig.resume(app)).state.conversation.history.messages == app.state.conversation.history.messages


@pytest.mark.parametrize("tools", [False, True])
async def test_a_declined_turn_leaves_the_models_history(rig, tools):
    app = await after(rig, says("KEPT"))
    work = [runs("echo SENSITIVE$((1+1)) > made"), runs("sleep 100", run_in_background=True)] * tools
    rig.script(*work, says("I will no", stop_reason="refusal"))
    assert (await app.turn("BAD-PROMPT")).outcome == "provider_error"
    assert app.of(ev.DraftRestored) == [ev.DraftRestored("BAD-PROMPT")] and "BAD-PROMPT" in export(app)
    await (await rig.resume(app)).complete("something else")
    history = rig.last.history()
    assert "KEPT" in history and not re.search("BAD-PROMPT|SENSITIVE|I will no", history)
    assert ("Changed: made" in history) == ("bg_0001 (running)" in history) == tools


@pytest.mark.parametrize("then", ["cancel", "failure"])
async def test_a_dropped_reply_stays_when_its_retry_comes_to_nothing(rig, monkeypatch, then):
    monkeypatch.setattr(retry, "FIRST_DELAY", 100 if then == "cancel" else 0)
    rig.script(does(thinking("MUSING"), text("ARRIVED\n```py\nx = 1"), fault="drop", fault_after=7))
    rig.script(refusal(401, "expired"))
    app = rig.open()
    app.session.queue.say("go")
    await eventually(lambda: app.of(ev.Retrying))
    await (app.cancel() if then == "cancel" else app.ended())
    assert re.search(r"MUSING[\s\S]*ARRIVED\n```py\nx = 1\n```\n\n\*\(cut off\)", export(await rig.resume(app)))


async def test_unfinished_thinking_is_shown_and_never_sent(rig):
    rig.script(does(thinking("MUSING on and on"), chunk=6, fault="stall", fault_after=3))
    app = rig.open()
    app.session.queue.say("go")
    await eventually(lambda: any(event.kind == "thinking" for event in app.of(ev.ReplyDelta)))
    await app.cancel()
    await app.complete()
    assert "MUSING" in export(app) and "MUSING" not in rig.last.history()


async def test_an_export_says_how_tasks_ended(rig):
    app = await after(rig, runs("exit 3", run_in_background=True))
    await app.task_ended("bg_0001")
    assert "**bg_0001**: failed (exit code 3)" in export(app)


async def test_after_a_resume_a_wait_does_not_match_what_was_read(rig):
    def wait(seconds):
        return does(call("task_output", task_id="bg_0001", until="Compiled", wait=seconds))

    app = await after(rig, runs("echo Compiled; sleep 100", run_in_background=True), wait(30))
    rig.script(wait(0.2))
    await (await rig.resume(app, keep_tasks=True)).complete()
    assert "has not matched" in rig.last.last_result()


async def test_a_session_goes_on_in_a_renamed_folder_and_can_undo_there(rig):
    app = await after(rig, runs("touch made"))
    await app.session.close()
    rig.project = rig.project.rename(rig.project.with_name("renamed"))
    app = rig.open(BYPASS, app.session.id)
    assert [summaries.describe(path).project for path in sessions.journals(None)] == [str(rig.project)]
    await undo(app)
    assert not os.listdir(rig.project)
    await app.complete()
    assert str(rig.project) in rig.last.body["system"][0]["text"]


async def test_sessions_in_a_read_only_state_folder_are_listed_and_go_on(rig, monkeypatch, tmp_path):
    app = await after(rig, says("KEPT"))
    await app.session.close()
    monkeypatch.setattr("tui_agent.system.paths._can_write", lambda _: False)  # as root, no mode would do it
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert [path.stem for path in sessions.journals(rig.project)] == [app.session.id]
    await rig.open(session_id="").complete()
    assert "KEPT" in rig.last.history() and len(sessions.journals(None)) == 1


async def test_a_subagents_reading_lets_nobody_else_replace_the_file(rig):
    fill(rig.project, {"file": "old"})
    errand, write = call("subagent", description="look", prompt="look"), call("write_file", path="file", content="new")
    app = await after(rig, does(errand), does(call("read_file", path="file")), says("Read."), does(write))
    assert app.outcomes() == ["ok", "error"] and (rig.project / "file").read_text() == "old"


async def test_a_file_read_in_part_is_still_so_after_a_resume(rig):
    fill(rig.project, {"file": "line\n" * 2500})
    app = await rig.resume(await after(rig, does(call("read_file", path="file"))), BYPASS)
    rig.script(does(call("write_file", path="file", content="new")))
    await app.complete()
    assert app.outcomes() == ["error"]


@pytest.mark.parametrize("twin", ["project/twin", "cache"])
async def test_an_edit_through_a_hard_link_to_outside_asks(rig, twin):
    fill(rig.project, {"lib.py": "old"})
    os.link(rig.project / "lib.py", rig.project.parent / twin)
    rig.script(does(call("edit_file", path="lib.py", old_text="old", new_text="new")))
    app = rig.open(Flags(permission_mode="acceptEdits", allowed_tools=("edit_file(**)",)), attended=False)
    await app.complete()
    assert app.outcomes() == ["denied" if twin == "cache" else "ok"]


@pytest.mark.parametrize("sandbox", [False, True])
async def test_a_process_substitution_gets_to_finish(rig, sandbox):
    rig.script(runs("seq 3 | tee >(sleep 0.3; sort -r > sorted) > /dev/null; sleep 100 &"))
    await rig.open(Flags(permission_mode="bypassPermissions", sandbox=sandbox)).complete()
    assert (rig.project / "sorted").read_text() == "3\n2\n1\n"
