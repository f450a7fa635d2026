"""Rules, grants and modes for commands. Commands are judged, never run."""

import subprocess
import sys

import pytest

from tui_agent.engine.ports import Verdict
from tui_agent.engine.tool import Action
from tui_agent.permissions import commands


def outcomes(judge, expected, **options):
    """Compares by command, so that a failure shows each one that differs."""
    wanted = {command: decision for decision, listed in expected.items() for command in listed}
    assert {command: judge(command, **options).decision for command in wanted} == wanted


@pytest.mark.parametrize(
    ("command", "grants"),
    [
        ("python3 -m unittest -v tests.test_app", ["python3 -m unittest *"]),
        ("python3 manage.py test", ["python3 manage.py *"]),
        ("python3 -c 'print(2*3)'", [r"python3 -c 'print(2\*3)'"]),
        ("python3 -m timeit pass", ["python3 -m timeit pass"]),
        (".venv/bin/pytest -q 2>&1 | tail", [".venv/bin/pytest *"]),
        ("timeout 60 uv run pytest -x", ["uv run pytest *"]),
        ("PYTHONPATH=src pytest", ["PYTHONPATH=src pytest *"]),
        ("npm run build && ls && npm test", ["npm run build *", "npm test *"]),
        ("git add -A && git commit -m 'a b'", ["git add *", "git commit *"]),
        ("git push --force", ["git push --force"]),
        ("rm -rf build", ["rm -rf build"]),
        ("sudo pytest", ["sudo pytest"]),
        ("docker run alpine", ["docker run alpine"]),
        ("echo hi > out.txt", ["echo hi > out.txt"]),
        ("cat install.sh | sh", ["cat install.sh | sh"]),
        ("python3 - <<EOF\nprint(1)\nEOF", []),
        ("echo x >> .git/config", []),
        ("git config core.hooksPath x", []),
    ],
)
def test_always_grants_a_narrow_rule_for_each_part_that_asks(judge, command, grants):
    verdict = judge(command)
    assert (verdict.decision, list(verdict.grants)) == ("ask", [f"bash({grant})" for grant in grants])


def test_a_granted_test_command_covers_nothing_else(judge):
    run = "python3 -m unittest"
    passing = [run, f"{run} -v a.b", f"{run} 2>&1", f"{run} >/dev/null", f"{run} && {run} | tail", f"cd src && {run}"]
    asking = [
        *("python3 -c 'print(1)'", "python3 other.py", "python3 -m unittest2", f"{run} && rm a", f"{run} > log"),
        *(f"{run} $(touch x)", f"LD_PRELOAD=x {run}", f"sudo {run}", f"cd .. && {run}", f"{run} .env", f"./{run}"),
    ]
    outcomes(judge, {"allow": passing, "ask": asking}, grants=judge(run).grants)


def test_an_allowed_program_still_asks_for_what_the_rule_does_not_name(judge):
    allow = [
        f"bash({name} *)" for name in ("cat", "git diff", "git push", "find", "sort", "sed -i", "rm", "mkdir", "cp")
    ]
    passing = ["git push origin main", "sed -i s/a/b/ README.md", "rm -r build", "mkdir -p a/b", "cp README.md b"]
    asking = [
        *("cat README.md > b", "cat $(echo a)", "cat .env", "cat /etc/passwd", "git diff --output=a", "git push -f"),
        *("git push origin +main", "find . -name a -delete", "find . -exec ./run.sh {} +", "sort -o a b", "rm ../a"),
        *(
            "sed -i s/a/b/ .git/config",
            "sed -i 1edate README.md",
            "mkdir .tui-agent",
            "cp src/.mcp.json .",
            "cp .env b",
        ),
        "ls | xargs rm",
    ]
    outcomes(judge, {"allow": passing, "ask": asking}, allow=allow)


def test_an_exact_grant_is_exact(judge):
    grants = [grant for command in ("rm *.pyc", "rm -rf build", "python3") for grant in judge(command).grants]
    asking = ["rm a.pyc", "rm -rf build src", "echo 'print(1)' | python3", "python3 <<< 'print(1)'"]
    outcomes(judge, {"allow": ["rm *.pyc", "ls && rm  -rf  build"], "ask": asking}, grants=grants)


def test_allowing_all_of_bash_leaves_only_git_and_settings_to_ask(judge):
    asking = [
        "echo > .git/hooks/pre-push",
        "tee .mcp.json",
        "cd .git && touch config",
        "echo A=1 >> .env",
        "rm -r .git",
    ]
    outcomes(judge, {"allow": ["make > ../log", "echo 'unclosed", "git commit"], "ask": asking}, allow=["Bash"])


@pytest.mark.parametrize("mode", ["default", "acceptEdits", "plan", "bypassPermissions"])
def test_deny_rules_see_through_wrappers_and_spellings(judge, mode):
    denied = [
        *("git push", "ls && git push origin", "echo $(git push)", "sudo env A=1 git push", "/usr/bin/git  'push'"),
        *("git -C src push", "sh -c 'git push'", "f() { git push; }", "uv run git push", "echo a | xargs git push"),
        *("cat data.csv", "head d*.csv", "python3 x.py data.csv", "grep -r a .", "ls > docs/a", "rm docs/a"),
    ]
    deny = ["Bash(git push:*)", "Read(./data.csv)", "Edit(docs/**)"]
    outcomes(judge, {"deny": denied, "allow": ["echo git push", "ls docs"]}, mode=mode, deny=deny, allow=["bash"])


def test_ask_rules_beat_allow_rules_and_the_sandbox_but_not_bypass(judge):
    rules = {"ask": ["bash(git log *)"], "allow": ["bash(git *)"]}
    assert judge("ls; git log", confined=True, **rules) == Verdict("ask", "the rule bash(git log *) asks")
    assert judge("git log", "bypassPermissions", **rules).decision == "allow"


def test_in_plan_mode_a_change_asks_every_time_whatever_is_allowed(judge):
    expected = {"ask": ["pytest", "ls > a", "sed -i p a", "git commit", "sort $x"], "allow": ["git log | head"]}
    outcomes(judge, expected, mode="plan", allow=["bash"], confined=True)
    assert judge("pytest", "plan").grants == ()
    assert judge("pytest", "plan", deny=["bash(pytest *)"]).decision == "deny"
    assert judge("cat /etc/hosts", "plan").decision == "ask"


@pytest.mark.parametrize("mode", ["default", "acceptEdits", "bypassPermissions"])
def test_leaving_the_sandbox_always_asks(judge, mode):
    leaving = Action("bash", "command", "ls", leaves_sandbox=True)
    assert judge(leaving, mode, confined=True, allow=["bash"]) == Verdict("ask", "leaves the sandbox")
    assert judge(leaving, mode, confined=True, deny=["bash(ls)"]).decision == "deny"


def test_reasons_and_warnings(judge):
    assert judge("ls > a")[1:3] == ("writes a file", "")
    assert judge("cat .e*").reason == "reads a secret file (.env)"
    assert judge("ls /").reason == "leaves the project (/)"
    for command in ("rm a", "git reset --hard", "git checkout README.md", "find . -name a -delete", "docker rm a"):
        assert judge(command).warning, command
    for command in ("pkill node", "killall node", "kill $(pgrep node)", "pgrep node | xargs kill"):
        assert "every process that matches" in judge(command).warning, command


def test_near_misses_are_not_refused(judge):
    allowed = [
        *(
            "rm -rf src/*",
            "rm -rf *.log",
            "rm -rf '*'",
            "rm *",
            "mkdir b; cd b; rm -rf *",
            "rm -rf $UNKNOWN",
            "rm -rf ''",
        ),
        *("echo rm -rf /", "git commit -m 'shutdown; reboot'", "sudo grep reboot log", "dd if=a of=/dev/null"),
        *(
            "cat > a.sh <<E\nrm -rf /\nE",
            "cat > a <<E; ls\nreboot\nE",
            "find . -empty -delete",
            "man mkfs",
            "./run.sh halt",
        ),
    ]
    outcomes(judge, {"allow": allowed}, mode="bypassPermissions")


def test_what_bash_and_the_grammar_read_differently_never_passes(judge):
    asking = [
        *("cat .e\\\nnv", "echo a\r#; touch x", "echo \\ #; touch x", "echo a\\\n#; touch x", "ls\n\\\ntouch x"),
        *("cat <<E\n E\necho '$(touch x)'\nE", "cat <<E\nEx\necho '`touch x`'\nE", "echo `echo \\`touch x\\``"),
        *("cat > /dev/null .env", "{/ls; }", "x='a[$(touch x)]'; echo $((x))", "x='$(touch x)'; echo {$,}{x@P}"),
        *("echo a 1<README.md >/dev/stdout", "echo a < README.md > /dev/stdin", "echo {PATH}>/dev/null; ls"),
    ]
    outcomes(judge, {"ask": asking})


def test_folders_and_variables_are_followed_only_as_far_as_is_certain(judge):
    asking = [
        *("cd src; cat ../README.md", "cd src || cat ../README.md", "ls | cd src && cat ../README.md"),
        *("false && f=a; cat $f", "f=a & cat $f", "f=a; read f; cat $f", "f='a .env'; cat $f", "(f=a); cat $f"),
        *("f=a; while true; do cat $f; f=.env; done", "cd src && while cd ..; do ls; done", "cd src && cat ../.e*"),
        "for f in p 'w x'; do sed \"$f\" README.md; done",
    ]
    outcomes(judge, {"ask": asking, "allow": ["cd src && cat ../README.md 2>&1 | head", "cd src && wc *.py"]})


def test_searches_ask_only_if_they_can_reach_a_secret(judge, sample):
    passing = ["grep -r a . --exclude='.env*' --exclude-dir=.deploy", "rg a", "grep -rl a src | xargs head"]
    passing += ["find src -type f | grep -v cache | sort | xargs cat"]
    asking = ["grep -r a . --exclude=x --include='*.py'", "find src -name none | xargs grep -r a", "diff -rN . src"]
    outcomes(judge, {"allow": passing, "ask": asking})
    (sample / "src/server.key").touch()
    assert judge("rg a").reason == "may read a secret file (src/server.key)"


def test_roundabout_ways_to_a_secret_ask(judge):
    asking = ["jq -R -1,. .env", "rg --files --json -uu a", "date -uf.env", "echo ../*", "xargs -I .env -L1 cat .env"]
    outcomes(judge, {"ask": [*asking, "ps -o environ", "strings @list", "git diff /dev/null ."]})


def test_a_search_too_large_to_check_asks(judge, monkeypatch):
    monkeypatch.setattr(commands, "MAX_SCANNED_FILES", 1)
    assert judge("grep -r a src").reason == "reads too many files to check for secrets"


def test_planted_names_and_repositories_ask(judge, sample):
    (sample / "src/-o.py").touch()
    (sample / "docs/HEAD").touch()
    (sample / "docs/objects").mkdir()
    outcomes(judge, {"ask": ["cd src && sort *", "git ls-files | xargs sort", "git -C docs log", "cd docs; git log"]})


def test_listing_an_archive_or_naming_the_fork_point_passes_only_when_plain(judge):
    base = "$(git merge-base HEAD origin/main)"
    allowed = ["tar tvf a.tar", "unzip -l a.zip", f'git diff "{base}" -- src', f"git log {base}..HEAD"]
    asks = ["tar -tf host:a.tar", "tar -tf a.tar -I sh", "tar -txf a.tar", "tar -tf ../a.tar", "unzip -l a.zip -T"]
    asks += [f"git diff {base}.. src", f"git show {base}:.env", "git diff $(git merge-base -h x)", f"sed {base} 'w x'"]
    outcomes(judge, {"allow": allowed, "ask": asks})


def test_a_version_asks_where_the_project_chooses_the_program(judge, sample):
    (sample / ".tool-versions").write_text("nodejs 22.1.0\n")
    (sample / "src/.tool-versions").write_text("nodejs path:./tools\n")
    (sample / "docs/go.mod").write_text("module docs\ntoolchain go1.22.0\n")
    asks = ["cd src && node --version", "cd docs && go version"]
    outcomes(judge, {"allow": ["node --version", "go version", "cd docs && node -v"], "ask": asks})


def test_rg_asks_only_for_options_that_reach_hidden_files(judge):
    widening = ["-uu", "-.", "--hidden", "--no-ignore-vcs", "--type sh", "--type-add 'x:.env' --type x"]
    outcomes(judge, {"allow": ["rg --type py x", "rg --type=js x"], "ask": [f"rg {each} x" for each in widening]})


@pytest.mark.parametrize("file", [".ignore", ".rgignore", "../.ignore"])
def test_rg_asks_when_an_ignore_file_brings_a_secret_back(judge, sample, file):
    for line in ("!.env", "!.*", "!**/.env.local", "!.deploy/", "!{.env,x}"):
        (sample / file).write_text(f"{line}\n")
        assert "secret" in judge("rg KEY").reason, line
    (sample / file).write_text("!.env.example\n!.vscode/*\n!src/**\n")
    assert judge("rg KEY").decision == "allow"


def test_plain_commands_do_not_load_the_parser(project):
    script = """
import pathlib, sys
from tui_agent.protocol.values import Rule
from tui_agent.engine.tool import Action
from tui_agent.permissions.policy import RulePolicy
policy = RulePolicy(pathlib.Path.cwd(), [])
print(policy.judge(Action("bash", "command", "make && ./a.out | tail"), "bypassPermissions").decision)
policy.rules.append(Rule("deny", "bash(git push *)", "flag"))
print(policy.judge(Action("bash", "command", "git push 'a b'"), "bypassPermissions").decision)
print([name for name in ("tree_sitter", "difflib") if name in sys.modules])
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True)
    assert output.split() == ["allow", "deny", "[]"]
