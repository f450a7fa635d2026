"""`tui-agent doctor`."""

import json
import socket
import sys
from pathlib import Path

import pytest

from tests.support.launching import KEY, MODEL
from tests.support.sessions import refusal

MCP_SERVER = Path(__file__).parents[1] / "extensions/unruly_server.py"


def run_doctor(cli, *flags):
    ran = cli("doctor", "--json", *flags)
    report = json.loads(ran.out)
    assert (ran.status, ran.err) == (0 if report["ok"] else 1, "")
    return report, {check["name"]: (check["status"], check["detail"]) for check in report["checks"]}


def test_a_sound_set_up_shows_its_sources_and_no_secret(cli):
    cli.configure('[model]\neffort = "low"\n')
    report, checks = run_doctor(cli, "--permission-mode", "plan")
    settings = report["settings"]
    assert (report["ok"], checks["endpoint"][0], checks["model"][0], checks["git"][0]) == (True, "ok", "ok", "ok")
    assert settings["model"] == {"value": MODEL, "source": "MODEL_ID in the environment"}
    assert settings["credential"] == {"value": "API key", "source": "ANTHROPIC_API_KEY in the environment"}
    assert settings["effort"] == {"value": "low", "source": "~/.config/tui-agent/config.toml"}
    assert settings["mode"] == {"value": "plan", "source": "--permission-mode"}
    printed = cli("doctor").out
    assert "MODEL_ID in the environment" in printed
    assert KEY[-10:] not in printed + json.dumps(report)


@pytest.mark.parametrize(
    ("reply", "failing", "fix"),
    [
        (refusal(401, f"invalid key {KEY}", "authentication_error"), "endpoint", "ANTHROPIC_API_KEY"),
        (refusal(404, f"model: {MODEL}", "not_found_error"), "model", "--model"),
    ],
)
def test_a_refusal_fails_the_right_check(cli, reply, failing, fix):
    cli.server.answer = lambda _: reply
    report, checks = run_doctor(cli)
    assert [name for name, (status, _) in checks.items() if status == "failed"] == [failing]
    assert fix in checks[failing][1]
    assert KEY not in json.dumps(report)


def test_an_endpoint_that_is_down(cli, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        _, checks = run_doctor(cli)
    assert (checks["endpoint"][0], checks["model"][0]) == ("failed", "skipped")
    assert "ANTHROPIC_BASE_URL" in checks["endpoint"][1]


def test_no_model(cli, monkeypatch):
    monkeypatch.delenv("MODEL_ID")
    status, detail = run_doctor(cli)[1]["model"]
    assert (status, "MODEL_ID" in detail) == ("failed", True)


def test_broken_settings_are_a_finding(cli):
    cli.configure("[model\n")
    status, detail = run_doctor(cli)[1]["settings"]
    assert (status, "config.toml" in detail) == ("failed", True)


def test_missing_programs_only_warn(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    report, checks = run_doctor(cli)
    assert (report["ok"], checks["git"][0], checks["rg"][0]) == (True, "warning", "warning")
    assert "Install ripgrep" in checks["rg"][1]


@pytest.mark.parametrize(("flags", "status"), [((), "warning"), (("--sandbox",), "failed")])
def test_the_sandbox_is_needed_only_if_it_is_on(cli, monkeypatch, flags, status):
    monkeypatch.setattr("tui_agent.confinement.sandbox.Confinement.wrap", lambda *_: ["false"])
    assert run_doctor(cli, *flags)[1]["sandbox"][0] == status


def test_mcp_servers(cli):
    servers = {"good": {"command": sys.executable, "args": [str(MCP_SERVER)]}, "bad": {"command": "no-such-program"}}
    report, checks = run_doctor(cli, "--mcp-config", json.dumps({"mcpServers": servers}))
    assert (report["ok"], checks["mcp good"][0], checks["mcp bad"][0]) == (False, "warning", "failed")
    assert "no-such-program" in checks["mcp bad"][1]
