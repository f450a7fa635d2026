"""Finding and describing saved sessions."""

import os
from pathlib import Path

import pytest

from tests.support.model import call
from tests.support.sessions import does, rig, says  # noqa: F401
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.protocol.values import Answer
from tui_agent.storage import sessions, summaries

# ruff: noqa: F811


async def saved(rig, prompt, changed):
    app = rig.open()
    await app.complete(prompt)
    await app.session.close()
    os.utime(path := Path(app.session.dependencies.journal.path), (changed, changed))
    return path


async def test_they_are_listed_latest_first_found_and_deleted(rig):
    rig.script(says("The \x1b[31manswer"))
    old, new = await saved(rig, "old\nquestion", 1000), await saved(rig, "new", 2000)
    assert sessions.journals(rig.project) == [new, old]
    assert (sessions.find(rig.project, ""), sessions.find(rig.project, old.stem[:13])) == (new, old)
    described = summaries.describe(old)
    assert (described.title, described.preview) == ("old question", "> old\nquestion\n\nThe answer")
    with pytest.raises(UserError, match=f"belongs to {rig.project}"):
        sessions.find(rig.project.parent, old.stem)
    sessions.delete(old)
    with pytest.raises(UserError, match="There is no session"):
        sessions.find(rig.project, old.stem)


async def test_a_session_in_which_nothing_was_said_is_not_saved(rig):
    app = rig.open()
    app.session.emit(ev.SettingsChanged(mode="plan"))
    await app.session.close()
    with pytest.raises(UserError, match="no session to continue"):
        rig.open(session_id="")


async def test_a_damaged_record_hides_nothing_else(rig):
    path = await saved(rig, "kept", 1000)
    with path.open("a") as file:
        file.write('{"type":"assistant","message":{}}\n')
    assert summaries.describe(path).id == path.stem
    assert summaries.describe(path.with_name("gone.jsonl")).title == "(unreadable)"
    await rig.open(session_id="").complete()
    assert rig.last.blocks()[0]["text"] == "kept"


async def test_a_summary_follows_undo_and_holds_answers(rig):
    rig.script(does(call("ask_user", question="Which database?")), says("KEPT"), says("REWOUND"))
    app = rig.open()
    app.session.queue.say("first")
    app.session.approvals.answer(Answer((await eventually(lambda: app.session.approvals.card)).id, "once", "Postgres"))
    await app.session.idle()
    await app.complete()
    await app.session.undo.rewind(app.state.conversation.turns[-1].id, None, True, False)
    summary = summaries.describe(sessions.journals(rig.project)[0], searchable=True)
    assert summary.preview.endswith("KEPT") and "rewound" not in summary.said
    assert "which database?" in summary.said and "postgres" in summary.said
