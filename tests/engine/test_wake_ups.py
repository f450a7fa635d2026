"""When a task starts a turn, what a task leaves running, and when its panel folds away."""

import pytest

from tests.engine.test_real_work import SANDBOX, bash, needs_sandbox, work
from tests.support.model import call
from tests.support.sessions import BYPASS, does, says, until_file
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.engine.session import wake_ups
from tui_agent.engine.session.task_endings import folded
from tui_agent.tasks import matching, records

TAG = "<task_notification>"
BUILD = bash(f"{until_file('go')}; exit 3", run_in_background=True, description="the build")
STALLS = says("never ends", fault="stall", fault_after=3)


async def end(rig, app):
    (rig.project / "go").touch()
    await app.task_ended("bg_0001")


async def test_the_end_of_the_models_task_wakes_it_once_the_user_has_stopped_typing(rig):
    await work(rig, app := rig.open(BYPASS), BUILD)
    app.session.hold_wake_ups(True)
    await end(rig, app)
    assert not app.session.busy
    app.session.hold_wake_ups(False)
    await app.ended()
    assert rig.last.blocks()[-1]["text"].startswith(TAG) and len(app.of(ev.TurnEnded)) == 2
    assert app.notices() == "Waking the model: bg_0001 (the build) failed."


async def test_an_end_during_the_last_reply_wakes_it_after_that(rig):
    rig.configure('[[hooks.Stop]]\ncommand = "touch go; until [ -e heard ]; do sleep 0.01; done"')
    rig.script(does(BUILD), says("Started."))
    (app := rig.open(BYPASS)).session.queue.say("go")
    await eventually(app.session.tasks.background)
    await app.task_ended("bg_0001")
    (rig.project / "heard").touch()
    await app.ended()
    assert rig.last.blocks()[-1]["text"].startswith(TAG) and len(app.of(ev.TurnEnded)) == 2


@pytest.mark.parametrize("cause", ["its turn was cancelled", "it ended before a cancel", "stopped", "the user's"])
async def test_it_stays_asleep(rig, cause):
    app = rig.open(BYPASS)
    if cause == "the user's":
        await app.session.commands.start_task(until_file("go"))
    elif cause != "its turn was cancelled":
        await work(rig, app, BUILD)
    if cause == "stopped":
        await app.session.tasks.stop("bg_0001", by_user=True)
    elif "cancel" in cause:
        rig.script(*([does(BUILD)] if cause == "its turn was cancelled" else []), STALLS)
        app.session.queue.say("go")
        await eventually(lambda: "nev" in app.streamed())
        if cause == "it ended before a cancel":
            await end(rig, app)
        await app.cancel()
    await end(rig, app)
    app.session.hold_wake_ups(False)
    assert not app.session.busy and TAG not in "".join(request.history() for request in rig.server.requests)


async def test_with_the_setting_the_users_own_task_wakes_it_too(rig):
    rig.configure("[tasks]\nwake = true")
    await (app := rig.open(BYPASS)).session.commands.start_task("true")
    await eventually(lambda: app.of(ev.TurnEnded))
    assert TAG in rig.last.history()


async def test_a_chain_of_wake_ups_ends(rig, monkeypatch):
    monkeypatch.setattr(wake_ups, "MAX_IN_A_ROW", 2)
    for number in range(1, 5):
        rig.script(does(bash(until_file(f"go{number}"), run_in_background=True)), says("Started."))
    await (app := rig.open(BYPASS)).complete()
    for number in range(1, 4):
        (rig.project / f"go{number}").touch()
        await app.task_ended(f"bg_000{number}")
        await app.ended()
    assert len(app.of(ev.TurnEnded)) == 3 and "2 times in a row" in app.notices()


async def test_matching_lines_come_in_batches_and_the_last_before_the_end(rig, monkeypatch):
    monkeypatch.setattr(matching, "REPORT_SECONDS", 100)
    first = "echo ok; printf '\\e[31mFAIL\\e[0m <%s>\\n' $(seq 25)"
    watcher = bash(f"{until_file('first')}; {first}; {until_file('go')}; echo FAIL last; seq 999", notify_on="^FAIL")
    await work(rig, app := rig.open(BYPASS), watcher)
    (rig.project / "first").touch()
    await eventually(lambda: len(app.of(ev.TurnEnded)) == 2)
    batch = rig.last.blocks()[-1]["text"]
    assert batch.count("FAIL &lt;") == 20 and "5 more matching lines" in batch and "ok" not in batch
    await end(rig, app)
    await app.ended()
    lines, ending = (block["text"] for block in rig.last.blocks()[-2:])
    assert ">FAIL last<" in lines and "<status>completed" in ending


@pytest.mark.parametrize("flags", [BYPASS, pytest.param(SANDBOX, marks=needs_sandbox)])
async def test_what_a_task_leaves_runs_on_in_view_until_it_is_stopped(rig, flags):
    server = f"nohup sh -c '{until_file('go')}; echo SERVING; exec sleep 100' & exit 4"
    app = rig.open(flags)
    (_, ended), _ = await work(rig, app, bash(server, run_in_background=True), call("task_output", task_id="bg_0001"))
    assert "failed (exit code 4), and left processes running" in ended.text and "<left_running>" in rig.last.history()
    app = await rig.resume(app, flags, keep_tasks=True)
    (rig.project / "go").touch()
    (served,), _ = await work(rig, app, call("task_output", task_id="bg_0001", until="SERVING"))
    assert "`until` matched" in served.text and records.tasks_of(app.session.id)[0].left_running
    await app.session.close()
    assert [(task.exit_code, task.is_alive) for task in records.tasks_of(app.session.id)] == [(4, False)]


async def test_a_success_folds_once_it_is_reported_and_a_failure_once_it_is_seen_or_rerun(rig):
    rig.configure("[tasks]\nwake = false")
    app = rig.open(BYPASS)

    async def folded_after(*commands):
        for command in commands:
            await app.task_ended(await app.session.commands.start_task(command))
        return {task_id[-1] for task_id in folded(app.session.tasks.background(), app.state)}

    assert await folded_after("true", "exit 1", "exit 2", "[ -e fixed ]") == set()
    await app.complete()
    assert await folded_after("exit 1") == {"1", "2"}
    (rig.project / "fixed").touch()
    await work(rig, app, bash("[ -e fixed ]"))
    app.session.emit(ev.TaskSeen("bg_0003"))
    app = await rig.resume(app)
    assert await folded_after() == {"1", "2", "3", "4"}
