"""Undo, rewind and redo, with real checkpoints."""

import asyncio

import pytest

from tests.support.model import call
from tests.support.sessions import BYPASS, does, says, until_file
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.errors import UserError


def files(rig):
    return {path.name: path.read_text().strip() for path in rig.project.iterdir()}


async def two_turns(rig):
    rig.script(does(call("write_file", path="a", content="one")), says("Wrote."))
    rig.script(does(call("bash", command="echo two > a; echo new > b")), says("Ran."))
    app = rig.open(BYPASS)
    await app.complete("first")
    await app.complete("second")
    return app


async def rewind(app, place, conversation=True):
    undo = app.session.undo
    turn = undo.turns()[place].id
    return await undo.rewind(turn, await undo.plan(turn), conversation, overwrite=False)


async def test_undo_and_redo_each_survive_a_resume(rig):
    app = await rig.resume(await two_turns(rig))
    await rewind(app, -1)
    assert files(rig) == {"a": "one"} and app.of(ev.DraftRestored) == [ev.DraftRestored("second")]
    app = await rig.resume(app)
    assert [turn.text for turn in app.session.undo.turns()] == ["first"]
    await app.session.undo.redo(await app.session.undo.plan_redo(), overwrite=False)
    assert files(rig) == {"a": "two", "b": "new"}
    app = await rig.resume(app)
    await rewind(app, 0)
    await app.complete("afresh")
    assert files(rig) == {} and len(rig.last.body["messages"]) == 1 and rig.last.blocks()[-1]["text"] == "afresh"


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12")
async def test_on_an_eager_loop_undo_takes_back_one_turn(rig):
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    app = await two_turns(rig)
    assert [type(event) for event in app.of(ev.TurnStarted | ev.UserMessage)] == [ev.TurnStarted, ev.UserMessage] * 2
    await rewind(app, -1)
    assert files(rig) == {"a": "one"}


async def test_files_alone_spare_the_users_work_and_the_model_is_told(rig):
    app = await two_turns(rig)
    await app.session.checkpointer.settle()
    (rig.project / "b").write_text("mine")
    assert await rewind(app, -1, conversation=False) == ["b"]
    await app.complete()
    assert files(rig) == {"a": "one", "b": "mine"}
    assert "Ran." in rig.last.history() and "undid the file changes" in rig.last.history()


async def test_the_conversation_alone_leaves_earlier_checkpoints_as_they_were(rig):
    app = await two_turns(rig)
    undo = app.session.undo
    first, second = undo.turns()
    await undo.rewind(second.id, None, conversation=True, overwrite=False)
    assert files(rig) == {"a": "two", "b": "new"}
    assert [change.path for change in (await undo.plan(first.id)).files] == ["a"]


async def test_what_the_user_does_in_a_turn_is_not_undone_with_it(rig):
    rig.script(does(call("write_file", path="a", content="one"), call("ask_user", question="Ready?")))
    rig.script(does(call("bash", command=f"touch b; {until_file('a2')}")))
    app = rig.open(BYPASS)
    app.session.queue.say("go")
    await app.card()
    await app.session.checkpointer.settle()
    (rig.project / "edited").touch()
    await app.answer("once", "yes")
    await eventually((rig.project / "b").exists)
    app.session.queue.submit("!touch typed", "shell")
    (rig.project / "a2").touch()
    await app.ended()
    await rewind(app, 0)
    assert {"edited", "typed"} <= set(files(rig)) and "a" not in files(rig)


async def test_no_turn_starts_while_files_are_restored_and_none_is_restored_in_a_turn(rig):
    app = await two_turns(rig)
    undoing = asyncio.ensure_future(rewind(app, -1))
    while not app.session.undo.reverting:
        await asyncio.sleep(0)
    app.session.queue.say("meanwhile")
    await undoing
    with pytest.raises(UserError, match="A turn is running"):
        await app.session.undo.rewind("any", None, True, False)
    await app.ended()
    assert "second" not in rig.last.history() and rig.last.blocks()[-1]["text"] == "meanwhile"
