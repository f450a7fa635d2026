import json
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from tests.settings.files import SAMPLES, write
from tui_agent.errors import UserError
from tui_agent.protocol.values import Rule
from tui_agent.settings.config import PROJECT_CONFIG, parse_json
from tui_agent.settings.schema import SECTIONS
from tui_agent.settings.trust import accept
from tui_agent.settings.values import Hook

CONFIG = (SAMPLES / "config-v1.toml").read_text()


def test_version_1_opens(load, user):
    write(user / "config.toml", CONFIG)
    settings = load()
    expected = {
        "model": "claude-sonnet-5-6",
        "effort": "high",
        "max_tokens": 32000,
        "context_window": 200000,
        "idle_timeout": 45.5,
        "mode": "acceptEdits",
        "sandbox": True,
        "sandbox_network": True,
        "sandbox_writable": (Path("/var/cache/builds").resolve(),),
        "wake": True,
        "theme": "light",
        "notify": "off",
        "keys": {"tasks": "f2,ctrl+t"},
        "hooks": (Hook("PreToolUse", "./check.sh café", "bash", 5),),
        "mcp_servers": {"notes": {"command": "notes-server", "args": ["--root", "${HOME}/notes"]}},
        "untrusted": (),
        "notices": (),
    }
    settings = settings._replace(hooks=tuple(hook._replace(source="") for hook in settings.hooks))
    assert {name: getattr(settings, name) for name in expected} == expected
    assert Rule("allow", "bash(pytest *)", "user") in settings.rules
    assert settings.sources["effort"] == "~/.config/tui-agent/config.toml"


def test_flags_win(load, user):
    write(user / "config.toml", CONFIG)
    settings = load(effort="low", permission_mode="plan", allowed_tools=("Edit,Bash(git diff:*)",))
    assert (settings.effort, settings.mode, settings.sources["mode"]) == ("low", "plan", "--permission-mode")
    assert settings.rules[:2] == (Rule("allow", "Edit", "flag"), Rule("allow", "Bash(git diff:*)", "flag"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nname = opus", "line 2"),
        ("[model]\nname = “opus”", "straight quotes"),
        ('model = "opus"', "model in .* must be a table"),
        ('model.max_tokens = "9"', "model.max_tokens .* whole number"),
        ("model.idle_timeout = nan", "seconds"),
        ('permissions.deny = "bash"', "a list"),
        ('permissions.deny = ["bash(rm"]', "permissions.deny .* parenthesis"),
        ('permissions.mode = "yolo"', "acceptEdits"),
        ('[[hooks.Stop]]\nmatcher = "x"', "without a command"),
        ('[[hooks.Stop]]\nmatcher = "("\ncommand = "x"', "regular expression"),
        ("[mcp.servers.a]\nargs = []", "mcp.servers.a .* no command"),
        (b'model.name = "caf\xe9"', "UTF-8"),
        ("[mcp.servers.a]\ncommand = 'x'\nenv.DEBUG = true", "mcp.servers.a.env.DEBUG .* in quotes"),
        ("```toml\n```", "Delete the ```"),
        ("version = 2", "newer"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_names_file_and_cure(load, user, text, message):
    write(user / "config.toml", text)
    with pytest.raises(UserError, match=message) as fault:
        load()
    assert "config.toml" in str(fault.value)


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("model.efort = 1", "effort"),
        ("[permission]", "permissions"),
        ('theme = "dark"', "ui.theme"),
        ("[[hooks.pretooluse]]", "PreToolUse"),
    ],
)
def test_an_unknown_key_is_a_notice(load, user, text, nearest):
    write(user / "config.toml", text)
    assert load().notices[0].endswith(f"Did you mean {nearest}?")


VALUES = st.recursive(
    st.booleans() | st.integers(-5, 5) | st.text(max_size=6),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["command", "url", "Stop"]), inner, max_size=1)
    ),
    max_leaves=4,
)
KEYS = [(section, key) for section in SECTIONS for key in SECTIONS[section]] + [("hooks", "Stop"), ("keys", "quit")]


@given(key=st.sampled_from(KEYS), value=VALUES)
def test_any_value_is_read_or_refused_in_one_line(load, user, key, value):
    write(user / "config.toml", tomlkit.dumps({key[0]: {key[1]: value}}))
    try:
        lines = load().notices
    except UserError as fault:
        lines = [str(fault)]
    assert all("config.toml" in line and "\n" not in line for line in lines)


@given(words=st.lists(st.text(st.sampled_from('/*,]}"\\ a\n'))))
def test_forgiving_json_comments_changes_no_string(words):
    text = '// mine\n{"mcpServers": {"a": {"command": "x", /* why */ "args": WORDS,},}}'
    assert parse_json(text.replace("WORDS", json.dumps(words)), "here")["mcpServers"]["a"]["args"] == words


def test_a_project_widens_nothing_until_trusted(load, project):
    write(project / PROJECT_CONFIG, CONFIG)
    write(project / ".mcp.json", (SAMPLES / "mcp.json").read_bytes())
    write(project / ".env", (SAMPLES / "credentials.env").read_bytes())
    wary, trusting = load(), load(trust=True)
    assert (wary.mode, wary.hooks, wary.mcp_servers, wary.keys) == ("default", (), {}, {})
    assert not (wary.sandbox or wary.sandbox_network or wary.sandbox_writable or wary.wake)
    assert [rule.decision for rule in wary.rules] == ["deny", "ask"]
    assert (wary.effort, wary.model, len(wary.untrusted)) == ("high", "claude-sonnet-5-6", 11)
    assert (trusting.model, list(trusting.mcp_servers), trusting.untrusted) == ("large-2", ["notes", "tracker"], ())
    assert load() == wary  # --trust was for that run only
    accept(project, wary.trust_requests)
    assert load() == trusting


def test_a_project_may_narrow_but_not_loosen(load, project, user):
    write(user / "config.toml", CONFIG)
    write(project / PROJECT_CONFIG, 'permissions.mode = "plan"\nsandbox = {enabled = false, network = false}')
    settings = load()
    assert (settings.mode, settings.sandbox, settings.sandbox_network) == ("plan", True, False)
    assert settings.untrusted == ("set sandbox.enabled: false",)


@pytest.mark.parametrize(
    ("old", "new"), [("./check.sh", "./check.sh\\u202e\\n"), ("--root", "--all"), ("pytest", "sh")]
)
def test_a_change_after_it_was_shown_is_asked_about(load, project, old, new):
    write(project / PROJECT_CONFIG, CONFIG)
    shown = load().trust_requests
    write(project / PROJECT_CONFIG, CONFIG.replace(old, new))
    accept(project, shown)
    (line,) = load().untrusted
    assert new in line


def test_mcp_config_takes_a_file_or_json_and_needs_no_trust(load, project):
    write(project / ".mcp.json", "{oops")
    settings = load(mcp_config=(str(SAMPLES / "mcp.json"), '{"mcpServers": {"notes": {"disabled": true}}}'))
    assert list(settings.mcp_servers) == ["tracker"]
    assert ".mcp.json is not valid JSON" in settings.notices[0]
    with pytest.raises(UserError, match="mcpServers"):
        load(mcp_config=('{"notes": {}}',))


def test_nothing_heavy_is_imported_until_it_is_needed(project):
    write(project / ".env", "DATABASE_URL=x")
    script = """
import pathlib, sys
import tui_agent.extensions.guidance, tui_agent.extensions.hooks, tui_agent.extensions.mcp_servers
import tui_agent.settings.saving, tui_agent.tools.web_fetch
from tui_agent.settings.load import Flags, load_settings
load_settings(pathlib.Path(sys.argv[1]), Flags())
print(*{"dotenv", "tomllib", "tomlkit", "difflib", "mcp", "httpx2", "bs4", "psutil"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, project], text=True) == "\n"
