"""What the model is told of its run, its tools and its tasks."""

import json
import subprocess

import pytest

from tests.support.model import call, text, thinking
from tests.support.sessions import BYPASS, does, says, until_file
from tui_agent.engine import events as ev
from tui_agent.settings.values import Flags


def git(project, *arguments):
    subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments], cwd=project, check=True)


def system(rig):
    return rig.last.body["system"][0]["text"]


def tools(rig):
    return [tool["name"] for tool in rig.last.body["tools"]]


@pytest.fixture
def repository(project):
    (project / "src").mkdir()
    (project / "src/app.py").write_text("one\n")
    git(project, "init", "-qb", "trunk")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Begin")
    return project


async def test_the_facts_come_first_and_changes_come_as_notes(rig, repository):
    (repository / "src/app.py").write_text("two\n")
    (repository / ".env").write_text("A=1\n")
    app = rig.open()
    await app.complete()
    first = system(rig)
    told = (
        "Mode: default",
        "A person is there",
        "Sandbox: off",
        "Git branch: trunk",
        "src/",
        "M src/app.py",
        "On PATH",
    )
    assert all(part in first for part in told) and ".env" not in first
    git(repository, "switch", "-qc", "topic")
    app.session.emit(ev.SettingsChanged(mode="acceptEdits"))
    await app.complete("next")
    note, prompt = (block["text"] for block in rig.last.body["messages"][-1]["content"])
    assert "Git branch: topic" in note and "Mode: acceptEdits" in note and "Sandbox" not in note and prompt == "next"
    await app.complete("/compact")
    await (await rig.resume(app)).complete()
    assert system(rig) == first and rig.last.history().count("Git branch: topic") == 1


async def test_a_repositorys_own_programs_do_not_run_for_the_overview(rig, repository):
    git(repository, "config", "filter.x.clean", "touch ran; cat")
    (repository / ".gitattributes").write_text("*.py filter=x\n")
    (repository / "src/app.py").write_text("two\n")
    await rig.open().complete()
    assert "Git branch: trunk" in system(rig) and not (repository / "ran").exists()


async def test_the_first_request_stays_small_in_a_crowded_project(rig, repository):
    for number in range(300):
        (repository / f"a-rather-long-name-{number}.txt").touch()
    await rig.open().complete()
    assert len(json.dumps(rig.last.body)) < 9000 and "more" in system(rig)


async def test_only_tools_that_can_run_are_offered(rig):
    rig.script(does(call("web_fetch", url="http://127.0.0.1:1/")))
    await rig.open(Flags(disallowed_tools=("WebFetch", "bash(git push *)")), attended=False).complete()
    assert "bash" in tools(rig) and not {"ask_user", "web_fetch"} & set(tools(rig))
    assert "Nobody is there" in system(rig) and rig.last.last_result().startswith("Permission denied")


@pytest.mark.parametrize(("model", "kept"), [("claude-sonnet-4-5", False), ("deepseek-reasoner", True)])
async def test_other_tools_on_a_resume_cost_only_thinking_that_is_bound(rig, model, kept):
    rig.script(does(thinking("deep thought"), text("Hello.")))
    app = rig.open(Flags(model=model))
    await app.complete()
    await app.session.close()
    await rig.open(Flags(model=model), app.session.id, attended=False).complete()
    assert "ask_user" not in tools(rig) and ("deep thought" in rig.last.history()) == kept
    assert "Nobody is there" in rig.last.history()


async def test_a_wait_ends_in_time_for_the_warning_of_the_time_budget(rig):
    task = call("bash", command=until_file("never"), run_in_background=True)
    rig.script(does(task), does(call("task_output", task_id="bg_0001", wait=3000)), does(call("glob", pattern="*")))
    app = rig.open(BYPASS, attended=False, time_budget=1000)
    app.session.limits._warning_time -= 750 - 0.5
    await app.complete()
    assert "1000 seconds" in system(rig) and rig.last.history().count("of the time budget are left") == 1


async def test_a_notification_leaves_out_what_the_model_has_read(rig):
    command = f"echo ONE$((1)); {until_file('go')}; echo TWO$((2))"
    rig.script(
        does(call("bash", command=command, run_in_background=True), call("task_output", task_id="bg_0001", until="1")),
        says("Waiting."),
    )
    app = rig.open(BYPASS)
    await app.complete()
    (rig.project / "go").touch()
    await app.task_ended("bg_0001")
    await app.complete()
    assert (rig.last.history().count("ONE1"), rig.last.history().count("TWO2")) == (1, 1)


async def test_a_subagent_hears_of_its_own_tasks_and_hands_over_the_rest(rig):
    quick, slow = (call("bash", command=each, run_in_background=True) for each in ("true", until_file("never")))
    waits = call("task_output", task_id="bg_0001")
    rig.script(does(call("subagent", description="build", prompt="Build.")), does(quick, slow, waits), says("Built."))
    await rig.open(BYPASS).complete()
    *_, subagents, mains = rig.server.requests
    assert "<task_id>bg_0001" in subagents.history() and "<task_id>" not in mains.history()
    assert "bg_0002" in mains.last_result()


async def test_the_status_is_that_of_the_moment_when_the_prompt_is_sent(rig, repository):
    app = rig.open()
    app.session.warm_up()
    app.session.queue.submit("!echo two > src/app.py; git switch -qc topic", "shell")
    await app.ended()
    await app.complete()
    assert "M src/app.py" in system(rig) and "Git branch: topic" in system(rig)
