"""A turn does not end as done while its work is not."""

import random

import pytest

from tests.support.model import call, text, thinking
from tests.support.sessions import BYPASS, does, says, until_file
from tui_agent.engine import events as ev
from tui_agent.engine.loop.repetition import ends_in_a_loop

FENCED = 'I will read it.\n```json\n{"name": "read_file", "arguments": {"path": "a.py"}}\n```\nThis shows the file.'
LOOPING = "Let me look at the file.\nI should read it first.\n" * 400


def todos(status):
    return call("todo_write", todos=[{"content": "Run the tests", "status": status}])


@pytest.mark.parametrize(
    ("reply", "reminder", "requests"),
    [
        (says("Half", stop_reason="max_tokens"), "cut off", 4),
        (does(thinking("hm"), stop_reason="max_tokens"), "think less", 4),
        (does(), "empty", 3),
        (does(thinking("hm"), text(" \n")), "empty", 3),
        (says(FENCED), "<tool_call>", 3),
        (says("<tool_call>\n<function=Bash>\n<parameter=command>ls</parameter>\n</function>"), "Nothing ran", 3),
        (says('<tool_call>{"name": "run"}</tool_call>'), "Nothing ran", 3),
        (says('```\n{"arguments": {"path": "a"}, "name": "read_file"}\n```'), "Nothing ran", 3),
        (says("<think>Hm.</think>"), "empty", 3),
        (says(LOOPING, chunk=50), "repeating", 2),
        (does(thinking(LOOPING), text("Done."), chunk=50), "repeating", 2),
        (does(*(call("glob", pattern="*") for _ in range(12))), "repeating", 2),
    ],
)
async def test_a_stalled_reply_is_reminded_a_few_times_and_then_fails(rig, reply, reminder, requests):
    rig.script(reply, says("Done."), *[reply] * requests)
    app = rig.open(BYPASS)
    await app.complete()
    assert reminder in rig.last.blocks()[-1]["text"] and app.streamed().endswith("Done.")
    assert (await app.turn()).outcome == "limit"
    assert len(rig.server.requests) == 2 + requests and not app.of(ev.ToolStarted)


async def test_stalls_between_steps_of_real_work_do_not_add_up(rig):
    for number in range(5):
        rig.script(does(), does(call("bash", command=f"echo {number}")))
    await rig.open(BYPASS).complete()


@pytest.mark.parametrize(
    "answer",
    [
        '```json\n{"name": "shop", "arguments": {"port": 80}}\n```',
        FENCED + " It has a name and some arguments, and so on." * 20,
        "Use read_file for that.",
        "| a | b |\n|" + "-" * 5000 + "|\n" + "".join(f"| row {number} | the same text |\n" for number in range(900)),
    ],
)
async def test_an_ordinary_answer_ends_the_turn(rig, answer):
    rig.script(says(answer, chunk=100))
    await rig.open().complete()
    assert len(rig.server.requests) == 1


@pytest.mark.parametrize("seed", range(20))
def test_any_long_loop_is_seen_and_varied_text_is_not(seed):
    chance = random.Random(seed)

    def words(count):
        return " ".join(chance.choices(["the", "file", "is", "read", "and\n", "then", "tested"], k=count))

    unit = f"<{words(chance.randint(4, 300))}>"
    assert ends_in_a_loop(words(50) + (unit * 400)[: 21_000 + seed])
    assert not ends_in_a_loop(words(4000)) and not ends_in_a_loop(words(600) + unit * 3)
    assert ends_in_a_loop(words(50) + ">" * 8000) and not ends_in_a_loop(words(2000) + "0, " * 2000)


async def test_open_to_dos_are_named_once_and_not_in_a_later_turn(rig):
    rig.script(does(todos("pending")), says("Done."), says("The tests cannot run here."), says("Hello."))
    app = rig.open()
    await app.complete()
    assert len(rig.server.requests) == 3 and "- Run the tests" in rig.last.blocks()[-1]["text"]
    await app.complete("hello")
    assert len(rig.server.requests) == 4


async def test_no_reminder_comes_after_a_no_or_while_a_task_will_wake_the_model(rig):
    rig.script(does(todos("pending"), call("bash", command="make")), says("What shall I do?"))
    rig.configure("[tasks]\nwake = true")
    app = rig.open()
    app.session.queue.say("go")
    await app.answer("no")
    await app.ended()
    app.session.emit(ev.SettingsChanged(mode="bypassPermissions"))
    rig.script(
        does(todos("in_progress"), call("bash", command=until_file("x"), run_in_background=True)), says("Waiting.")
    )
    await app.complete()
    assert len(rig.server.requests) == 4


async def test_the_model_hears_when_its_calls_go_round_in_a_circle(rig):
    rig.script(*[does(call("glob", pattern=pattern)) for pattern in "ab" * 4])
    await rig.open().complete()
    assert rig.last.history().count("identical result") == 1


async def test_the_same_check_after_each_edit_is_no_circle(rig):
    for number in range(5):
        rig.script(does(call("write_file", path="a", content=str(number)), call("bash", command="true")))
    await rig.open(BYPASS).complete()
    assert "identical result" not in rig.last.history()


async def test_a_subagents_report_is_whole_though_it_was_cut_off(rig):
    task = call("subagent", description="look", prompt="Look.")
    rig.script(does(task), says("First ha", stop_reason="max_tokens"), says("lf and second."))
    await rig.open().complete()
    assert rig.last.last_result() == "First half and second."


@pytest.mark.parametrize("differ", [False, True])
async def test_long_calls_are_a_loop_only_if_they_are_the_same_to_their_end(rig, project, differ):
    calls = [call("bash", command=f": {'x' * 2500}; touch {number * differ}") for number in range(12)]
    rig.script(does(*calls, chunk=40))
    await rig.open(BYPASS).complete()
    assert len(list(project.iterdir())) == (12 if differ else 0)
