import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.storage.turns import contents, fill, revert, text_of, turn, undo
from tests.support.waiting import eventually
from tui_agent.errors import UserError
from tui_agent.protocol.values import Span
from tui_agent.storage.checkpoints import GitCheckpoints, changes, pruning, snapshots, worktree
from tui_agent.system.paths import project_key, state_dir

SAMPLES = Path(__file__).parents[1] / "samples" / "checkpoints"


@pytest.fixture
def store(project):
    return state_dir() / "checkpoints" / project_key(project)


async def one_turn(project, checkpoints, old="old", new="new"):
    fill(project, {"file": old})
    async with turn(checkpoints) as spans:
        fill(project, {"file": new})
    return spans


def age(store, days):
    """Makes everything stored so far that much older."""
    then = int(time.time() - days * pruning.DAY)
    for ref in list((store / "git/refs/snapshots").iterdir()):
        ref.rename(ref.with_name(f"{then}-{ref.name.partition('-')[2]}"))
    for path in store.rglob("*"):
        os.utime(path, (then, then))


async def test_format_1_opens(project, store):
    shutil.copytree(SAMPLES / "1" / "store", store)
    spans = [Span(*json.loads((SAMPLES / "1" / "span.json").read_text()))]
    checkpoints = GitCheckpoints(project)
    assert "ignored files (build)" in (await checkpoints.plan(spans)).left_out
    assert await undo(checkpoints, spans) == []
    found = contents(project)
    assert found["src/lib/run.sh"] == (0o100750, b"echo old\r\n")
    assert found["src/lib"][0] == 0o40700
    assert found["latest"][1] == "src/lib/run.sh"


async def test_a_newer_format_is_refused_untouched(project, store):
    fill(store, {"version": "2\n"})
    before = contents(store)
    for operation in GitCheckpoints(project).snapshot, GitCheckpoints(project).prune:
        with pytest.raises(UserError, match="newer format 2"):
            await operation()
    assert contents(store) == before


async def test_without_git_the_user_is_told(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project))
    with pytest.raises(UserError, match="Install git"):
        await GitCheckpoints(project).snapshot()


async def test_a_state_folder_that_cannot_be_made_is_named(project, home, monkeypatch):
    fill(home, {"in-the-way": "a file"})
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "in-the-way"))
    with pytest.raises(UserError, match="in-the-way"):
        await GitCheckpoints(project).snapshot()


async def test_sessions_share_a_new_store(project):
    fill(project, {f"file{number}": str(number) for number in range(150)})
    assert len(set(await asyncio.gather(*(GitCheckpoints(project).snapshot() for _ in range(4))))) == 1


async def test_the_next_session_reads_only_what_changed(project, monkeypatch):
    fill(project, {f"file{number}": str(number) for number in range(150)})
    written = time.time()
    await eventually(lambda: time.time() > written + 0.05, "the files' times to settle")
    await GitCheckpoints(project).snapshot()
    fill(project, {"file7": "changed"})
    read = []
    monkeypatch.setattr(snapshots, "read_content", lambda path, kind: read.append(path) or b"changed")
    await GitCheckpoints(project).snapshot()
    assert f"{project}/file7" in read and len(read) < 150


async def test_a_deleted_store_or_a_damaged_cache_only_costs_time(project, store):
    checkpoints = GitCheckpoints(project)
    await one_turn(project, checkpoints)
    shutil.rmtree(store)
    spans = await one_turn(project, checkpoints)
    fill(store, {"cache.json": '["half'})
    assert await GitCheckpoints(project).snapshot() == spans[0].after
    await undo(checkpoints, spans)
    assert (project / "file").read_text() == "old"


DIES_IN_MID_SNAPSHOT = """
import asyncio, os, pathlib
from tui_agent.storage.checkpoints import GitCheckpoints, snapshots
read = snapshots.read_content
snapshots.read_content = lambda path, kind: os.kill(os.getpid(), 9) if path.endswith("last") else read(path, kind)
asyncio.run(GitCheckpoints(pathlib.Path.cwd()).snapshot())
"""


async def test_a_kill_in_mid_snapshot_leaves_nothing_in_the_way(project, store):
    fill(project, {"big": os.urandom(300_000), "last": ""})
    assert subprocess.run([sys.executable, "-c", DIES_IN_MID_SNAPSHOT], cwd=project).returncode == -9
    fill(store, {"git/index.lock": "", "git/packed-refs.lock": "", "git/refs/snapshots/1-dead.lock": ""})
    checkpoints = GitCheckpoints(project)
    spans = await one_turn(project, checkpoints)
    await checkpoints.prune()
    await undo(checkpoints, spans)
    assert (project / "file").read_text() == "old"


async def test_cancelling_kills_a_git_that_hangs(project, tmp_path, monkeypatch):
    pid = tmp_path / "pid"
    fill(tmp_path, {"bin/git": f"#!/bin/sh\necho $$ > {pid}\nexec sleep 100\n"})
    (tmp_path / "bin/git").chmod(0o755)
    checkpoints = GitCheckpoints(project)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
        task = asyncio.ensure_future(checkpoints.snapshot())
        await eventually(lambda: pid.exists() and pid.read_text())
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert not psutil.pid_exists(int(pid.read_text()))
    assert await checkpoints.snapshot()


async def test_a_revert_that_has_begun_finishes_and_hands_back_its_redo(project, monkeypatch):
    checkpoints = GitCheckpoints(project)
    plan = await checkpoints.plan(await one_turn(project, checkpoints))
    loop, put, results = asyncio.get_running_loop(), worktree.write, []

    async def cancel():
        task.cancel()

    def cancel_then_put(*arguments, **options):
        asyncio.run_coroutine_threadsafe(cancel(), loop).result()
        return put(*arguments, **options)

    async def revert_and_go_on():
        results.append(await revert(checkpoints, plan, overwrite=False))
        await asyncio.Event().wait()

    monkeypatch.setattr(worktree, "write", cancel_then_put)
    task = asyncio.ensure_future(revert_and_go_on())
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (project / "file").read_text() == "old" and results[0][1] == []


async def test_a_long_diff_is_cut(project, monkeypatch):
    monkeypatch.setattr(changes, "MAX_DIFF_BYTES", 1000)
    checkpoints = GitCheckpoints(project)
    diff = (await checkpoints.plan(await one_turn(project, checkpoints, new="line\n" * 100_000))).diff
    assert len(diff) < 1100 and "The diff is cut" in diff


@pytest.mark.parametrize("keep_one", [True, False])
async def test_old_checkpoints_are_pruned(project, store, keep_one):
    fill(project, {f"packed/{number}": str(number) for number in range(150)})
    checkpoints = GitCheckpoints(project)
    old = await one_turn(project, checkpoints)
    age(store, 31)
    recent = await one_turn(project, checkpoints, "recent", "newest") if keep_one else []
    await checkpoints.prune()
    with pytest.raises(UserError, match="pruned"):
        await checkpoints.plan(old)
    await undo(checkpoints, recent)
    assert (project / "file").read_text() == ("recent" if keep_one else "new")
    assert not pruning.is_due(store)


async def test_a_store_over_its_size_loses_its_older_half(project, store, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_STORE_BYTES", 1)
    checkpoints = GitCheckpoints(project)
    old = await one_turn(project, checkpoints)
    age(store, 2)
    recent = await one_turn(project, checkpoints, "recent", "newest")
    await checkpoints.prune()
    assert "+newest" in text_of(await checkpoints.review(recent))
    with pytest.raises(UserError, match="pruned"):
        await checkpoints.review(old)


@pytest.mark.parametrize(("days", "kept"), [(29, True), (31, False)])
async def test_the_store_of_an_abandoned_project_goes(project, store, tmp_path, days, kept):
    await one_turn(project, GitCheckpoints(project))
    age(store, days)
    await GitCheckpoints(tmp_path).prune()
    assert store.exists() == kept


async def test_an_id_that_is_no_snapshot_is_refused(project):
    with pytest.raises(UserError, match="pruned or deleted"):
        await GitCheckpoints(project).review([Span("--output=x", "HEAD")])
