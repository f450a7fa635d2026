"""A resume never widens a session."""

from pathlib import Path

import pytest

from tests.engine.test_undo_whose import runs
from tests.storage.turns import fill
from tests.support.model import Model, call
from tests.support.sessions import does
from tui_agent.errors import UserError
from tui_agent.settings.values import Flags
from tui_agent.system.paths import config_dir


async def test_deny_rules_last_until_they_are_reset(rig, project):
    fill(project, {"private": "words"})
    await (app := rig.open(Flags(disallowed_tools=("read_file(private)",)))).complete()
    reset = Flags(reset_rules=True)
    for flags, outcome in [(None, "denied"), (None, "denied"), (reset, "ok"), (None, "ok")]:
        rig.script(does(call("read_file", path="private")))
        await (app := await rig.resume(app, flags)).complete()
        assert app.outcomes() == [outcome]


async def test_the_sandbox_lasts_until_it_is_turned_off(rig, home):
    await (app := rig.open(Flags(sandbox=True))).complete()
    for no_sandbox in (False, True):
        rig.script(runs(f"touch {home}/outside"))
        app = await rig.resume(app, Flags(permission_mode="bypassPermissions", no_sandbox=no_sandbox))
        await app.complete()
        assert (home / "outside").exists() == no_sandbox


async def test_plan_mode_lasts(rig):
    await (app := rig.open(Flags(permission_mode="plan"))).complete()
    assert (await rig.resume(app)).state.mode == "plan"


async def test_a_session_stays_with_its_server_unless_another_is_named(rig, tmp_path, monkeypatch):
    fill(config_dir(), {".env": f"ANTHROPIC_BASE_URL={rig.server.url}\nANTHROPIC_API_KEY=usual\n"})
    for name in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
    with Model() as private:
        fill(tmp_path, {"private.env": f"ANTHROPIC_BASE_URL={private.url}\nANTHROPIC_API_KEY=private-key\n"})
        await (app := rig.open(Flags(env_file=str(tmp_path / "private.env")))).complete()
        for _ in range(2):
            await (app := await rig.resume(app)).complete()
        assert [request.headers["x-api-key"] for request in private.requests] == ["private-key"] * 3
    assert not rig.server.requests and "private-key" not in Path(app.session.dependencies.journal.path).read_text()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.server.url)
    await (await rig.resume(app)).complete()
    assert rig.last.headers["x-api-key"] == "usual"


async def test_a_session_whose_key_is_gone_does_not_go_elsewhere(rig, tmp_path, monkeypatch):
    await (app := rig.open()).complete()
    app.session.emit(app.state.limits.replace(endpoint="https://private.invalid"))
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    with pytest.raises(UserError, match=r"talks to https://private\.invalid, and no key"):
        await rig.resume(app)
