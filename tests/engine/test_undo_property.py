"""Random edits, commands, git moves and user saves; then undo, redo and kills. Every byte must be where it belongs."""

import asyncio
import os
import random
import sys

import pytest

from tests.engine.test_undo_whose import GIT, redo, runs, sh, then_the_user, undo
from tests.storage.turns import fill
from tests.support.launching import environment
from tests.support.model import call
from tests.support.sessions import BYPASS, does, says
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

NAMES = ["a", "b", "src/c", "src/deep/d", "conf.local", "data/e.local", "f g"]
KILLED = """
import asyncio, itertools, os, sys
from pathlib import Path
from tui_agent.bootstrap import Bootstrap, Flags, RunOptions
from tui_agent.storage.checkpoints import reverting, worktree

async def main(way, fatal):
    count = itertools.count()
    def dying(real):
        return lambda *args, **kwargs: os.kill(os.getpid(), 9) if next(count) == int(fatal) else real(*args, **kwargs)
    worktree.write, worktree.remove = dying(worktree.write), dying(worktree.remove)
    reverting.restore = dying(reverting.restore)
    session = Bootstrap(Path.cwd(), Flags(), RunOptions()).open("")
    session.open()
    undo = session.undo
    if way == "redo":
        await undo.redo(await undo.plan_redo(), False)
    else:
        await undo.rewind(turn := undo.turns()[-1].id, await undo.plan(turn), True, False)
    os.kill(os.getpid(), 9)

asyncio.run(main(*sys.argv[1:]))
"""


def files(project):
    found = (path for path in project.rglob("*") if path.is_file() and ".git" not in path.relative_to(project).parts)
    return {str(path.relative_to(project)): path.read_text() for path in found}


def plan_turn(chance, project):
    """Replies for a turn, and the files as an undo of it should leave them."""
    now = files(project)
    undone, replies = dict(now), []
    (*agents, users), fresh = chance.sample(NAMES, 5), lambda: f"{chance.random()}\n"
    if chance.random() < 0.4:  # a commit stays, and so does what it holds
        name = "committed"
        undone[name] = now[name] = fresh()
        replies.append(runs(f"echo {now[name].strip()} > {name}; git add {name}; {GIT} commit -qm more {name}"))
    for name in chance.choices(agents, k=chance.randint(1, 5)):
        way = chance.choice(("tool", "command", "remove"))
        if way == "tool":
            reading = [call("read_file", path=name)] * (name in now)
            replies.append(does(*reading, call("write_file", path=name, content=now.setdefault(name, "") + fresh())))
            now[name] = replies[-1].blocks[-1]["input"]["content"]
        elif way == "command":
            now[name] = fresh()
            replies.append(runs(f"mkdir -p ./{os.path.dirname(name)}; echo {now[name].strip()} > '{name}'"))
        else:
            now.pop(name, None)
            replies.append(runs(f"rm -f '{name}'"))
    replies.append(says("Done."))
    if chance.random() < 0.7:
        saved, place = {users: fresh()}, chance.randrange(len(replies))
        replies[place] = then_the_user(lambda: fill(project, saved), replies[place])
        now, undone = now | saved, undone | saved
    return replies, now, undone


async def go(way, chance, rig, app):
    if chance.random() < 0.7:
        await {"undo": undo, "redo": redo}[way](app)
        return app
    await app.session.close()
    arguments, env = ("-c", KILLED, way, str(chance.randrange(4))), environment(rig.server.url)
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, cwd=rig.project, env=env)
    assert await process.wait() == -9
    app = rig.open(BYPASS, app.session.id)
    await eventually(lambda: not app.session.undo.reverting)
    return app


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", 6))))
async def test_every_byte_is_where_it_belongs(rig, project, seed):
    chance = random.Random(seed)
    fill(project, {".gitignore": "*.local\n", **dict.fromkeys(chance.sample(NAMES, 4), "start\n")})
    sh(project, f"git init -q && git add . && {GIT} commit -qm first")
    app = rig.open(BYPASS)
    for _ in range(3):
        replies, done, undone = plan_turn(chance, project)
        rig.script(*replies)
        await app.complete()
        assert files(project) == done
        app = await go("undo", chance, rig, app)
        assert files(project) == undone and "committed" not in sh(project, "git status --porcelain")
        if chance.random() < 0.6:
            app = await go("redo", chance, rig, app)
            assert files(project) == done
