import pytest

from tests.support.waiting import eventually
from tests.tasks import harness
from tests.tasks.harness import FOREVER, bash, begin, ended
from tui_agent.errors import UserError
from tui_agent.tasks import pruning
from tui_agent.tasks.records import session_dir
from tui_agent.tasks.shell import Launch

registries = pytest.fixture(harness.registries)


async def test_old_logs_go_but_never_those_in_use_and_ids_are_not_reused(registries, monkeypatch):
    registry = registries()
    await bash(registry, "seq 50000")
    await registry.start(Launch(f"echo live; {FOREVER}"))
    await registry.start(Launch("echo old"))
    call, running = begin(registry, f"echo live; {FOREVER}")
    await ended(registry, "bg_0002")
    await eventually(lambda: registry.tail("bg_0001", 9) and registry.tail(call.id, 9))
    pruning.prune()
    assert len(list(session_dir("one").glob("*/output.log"))) == 4
    monkeypatch.setattr(pruning, "KEEP_SECONDS", -1)
    pruning.prune()
    assert [log.read_text() for log in session_dir("one").glob("*/output.log")] == ["live\n"] * 2
    await registry.close(keep=False)
    await running
    assert (await registries().start(Launch("true"))).id == "bg_0003"


async def test_beyond_the_size_limit_the_oldest_go_first(registries, monkeypatch):
    registry = registries()
    for word in ("one", "two", "six"):
        await ended(registry, (await registry.start(Launch(f"echo {word}"))).id)
    monkeypatch.setattr(pruning, "KEEP_BYTES", 8)
    monkeypatch.setattr(pruning, "FRESH_SECONDS", -1)
    pruning.prune()
    assert [registry.read_log(task.id) for task in registry.background()] == ["", "two\n", "six\n"]


async def test_forget_waits_for_running_tasks(registries):
    registry = registries()
    await registry.start(Launch(FOREVER))
    with pytest.raises(UserError, match="tasks stop one/bg_0001"):
        pruning.forget("one")
    await registry.stop("bg_0001")
    pruning.forget("one")
    assert not session_dir("one").exists()


@pytest.mark.parametrize("name", ["", "..", "a/b"])
def test_a_session_id_cannot_name_another_folder(name):
    with pytest.raises(UserError, match="not a session id"):
        session_dir(name)
