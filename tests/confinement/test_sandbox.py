"""Real bubblewrap. Every probe is aimed at a file, socket or process that the test made."""

import gc
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import tui_agent
from tui_agent.confinement.sandbox import Confinement
from tui_agent.errors import UserError
from tui_agent.system.paths import config_dir, state_dir

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")

PYTHON = f"{shlex.quote(os.path.realpath(sys.executable))} -S -c"  # a venv may lie in /tmp, which is hidden
GIT = "git -c user.name=A -c user.email=a@example.com"


def write(path, text="hush"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Box:
    def __init__(self, project, writable=(), network=False, hidden=()):
        self.project, self.sandbox = project, Confinement(project, writable, network, hidden)

    def start(self, command):
        argv = self.sandbox.wrap(["bash", "-c", command])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(argv, cwd=self.project, text=True, start_new_session=True, **pipes)

    def run(self, command):
        process = self.start(command)
        output = process.communicate()[0]
        assert not output.startswith("bwrap:"), output
        return process.returncode, output

    def succeeding(self, *commands):
        script = "".join(f"({command}) &>/dev/null && echo {shlex.quote(command)}\n" for command in commands)
        return self.run(script)[1].splitlines()


@pytest.fixture
def repo(project):
    subprocess.run(f"git init -q && {GIT} commit -q --allow-empty -m first", shell=True, cwd=project, check=True)
    return project


def test_check_passes_and_leaves_nothing(project):
    Confinement(project, (), False, ()).check()
    assert os.listdir(project) == []


def test_output_and_exit_code_come_through(project):
    assert Box(project).run("echo out; echo err >&2; pwd; exit 7") == (7, f"out\nerr\n{project}\n")


def test_writes_stay_in_the_project_and_the_writable_folders(project, tmp_path, home):
    cache = write(tmp_path / "cache/old").parent
    box = Box(project, writable=[cache, tmp_path / "missing"])
    (project / "link").symlink_to(tmp_path)
    allowed = ["touch inside", f"touch {cache}/new"]
    assert (
        box.succeeding(*allowed, "touch ../beside", "touch ~/file", "touch link/file", f"ln {write(home / 'a')} b")
        == allowed
    )
    assert (project / "inside").exists() and (cache / "new").exists()
    assert sorted(os.listdir(tmp_path)) == ["cache", "project"]


def test_the_temp_folder_is_private_lasts_for_the_session_and_then_goes(project):
    box, name = Box(project), f"/tmp/note-{os.urandom(6).hex()}"
    box.run(f"echo kept > {name}")
    assert box.run(f"cat $TMPDIR/{os.path.basename(name)}") == (0, "kept\n")
    assert not os.path.exists(name) and Box(project).run(f"cat {name}")[0] == 1
    del box
    gc.collect()
    assert os.listdir(state_dir() / "sandbox") == []


def test_a_task_that_outlives_the_session_keeps_its_temp_folder(project):
    box = Box(project)
    task = box.start("echo kept > /tmp/note; echo ready; read; cat /tmp/note")
    assert task.stdout.readline() == "ready\n"
    del box
    gc.collect()
    assert task.communicate("\n")[0] == "kept\n"
    (left,) = (state_dir() / "sandbox").iterdir()
    os.utime(left, (0, 0))
    Box(project).run("true")
    assert not left.exists()


def test_git_works_but_its_settings_and_ours_cannot_be_changed_or_replaced(repo):
    write(repo / ".tui-agent/config.toml")
    write(repo / ".claude/settings.json")
    config = (repo / ".git/config").read_text()
    commit = f"touch new && git add -A && {GIT} commit -m second"
    assert Box(repo).succeeding(
        commit,
        *("touch .git/hooks/pre-commit", "mv .git/hooks .git/old", "git config core.pager x", "rm .git/config"),
        *("mv .git old", "echo >> .tui-agent/config.toml", "mv .tui-agent old", "echo > .mcp.json", "rmdir .mcp.json"),
        *("ln .git/config linked", "umount .git/hooks", "mv .claude old", "echo > .claude/settings.json"),
        "unshare -rm sh -c 'umount .git/hooks'",
    ) == [commit]
    Box(repo).run("echo ../elsewhere > .git/commondir")
    assert (repo / ".git/config").read_text() == config and not (repo / ".git/commondir").exists()
    assert sorted(os.listdir(repo)) == [".claude", ".git", ".tui-agent", "new"]


def test_missing_settings_cannot_be_created_even_when_another_command_ends_meanwhile(project):
    box = Box(project)
    task = box.start(
        "echo ready; read; exec 2>&-; echo > .mcp.json || touch .tui-agent/x || mkdir .git/hooks || echo held"
    )
    assert task.stdout.readline() == "ready\n"
    box.run("true")
    assert task.communicate("\n")[0] == "held\n"
    assert os.listdir(project) == []


@pytest.mark.parametrize("then", ["another command", "the end of the session"])
def test_placeholders_left_by_a_kill_go_later_and_the_users_own_folder_stays(project, then):
    (project / ".tui-agent").mkdir()
    box = Box(project)
    task = box.start("echo ready; read")
    assert task.stdout.readline() == "ready\n"
    os.killpg(task.pid, signal.SIGKILL)
    task.communicate()
    assert ".mcp.json" in os.listdir(project)
    if then == "another command":
        box.run("true")
    else:
        del box
        gc.collect()
    assert os.listdir(project) == [".tui-agent"]


def test_linked_settings_are_protected_or_refused(repo):
    shutil.rmtree(repo / ".git/hooks")
    (repo / ".git/hooks").symlink_to(write(repo / "scripts/hooks/pre-commit").parent)
    assert Box(repo).succeeding("rm .git/hooks", "echo > scripts/hooks/pre-commit", "mv scripts old", "git log") == [
        "git log"
    ]
    (repo / ".mcp.json").symlink_to("servers.json")
    with pytest.raises(UserError, match=r"\.mcp\.json, which is a link"):
        Box(repo).sandbox.check()


def test_credentials_cannot_be_read(project, home):
    dotenv = write(project / ".env")
    secrets = [dotenv, write(config_dir() / ".env"), write(state_dir() / "sessions/a.jsonl"), write(home / ".netrc")]
    secrets += [write(home / ".ssh/id_ed25519"), write(home / ".aws/credentials")]
    plain = f"grep hush {write(home / 'notes')}"
    box = Box(project, hidden=[dotenv, project / "absent.env"])
    assert box.succeeding(plain, *(f"grep hush {path}" for path in secrets), "mv .env x", "ln .env x") == [plain]
    assert dotenv.read_text() == "hush"


def test_a_project_that_is_the_home_folder_still_guards_the_users_settings(home):
    box = Box(home.resolve())
    assert box.succeeding("touch a", "mv .config old", f"touch {config_dir()}/config.toml") == ["touch a"]


def test_a_worktree_under_the_state_folder_works(repo):
    work = state_dir() / "jobs/1/work"
    subprocess.run(["git", "worktree", "add", "-q", "--detach", work], cwd=repo, check=True)
    record = write(work.parent / "record.json")
    allowed = ["touch new", "git status", "git log"]
    assert Box(work).succeeding(*allowed, f"cat {record}", "echo > .git", "touch ../beside") == allowed


def test_other_processes_are_out_of_sight(project):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"MARK": "hush", "PATH": os.defpath}) as other:
        assert Box(project).succeeding("grep -a MARK=hush /proc/*/environ", f"kill -0 {other.pid}") == []


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_off_unless_enabled_and_unix_sockets_always(project, monkeypatch, network):
    monkeypatch.chdir(project)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server("stream", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind("datagrams")
        tcp = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        pair, *unix = (
            f"{PYTHON} 'from socket import *; {code}'"
            for code in (
                "socketpair()",
                'socket(AF_UNIX).connect("stream")',
                'socketpair(type=SOCK_DGRAM)[0].sendto(b"x", "datagrams")',
            )
        )
        assert [subprocess.run(command, shell=True, check=False).returncode for command in unix] == [0, 0]
        assert Box(project, network=network).succeeding(pair, tcp, *unix) == ([pair, tcp] if network else [pair])


def test_a_stopped_command_gets_to_clean_up(project):
    box = Box(project)
    task = box.start("trap 'echo tidy; exit 5' TERM; echo ready; while :; do read -t 0.05; done")
    assert task.stdout.readline() == "ready\n"
    os.killpg(task.pid, signal.SIGTERM)
    assert (task.communicate()[0], task.returncode, os.listdir(project)) == ("tidy\n", 5, [])


def test_nothing_outlives_the_command(project):
    assert Box(project).run("setsid sleep 600 & echo done") == (0, "done\n")  # or the pipe would stay open


def test_programs_that_a_command_could_have_written_do_not_launch_the_sandbox(project, monkeypatch):
    for name in ("bwrap", "flock", "mkdir"):
        write(project / "bin" / name, f"#!/bin/sh\n: > {project}/ran\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:{os.environ['PATH']}")
    assert Box(project).run("echo fine") == (0, "fine\n") and not (project / "ran").exists()


def test_odd_names_stay_names(tmp_path):
    project = tmp_path.resolve() / 'it\'s $(a) {b} "c"\n d'
    project.mkdir()
    assert Box(project).succeeding("touch a", "touch .tui-agent/a") == ["touch a"]
    assert os.listdir(project) == ["a"]


def test_a_missing_or_failing_bubblewrap_is_an_error_with_a_fix(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(UserError, match="Install the bubblewrap package"):
        Box(project).sandbox.check()
    write(tmp_path / "bin/bwrap", "#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1\n").chmod(0o755)
    with pytest.raises(UserError, match=r"No permissions to create a namespace.*user namespaces"):
        Box(project).sandbox.check()


def test_blocks_are_explained_and_other_failures_are_not(project):
    box = Box(project)
    with socket.create_server(("127.0.0.1", 0)) as server:
        offline = box.run(f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}")[1]
    assert "no network" in box.sandbox.explain_block(offline)
    assert Box(project, network=True).sandbox.explain_block(offline) == ""
    assert "outside_sandbox: true" in box.sandbox.explain_block(box.run("touch ../beside")[1])
    assert box.sandbox.explain_block(box.run("cat missing")[1]) == ""


def test_git_tripping_over_a_hidden_file_is_explained(project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (project / ".env").write_text("hush")
    sandbox = Confinement(project, (), False, [project / ".env"])
    done = subprocess.run(sandbox.wrap(["git", "add", ".env"]), cwd=project, capture_output=True, text=True)
    assert "outside_sandbox: true" in sandbox.explain_block(done.stderr)


@pytest.mark.skipif(os.getuid() != 0, reason="every other test already runs as a plain user")
def test_a_plain_user_is_confined_too():
    # The interpreter may lie where only root can read, so the child imports everything before it changes user.
    script = """
import ctypes, os, pathlib, subprocess
from tui_agent.confinement import bubblewrap, scratch, seatbelt
from tui_agent.confinement.sandbox import Confinement
os.setgroups([]); os.setgid(65534); os.setuid(65534)
ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE, which a change of user turns off
os.mkdir("project"); os.chdir("project"); pathlib.Path(".env").write_text("hush")
sandbox = Confinement(pathlib.Path.cwd(), (), False, [pathlib.Path(".env")])
sandbox.check()
subprocess.run(sandbox.wrap(["sh", "-c", "touch in ../out .tui-agent/x; cat .env; id -u"]))
networks = {subprocess.check_output(sandbox.wrap(["readlink", "/proc/self/ns/net"]), text=True) for _ in range(2)}
assert "reach each other" in sandbox.describe() and len(networks) == 1
assert os.readlink("/proc/self/ns/net") not in networks.pop()
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, 65534, 65534)
        env = {"HOME": folder, "PATH": os.defpath, "PYTHONPATH": str(Path(tui_agent.__file__).parents[1])}
        done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=env, capture_output=True, check=False)
        assert (done.returncode, done.stdout) == (0, b"65534\n"), done.stderr
        assert sorted(os.listdir(f"{folder}/project")) == [".env", "in"] and not os.path.exists(f"{folder}/out")


def test_a_hidden_file_is_named_as_the_cause(project):
    sandbox, secret = Confinement(project, (), False, ()), write(project / "deploy.key")
    done = subprocess.run(sandbox.wrap(["cat", "deploy.key"], [secret]), cwd=project, capture_output=True, text=True)
    assert f"hides {secret}" in sandbox.explain_block(done.stderr)


def test_a_linked_worktree_commits_but_cannot_touch_the_settings_or_the_other_worktrees(repo, tmp_path):
    shared = repo / ".git"
    for name in ("mine", "other"):
        subprocess.run(["git", "worktree", "add", "-q", tmp_path / name], cwd=repo, check=True)
    box = Box(write(tmp_path / "mine/new").parent)
    assert box.run(f"git add -A && {GIT} commit -qm second && git log --format=%s -1") == (0, "second\n")
    files = ["config", "hooks/pre-commit", "HEAD", "worktrees/other/HEAD", "worktrees/mine/commondir", "../file"]
    assert box.succeeding(*(f"echo >> {shared}/{name}" for name in files), "echo >> .git", f"mv {shared}/hooks h") == []
    box.run(f"echo {tmp_path} > {shared}/commondir")
    assert not (shared / "commondir").exists()


def test_a_project_cannot_claim_another_repository_as_its_own(repo, tmp_path):
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "real"], cwd=repo, check=True)
    box = Box(write(tmp_path / "claims/.git", f"gitdir: {repo}/.git/worktrees/real\n").parent)
    assert box.succeeding(f"touch {repo}/.git/objects/new", f"touch {repo}/.git/worktrees/real/new") == []


def test_a_block_behind_a_pipe_is_explained_but_code_that_speaks_of_one_is_not(project):
    box = Box(project)
    assert "may have blocked" in box.sandbox.explain_block(box.run("touch ~/file 2>&1 | tail")[1], failed=False)
    assert not box.sandbox.explain_block('net.py:12:    raise Error("Connection refused")', failed=False)
