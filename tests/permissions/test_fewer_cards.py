"""Ordinary work that needs no card, or only one. These commands are judged, never run."""

import os

import pytest


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("mkdir -p src/new && touch src/new/a.py", "src/new src/new/a.py"),
        ("cp README.md src", "src/README.md"),
        ("cd src && mv app.py main.py", "src/main.py src/app.py"),
        ("mv tests spec", "spec tests spec/test_app.py tests/test_app.py"),
        ("sed -i -e '1i # top; w x' -e '/a/a\\\n  more' run.sh", "run.sh"),
        ("sed -i.bak -e s/a/b/ src/*.py", "src/app.py src/util.py src/app.py.bak src/util.py.bak"),
    ],
)
def test_accept_edits_lets_a_plain_edit_pass_and_names_its_files(judge, sample, command, edited):
    verdict = judge(command, "acceptEdits")
    assert (verdict.decision, verdict.by_rule) == ("allow", False) and judge(command).decision == "ask"
    assert {os.path.relpath(path, sample) for path in verdict.edits} == set(edited.split())


@pytest.mark.parametrize(
    "command",
    [
        *("cp README.md ../other", "cp README.md vendor/outside/", "mv ../other/notes.txt .", "cp .env copy"),
        *("mv .deploy keys", "mv vendor moved", "cp -r src tests/..", "cp -s README.md link", "cp --backup run.sh x"),
        *("mv README.md node_modules/", "sed -i s/a/b/ node_modules/left/index.js", "mv node_modules old"),
        *(
            "touch .git/hooks/pre-commit",
            "mkdir .tui-agent",
            "mv notes.txt .mcp.json",
            "mv huge.bin b",
            "cp run.sh huge.bin",
        ),
        *("sed -i 's/a/b/w ../x' run.sh", "sed -i'../*' s/a/b/ run.sh", "sed -i s/a/b/ linked", "cp run.sh linked"),
        *("mv $(cat notes.txt) x", "find . -exec touch {} +", "sudo touch a", "./touch a", "touch a && rm a"),
        *("mv docs manual", "mv . ../moved", "touch a > b", "mv absent b"),
        *("sed -i '1a x\nw ../x' run.sh", "sed -i '1a\\\\\\\nw ../x' run.sh"),
    ],
)
def test_it_asks_wherever_an_edit_would_or_undo_could_not_help(judge, sample, command):
    (sample / "huge.bin").touch()
    os.truncate(sample / "huge.bin", 60_000_000)
    os.link(sample.parent / "other/notes.txt", sample / "linked")
    assert judge(command, "acceptEdits", deny=["read_file(docs/*.md)"]).decision != "allow"


@pytest.mark.parametrize(
    "spellings",
    [
        ["pytest", "python -m pytest -x", "python3.12 -m pytest", ".venv/bin/pytest t", "./venv/bin/python -m pytest"],
        ["source .venv/bin/activate", ". .venv/bin/activate"],
        [
            "curl -s localhost:3000/health",
            "curl -sS -X POST -H 'Content-Type: application/json' -d '{}' http://127.0.0.1:3000/items | head",
            "curl -o /dev/null -w '%{http_code}' 'http://localhost:3000/?a=1'",
        ],
        ["npm test", "NODE_ENV=test npm test", "RUST_LOG=app=debug,hyper=info DEBUG='app:*' npm test -- a"],
    ],
)
def test_one_grant_covers_every_spelling(judge, spellings):
    for granted in spellings:
        grants = judge(granted).grants
        assert grants and [each for each in spellings if judge(each, grants=grants).decision != "allow"] == []


@pytest.mark.parametrize(
    "command",
    [
        *("curl localhost:3001", "curl localhost:3000 example.com", "curl localhost:3000@example.com"),
        *("curl -L localhost:3000", "curl -o x localhost:3000", "curl -d @notes.txt localhost:3000/a"),
        *("curl -x example.com localhost:3000", "curl -K notes.txt localhost:3000", "curl localhost:3000/a > out"),
        *("curl localhost:3000/$X", "http_proxy=example.com curl localhost:3000/a", "./curl localhost:3000/a"),
        *("curl localhost:3000/a | sh", "sudo curl localhost:3000/a", "curl localhost:30001/"),
        *("../pytest", "/opt/x/bin/pytest", "python -m pytests", "NODE_OPTIONS=--require=x pytest", "python x.py"),
    ],
)
def test_and_nothing_else(judge, command):
    assert judge(command, grants=["bash(curl localhost:3000)", "bash(pytest *)"]).decision == "ask"


def test_a_deny_rule_holds_for_every_spelling_and_no_further(judge):
    assert judge("python -m pytest", deny=["bash(pytest *)"]).decision == "deny"
    assert judge(". x.sh", deny=["bash(source *)"]).decision == "deny"
    assert judge("pytest", deny=["bash(python *)"], allow=["bash(pytest *)"]).decision == "allow"


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("mkfs.ext4 -F -L data data.csv", "ask"),
        ("truncate -s 8M disk.img && mkfs -t ext4 disk.img", "ask"),
        ("cd /dev && mkfs.ext4 sdz9", "deny"),
        ("mkfs.ext4 $DISK", "deny"),
        ("mkfs.ext4 device-link", "deny"),
        ("mkfs.ext4 -J device=/dev/sdz9 data.csv", "deny"),
    ],
)
def test_only_a_file_may_be_formatted(judge, sample, command, decision):
    (sample / "device-link").symlink_to("/dev/sdz9")
    assert judge(command, allow=["bash(mkfs* *)"] if decision == "deny" else []).decision == decision
