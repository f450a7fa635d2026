"""The adapter under the real Harbor, on a task of our own."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jobs.repositories import write
from tests.support.launching import KEY, MODEL
from tests.support.model import Reply, call, text, thinking
from tests.support.openai_model import AnyModel

pytestmark = pytest.mark.timeout(300)
VERIFIER = """#!/bin/bash
page=$(python3 -c 'import urllib.request as u; print(u.urlopen("http://127.0.0.1:{port}/answer").read().decode())')
if [ "$page" = 42 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def trial(tmp_path, port, model, variables, timeout=120):
    write(
        tmp_path / "serve",
        {
            "instruction.md": f'- Serve the file `answer`, which holds 42, on port {port}. It\'s "$(urgent)".\n',
            "task.toml": f'version = "1.0"\n[agent]\ntimeout_sec = {timeout}\n[environment]\n',
            "environment/Dockerfile": "FROM python:3.13-slim\nWORKDIR /app\n",
            "tests/test.sh": VERIFIER.format(port=port),
        },
    )
    env = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR")} | variables
    env |= {
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command = [Path(sys.executable).with_name("harbor"), "run", "-p", "serve", "-o", "jobs", "-m", model]
    command += ["-a", "tui_agent.harbor:TuiAgent", "-e", "tests.heavy.bubblewrap_environment:BubblewrapEnvironment"]
    done = subprocess.run(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = tmp_path.glob("jobs/*/*/result.json")
    result, trajectory = json.loads(path.read_text()), path.parent / "agent/trajectory.json"
    assert trajectory.exists(), result["exception_info"]
    subprocess.run([sys.executable, "-m", "harbor.utils.trajectory_validator", trajectory], env=env, check=True)
    assert not [each for each in tmp_path.rglob("*") if each.is_file() and KEY.encode() in each.read_bytes()]
    return result, json.loads(trajectory.read_text())


def test_a_correct_run_scores_1_with_its_service_up(tmp_path, port):
    serve = f"python3 -m http.server {port} --bind 127.0.0.1"
    with AnyModel(
        Reply([thinking("A file first."), call("subagent", description="write", prompt="Write the answer")]),
        Reply([call("write_file", path="answer", content="42")]),
        Reply([text("Written.")]),
        Reply([call("bash", command=serve, run_in_background=True)]),
        Reply([call("bash", command=f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.1; done; env")]),
        Reply([text("It is up.")]),
    ) as model:
        variables = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
        result, trajectory = trial(tmp_path, port, f"anthropic/{MODEL}", variables)
    assert result["verifier_result"]["rewards"] == {"reward": 1} and result["exception_info"] is None
    assert {request.body["model"] for request in model.requests} == {MODEL} and "$(urgent)" in model.requests[
        0
    ].history()
    counted = result["agent_result"]
    assert (counted["n_input_tokens"], counted["n_output_tokens"]) == (6000, 60) and counted["cost_usd"] > 0
    assert len(trajectory["subagent_trajectories"]) == 1


def test_an_idle_run_scores_0_over_openais_format(tmp_path, port):
    with AnyModel(Reply([text("Nothing to do.")])) as model:
        result, _ = trial(
            tmp_path, port, "openai/gpt-6.2-sol", {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": KEY}
        )
    assert result["verifier_result"]["rewards"] == {"reward": 0} and result["exception_info"] is None
    assert model.requests[0].wire["model"] == "gpt-6.2-sol"


def test_a_run_that_harbor_cuts_off_has_its_trajectory(tmp_path, port):
    with AnyModel(Reply([call("bash", command="sleep 30")])) as model:
        variables = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
        result, trajectory = trial(tmp_path, port, f"anthropic/{MODEL}", variables, timeout=15)
    assert "Timeout" in result["exception_info"]["exception_type"] and trajectory["steps"][-1]["tool_calls"]
