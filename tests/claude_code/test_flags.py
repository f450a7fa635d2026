"""The flags that scripts for Claude Code pass."""

import json
import subprocess
import uuid

import pytest

from tests.frontends.command_line import STREAM, parsed
from tests.settings.files import write
from tests.support.launching import PROGRAM, environment
from tests.support.model import call
from tests.support.sessions import does, says


def test_a_training_launchers_line_gives_nothing_but_json(cli, project):
    write(project / ".claude/skills/s/SKILL.md", "A skill")
    settings = {"permissions": {"defaultMode": "bypassPermissions"}, "autoCompactEnabled": True, "statusLine": {"a": 1}}
    agents = {"finder": {"description": "Finds files", "prompt": "Find.", "tools": ["Grep", "Read", "Glob"]}}
    flags = ["--settings", json.dumps(settings), "--disable-slash-commands", "--agents", json.dumps(agents)]
    cli.server.script += [does(call("bash", command="sleep 60", run_in_background=True)), says("Done.")]
    command = [*PROGRAM, "-p", "/s", *STREAM, *flags, "--disallowedTools", "WebFetch", "WebSearch"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    first, *others, result = parsed(subprocess.run(command, env=environment(cli.server.url), text=True, **pipes).stdout)
    assert (first["permissionMode"], first["skills"], result["result"]) == ("bypassPermissions", [], "Done.")
    unused, stopped = [message["content"] for message in others if message.get("subtype") == "informational"]
    assert unused.endswith("no effect here: statusLine.") and "bg_0001" in stopped
    assert "finder: Finds files" in json.dumps(cli.server.requests[0].body["tools"])


def test_a_session_gets_its_id_and_a_fork_leaves_it_as_it_was(cli):
    first, second = str(uuid.uuid4()), str(uuid.uuid4())
    task = does(call("bash", command="echo LOGGED", run_in_background=True), call("task_output", task_id="bg_0001"))
    cli("-p", "one", "--session-id", first, "--dangerously-skip-permissions", replies=[task])
    forking = ("--resume", first, "--fork-session", "--session-id", second, "--dangerously-skip-permissions")
    again = does(call("bash", command="true", run_in_background=True))
    assert cli("-p", "two", *forking, *STREAM, replies=[again]).result["session_id"] == second
    assert "one" in cli.server.requests[-1].history() and "bg_0002" in cli.server.requests[-1].last_result()
    cli("-p", "three", "--resume", first)
    assert '"two"' not in cli.server.requests[-1].history()
    assert "exists already" in cli("-p", "x", "--session-id", first).err


@pytest.mark.parametrize(("given", "offered"), [("Read,Grep", ["read_file", "grep"]), ("", [])])
def test_only_the_named_tools_are_offered(cli, given, offered):
    assert cli("-p", "Go", "--tools", given, *STREAM).messages[0]["tools"] == offered


def test_an_answer_that_never_fits_the_schema_is_a_failure(cli):
    schema = '{"type": "object", "required": ["n"]}'
    assert cli("-p", "Go", "--json-schema", schema, replies=[says('```json\n{"n": 1}\n```')])[:2] == (0, '{"n": 1}\n')
    assert cli("-p", "Go", "--json-schema", schema, replies=[says("{}")] * 4).status == 3


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--json-schema", '{"type": "array"}'), "not a JSON Schema for an object"),
        (("--agents", '{"a": {"prompt": "x"}}'), "a.description in --agents"),
        (("--add-dir", "gone"), "not a folder"),
        (("--settings", "{"), "--settings is not valid JSON"),
        (("--session-id", "7"), "must be a UUID"),
        (("--fork-session",), "needs --continue"),
        (("--input-format", "stream-json"), "needs --output-format"),
    ],
)
def test_a_mistake_is_named(cli, flags, said):
    ran = cli("-p", "Go", *flags)
    assert ran.status == 2 and said in ran.err


def test_prompts_on_stdin_are_answered_up_to_a_line_that_is_wrong(cli):
    lines = [json.dumps({"type": "user", "message": {"content": words}}) for words in ("", "two")]
    command = [*PROGRAM, "--input-format", "stream-json", *STREAM]
    given = "\ufeff" + "\r\n\r\n".join([*lines, "oops"])
    run = subprocess.run(command, env=environment(cli.server.url), input=given, capture_output=True, text=True)
    assert [message["type"] for message in parsed(run.stdout)].count("result") == 2
    assert run.returncode == 2 and "Line 5 of stdin" in run.stderr
