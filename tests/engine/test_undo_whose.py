"""Undo takes back all that the agent changed, and nothing else."""

import asyncio
import os
import subprocess
import threading
import time

import pytest

from tests.storage.turns import fill, text_of
from tests.support.model import call
from tests.support.sessions import BYPASS, does, hook, says, until_file
from tests.support.terminal import until
from tests.support.waiting import eventually
from tui_agent.engine import checkpointer
from tui_agent.engine import events as ev
from tui_agent.storage.checkpoints import layout

pytestmark = pytest.mark.slow

GIT = "git -c user.name=t -c user.email=t@example.invalid"


def sh(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def runs(command, **more):
    return does(call("bash", command=command, **more))


def edit(path, old="old", new="new"):
    return does(call("edit_file", path=str(path), old_text=old, new_text=new))


def then_the_user(act, reply):
    """The user acts while the model writes `reply`."""

    def step(_):
        time.sleep(0.03)  # a tick of the files' clock on either side, as no person is quicker
        act()
        time.sleep(0.03)
        return reply

    return step


async def last_plan(app):
    return await app.session.undo.plan(app.session.undo.turns()[-1].id)


async def undo(app, overwrite=False):
    return await app.session.undo.rewind(app.session.undo.turns()[-1].id, await last_plan(app), True, overwrite)


async def redo(app):
    return await app.session.undo.redo(await app.session.undo.plan_redo(), overwrite=False)


async def after(rig, *replies):
    rig.script(*replies)
    await (app := rig.open(BYPASS)).complete()
    await app.session.checkpointer.wait_for_snapshots()  # no person acts sooner
    return app


@pytest.fixture
def repo(project):
    fill(project, {".gitignore": "*.local.py\n*.sqlite3\nbuild/\n", "a": "old\n", "build/tracked": "old\n"})
    sh(project, f"git init -q -b main && git add -f . && {GIT} commit -qm first")
    return project


@pytest.mark.parametrize("name", ["settings.local.py", "big", "~/.vimrc", "node_modules/m/i.js", ".git/description"])
async def test_an_edit_comes_back_wherever_it_was(rig, repo, name):
    path, old = repo / os.path.expanduser(name), "old\n" + "filler\n" * (1_600_000 if name == "big" else 1)
    fill(path.parent, {path.name: old})
    made = does(call("write_file", path=f"{path}.made", content="x"))
    app = await rig.resume(await after(rig, runs("touch first"), edit(path), made))
    assert "+new" in text_of(await app.session.undo.review("turn"))
    assert await undo(app) == []
    assert path.read_text() == old and not os.path.exists(f"{path}.made")
    await redo(app)
    assert path.read_text().startswith("new") and os.path.exists(f"{path}.made")


async def test_commands_are_undone_in_ignored_and_tracked_files_but_not_in_build_output(rig, repo):
    fill(repo, {"db.sqlite3": "old\n", "build/out": "old\n", "build/later": "old\n"})
    app = await after(rig, runs("echo new | tee db.sqlite3 build/tracked build/out; git add -f build/later"))
    await undo(app)
    names = ("db.sqlite3", "build/tracked", "build/later", "build/out")
    assert [(repo / name).read_text() for name in names] == ["old\n", "old\n", "old\n", "new\n"]


async def test_a_change_that_cannot_come_back_is_named(rig, project):
    for name in ("changed", "still"):
        (project / name).touch()
        os.truncate(project / name, layout.MAX_FILE_BYTES + 1)
    app = await after(rig, runs("echo more >> changed"))
    (warning,) = (await last_plan(app)).warnings
    assert "changed." in warning and "still" not in warning
    assert warning in text_of(await app.session.undo.review("turn"))


@pytest.mark.parametrize("pause", [0.001, 1000], ids=["with a checkpoint between", "by times alone"])
async def test_what_the_user_saves_while_the_model_writes_stays(rig, project, monkeypatch, pause):
    monkeypatch.setattr(checkpointer, "_PAUSE", pause)
    fill(project, {"mine": "old", "gone": "old", "both": "old"})
    saves = {"mine": "saved", "fresh/file": "saved", "both": "saved"}
    first, second = runs("rm gone; touch one"), edit("both", "saved", "edited")

    def save():
        if pause < 1:
            until(lambda: any(checkpoint.closes for checkpoint in rig.drivers[0].of(ev.Checkpoint)), "a checkpoint")
        fill(project, saves)

    app = await after(rig, first, then_the_user(save, second), runs("touch two"))
    assert await undo(app) == []
    found = {str(path.relative_to(project)): path.read_text() for path in project.rglob("*") if path.is_file()}
    assert found == {**saves, "gone": "old"}


async def test_a_save_in_a_long_pause_survives_a_command_that_changes_it(rig, project):
    go_on = threading.Event()
    rig.script(runs("touch one"), lambda _: go_on.wait(30) and runs("echo agent >> both"))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: any(checkpoint.closes for checkpoint in app.of(ev.Checkpoint)), "a checkpoint")
    fill(project, {"both": "saved\n"})
    go_on.set()
    await app.ended()
    await undo(app)
    assert (project / "both").read_text() == "saved\n"


@pytest.mark.parametrize("overwrite", [False, True])
async def test_what_changed_while_only_a_task_ran_is_in_doubt(rig, project, tmp_path, overwrite):
    task = runs(f"{until_file(tmp_path / 'go')}; sleep 0.03; touch by_task", run_in_background=True)
    app = await after(rig, runs("touch sure"), task)
    (tmp_path / "go").touch()
    await app.task_ended("bg_0001")
    await asyncio.sleep(0.03)  # a tick of the files' clock
    (project / "mine").touch()
    assert [(file.path, file.changed_since) for file in (await last_plan(app)).files] == [
        ("by_task", True),
        ("sure", False),
    ]
    await undo(app, overwrite)
    assert sorted(os.listdir(project)) == ["by_task", "mine"][overwrite:]


async def test_an_ignored_file_that_is_held_open_is_in_doubt(rig, repo):
    with (repo / "db.sqlite3").open("w"), (repo / "a").open():
        app = await after(rig, runs("echo new | tee a db.sqlite3"))
        assert await undo(app) == ["db.sqlite3"]
    assert [(repo / name).read_text() for name in ("a", "db.sqlite3")] == ["old\n", "new\n"]


async def test_the_file_that_a_task_is_writing_during_a_command_is_in_doubt(rig, project, tmp_path):
    loop = f"exec >results; {until_file(tmp_path / 'go')}; echo measured; {until_file(tmp_path / 'never')}"
    app = await after(rig, runs(loop, run_in_background=True))
    await eventually((project / "results").exists)
    rig.script(runs(f"echo own > read; touch {tmp_path / 'go'} own; until [ -s results ]; do sleep 0.01; done"))
    (project / "read").touch()
    with (project / "read").open():
        await app.turn("and now this")
    assert await undo(app) == ["results"]
    assert {path.name: path.read_text() for path in project.iterdir()} == {"results": "measured\n", "read": ""}


async def test_the_users_command_beside_the_agents_is_spared(rig, project, tmp_path):
    rig.script(runs(until_file(tmp_path / "go")))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await eventually(lambda: app.of(ev.ToolStarted))
    app.session.queue.submit("!touch mine", "shell")
    await eventually(app.outcomes)
    (tmp_path / "go").touch()
    await app.ended()
    assert await undo(app) == ["mine"]


async def test_what_a_stop_hook_changes_is_the_agents(rig, project):
    rig.configure(hook("Stop", "touch formatted"))
    await undo(await after(rig, says("Done.")))
    assert not os.listdir(project)


@pytest.mark.parametrize("move", ["git merge -q --ff-only other", "git switch -q other"])
async def test_after_a_pull_or_a_switch_the_files_agree_with_git(rig, repo, move):
    theirs = f"mkdir new; echo theirs | tee a new/file; git add .; {GIT} commit -qm theirs"
    sh(repo, f"git switch -qc other; {theirs}; git switch -q main")
    app = await after(rig, runs(f"{move}; echo agent | tee -a a loose"))
    (warning,) = (await last_plan(app)).warnings
    assert "HEAD moved from main" in warning and "new/file" in warning
    assert await undo(app) == []
    assert sh(repo, "git status --porcelain") == "" and (repo / "a").read_text() == "theirs\n"


async def test_a_commit_stays(rig, repo):
    app = await after(rig, edit("a"), runs(f"{GIT} commit -qam agent"))
    await undo(app)
    assert sh(repo, "git status --porcelain") == ""


async def test_uncommitted_work_that_a_reset_lost_can_come_back(rig, repo):
    sh(repo, f"echo second > a; {GIT} commit -qam second; echo mine > a")
    await undo(await after(rig, runs("git reset -q --hard HEAD~")), overwrite=True)
    assert (repo / "a").read_text() == "mine\n"


async def test_hard_links_stay_joined_and_a_new_one_is_not_written_through(rig, project, tmp_path):
    fill(project, {"a": "old", "replaced": "old"})
    fill(tmp_path, {"cache": "cached"})
    os.link(project / "a", project / "twin")
    assert await undo(await after(rig, edit("a"), runs(f"ln -f {tmp_path}/cache replaced"))) == []
    assert (project / "a").samefile(project / "twin") and (project / "twin").read_text() == "old"
    assert [path.read_text() for path in (project / "replaced", tmp_path / "cache")] == ["old", "cached"]


async def test_a_diff_leaves_out_what_the_user_has_removed(rig):
    app = await after(rig, runs("echo 1 | tee kept removed"))
    app.session.queue.submit("!rm removed", "shell")
    await app.ended()
    diff = text_of(await app.session.undo.review("session"))
    assert "kept" in diff and "removed" not in diff


async def test_redo_reaches_the_state_before_an_undo_after_later_turns_and_those_too(rig, project):
    app = await after(rig, runs("echo first | tee a only_first"))
    await undo(app)
    rig.script(runs("echo second | tee a only_second"))
    await app.complete("another way")
    for word, prompt in [("first", "go"), ("second", "another way")] * 2:
        app = await rig.resume(app)
        assert await redo(app) == []
        assert {path.name: path.read_text() for path in project.iterdir()} == dict.fromkeys(
            ("a", f"only_{word}"), f"{word}\n"
        )
        assert [turn.text for turn in app.session.undo.turns()] == [prompt]


def status(repo):
    return sh(repo, "git status --porcelain")


async def test_what_the_agent_staged_is_unstaged_and_what_you_staged_is_not(rig, repo):
    sh(repo, "echo yours > yours; git add yours")
    app = await after(rig, runs("git mv a b; echo z > staged; git add staged; echo more >> yours"))
    assert await undo(app) == [] and status(repo) == "A  yours\n"
    await redo(app)
    assert sh(repo, "git show :yours") == "yours\n"


async def test_a_project_below_the_top_of_its_repository_is_unstaged_too(rig, project):
    sh(project.parent, f"git init -q && echo old > {project}/a && git add {project} && {GIT} commit -qm first")
    await undo(await after(rig, runs("git mv a b")))
    assert sh(project, "git status --porcelain .; git ls-files") == "a\n"


async def test_the_files_of_a_merge_that_is_under_way_stay(rig, repo):
    sh(repo, f"git switch -qc other; echo theirs | tee a colleague; git add .; {GIT} commit -qm theirs")
    sh(repo, f"git switch -q main; echo mine > a; {GIT} commit -qam mine")
    app = await after(rig, runs(f"touch note; {GIT} merge other"))
    assert "git merge --abort" in (await last_plan(app)).warnings[0]
    await undo(app)
    assert status(repo) == "UU a\nA  colleague\n"


async def test_the_way_back_from_a_commit_loses_none_of_your_work(rig, repo):
    fill(repo, {"notes": "yours\n"})
    app = await after(rig, edit("a"), runs(f"git add -A; {GIT} commit -qm agent"))
    sh(repo, (await last_plan(app)).warnings[0].split("`")[1])
    assert (await last_plan(app)).warnings == ()
    assert await undo(app) == [] and status(repo) == "?? notes\n"


@pytest.mark.parametrize(
    "since", [f"{GIT} commit -q --allow-empty -m yours", "git update-ref refs/remotes/o/main HEAD"]
)
async def test_no_reset_is_offered_past_your_commit_or_a_push(rig, repo, since):
    app = await after(rig, edit("a"), runs(f"{GIT} commit -qam agent"))
    sh(repo, since)
    (warning,) = (await last_plan(app)).warnings
    assert "HEAD moved" in warning and "reset" not in warning


async def test_a_file_that_was_moved_in_is_spared_and_a_renamed_one_goes_back(rig, repo, tmp_path):
    fill(tmp_path, {"data": "the only copy\n"})
    sh(repo, f"touch -t 202001010000 a {tmp_path}/data")
    assert await undo(await after(rig, runs(f"mv {tmp_path}/data .; mv a b"))) == ["data"]
    assert status(repo) == "?? data\n"


async def test_deleted_dependencies_are_named(rig, repo):
    fill(repo, {"node_modules/m.js": "x"})
    app = await after(rig, runs("rm -r node_modules; mkdir __pycache__"))
    assert (await last_plan(app)).warnings[0].endswith("cannot be restored: node_modules.")


async def test_each_redo_brings_the_files_of_its_own_branch(rig, repo):
    app = await after(rig, runs("echo 1 | tee one a"))
    rig.script(runs("echo 2 | tee two a"))
    await app.complete()
    await undo(app)
    await undo(app)
    rig.script(runs("echo 3 | tee three a"))
    await app.complete()
    for last, names in [("1", {"one"}), ("2", {"one", "two"}), ("3", {"three"}), ("2", {"one", "two"})]:
        assert await redo(app) == [] and (repo / "a").read_text() == f"{last}\n"
        assert set(os.listdir(repo)) & {"one", "two", "three"} == names


async def test_what_the_model_has_seen_goes_back_with_the_conversation(rig, repo):
    app = await after(rig, does(call("read_file", path="a")), edit("a"))
    await undo(app)
    rig.script(does(call("write_file", path="a", content="blind")), edit("a", new="again"))
    await app.complete()
    assert (repo / "a").read_text() == "again\n"


@pytest.mark.parametrize(("start", "prompt"), [("", "go"), ("sub", "go"), ("", "!touch sub/theirs")])
async def test_another_sessions_work_beside_a_command_is_spared(rig, project, tmp_path, start, prompt):
    sh(project, "git init -q; mkdir sub")
    rig.script(runs(f"{until_file(tmp_path / 'go')}; touch own"), runs(f"touch {project}/sub/theirs"), says("Done."))
    first = rig.open(BYPASS)
    first.session.queue.say("go")
    await eventually(lambda: first.of(ev.ToolStarted))
    rig.project = project / start
    if prompt == "go":
        await rig.open(BYPASS).complete()
    else:
        rig.server.script.clear()
        (second := rig.open(BYPASS)).session.queue.submit(prompt, "shell")
        await second.ended()
    await asyncio.sleep(0.03)  # a tick of the files' clock
    (tmp_path / "go").touch()
    await first.ended()
    await first.session.checkpointer.wait_for_snapshots()
    stats = await first.session.undo.stats(first.session.undo.turns()[-1].id)
    assert [(each.path, each.certain) for each in stats] == [("own", True), ("sub/theirs", False)]
    assert await undo(first) == ["sub/theirs"]
    assert (project / "sub/theirs").exists() and not (project / "own").exists()


async def test_a_users_command_before_any_checkpoint_is_known_to_other_sessions(rig, project, tmp_path):
    (other := rig.open(BYPASS)).session.queue.submit(f"!{until_file(tmp_path / 'go')}; touch mine", "shell")
    await eventually(lambda: other.of(ev.ToolStarted))
    assert await undo(await after(rig, runs(f"touch {tmp_path}/go; {until_file(project / 'mine')}"))) == ["mine"]
