"""The git runner, against real git."""

import asyncio
import os

import pytest

from tui_agent.system.git import Git, GitError, GitNotFoundError


@pytest.fixture(params=["run", "run_async"])
def run(request):
    def call(git, *arguments, **options):
        result = getattr(git, request.param)(*arguments, **options)
        return asyncio.run(result) if request.param == "run_async" else result

    return call


def test_input_output_and_failure(run, tmp_path):
    assert run(Git(tmp_path), "stripspace", input=b"a  \n\n\n").stdout == b"a\n"
    assert run(Git(tmp_path), "--git-dir=.", "log", check=False).returncode == 128
    with pytest.raises(GitError, match=r"git log failed in .*not a git repository"):
        run(Git(tmp_path), "--git-dir=.", "log")
    with pytest.raises(GitError, match="No such file"):
        run(Git(tmp_path / "gone"), "status")


def test_a_missing_git_has_its_own_error(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GitNotFoundError):
        run(Git(tmp_path), "status")


def test_a_timeout_kills_git(run, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(GitError, match="timed out"):
        run(Git(tmp_path, timeout=0.1), "config", "--file", "pipe", "--list")


def test_hooks_and_an_inherited_git_dir_have_no_effect(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    git = Git(tmp_path, config=("user.name=a", "user.email=a@b"))
    run(git, "init", "-q", "--template=")
    (tmp_path / ".git/hooks").mkdir()
    (hook := tmp_path / ".git/hooks/pre-commit").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert run(git, "commit", "--allow-empty", "-m", "x").returncode == 0


def test_isolated_ignores_the_users_config(run, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[user]\nname = Ada\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert run(Git(tmp_path), "config", "user.name").stdout == b"Ada\n"
    assert run(Git(tmp_path, isolated=True), "config", "user.name", check=False).stdout == b""
