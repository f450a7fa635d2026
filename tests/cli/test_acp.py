"""`tui-agent acp` as a process, under the SDK's client and under acpx."""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys

import psutil
import pytest
from acp import connect_to_agent

from tests.frontends.command_line import BYPASS, parsed
from tests.frontends.test_acp import Editor
from tests.support.launching import PROGRAM, environment
from tests.support.model import call
from tests.support.sessions import does, says
from tests.support.waiting import eventually


def test_a_missing_extra_is_one_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "acp", None)
    ran = cli("acp")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert ".[acp]" in ran.err


async def test_when_the_editor_goes_commands_and_tasks_end(cli, project):
    sleeper = "echo $$ > draft; mv draft pid; exec sleep 60"
    cli.server.script.append(
        does(call("bash", command="sleep 60", run_in_background=True), call("bash", command=sleeper))
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(
        *PROGRAM, "acp", *BYPASS, env=environment(cli.server.url), cwd="/", **pipes
    )
    editor = Editor(project)
    editor.agent = connect_to_agent(editor, process.stdin, process.stdout)
    try:
        assert (await editor.agent.initialize(protocol_version=1)).agent_capabilities.load_session
        await editor.new()
        turn = asyncio.ensure_future(editor.prompt())
        await eventually((project / "pid").exists, "the command")
        command = psutil.Process(int((project / "pid").read_text()))
    finally:
        process.stdin.close()
        status, complaints = await process.wait(), await process.stderr.read()
        await editor.agent.close()
    with pytest.raises(ConnectionError):
        await turn
    assert (status, complaints, command.is_running()) == (0, b"", False)
    assert [task["status"] for task in json.loads(cli("tasks", "list", "--json").out)] == ["stopped"]


@pytest.mark.skipif(not shutil.which("acpx") and os.environ.get("CI") != "true", reason="needs acpx on PATH")
def test_acpx(cli, project):
    cli.server.script += [does(call("write_file", path="a.txt", content="one\n")), says("All done.")]
    acpx = ["acpx", "--agent", shlex.join([*PROGRAM, "acp"]), "--approve-all", "--format", "json", "exec", "Write it"]
    ran = subprocess.run(
        acpx, env=environment(cli.server.url), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    messages = parsed(ran.stdout)
    (request,) = (message for message in messages if message.get("method") == "session/request_permission")
    assert {"type": "diff", "path": str(project / "a.txt"), "newText": "one\n"} in request["params"]["toolCall"][
        "content"
    ]
    assert "All done." in ran.stdout
    assert {"stopReason": "end_turn"} in [message.get("result") for message in messages]
    assert (project / "a.txt").read_text() == "one\n"
