"""Our JSON beside what Claude Code printed for the same scripted replies."""

import json
from pathlib import Path

import pytest

from tests.frontends.command_line import BYPASS, STREAM
from tests.support.model import call, text, thinking
from tests.support.sessions import does, hook, refusal, says

CLAUDE = json.loads(Path(__file__).with_name("claude_code_shapes.json").read_text())
# docs/headless.md lists these.
OURS_ALONE = {("system/init", "tui_agent_version"), ("system/task_notification", "exit_code")}
NULL_OR_STRING = {"parent_tool_use_id", "message.stop_reason", "stop_reason"}
TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def kind(message):
    return f"system/{message['subtype']}" if message["type"] == "system" else message["type"]


def fields(message):
    yield from message.items()
    for outer in ("message", "usage"):
        if isinstance(message.get(outer), dict):
            yield from ((f"{outer}.{name}", value) for name, value in message[outer].items())
    for usage in message.get("modelUsage", {}).values():
        yield from ((f"modelUsage.{name}", value) for name, value in usage.items())


def assert_shaped_alike(messages):
    for message in messages:
        for name, value in fields(message):
            if name in NULL_OR_STRING:
                assert value is None or isinstance(value, str)
            elif (kind(message), name) not in OURS_ALONE:
                assert TYPES.get(type(value), "null") == CLAUDE["fields"][kind(message)][name], (kind(message), name)
    assert len({message["uuid"] for message in messages}) == len(messages)
    assert len({message["session_id"] for message in messages}) == 1


def assert_like(scenario, messages, **different):
    assert_shaped_alike(messages)
    expected = {**CLAUDE["results"][scenario], **different}
    assert {name: messages[-1][name] for name in expected} == expected


def order(messages):
    return [kind(message) for message in messages if message["type"] != "stream_event"]


def test_thinking_text_tools_a_denial_hooks_and_partial_messages(cli):
    cli.configure(hook("PreToolUse", "echo checked", "bash") + hook("Stop", "echo oops >&2; exit 1"))
    echo, touch = call("bash", command="echo hi"), call("bash", command="touch x")
    replies = [does(thinking("Hm."), text("Looking."), echo), does(touch), says("Done.")]
    ran = cli("-p", "Go", *STREAM, "--include-partial-messages", "--include-hook-events", "--verbose", replies=replies)
    messages = [message for message in ran.messages if kind(message) != "system/informational"]

    assert_like("all", messages)
    assert order(messages) == [name for name in CLAUDE["order"]["all"] if name in CLAUDE["fields"]]
    assert [m["event"]["type"] for m in messages if m["type"] == "stream_event"] == CLAUDE["stream_events"]
    said = [m["message"]["content"] for m in messages if m["type"] == "assistant"]
    assert said == [[thinking("Hm.")], [text("Looking.")], [echo], [touch], [text("Done.")]]
    results = [m["message"]["content"][0] for m in messages if m["type"] == "user"]
    assert [(r["tool_use_id"], r["is_error"]) for r in results] == [(echo["id"], False), (touch["id"], True)]
    hooks = [(m["hook_name"], m["output"], m["outcome"]) for m in messages if kind(m) == "system/hook_response"]
    assert hooks == [("PreToolUse:bash", "checked", "success")] * 2 + [("Stop", "oops", "error")]
    denial = {"tool_name": "bash", "tool_use_id": touch["id"], "tool_input": {"command": "touch x"}}
    assert ran.result["permission_denials"] == [denial]
    assert (ran.status, ran.result["result"], ran.result["num_turns"]) == (0, "Done.", 3)
    assert (ran.result["usage"]["input_tokens"], ran.result["usage"]["output_tokens"]) == (3000, 30)


@pytest.mark.parametrize(("scenario", "limit"), [("max_turns", "--max-turns=1"), ("budget", "--max-budget-usd=0.0001")])
def test_limits(cli, scenario, limit):
    ran = cli("-p", "Go", *STREAM, limit, replies=[does(call("bash", command="echo hi"))])
    assert_like(scenario, ran.messages)
    assert order(ran.messages) == CLAUDE["order"]["max_turns"]
    assert ran.status == 3
    assert limit.partition("=")[0] in ran.result["errors"][0]


def test_an_api_error_is_not_called_a_success(cli):
    ran = cli("-p", "Go", *STREAM, replies=[refusal(400, "Bad thing")])
    assert_like("api_error", ran.messages, subtype="error_during_execution", stop_reason=None)
    assert ran.status == 1
    assert "Bad thing" in ran.result["result"]


def test_a_retry(cli):
    ran = cli("-p", "Go", *STREAM, replies=[does(status=529), does(text("A"), text("B"))])
    assert_like("retry", ran.messages)
    assert order(ran.messages) == CLAUDE["order"]["retry"]


def test_a_background_task(cli):
    start = call("bash", command="echo hi", run_in_background=True)
    replies = [does(start), does(call("task_output", task_id="bg_0001", wait=20)), says("Done.")]
    messages = cli("-p", "Go", *STREAM, *BYPASS, replies=replies).messages
    assert_like("task", messages)
    tasks = [(m["subtype"], m.get("status")) for m in messages if m.get("task_id") == "bg_0001"]
    assert tasks == [("task_started", None), ("task_notification", "completed")]
