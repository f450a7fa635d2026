"""What the sandbox hides of a project, and what it leaves for builds and for git."""

import pytest

from tests.permissions.test_git_settings import git, verdict
from tests.settings.files import write
from tui_agent.permissions import hidden_files
from tui_agent.permissions.policy import RulePolicy
from tui_agent.permissions.secrets import ProjectSecrets
from tui_agent.protocol.values import Rule


def commit(project, files):
    for name, text in files.items():
        write(project / name, text)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "next"]):
        git(project, *arguments)


def hidden(project, *denied, grants=()):
    secrets = ProjectSecrets(RulePolicy(project, [Rule("deny", f"Read({each})", "flag") for each in denied]), {}, ())
    secrets.refresh()
    return sorted(str(path.relative_to(project)) for path in secrets.to_hide("make", grants))


def test_dependencies_build_output_and_lock_files_stay_in_sight(project):
    names = ("build/app.js", "build/.env", ".venv/pyvenv.cfg", ".venv/bin/pytest", "uv.lock", "vendor/prices/a")
    commit(project, dict.fromkeys(names, "x") | {".gitignore": "build\n.venv\n"})
    denied = ("./build/**", "*.js", ".venv", "uv.lock", "vendor/**")
    assert hidden(project, *denied) == ["build/.env", "vendor"]


def test_tracked_files_are_hidden_only_while_they_are_few(project, monkeypatch):
    commit(project, {"a.po": "x", "b.po": "x", ".env": "PASSWORD=hunter2"})
    write(project / "new.po", "x")
    assert hidden(project, "*.po") == [".env", "a.po", "b.po", "new.po"]
    monkeypatch.setattr(hidden_files, "MAX_TRACKED_TO_HIDE", 1)
    assert hidden(project, "*.po") == [".env", "new.po"]


def test_a_rule_that_allows_reading_a_secret_shows_it_unless_another_denies_it(project):
    write(project / ".env", "PASSWORD=hunter2")
    assert hidden(project, grants=["read_file(**)"]) == hidden(project, ".env", grants=["read_file(.env)"]) == [".env"]
    assert hidden(project, grants=["read_file(.env)"]) == []


@pytest.mark.parametrize("then", ["edited", "staged", "stashed", "committed"])
def test_test_keys_and_a_tracked_env_file_are_ordinary_until_it_holds_a_secret(project, then):
    plain = "NEXT_PUBLIC_API_URL=http://localhost:4000\n"
    commit(project, {".env.development": plain, "tests/certs/ca-private.key": "x"})
    assert verdict(project, "git log -p && git grep URL").decision == "allow" and hidden(project) == []
    write(project / ".env.development", "STRIPE_KEY=abcd\n")
    assert hidden(project) == [".env.development"]
    if then != "edited":
        git(project, *{"staged": ["add", "."], "stashed": ["stash"], "committed": ["commit", "-am", "next"]}[then])
        write(project / ".env.development", plain)
    assert verdict(project, "git log -p").decision == "ask"
