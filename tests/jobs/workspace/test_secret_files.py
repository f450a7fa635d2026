"""What a remote receives of a project that holds credentials, or once did."""

import asyncio
import subprocess
import sys

import pytest

from tests.jobs.repositories import commit, git, write
from tui_agent.jobs.workspace.secret_files import SecretFiles
from tui_agent.jobs.workspace.snapshot import take_snapshot, write_pack
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Flags

SECRET = "dummy9f8e7d6c5b4a39281706"
CLEAN_NPMRC = "//registry.example/:_authToken=${NPM_TOKEN}\n"


@pytest.fixture
def send(project, tmp_path):
    """Packs the project and unpacks it as a remote does. Returns the copy's log, and every object that arrived."""

    async def send(**flags):
        (folder := tmp_path / "job").mkdir()
        secrets = SecretFiles(load_settings(project, Flags(**flags)))
        snapshot = await take_snapshot(project, folder, (), secrets)
        await write_pack(folder, snapshot)
        (folder / "store").rename(tmp_path / "store-at-home")
        unpack = [sys.executable, "-m", "tui_agent.jobs.workspace", "unpack", folder, snapshot.tree, snapshot.head]
        await asyncio.to_thread(subprocess.run, unpack, check=True)
        objects = subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=folder / "copy")
        return git(folder / "copy", "log", "--format=%s"), objects.decode(errors="replace")

    return send


async def test_the_last_commit_arrives_when_it_holds_no_secret(project, send):
    commit(project, {"a": "older"})
    commit(project, {"a": "committed", ".npmrc": CLEAN_NPMRC, "tests/server.key": "a fixture"})
    write(project, {"a": "edited", ".env": f"TOKEN={SECRET}\n"})
    log, objects = await send()
    assert log == "Work\n" and "committed" in objects and "edited" in objects and "a fixture" in objects
    assert SECRET not in objects and "older" not in objects


@pytest.mark.parametrize(
    ("name", "content", "now"),
    [
        (".npmrc", f"//registry.example/:_authToken={SECRET}\n", {".npmrc": CLEAN_NPMRC}),
        ("secrets.yaml", f"password: {SECRET}\n", {}),
        (".env", f"TOKEN={SECRET}\n", {".env/pyvenv.cfg": ""}),
    ],
)
async def test_a_committed_secret_stays_here_after_it_is_removed_from_the_disk(project, send, name, content, now):
    commit(project, {"a": "ordinary", name: content})
    git(project, "rm", "-q", name)
    write(project, now)
    _, objects = await send()
    assert "ordinary" in objects and SECRET not in objects


async def test_a_committed_file_with_the_models_key_stays_here_under_any_name(project, send):
    commit(project, {"a": "ordinary", "llm.conf": f"ANTHROPIC_API_KEY={SECRET}\n"})
    _, objects = await send(env_file=project / "llm.conf")
    assert "ordinary" in objects and SECRET not in objects
