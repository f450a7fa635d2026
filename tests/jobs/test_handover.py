import argparse
from pathlib import Path

import pytest

from tests.jobs.repositories import write
from tui_agent.jobs import handover
from tui_agent.protocol.values import Rule
from tui_agent.settings.flags import add_agent_options, settings_flags
from tui_agent.settings.values import Endpoint, Hook, Settings
from tui_agent.system.paths import config_dir

ROOT, COPY = Path("/home/me/shop"), Path("/jobs/copy")


@pytest.mark.parametrize(
    ("decision", "text", "moved"),
    [
        ("deny", "edit_file(src/**)", []),
        ("deny", "Edit(/src/**)", []),
        ("deny", "read_file(~/.ssh/**)", []),
        ("deny", "read_file(/home/me/shop2/**)", []),
        ("deny", "read_file(/home/me/shop/keys/**)", ["read_file(/jobs/copy/keys/**)"]),
        ("deny", "Read(//home/me/shop/keys)", ["read_file(/jobs/copy/keys)"]),
        ("ask", "read_file(~/*/keys/*)", ["read_file(/jobs/copy/keys/*)"]),
        ("deny", "read_file(~/**/*.pem)", ["read_file(/jobs/copy/**/*.pem)"]),
        ("deny", "bash(/home/me/shop/deploy *)", ["bash(/jobs/copy/deploy *)"]),
        ("allow", "edit_file(~/shop/**)", ["edit_file(/jobs/copy/**)"]),
    ],
)
def test_rules_that_name_the_project_follow_it(decision, text, moved, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    rules = handover.move_rule(Rule(decision, text, "user"), ROOT, COPY)
    assert [rule.text for rule in rules] == ([] if decision == "allow" else [text]) + moved
    assert {rule.decision for rule in rules} == {decision}


def test_every_setting_is_carried_or_left_on_purpose():
    here = Settings(
        ROOT,
        Endpoint("http://127.0.0.1:1", auth_token="dummy"),
        rules=(Rule("deny", "bash(git push *)", "user"),),
        hooks=(Hook("Stop", "make check"),),
        sandbox_writable=(ROOT / "out", Path("/var/cache")),
        credential_files=(ROOT / ".env",),
        model="m",
        subagent_model="lab:m",
        endpoints={"lab": Endpoint("http://lab/v1", "key", provider="lab")},
        effort="low",
        context_window=1,
        max_tokens=2,
        idle_timeout=3,
        mode="plan",
        wake=True,
        sandbox=True,
        sandbox_network=True,
        mcp_servers={"docs": {"command": "serve"}},
        limits_provider="lab",
        largest_window=4,
        model_is_claude_codes=True,
        model_aliases={"haiku": "small"},
        claude_sources=("user",),
        prompt_rules={"a.md": ["Bash"]},
        agents={"a": {}},
        tools=["Read"],
        no_bypass="a.json",
        slash_commands=False,
        project_guidance=False,
    )
    there = handover.unpack(handover.pack(here, ROOT, COPY, remote=True), COPY)
    own_files = (COPY / ".env", config_dir() / ".env")
    moved = {"project": COPY, "sandbox_writable": (COPY / "out",), "credential_files": own_files}
    assert there == here._replace(command_env=there.command_env, **moved)
    defaults = Settings(COPY)._asdict()
    left = {name for name, value in there._asdict().items() if value == defaults[name]} - set(moved)
    for_the_app = {"on_hangup", "theme", "notify", "keys", "trust_requests", "notices", "sources"}
    assert left == {
        "needs_credential",
        "endpoint_resumed",
        "env_file",
        "extra_folders",
        "server_sources",
        "added_env",
        "own_proxy",
        "originals",
        *for_the_app,
    }


def test_a_jobs_flags_go_on_top_of_the_settings_in_force(project):
    def with_flags(*flags):
        add_agent_options(parser := argparse.ArgumentParser())
        return handover.with_flags(in_force, settings_flags(parser.parse_args(flags)))

    write(project, {".tui-agent/config.toml": '[permissions]\nallow = ["bash"]\n'})
    denial = Rule("deny", "bash(git push *)", "flag")
    in_force = Settings(project, Endpoint("http://127.0.0.1:1"), model="m", rules=(denial,), sandbox=True)
    assert with_flags("--model", "other", "--allowedTools", "bash(make)") == in_force._replace(
        model="other", rules=(denial, Rule("allow", "bash(make)", "flag"))
    )
    assert with_flags("--trust") == in_force._replace(rules=(denial, Rule("allow", "bash", "project")))
