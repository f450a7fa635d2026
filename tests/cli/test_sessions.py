"""`tui-agent sessions`."""

import io
import json
import os
from pathlib import Path

import pytest

from tests.frontends.command_line import BYPASS
from tests.support.model import call
from tests.support.sessions import does, says
from tui_agent.storage import input_history, journal
from tui_agent.storage.checkpoints.store import Store
from tui_agent.system.paths import project_key, state_dir
from tui_agent.tasks.records import session_dir


def saved(cli, prompt, *flags, replies=()):
    return cli("-p", prompt, "--output-format", "json", *flags, replies=replies).result["session_id"]


def listed(cli, *flags):
    return json.loads(cli("sessions", "--json", *flags).out)


def test_listing(cli, project, tmp_path, monkeypatch):
    assert (listed(cli), "No sessions" in cli("sessions").out) == ([], True)
    here = saved(cli, "Mend \x1b[2Jthe\nbuild")
    monkeypatch.chdir(tmp_path)
    elsewhere = saved(cli, "Other work")
    monkeypatch.chdir(project)

    assert [(row["id"], row["project"], row["title"]) for row in listed(cli)] == [
        (here, str(project), "Mend the build")
    ]
    assert [row["id"] for row in listed(cli, "--all")] == [elsewhere, here]
    _, row = cli("sessions").out.splitlines()
    assert (row[:36], row[-14:]) == (here, "Mend the build")
    assert str(project) in cli("sessions", "list", "--all").out


def test_a_narrow_locale_loses_characters_but_does_not_fail(cli, monkeypatch):
    saved(cli, "Greet 世界")
    monkeypatch.setattr("sys.stdout", narrow := io.TextIOWrapper(io.BytesIO(), "latin-1"))
    assert cli("sessions").status == 0
    assert b"Greet ??" in narrow.buffer.getvalue()


def test_export(cli):
    session = saved(cli, "Greet 世界", replies=[does(call("bash", command="echo hi")), says("Greeted.")])
    ran = cli("sessions", "export", session[:8])
    assert ran.out.startswith(f"# Session {session}\n")
    assert all(part in ran.out for part in ("Greet 世界", "echo hi", "Greeted."))


def test_deleting_takes_the_logs_too_but_waits_for_running_tasks(cli):
    start = call("bash", command="sleep 60", run_in_background=True)
    kept, doomed = saved(cli, "Keep"), saved(cli, "Serve", *BYPASS, "--keep-tasks", replies=[does(start)])
    refused = cli("sessions", "delete", doomed)
    cli("tasks", "stop", "bg_0001")
    assert (refused.status, "tasks stop" in refused.err, len(listed(cli))) == (2, True, 2)
    assert cli("sessions", "rm", doomed, doomed[:8]).out == f"Deleted {doomed}\n"
    assert [row["id"] for row in listed(cli)] == [kept]
    assert not session_dir(doomed).exists()


def test_a_deletion_that_a_busy_checkpoint_store_refuses_removes_nothing(cli, project):
    session = saved(cli, "Build it", *BYPASS, replies=[does(call("bash", command="touch built")), says("Built.")])
    input_history.remember(project, "Build it")
    with Store(state_dir() / "checkpoints" / project_key(project)).locked():
        assert cli("sessions", "delete", session).status == 2
    assert input_history.load(project) == ["Build it"]
    assert cli("sessions", "delete", session).status == 0
    assert input_history.load(project) == []


@pytest.mark.parametrize("wrong", ["", "no-such", "../x"])
def test_one_wrong_id_deletes_nothing(cli, wrong):
    session = saved(cli, "Keep")
    assert (cli("sessions", "rm", session, wrong).status, len(listed(cli))) == (2, 1)


def test_an_open_session_and_a_newer_one_are_left_alone(cli):
    session = saved(cli, "Keep")
    path = Path(listed(cli)[0]["path"])
    writer = journal.lock(path)
    assert "open in another" in cli("sessions", "rm", session).err
    os.close(writer)
    path.write_text('{"type":"session","version":99}\n')
    assert "newer" in cli("sessions", "rm", session).err
    assert path.exists()
