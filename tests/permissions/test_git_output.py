"""A git command is judged by the files that it would print."""

import pytest

from tests.permissions.test_git_settings import git
from tests.settings.files import write
from tui_agent.engine.tool import Action
from tui_agent.permissions.policy import RulePolicy
from tui_agent.protocol.values import Rule

RULES = [Rule("deny", "read_file(customers/**)", "flag"), Rule("allow", "bash(git add *)", "flag")]


@pytest.fixture
def judge(project):
    """On a branch whose first commit changes a denied file, and whose second does not."""
    git(project, "init", "-b", "main")
    for name, text in (("customers/list", "Ada"), ("customers/list", "Bob"), ("app.py", "code")):
        write(project / name, text)
        git(project, "add", ".")
        git(project, "commit", "-m", text)
        git(project, "checkout", "-B", "feature")

    def judge(command, confined=False):
        return RulePolicy(project, RULES).judge(Action("bash", "command", command), "default", (), confined).decision

    return judge


@pytest.mark.parametrize(
    ("denied", "passes"),
    [
        ("git diff $(git merge-base main HEAD)", "git diff $(git merge-base HEAD~ HEAD)"),
        ("git log -p $(git merge-base main HEAD)..HEAD", "git log -p $(git merge-base HEAD~ HEAD)..HEAD"),
        ("git grep --color=always Bob", "git grep --color=always code"),
        ("git diff-index -p main", "git diff-index -p HEAD~"),
        ("git format-patch --stdout main", "git format-patch --stdout HEAD~"),
        ("git format-patch -2 --stdout", "git format-patch -1 --stdout"),
        ("git archive HEAD | tar -xO", "git ls-tree -r HEAD"),
        ("git revert -n HEAD~ && git diff --cached", "git diff --cached && git revert -n HEAD~"),
        ("git checkout main && git show", "git checkout main && git show -- app.py"),
    ],
)
def test_what_would_print_a_denied_file_is_denied(judge, denied, passes):
    assert (judge(denied, confined=True), judge(passes, confined=True)) == ("deny", "allow")


@pytest.mark.parametrize("command", ["git add -A && git diff --cached", "git add -p"])
def test_what_the_line_would_stage_counts(judge, project, command):
    write(project / "new.py", "code")
    assert judge(command) == "allow"
    write(project / ".env.local", "PASSWORD=hunter2")
    assert judge(command) == "ask"


@pytest.mark.parametrize(
    "command",
    ["git status && python3 report.py", "for f in $(git diff --name-only main); do cat $f; done", "git some-alias"],
)
def test_a_confined_program_beside_git_asks_only_if_a_file_cannot_be_hidden(judge, project, command):
    assert judge(command, confined=True) == "ask"
    write(project / ".gitignore", "customers\n")
    git(project, "rm", "-r", "--cached", "customers")
    assert judge(command, confined=True) == "allow"


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("mkdir lib && git mv app.py lib && echo x > a && git commit -am x | tail -1", "allow"),
        ("git log --oneline && python3 report.py", "allow"),
        ("git reset app.py && git reset HEAD && git reset --soft HEAD~1", "allow"),
        ("git reset HEAD~1", "ask"),
        ("git switch --force-create feature main", "ask"),
    ],
)
def test_confined_git_asks_only_where_history_is_at_stake(judge, command, decision):
    assert judge(command, confined=True) == decision


def test_a_denial_says_how_to_leave_the_file_out(judge, project):
    reason = RulePolicy(project, RULES).judge(Action("bash", "command", "git diff main"), "default").reason
    assert judge(f"git diff main {reason.split('`')[1]}") == "allow"
