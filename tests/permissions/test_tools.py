"""Rules, grants and modes for files, fetches and other tools."""

import pytest

from tui_agent.engine.ports import Verdict
from tui_agent.engine.tool import Action
from tui_agent.permissions.policy import RulePolicy
from tui_agent.protocol.values import Rule
from tui_agent.system.paths import config_dir, state_dir


@pytest.fixture
def on(sample):
    def action(tool, path):
        return Action(tool, "write" if tool in ("write_file", "edit_file") else "read", str((sample / path).resolve()))

    return action


def fetch(url):
    return Action("web_fetch", "fetch", url)


@pytest.mark.parametrize(
    ("tool", "path", "decisions"),  # in default, acceptEdits, plan and bypassPermissions
    [
        ("read_file", "src/app.py", "allow allow allow allow"),
        ("grep", ".", "allow allow allow allow"),
        ("read_file", ".env.example", "allow allow allow allow"),
        ("read_file", ".env", "ask ask ask allow"),
        ("read_file", "vendor/outside/notes.txt", "ask ask ask allow"),
        ("glob", "../project-two", "ask ask ask allow"),
        ("write_file", "src/new.py", "ask allow deny allow"),
        ("edit_file", ".gitignore", "ask allow deny allow"),
        ("edit_file", ".env.local", "ask ask deny allow"),
        ("write_file", "../other/new", "ask ask deny allow"),
        ("write_file", ".git/hooks/pre-commit", "ask ask deny allow"),
    ],
)
def test_files_by_mode(judge, on, tool, path, decisions):
    modes = ("default", "acceptEdits", "plan", "bypassPermissions")
    assert [judge(on(tool, path), mode).decision for mode in modes] == decisions.split()


def test_always_on_an_edit_covers_ordinary_project_files_only(judge, on):
    grants = judge(on("write_file", "src/new.py")).grants
    assert grants == ("edit_file(**)",)
    assert judge(on("write_file", ".github/ci.yml"), grants=grants).decision == "allow"
    for path in (".env.local", "a/server.key", ".git/config", ".tui-agent/config.toml", "../other/notes.txt"):
        assert judge(on("edit_file", path), grants=grants).decision == "ask", path
    assert judge(on("edit_file", "README.md"), "plan", grants).decision == "deny"


def test_git_and_settings_ask_every_time(judge, on, sample):
    (sample / ".mcp.json").symlink_to("src/servers.json")
    for path in (
        *(".git/config", "sub/.git", ".GIT/config", ".tui-agent/config.toml", ".mcp.json", ".env"),
        *(".claude/settings.local.json", config_dir() / "config.toml", state_dir() / "trust/a.json"),
    ):
        action = on("write_file", path)
        verdict = judge(action, "acceptEdits", allow=["Edit", f"edit_file({action.target})"])
        assert (verdict.decision, verdict.grants) == ("ask", ()), path


def test_a_project_under_the_state_folder_can_be_edited_but_not_its_neighbours():
    work = state_dir().resolve() / "jobs/1/work"
    policy = RulePolicy(work, [])
    assert policy.judge(Action("write_file", "write", f"{work}/a.py"), "acceptEdits").decision == "allow"
    assert "settings" in policy.judge(Action("write_file", "write", f"{work.parent}/a"), "acceptEdits").reason


def test_readable_folders_may_be_read_but_not_written(sample, on):
    policy = RulePolicy(sample, [], readable=[sample.parent / "other"])
    assert policy.judge(on("read_file", "../other/notes.txt"), "default").decision == "allow"
    assert policy.judge(Action("bash", "command", "tail ../other/notes.txt"), "default").decision == "allow"
    assert policy.judge(on("read_file", "../other/.env"), "default").decision == "ask"
    assert policy.judge(on("write_file", "../other/notes.txt"), "acceptEdits").decision == "ask"


@pytest.mark.parametrize(
    ("rule", "covered", "uncovered"),
    [
        ("edit_file(src/**)", "src/a/b.py", "tests/src/b.py"),
        ("write_file(src/)", "src/a.py", "src2/a.py"),
        ("Edit(*.md)", "docs/a.md", "../a.md"),
        ("Edit(/docs/*.{md,txt})", "docs/a.txt", "docs/a/b.txt"),
        ("edit_file(app/[id]/*)", "app/[id]/page.tsx", "app/i/page.tsx"),
        ("edit_file(../other/**)", "../other/a", "../other/.env"),
        ("edit_file(*.key)", "a/b.key", "a/b.pem"),
    ],
)
def test_path_patterns_hold_for_both_edit_tools(judge, on, rule, covered, uncovered):
    for tool in ("edit_file", "write_file"):
        assert judge(on(tool, covered), allow=[rule]).decision == "allow"
        assert judge(on(tool, uncovered), allow=[rule]).decision == "ask"
        assert judge(on(tool, covered), "bypassPermissions", allow=["Edit"], deny=[rule]).decision == "deny"


def test_a_link_carries_a_deny_rule_along_but_not_an_allow_rule(judge, on):
    action, rule = on("write_file", "vendor/outside/a"), "edit_file(vendor/outside/**)"
    assert [judge(action, **{kind: [rule]}).decision for kind in ("allow", "deny")] == ["ask", "deny"]


def test_secrets_need_a_rule_that_names_them(judge, on, home):
    assert judge(on("read_file", ".env"), allow=["Read", "read_file(**)"]).decision == "ask"
    assert judge(on("read_file", ".env"), allow=["Read(.env*)"]).decision == "allow"
    assert judge(on("read_file", home / ".ssh/config"), allow=["Read(~/**)"]).decision == "ask"
    assert judge(on("read_file", home / ".ssh/config"), allow=["Read(~/.ssh/**)"]).decision == "allow"


def test_a_file_that_may_not_be_read_may_not_be_probed_by_edits(judge, on):
    assert judge(on("edit_file", "data.csv"), "acceptEdits", deny=["Read(*.csv)"]).decision == "deny"


def test_searches_leave_out_secrets_and_follow_the_rules_as_they_change(sample):
    policy = RulePolicy(sample, [])
    secrets = [
        ".env",
        "a/.env.production",
        "prod.env",
        ".deploy/id_ed25519",
        "tls/privkey.pem",
        "settings-link",
        "A.KEY",
    ]
    plain = ["data.csv", "src/app.py", ".env.example", "id_rsa.pub", "cacert.pem", "env.py", "src/.env/lib/site.py"]
    assert [name for name in secrets + plain if policy.hidden(sample / name)] == secrets
    policy.rules.append(Rule("deny", "Read(*.csv)", "user"))
    policy.rules = [*policy.rules, Rule("ask", "read_file(src/app.py)", "user")]
    assert [name for name in plain if policy.hidden(sample / name)] == plain[:2]


def test_the_file_behind_a_linked_dotenv_is_secret(project):
    (project / "local.conf").touch()
    (project / ".env").symlink_to("local.conf")
    assert RulePolicy(project, []).hidden(project / "local.conf")


def test_fetching_asks_per_host(judge):
    grants = judge(fetch("https://Docs.Example.com:8443/a"), "plan").grants
    assert grants == ("web_fetch(docs.example.com)",)
    assert judge(fetch("http://docs.example.com./b"), grants=grants).decision == "allow"
    for url in (
        "https://docs.example.com@a.test/",
        "https://docs.example.com.a.test",
        "https://a.test\\@docs.example.com",
    ):
        assert judge(fetch(url), grants=grants).decision == "ask", url
    assert judge(fetch("https://a.b.test"), "bypassPermissions", deny=["WebFetch(domain:*.b.test)"]).decision == "deny"
    assert judge(fetch("https://bücher.test"), deny=["web_fetch(bücher.test)"]).decision == "deny"
    assert judge(fetch("http://[bad")) == judge(fetch("http://*.test")) == Verdict("ask", "uses the network")


def test_mcp_tools_ask_and_are_refused_while_planning(judge):
    call = Action("mcp__docs__search", "external", "search")
    assert judge(call).grants == ("mcp__docs__search",)
    rules = ("mcp__docs", "mcp__docs__*", "mcp__docs__search", "mcp__doc", "mcp__docs__sea")
    assert [judge(call, allow=[rule]).decision for rule in rules] == ["allow"] * 3 + ["ask"] * 2
    assert judge(call, "plan", allow=["mcp__docs"]).decision == "deny"


def test_internal_tools_pass_unless_a_rule_says_otherwise(judge):
    call = Action("skill", "internal", "deploy")
    assert judge(call, "plan", deny=["Skill(review)"]).decision == "allow"
    assert [judge(call, **{kind: ["Skill(deploy)"]}).decision for kind in ("ask", "deny")] == ["ask", "deny"]
