"""How the model hears of background tasks, and schedules."""

import asyncio
import time
from datetime import datetime
from xml.etree import ElementTree

import pytest

from tests.support.model import call
from tests.support.sessions import BYPASS, does, refusal, says, until_file
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.engine.session import schedules
from tui_agent.errors import UserError
from tui_agent.tasks.records import session_dir

TAG = "<task_notification>"


async def with_task(rig, ending="true"):
    rig.script(does(call("bash", command=f"{until_file('go')}; {ending}", run_in_background=True)), says("Started."))
    app = rig.open(BYPASS)
    await app.complete()
    assert rig.last.last_result().startswith("[Background task bg_0001 started]")
    return app


async def finish(rig, app):
    (rig.project / "go").touch()
    await app.task_ended("bg_0001")


@pytest.fixture(autouse=True)
def nothing_wakes(rig):
    rig.configure("[tasks]\nwake = false")


async def test_an_end_is_told_once_and_wakes_nobody(rig):
    app = await with_task(rig, r"printf '<a> & \033[31mred\001'; exit 3")
    await finish(rig, app)
    assert not app.session.busy
    await app.complete()
    fields = {field.tag: field.text for field in ElementTree.fromstring(rig.last.blocks()[-1]["text"])}
    assert (fields["task_id"], fields["status"], fields["exit_code"]) == ("bg_0001", "failed", "3")
    assert fields["summary"] == "<a> & red"
    app = await rig.resume(app)
    await app.complete()
    assert rig.last.history().count(TAG) == 1
    await app.complete("/compact")
    await app.complete()
    assert TAG not in rig.last.history()


async def test_an_end_that_a_rewind_takes_back_is_told_again_while_its_start_is_known(rig):
    app = await with_task(rig)
    await finish(rig, app)
    await app.complete("heard")

    async def rewind(place):
        await app.session.undo.rewind(app.session.undo.turns()[place].id, None, conversation=True, overwrite=False)

    await rewind(-1)
    app = await rig.resume(app)
    await app.complete("again")
    assert rig.last.history().count(TAG) == 1 and "heard" not in rig.last.history()
    await rewind(-1)
    await app.session.undo.redo(await app.session.undo.plan_redo(), overwrite=False)
    await app.complete()
    assert rig.last.history().count(TAG) == 1
    await rewind(0)
    await app.complete()
    assert TAG not in rig.last.history()


async def test_in_a_turn_it_follows_the_results(rig):
    app = await with_task(rig)
    rig.script(does(call("bash", command="touch go"), call("task_output", task_id="bg_0001")))
    await app.complete()
    assert [block["type"] for block in rig.last.body["messages"][-1]["content"]] == [*["tool_result"] * 2, "text"]
    assert rig.last.history().count(TAG) == 1


async def test_an_end_while_the_app_was_away_is_told_after_the_resume(rig):
    app = await with_task(rig, "exit 4")
    await app.session.close(keep_tasks=True)
    (rig.project / "go").touch()
    app = rig.open(session_id="")
    await app.task_ended("bg_0001")
    await app.complete()
    assert rig.last.history().count("<exit_code>4</exit_code>") == 1


@pytest.mark.parametrize("summary", [says("Summary."), refusal(400, "no")], ids=["summary", "outline"])
async def test_a_compaction_that_comes_between_neither_loses_nor_repeats_it(rig, summary):
    app = await with_task(rig, "printf '&%.0s' $(seq 500)")
    await finish(rig, app)
    rig.server.summaries.append(summary)
    rig.script(refusal(400, "prompt is too long"))
    await app.complete()
    assert rig.last.history().count(TAG) == 1 and rig.last.history().count("&amp;") >= 500


async def test_live_tasks_are_restated_by_a_compaction_and_outlive_a_cancel(rig):
    app = await with_task(rig)
    app.session.queue.say("never mind")
    await app.cancel()
    await app.complete("/compact")
    await app.complete()
    assert "bg_0001 is still running" in rig.last.history()


async def test_a_scheduled_prompt_runs_never_piles_up_and_is_kept(rig, monkeypatch):
    monkeypatch.setitem(schedules._SECONDS, "s", 0.002)
    rig.script(says("never ends", fault="stall", fault_after=3))
    app = rig.open()
    schedule = app.session.scheduler.add("1s check the server")
    await eventually(app.streamed)
    due = app.session.scheduler.due[schedule.id]
    await eventually(lambda: app.session.scheduler.due[schedule.id] > due + 0.02)
    assert len(app.of(ev.PromptQueued)) == 1
    monkeypatch.setitem(schedules._SECONDS, "s", 1000)
    app = await rig.resume(app)
    assert [kept.replace(latest="") for kept in app.state.schedules.values()] == [schedule]
    app.session.scheduler.remove(schedule.id)
    assert not (await rig.resume(app)).state.schedules


async def test_a_scheduled_command_has_one_run_on_screen_on_disk_and_for_the_model_also_after_a_resume(rig):
    app = rig.open()
    schedule = app.session.scheduler.add(f"5m !{until_file('go')}").id
    await asyncio.gather(app.session.scheduler.run(schedule), app.session.scheduler.run(schedule))
    app = await rig.resume(app, keep_tasks=True)
    await app.session.scheduler.run(schedule)
    assert len(app.session.tasks.background()) == 1
    await finish(rig, app)
    await app.session.scheduler.run(schedule)
    await app.task_ended("bg_0002")
    await app.complete()
    assert [folder.name for folder in session_dir(app.session.id).iterdir()] == ["bg_0002"]
    assert len(app.session.tasks.background()) == rig.last.history().count(TAG) == 1


@pytest.fixture
def new_york(monkeypatch):
    monkeypatch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("change", ["2026-03-08T07:00Z", "2026-11-01T06:00Z"])
def test_around_a_change_of_the_clocks_the_next_run_is_in_the_future(new_york, change):
    moment = datetime.fromisoformat(change).timestamp()
    for now in range(int(moment) - 7200, int(moment) + 7200, 60):
        assert 0 < schedules.next_run("*/5 * * * *", now) - now <= 300
        assert all(schedules.next_run(when, now) > now for when in ("30 1 * * *", "30 2 * * *", "*/5 1-3 * * *"))
    first = schedules.next_run("30 1 * * *", moment - 7200)
    assert schedules.next_run("30 1 * * *", first) - first >= 23 * 3600


async def test_cron_expressions_and_bad_schedules(rig):
    scheduler = rig.open().session.scheduler
    for line in ("0 9 * * * run the tests", '"0 9 * * *" run the tests'):
        added = scheduler.add(line)
        assert (added.when, added.text) == ("0 9 * * *", "run the tests")
    assert datetime.fromtimestamp(scheduler.due["every_2"]).hour == 9
    for line in ("", "5m", "0s x", "soon x", "99 9 * * * x", "0 0 30 2 * x"):
        with pytest.raises(UserError, match="/every 5m"):
            scheduler.add(line)
