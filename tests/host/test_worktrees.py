"""A session's worktree loses nothing that the user was not shown."""

import subprocess
import venv

import pytest

from tests.jobs.repositories import commit, git, write
from tests.support.launching import PROGRAM, environment
from tests.support.model import Model, Reply, call, text
from tests.support.terminal import until
from tui_agent.attach import worktrees
from tui_agent.errors import UserError
from tui_agent.protocol.values import Rule
from tui_agent.settings.load import load_settings
from tui_agent.settings.saving import save_rule
from tui_agent.settings.values import Flags


@pytest.fixture
def tree(project):
    git(project, "init", "-qb", "main")
    git(project, "config", "user.name", "n")
    git(project, "config", "user.email", "n@example.com")
    (project / "file").write_text("one\n")
    (project / ".gitignore").write_text("build/\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "first")
    return worktrees.create(project, "fix/cart")


def test_it_lists_all_that_would_go_and_refuses_once_that_has_changed(project, tree):
    (tree / "build").mkdir()
    for name in ("file", "new", "build/out"):
        (tree / name).write_text("two\n")
    seen = worktrees.describe(tree)
    assert (seen.changes, seen.ignored, seen.target) == ((" M file", "?? new"), ("build/",), "main")
    (tree / "later").touch()
    with pytest.raises(UserError, match="changed since"):
        worktrees.finish(seen, merge=False)
    assert worktrees.create(project, "fix/cart") == tree and (tree / "later").exists()
    assert worktrees.describe(project) is None


def test_removing_keeps_a_branch_with_commits(project, tree):
    git(tree, "commit", "-qm", "work", "--allow-empty")
    assert "stays, with its 1 commit" in worktrees.finish(worktrees.describe(tree), merge=False)
    assert not tree.exists()
    with pytest.raises(UserError, match="branch fix/cart already"):
        worktrees.create(project, "fix/cart")


@pytest.mark.parametrize("committed", [True, False])
def test_a_clash_leaves_both_sides_as_they_were(project, tree, committed):
    (tree / "file").write_text("theirs\n")
    (project / "file").write_text("ours\n")
    if committed:
        git(project, "commit", "-qam", "ours")
    with pytest.raises(UserError, match="is kept"):
        worktrees.finish(worktrees.describe(tree), merge=True)
    assert [(folder / "file").read_text() for folder in (project, tree)] == ["ours\n", "theirs\n"]
    assert not (project / ".git/MERGE_HEAD").exists()


@pytest.mark.parametrize("name", ["a b", "../up", "-f", "HEAD"])
def test_a_bad_name_is_refused(project, tree, name):
    with pytest.raises(UserError, match="cannot name a branch"):
        worktrees.create(project, name)


def refused(tree, merge, why):
    with pytest.raises(UserError, match=why):
        worktrees.finish(worktrees.describe(tree), merge)
    assert tree.exists()


def test_a_merge_spares_ignored_files_of_the_main_checkout(project, tree):
    for folder in (project, tree):
        write(folder, {"build/local.cfg": str(folder)})
    (tree / ".gitignore").write_text("")
    git(project, "commit", "-qm", "no fast-forward", "--allow-empty")
    refused(tree, True, "write over your untracked build/local.cfg")
    assert (project / "build/local.cfg").read_text() == str(project)


@pytest.mark.parametrize("merge", [True, False])
def test_a_nested_repository_keeps_it(tree, merge):
    git(tree, "init", "-q", "lib")
    commit(tree / "lib", {"code": "only here\n"})
    refused(tree, merge, "lib (is a repository of its own|has commits)")


def test_a_submodule_keeps_it_only_while_it_has_work_of_its_own(project, tree, tmp_path):
    git(tmp_path, "init", "-q", "upstream")
    commit(tmp_path / "upstream", {"code": "one\n"})
    git(tree, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "upstream"), "vendor")
    write(tree, {"vendor/code": "two\n"})
    refused(tree, True, "vendor has changes")
    commit(tree / "vendor", {"code": "two\n"})
    refused(tree, False, "vendor has commits")
    git(tree / "vendor", "push", "-q", "origin", "HEAD:refs/heads/pushed")
    assert "Merged" in worktrees.finish(worktrees.describe(tree), merge=True)


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_overlooks_keeps_it(tree, flag):
    git(tree, "update-index", flag, "file")
    (tree / "file").write_text("two\n")
    refused(tree, False, "told to overlook")


def test_a_headless_run_keeps_it(tree):
    with Model(
        Reply([call("bash", command="touch began; until [ -e go ]; do sleep 0.05; done")]), Reply([text("Done")])
    ) as model:
        argv = [*PROGRAM, "-p", "work", "--permission-mode", "bypassPermissions"]
        with subprocess.Popen(argv, cwd=tree, env=environment(model.url), stdin=subprocess.DEVNULL):
            try:
                until((tree / "began").exists, "the command")
                refused(tree, False, "has a headless run")
            finally:
                (tree / "go").touch()


def test_an_ignored_repository_with_commits_of_its_own_keeps_the_worktree(tree):
    commit(tree / "build/dependency", {"fix": "mine"})
    with pytest.raises(UserError, match="on no remote"):
        worktrees.finish(worktrees.describe(tree), merge=False)
    assert (tree / "build/dependency/fix").exists()


def test_a_rule_saved_there_does_not_hide_the_projects(project, tree):
    write(project, {".tui-agent/config.toml": '[permissions]\ndeny = ["bash(make *)"]\n'})
    save_rule(tree, Rule("allow", "bash(ls *)", "project"))
    for folder in (tree, project):
        assert {rule.text for rule in load_settings(folder, Flags()).rules} == {"bash(make *)", "bash(ls *)"}
    assert worktrees.describe(tree).changes == ()


def test_commands_there_import_its_own_code(project, tree):
    for folder in (project, tree):
        write(folder, {"src/shop.py": "print(__file__)"})
    venv.create(project / ".venv", symlinks=True)
    (next(project.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{project}/src\n")
    env = load_settings(tree, Flags(), {"PATH": f"{project}/.venv/bin"}).command_env
    assert subprocess.check_output(["python3", "-c", "import shop"], env=env, text=True) == f"{tree}/src/shop.py\n"
