import os
import sys
from pathlib import Path

import pytest

from tests.jobs.e2b_stand_in import E2BStandIn
from tests.jobs.sshd import SSHD, Sshd
from tui_agent.jobs import E2BSandbox, LocalSandbox, SSHSandbox


@pytest.fixture
def remote_env(tmp_path, monkeypatch):
    """The environment of the remote, which for a local sandbox shares the temp folder."""
    env = {
        "HOME": str(tmp_path / "remote-home"),
        "TMPDIR": str(tmp_path / "remote-tmp"),
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
    }
    os.mkdir(env["HOME"])
    os.mkdir(env["TMPDIR"])
    monkeypatch.setenv("TMPDIR", env["TMPDIR"])
    return env


@pytest.fixture
def sshd(tmp_path_factory, remote_env, monkeypatch):
    if not SSHD:
        assert os.environ.get("CI") != "true", "CI must install openssh-server"
        pytest.skip("sshd is not installed")
    with Sshd(tmp_path_factory.mktemp("sshd"), remote_env) as server:
        monkeypatch.setenv("PATH", f"{server.bin}:{os.environ['PATH']}")
        yield server


@pytest.fixture
def e2b(remote_env, monkeypatch):
    with E2BStandIn(remote_env) as server:
        for name, value in server.client_env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["local", "ssh", "e2b"])
async def sandbox(request, remote_env):
    if request.param == "ssh":
        made = SSHSandbox(request.getfixturevalue("sshd").url)
    elif request.param == "e2b":
        request.getfixturevalue("e2b")
        made = E2BSandbox()
    else:
        made = LocalSandbox()
    async with made:
        yield made


@pytest.fixture
async def local(remote_env):
    async with LocalSandbox() as made:
        yield made
