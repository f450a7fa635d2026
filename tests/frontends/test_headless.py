"""Headless runs: formats, sessions, stdin and failures."""

import json
import os
import subprocess
import sys

import pytest

from tests.frontends.command_line import BYPASS, STREAM
from tests.support.model import call
from tests.support.sessions import does, hook, refusal, says
from tui_agent.frontends.headless import pipes, printing, running

JSON = ("--output-format", "json")


@pytest.fixture
def stdin(cli):
    """Makes stdin a pipe that holds the given bytes."""
    original, still_open = os.dup(0), []

    def pipe(data, close=True):
        reading, writing = os.pipe()
        os.dup2(reading, 0)
        os.close(reading)
        os.write(writing, data)
        os.close(writing) if close else still_open.append(writing)

    yield pipe
    os.dup2(original, 0)
    for descriptor in (original, *still_open):
        os.close(descriptor)


def test_text_is_the_answer_alone_and_a_denial_goes_to_stderr(cli, project):
    ran = cli("-p", "Go", replies=[does(call("bash", command="touch x")), says("Done ✓")])
    assert (ran.status, ran.out) == (0, "Done ✓\n")
    assert "Denied bash(touch x)" in ran.err
    assert not (project / "x").exists()


def test_verbose_text_reports_steps_on_stderr(cli):
    ran = cli("-p", "Go", "--verbose", replies=[does(call("glob", pattern="*.py")), says("None.")])
    assert ran.out == "None.\n"
    assert "glob(*.py)" in ran.err


def test_json_is_the_result_and_verbose_json_is_every_message(cli):
    assert json.loads(cli("-p", "Go", *JSON, replies=[says("Hi")]).out)["result"] == "Hi"
    messages = json.loads(cli("-p", "Go", *JSON, "--verbose").out)
    assert [message["type"] for message in messages] == ["system", "assistant", "result"]


def test_a_message_is_one_line_however_lines_are_split(cli):
    awkward = "a\u2028b\x85c\rd\x1b[2J"
    assert cli("-p", "Go", *STREAM, replies=[says(awkward)]).result["result"] == awkward


def test_a_failure_leaves_stdout_empty(cli):
    ran = cli("-p", "Go", replies=[refusal(401, "invalid x-api-key", "authentication_error")])
    assert (ran.status, ran.out) == (1, "")
    assert "ANTHROPIC_API_KEY" in ran.err


def test_a_prompt_that_a_hook_blocks_is_a_failure(cli):
    cli.configure(hook("UserPromptSubmit", "echo not today >&2; exit 2"))
    ran = cli("-p", "Go", *JSON)
    assert (ran.status, ran.result["terminal_reason"], cli.server.requests) == (1, "hook_stopped", [])
    assert "not today" in ran.err


def test_a_model_that_repeats_a_failing_call_hits_a_limit(cli):
    ran = cli("-p", "Go", *JSON, replies=[does(call("read_file", path="absent")) for _ in range(9)])
    assert (ran.status, ran.result["terminal_reason"]) == (3, "no_progress")


def test_an_unknown_price_is_null(cli):
    result = cli("-p", "Go", *JSON, "--model", "home-made").result
    assert (result["total_cost_usd"], result["modelUsage"]["home-made"]["costUSD"]) == (None, None)


def test_continue_and_resume_go_on_and_count_this_run_alone(cli):
    first = cli("-p", "Remember plums", *JSON).result
    for choice in (["-c"], ["--resume", first["session_id"][:8]]):
        later = cli("-p", "And?", *JSON, *choice).result
        assert "Remember plums" in cli.server.requests[-1].history()
        assert (later["session_id"], later["usage"], later["num_turns"]) == (first["session_id"], first["usage"], 1)


def test_a_subagent_speaks_under_its_call(cli):
    errand = call("subagent", description="look", prompt="Look")
    replies = [does(errand), does(call("glob", pattern="*")), says("Found."), says("Done.")]
    ran = cli("-p", "Go", *STREAM, replies=replies)
    nested = [m["type"] for m in ran.messages if m.get("parent_tool_use_id") == errand["id"]]
    assert nested == ["user", "assistant", "user", "assistant"]
    assert (ran.result["result"], ran.result["num_turns"], ran.result["usage"]["output_tokens"]) == ("Done.", 2, 40)


def test_compact_is_a_command(cli):
    cli("-p", "Go")
    ran = cli("-p", "/compact", "-c", *STREAM)
    assert (ran.status, ran.messages[1]["compact_metadata"]["trigger"]) == (0, "manual")


def test_what_is_untrusted_is_named_and_ignored(cli, project):
    (project / ".tui-agent").mkdir()
    (project / ".tui-agent/config.toml").write_text(hook("Stop", "touch hooked") + "[colour]\n")
    ran = cli("-p", "Go")
    assert all(word in ran.err for word in ("--trust", "touch hooked", "colour"))
    assert not (project / "hooked").exists()
    assert "--trust" not in cli("-p", "Go", "--trust").err
    assert (project / "hooked").exists()


@pytest.mark.parametrize(
    ("arguments", "data"), [((), b"caf\xc3\xa9"), (("-",), b"\xef\xbb\xbfcaf\xc3\xa9"), ((), "café".encode("utf-16"))]
)
def test_the_prompt_comes_from_stdin(cli, stdin, arguments, data):
    stdin(data)
    assert cli("-p", *arguments).status == 0
    assert cli.server.requests[0].blocks()[0]["text"] == "café"


def test_stdin_is_attached_to_a_prompt_and_its_mentions_are_only_text(cli, stdin, project):
    (project / "notes").write_text("private")
    stdin(b"bad \xff byte, @notes")
    cli("-p", "Explain")
    prompt, attached = cli.server.requests[0].blocks()
    assert (prompt["text"], attached["text"]) == ("Explain", "[Piped to stdin:]\nbad \ufffd byte, @notes")


def test_an_open_and_silent_stdin_never_blocks(cli, stdin, monkeypatch):
    for module, name in ((running, "ATTACHMENT_WAIT"), (running, "LONGEST_SILENCE"), (pipes, "LONGEST_SILENCE")):
        monkeypatch.setattr(module, name, 0.01)
    stdin(b"", close=False)
    assert "</dev/null" in cli("-p", "Go").err
    assert cli("-p").status == 2
    stdin(b"half a log", close=False)
    assert cli("-p", "Go").status == 0
    assert "perhaps unfinished:]\\nhalf a log" in cli.server.requests[-1].history()


def test_the_time_budget_covers_the_wait_for_stdin(cli, stdin):
    stdin(b"", close=False)
    ran = cli("-p", *STREAM, "--time-budget", "0.01")
    assert (ran.status, [message["type"] for message in ran.messages]) == (124, ["system", "result"])


def test_an_endless_stdin_is_refused(cli, stdin):
    with open("/dev/zero", "rb") as zeros:
        os.dup2(zeros.fileno(), 0)
    ran = cli("-p", "Go")
    assert (ran.status, ran.out) == (2, "")
    assert "10 MB" in ran.err


def test_stream_events_are_left_out_for_a_reader_far_behind(cli, monkeypatch):
    monkeypatch.setattr(printing, "MAX_BACKLOG", 0)
    ran = cli("-p", "Go", *STREAM, "--include-partial-messages")
    assert [message["type"] for message in ran.messages] == ["system", "system", "assistant", "result"]
    assert ran.err.count("left out") == 1


@pytest.mark.parametrize(("flags", "status"), [((), "stopped"), (("--keep-tasks",), "running")])
def test_tasks_stop_at_the_end_unless_kept(cli, flags, status):
    cli("-p", "Go", *BYPASS, *flags, replies=[does(call("bash", command="sleep 60", run_in_background=True))])
    (task,) = json.loads(cli("tasks", "list", "--json").out)
    cli("tasks", "stop", task["id"])
    assert task["status"] == status


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_slow_pipeline_is_read_to_its_end(cli, project, monkeypatch):
    monkeypatch.setattr(running, "ATTACHMENT_WAIT", 0.01)
    monkeypatch.setattr(pipes, "LONGEST_SILENCE", 0.01)
    saved = os.dup(0)
    with subprocess.Popen("sleep 0.5; echo EARLY; sleep 0.5; echo FAILED", shell=True, stdout=subprocess.PIPE) as slow:
        os.dup2(slow.stdout.fileno(), 0)
        try:
            ran = cli("-p", "Why?")
        finally:
            os.dup2(saved, 0)
            os.close(saved)
    assert "stdin:]\\nEARLY\\nFAILED" in cli.server.requests[0].history() and "silent" not in ran.err


def test_an_answer_that_was_cut_off_is_printed_whole_or_fails(cli):
    cut = says("One, tw", stop_reason="max_tokens")
    assert cli("-p", "count", replies=[cut, says("o, three.")])[:2] == (0, "One, two, three.\n")
    ran = cli("-p", "count", *JSON, replies=[cut] * 4)
    assert (ran.status, ran.result["terminal_reason"], ran.result["is_error"]) == (3, "no_progress", True)


def test_a_reminder_does_not_cost_the_answer(cli):
    todo, answer = call("todo_write", todos=[{"content": "Test", "status": "pending"}]), "The cause is this. " * 9
    assert cli("-p", "why", replies=[does(todo), says(answer), says("No more.")]).out == f"{answer}\n\nNo more.\n"


def test_the_end_of_a_run_names_the_tasks_that_it_stops_and_keeps_a_service(cli):
    build = call("bash", command="sleep 100 # build", run_in_background=True)
    service = call("bash", command="sleep 100 # service", keep_running=True, description="Web server")
    ran = cli("-p", "go", *BYPASS, replies=[does(build, service)])
    try:
        first, second = (result["content"] for result in cli.server.requests[-1].results())
        assert "task_output" in first and "keep_running" in first and "notified" not in first and "stays up" in second
        assert "Stopped at the end of the run: bg_0001 (sleep 100 # build)" in ran.err
        assert "Left running: bg_0002" in ran.err
        listed = {task["id"]: (task["status"], task["name"]) for task in json.loads(cli("tasks", "list", "--json").out)}
        assert listed == {"bg_0001": ("stopped", ""), "bg_0002": ("running", "Web server")}
    finally:
        cli("tasks", "stop", "bg_0002")
