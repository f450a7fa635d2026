import asyncio
import json
import shutil

import pytest

from tests.support.waiting import eventually
from tests.tasks import harness
from tests.tasks.harness import FOREVER, GATE, ended
from tui_agent.cli.tasks import main
from tui_agent.errors import UserError
from tui_agent.tasks.records import session_dir
from tui_agent.tasks.shell import Launch

registries = pytest.fixture(harness.registries)


@pytest.fixture
def tasks(capsys, monkeypatch, project):
    monkeypatch.chdir(project)

    def run(*argv):
        assert main(list(argv)) == 0
        return capsys.readouterr().out

    return run


async def test_list_shows_this_project_and_whatever_runs_elsewhere(registries, tasks, home):
    assert (tasks(), tasks("list", "--json")) == ("No tasks.\n", "[]\n")
    here, elsewhere = registries("here"), registries("elsewhere", home)
    await here.start(Launch("exit 3 # \x1b[2J\n# more"))
    await elsewhere.start(Launch("true"))
    await elsewhere.start(Launch(FOREVER))
    await ended(here)
    await ended(elsewhere)
    listed = [(task["session"], task["id"], task["status"]) for task in json.loads(tasks("list", "--json"))]
    assert listed == [("here", "bg_0001", "failed"), ("elsewhere", "bg_0002", "running")]
    table = tasks("list", "--all").splitlines()
    assert len(table) == 4
    assert "failed (exit code 3)" in table[1]
    assert table[1].endswith("exit 3 # # more")
    assert tasks("stop", "bg_0002") == "elsewhere/bg_0002: stopped\n"
    assert (await ended(elsewhere, "bg_0002")).status == "stopped"
    assert "had already ended" in tasks("stop", "bg_0002")


async def test_an_id_means_the_latest_in_this_project(registries, tasks, home, monkeypatch, tmp_path):
    for session, place in [("older", {}), ("newer", {}), ("foreign", {"folder": home})]:
        registry = registries(session, **place)
        await registry.start(Launch(f"echo {session}"))
        await ended(registry)
    assert tasks("logs", "bg_0001") == "newer\n"
    assert tasks("logs", "older/bg_0001") == tasks("logs", "bg_0001", "--session", "old") == "older\n"
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=r"Several sessions.*foreign/bg_0001"):
        tasks("stop", "bg_0001")


async def test_logs_follow_to_the_end_as_plain_text(registries, project, capsys):
    await registries().start(Launch(rf"printf '\033[1mone\n'; {GATE}; printf '1%%\rtwo'"))
    following = asyncio.ensure_future(asyncio.to_thread(main, ["logs", "-f", "one/bg_0001"]))
    try:
        assert await eventually(lambda: capsys.readouterr().out) == "one\n"
    finally:
        (project / "go").touch()
    assert await following == 0
    assert capsys.readouterr().out == "two"


@pytest.mark.parametrize("argv", [["logs"], ["nope"], ["stop", "bg_0009"], ["logs", "../../x"], ["list", "--x"]])
def test_bad_input_names_the_fix(tasks, argv):
    with pytest.raises(UserError, match="`tui-agent tasks"):
        tasks(*argv)


def test_a_newer_format_is_refused(tasks, capsys):
    folder = shutil.copytree(harness.SAMPLES / "v1", session_dir("one")) / "bg_0001"
    (folder / "task.json").write_text('{"version": 2}')
    with pytest.raises(UserError, match="newer tui-agent"):
        tasks("logs", "bg_0001")
    main(["list", "--all"])
    listing, warning = capsys.readouterr()
    assert "bg_0002" in listing
    assert "newer tui-agent" in warning
