"""Trust records: every version opens, and none depends on how a request is worded."""

import json

import pytest

from tests.settings.files import SAMPLES, write
from tui_agent.errors import UserError
from tui_agent.settings.config import PROJECT_CONFIG
from tui_agent.settings.trust import accept
from tui_agent.settings.values import TrustRequest

CONFIG = r"""
permissions.allow = ["bash(make *)", "bash(echo \\x41 \u00ad\u202e\U000e0041 é)"]
keys.tasks = "f2"
sandbox = {enabled = true, writable = ["/cache"]}
mcp.servers.notes = {command = "notes", args = ["--port", 1]}
hooks.Stop = [{command = "make test"}]
"""
GUARD = {"command": "check", "args": ["--strict"], "if": "Bash(git *)"}


@pytest.fixture
def record(project, home):
    """The empty record of a project that asks for one of everything."""
    write(project / ".env", "ANTHROPIC_BASE_URL=http://localhost:11434")
    write(project / PROJECT_CONFIG, CONFIG)
    write(project / ".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": [GUARD]}]}}))
    accept(project, [])
    (path,) = home.glob(".local/state/tui-agent/trust/*")
    return path


def sample(name, project):
    return (SAMPLES / name).read_text().replace("/projects/sample", str(project))


@pytest.mark.parametrize(("name", "left"), [("trust-v1.json", 6), ("trust-v1-all.json", 0), ("trust-v2.json", 0)])
def test_every_version_opens_however_requests_are_worded_now(load, project, record, monkeypatch, name, left):
    monkeypatch.setattr(TrustRequest, "describe", lambda request: "reworded")
    assert load().untrusted == ("reworded",) * 9
    write(record, sample(name, project))
    assert len(load().untrusted) == left


def test_version_1_becomes_version_2_when_more_is_accepted(project, record):
    write(record, sample("trust-v1-all.json", project))
    accept(project, [])
    assert json.loads(record.read_text()) == json.loads(sample("trust-v2.json", project))


def test_a_line_of_version_1_that_cannot_be_read_costs_only_itself(load, project, record):
    write(record, sample("trust-v1-all.json", project).replace("bind: {", "bind: "))
    assert [request.kind for request in load().trust_requests] == ["key_binding"]


@pytest.mark.parametrize("text", ["{damaged", "[]", (SAMPLES / "trust-v2.json").read_text()])
def test_a_damaged_record_or_another_projects_grants_nothing(load, record, text):
    write(record, text)
    assert len(load().untrusted) == 9


def test_a_newer_record_is_left_alone(load, project, record):
    requests = load().trust_requests
    write(record, '{"version": 3}')
    with pytest.raises(UserError, match="newer"):
        accept(project, requests)
    assert record.read_text() == '{"version": 3}'
