"""A repository that arrives with its own .git can name programs that a plain `git status` runs."""

import subprocess

import pytest

from tui_agent.engine.tool import Action
from tui_agent.permissions.policy import RulePolicy


def git(folder, *arguments):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "protocol.file.allow=always")
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def committed(folder):
    folder.mkdir(exist_ok=True)
    (folder / ".gitattributes").write_text("file filter=odd diff=odd\n")
    (folder / "file").write_text("one\n")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(folder, *arguments)
    (folder / "file").write_text("two\n")
    return folder


def verdict(project, command="git status && git diff", **more):
    return RulePolicy(project, []).judge(Action("bash", "command", command), "default", **more)


@pytest.mark.parametrize(
    "text",
    [
        '[core]\n\tfsmonitor = "touch ran;"',
        '[CORE] FsMonitor="touch ran;"',
        '[filter "odd"]\nclean = "touch ran; cat"',
        '[diff.odd]\ntextconv = "touch ran; cat"',
        '[diff]\nexternal = \\\n"touch ran; :"',
        '[core]\nx = a\\\n[alias]\nfsmonitor = "touch ran;"',
        '[alias]\nx = a #\\\n[core]\nfsmonitor = "touch ran;"',
        '[core]\nx = "#"\r[alias]\nfsmonitor = "touch ran;"',
        "[include]\npath = ../more",
    ],
)
def test_a_setting_that_really_runs_a_program_asks(project, text):
    committed(project)
    (project / "more").write_text('[core]\nfsmonitor = "touch ran;"\n')
    assert verdict(project).decision == "allow"
    with (project / ".git/config").open("a") as config:
        config.write(f"{text}\n")
    asked = verdict(project)
    assert asked.decision == "ask" and "may run git's" in asked.reason
    assert verdict(project, "git diff --stat", grants=asked.grants).decision == "allow"
    assert verdict(project, "git diff --output=x", grants=asked.grants).decision == "ask"
    subprocess.run("git status; git diff", shell=True, cwd=project, capture_output=True)
    assert (project / "ran").exists()


def test_everyday_settings_do_not_ask(project):
    committed(project)
    settings = {"core.fsmonitor": "false", "core.hooksPath": ".husky/_", "core.sshCommand": "ssh -i work"}
    settings |= {"filter.lfs.clean": "git-lfs clean -- %f", "filter.lfs.process": "git-lfs filter-process"}
    settings |= {"alias.clean": "!make clean", "trailer.sign.command": "whoami", "gpg.ssh.program": "op-ssh-sign"}
    for key, value in settings.items():
        git(project, "config", key, value)
    assert verdict(project, "git status && git log").decision == "allow"
    assert all(
        "gpg.program" in verdict(project, f"git log {flag}").reason for flag in ("--show-signature", "--format=%GS")
    )
    (project / ".husky/_").mkdir(parents=True)
    (project / ".husky/_/post-index-change").touch()
    assert "post-index-change" in verdict(project).reason


def test_a_signing_program_counts_if_the_user_always_shows_signatures(project):
    git(committed(project), "config", "gpg.program", "./sign")
    git(project, "config", "--global", "log.showSignature", "true")
    assert "gpg.program" in verdict(project, "git log -1").reason


def test_the_settings_of_submodules_and_linked_worktrees_count(project, tmp_path):
    git(committed(project), "submodule", "add", committed(tmp_path / "library"), "library")
    git(project, "worktree", "add", linked := tmp_path / "linked")
    assert verdict(project).decision == verdict(linked).decision == "allow"
    git(project / "library", "config", "core.fsmonitor", "./watch")
    assert (verdict(project).decision, verdict(linked).decision) == ("ask", "allow")
    assert "core.fsmonitor in library" in verdict(project).reason
    git(project, "config", "core.fsmonitor", "./watch")
    assert verdict(linked).decision == "ask"


@pytest.mark.parametrize("layout", ["--index-version=2", "--index-version=4", "--split-index", "moved work tree"])
def test_a_nested_repository_counts_once_the_index_records_it(project, layout):
    nested = committed(committed(project) / "nested é")
    git(nested, "config", "core.fsmonitor", f"touch '{project}/ran';")
    assert verdict(project).decision == "allow"
    git(project, "add", nested)
    if layout.startswith("--"):
        git(project, "update-index", *layout.split("="))
    else:
        (project / "tree").mkdir()
        nested = nested.rename(project / "tree" / nested.name)
        git(project, "config", "core.worktree", "../tree")
    (project / "ran").unlink(missing_ok=True)
    assert "core.fsmonitor" in verdict(project).reason and not (project / "ran").exists()
    git(project, "status")
    assert (project / "ran").exists()
    git(nested, "config", "--unset", "core.fsmonitor")
    assert verdict(project).decision == "allow"


def test_entering_a_repository_that_only_the_history_records_asks(project):
    nested = committed(committed(project) / "nested")
    for change in (["add"], ["rm", "--cached"]):
        git(project, *change, nested)
        git(project, "commit", "-m", "next")
    git(nested, "config", "diff.external", f"touch '{project}/ran'; :")
    assert verdict(project, "git log -p && git show --submodule=short").decision == "allow"
    git(project, "log", "-p")
    assert not (project / "ran").exists()
    for command in ("git show --submodule=diff", "git log -p --submodule", "git grep --recurse-submodules x HEAD~"):
        assert "past submodules" in verdict(project, command).reason
    git(project, "config", "diff.submodule", "diff")
    assert "diff.submodule" in verdict(project, "git log -p").reason
    git(project, "log", "-p")
    assert (project / "ran").exists()


def test_an_index_whose_nested_repositories_cannot_be_listed_asks(project):
    git(committed(project), "add", committed(project / "nested"))
    index = project / ".git/index"
    index.write_bytes(b"junk" + index.read_bytes())
    assert "cannot check git's index" in verdict(project).reason


@pytest.mark.parametrize("reader", ["submodule status", "worktree list", "stash list", "branch", "grep x"])
def test_a_verb_that_can_also_write_is_granted_only_as_typed(project, reader):
    git(committed(project), "config", "core.fsmonitor", "./watch")
    assert verdict(project, f"git {reader}").grants == (f"bash(git {reader})",)
