"""What a turn does with prompts, calls and limits."""

import pytest

from tests.support.model import call, text, thinking
from tests.support.sessions import BYPASS, does, refusal, says, until_file
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.engine.session.export import as_markdown
from tui_agent.errors import UserError
from tui_agent.settings.values import Flags


async def test_a_turn_with_a_tool_call(rig):
    first = [thinking("Let me see"), text("Running it."), call("bash", command="echo hello")]
    rig.script(does(*first, chunk=3), says("Done."))
    app = rig.open()
    await app.complete("greet")
    assert rig.last.body["messages"][1] == {"role": "assistant", "content": first}
    assert rig.last.last_result().startswith("hello")
    assert app.streamed() == "Running it.Done."
    assert app.state.usage.dollars == pytest.approx(2 * (1000 * 3 + 10 * 15) / 1e6)
    exported = as_markdown(app.session.id, app.state.conversation.log, [], app.session.dependencies.policy.hidden)
    assert all(part in exported for part in ("## You\n\ngreet", "**bash** (exit 0)", "Done."))


async def test_bad_calls_get_results_that_say_what_to_do(rig):
    calls = [call("teleport"), call("bash"), call("bash", command=[3]), call("bash", command=" ")]
    rig.script(does(*calls, call("bash", command="true", run_in_background="maybe")))
    app = rig.open(BYPASS)
    await app.complete()
    unknown, missing, mistyped, _, guessed = (result["content"] for result in rig.last.results())
    assert "read_file" in unknown and "`command` is missing" in missing
    assert "string" in mistyped and "boolean" in guessed
    assert app.outcomes() == ["error"] * 5 and not app.of(ev.ToolStarted)


async def test_a_message_typed_in_a_turn_goes_at_the_next_tool_boundary(rig):
    rig.script(does(call("bash", command=until_file("go"))))
    app = rig.open(BYPASS)
    app.session.queue.say("first")
    await eventually(lambda: app.of(ev.ToolStarted))
    for message in ("second", "never mind"):
        app.session.queue.say(message)
    app.session.queue.take_back(1)
    (rig.project / "go").touch()
    await app.ended()
    assert [block.get("text") for block in rig.last.body["messages"][-1]["content"]] == [None, "second"]
    assert app.of(ev.DraftRestored) == [ev.DraftRestored("never mind")]
    assert len(app.of(ev.TurnEnded)) == 1


async def test_a_message_typed_during_the_last_reply_starts_the_next_turn(rig):
    app = rig.open()
    app.session.subscribe(
        lambda e: isinstance(e, ev.UsageRecorded) and len(rig.server.requests) == 1 and app.session.queue.say("b")
    )
    await app.complete("a")
    assert rig.last.blocks()[-1]["text"] == "b" and len(app.of(ev.TurnEnded)) == 2


async def test_listeners_hear_of_a_cause_before_its_effect(rig):
    app, order = rig.open(), []
    app.session.subscribe(lambda e: isinstance(e, ev.TurnEnded) and len(order) == 1 and app.session.queue.say("again"))
    app.session.subscribe(lambda e: isinstance(e, ev.TurnStarted | ev.TurnEnded) and order.append(type(e)))
    await app.complete()
    assert order == [ev.TurnStarted, ev.TurnEnded] * 2


async def test_a_failed_turn_gives_queued_messages_back(rig):
    rig.script(refusal(401, "bad key"))
    app = rig.open()
    waiting = ev.Activity("Waiting for the model")
    app.session.subscribe(lambda event: event == waiting and not app.state.queue and app.session.queue.say("more"))
    assert (await app.turn()).outcome == "provider_error"
    assert app.of(ev.DraftRestored) == [ev.DraftRestored("more")] and len(rig.server.requests) == 1


async def test_the_users_own_command_asks_nothing_and_is_shared_with_the_next_prompt(rig):
    app = rig.open(Flags(permission_mode="plan", disallowed_tools=("bash(touch no)",)))
    app.session.queue.submit("!touch mine; echo out$((1+1))", "shell")
    app.session.queue.submit("!touch no", "shell")
    await app.ended()
    assert sorted(app.outcomes()) == ["denied", "ok"] and not rig.server.requests and not app.of(ev.CardOpened)
    await app.complete()
    assert "out2" in rig.last.history()


async def test_mentions_attach_files_and_a_secret_one_asks(rig):
    for name in ("notes.txt", "a b.txt", ".env"):
        (rig.project / name).write_text(f"inside {name}\n")
    app = rig.open()
    app.session.queue.say('see @notes.txt, @"a b.txt", @missing, me@notes.txt and @.env')
    await app.answer("no")
    await app.ended()
    sent = rig.last.history()
    assert sent.count("inside notes.txt") == 1 and "inside a b.txt" in sent and "inside .env" not in sent
    assert ".env is not attached" in app.notices() and "another way" not in app.notices()


async def test_a_custom_command_is_shown_as_typed_and_sent_expanded(rig):
    (folder := rig.project / ".claude/commands").mkdir(parents=True)
    (folder / "fix.md").write_text("Mend $ARGUMENTS now")
    app = rig.open()
    await app.complete("/fix the cart")
    assert app.of(ev.UserMessage)[0].text == "/fix the cart" and rig.last.blocks()[0]["text"] == "Mend the cart now"


async def test_half_a_surrogate_pair_is_cleaned_wherever_it_enters(rig):
    (rig.project / "bad\udcff.txt").touch()
    reply = does(text("half \ud83d and whole \ud83d\ude00"), call("glob", pattern="*"), call("grep", pattern="\ud800"))
    reply.chunk = 1
    rig.script(reply)
    app = rig.open()
    await app.complete("pasted \udc80")
    await (await rig.resume(app)).complete()
    assert all(part in rig.last.history() for part in ("pasted �", "half � and whole 😀", "bad\\\\x"))


async def test_a_repeated_failing_call_is_warned_of_and_then_stopped(rig):
    rig.script(*(does(call("read_file", path="missing")) for _ in range(10)))
    app = rig.open()
    ending = await app.turn()
    warned = ["has failed 3 times" in request.history() for request in rig.server.requests]
    assert ending.outcome == "limit" and warned == [False] * 3 + [True] * 3


async def test_a_failing_test_between_edits_is_no_repetition(rig):
    for step in range(7):
        rig.script(does(call("write_file", path=f"{step}", content="x"), call("read_file", path="missing")))
    await rig.open(BYPASS).complete()


@pytest.mark.parametrize("limit", [{"max_turns": 2}, {"max_budget_usd": 0.005}])
async def test_limits_end_the_turn_with_every_call_answered(rig, limit):
    rig.script(*(does(call("glob", pattern="*")) for _ in range(3)))
    app = rig.open(**limit)
    assert (await app.turn()).outcome == "limit" and len(rig.server.requests) == 2
    await (await rig.resume(app)).complete()


async def test_a_budget_needs_a_price(rig):
    with pytest.raises(UserError, match="price of local is unknown"):
        rig.open(Flags(model="local"), max_budget_usd=1)


async def test_subfolder_instructions_come_once_when_work_enters(rig):
    (rig.project / "api").mkdir()
    for name, content in {"AGENTS.md": "root rule", "api/AGENTS.md": "api rule", "api/a.py": "pass"}.items():
        (rig.project / name).write_text(content)
    rig.script(does(call("read_file", path="api/a.py")), says("Read."), does(call("read_file", path="api/a.py")))
    app = rig.open()
    await app.complete()
    await (await rig.resume(app)).complete()
    first = rig.server.requests[0]
    assert "root rule" in str(first.body["system"]) and "api rule" not in str(first.body)
    assert rig.last.history().count("api rule") == 1
    assert f"[Instructions from {rig.project}/api/AGENTS.md," in rig.last.history()


async def test_changed_instructions_are_appended_and_so_is_their_return(rig):
    app = None
    for rule in ("use tabs", "use spaces", "use spaces", "use tabs"):
        (rig.project / "AGENTS.md").write_text(rule)
        app = await rig.resume(app) if app else rig.open()
        await app.complete()
    notes = [block["text"] for block in rig.last.blocks() if "instructions have changed" in block["text"]]
    assert ["use spaces" in note for note in notes] == [True, False]
    assert rig.last.body["system"] == rig.server.requests[0].body["system"]


async def test_todos_are_kept_and_checked(rig):
    todos = [{"content": "look", "status": "completed"}, {"content": "mend", "status": "in_progress"}]
    rig.script(does(call("todo_write", todos=todos), call("todo_write", todos=[{"content": "x", "status": "later"}])))
    app = rig.open()
    await app.complete()
    assert app.outcomes() == ["ok", "error"]
    assert (await rig.resume(app)).state.conversation.todos == todos


async def test_a_question_gets_the_users_answer(rig):
    rig.script(does(call("ask_user", question="Which?", choices=["red", "blue"])))
    app = rig.open()
    app.session.queue.say("go")
    card = await app.answer("once", "blue")
    await app.ended()
    assert (card.kind, card.choices) == ("question", ("red", "blue")) and "blue" in rig.last.last_result()


async def test_plan_mode_changes_nothing_until_a_plan_is_accepted(rig):
    def write():
        return does(call("write_file", path="a", content="x"))

    rig.script(write(), does(call("propose_plan", plan="one")), does(call("propose_plan", plan="two")), write())
    app = rig.open(Flags(permission_mode="plan"))
    app.session.queue.say("go")
    await app.answer("no", "smaller")
    assert (await app.card()).body == "two" and not (rig.project / "a").exists()
    await app.answer("always")
    await app.ended()
    assert app.outcomes() == ["denied", "denied", "ok", "ok"] and app.state.mode == "acceptEdits"
    sent = rig.last.history()
    assert "smaller" in sent and sent.count("Plan mode is off") == 1
    assert "Plan mode is on:" in str(rig.last.body["system"])


async def test_with_nobody_there_nothing_waits(rig):
    rig.script(does(call("bash", command="touch a"), call("ask_user", question="Which?")))
    app = rig.open(attended=False)
    await app.complete()
    assert app.outcomes() == ["denied", "error"] and not app.of(ev.CardOpened)
