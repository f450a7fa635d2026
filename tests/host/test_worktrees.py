"""A session's worktree loses nothing that the user was not shown."""

import pytest

from tests.jobs.repositories import git
from tui_agent.attach import worktrees
from tui_agent.errors import UserError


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
