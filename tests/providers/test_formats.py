"""Whole sessions over each wire format, and across a change of provider."""

import json

import pytest
from PIL import Image

from tests.support.model import Reply, call, text, thinking
from tests.support.openai_model import PATHS, chunk, tables
from tests.support.sessions import does, refusal, says
from tests.support.waiting import eventually
from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.host.local import connect
from tui_agent.protocol.requests import ChangeSettings, CloseSession, Login, ReopenSession
from tui_agent.protocol.values import RunOptions
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Flags
from tui_agent.system.paths import config_dir

openai_formats = pytest.mark.parametrize("api", ["chat", "responses"])


@pytest.fixture
def at(rig):
    def open_session(api, config="", **flags):
        rig.configure(config + tables(rig.server.url))
        return rig.open(Flags(provider=api, permission_mode="bypassPermissions", **flags))

    return open_session


def stream(*events):
    return Reply(raw="".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]\n\n")


def check_with_openais_types(request):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Chat
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Responses
    from pydantic import TypeAdapter

    def exhaust(value):  # lists are checked only as they are read
        for each in value.values() if isinstance(value, dict) else value:
            if not isinstance(each, str) and hasattr(each, "__iter__"):
                exhaust(each)

    kind = Responses if "input" in request.wire else Chat
    assert set(request.wire) <= set(kind.__annotations__)
    adapter = TypeAdapter(kind)
    exhaust(adapter.validate_python(request.wire))


@openai_formats
async def test_calls_images_reasoning_and_cost_and_each_request_begins_with_the_last(rig, at, api):
    Image.new("RGB", (9, 9)).save(rig.project / "a.png")
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 100_000, "output_tokens": 1000}
    calls = call("read_file", path="a.png"), call("bash", command="echo é") | {"id": "x" * 70}
    rig.script(does(thinking("Hm."), text("Looking."), *calls, chunk=3), says("Seen.", usage=usage))
    app = at(api, model="gpt-5.5", effort="high")
    await app.complete()
    assert app.outcomes() == ["ok", "ok"] and app.streamed() == "Looking.Seen."
    assert app.of(ev.UsageRecorded)[-1].dollars == pytest.approx(0.005 + 0.05 + 0.03)
    await (app := await rig.resume(app)).complete()
    first, second, third = (request.wire.get("input") or request.wire["messages"] for request in rig.server.requests)
    assert second[: len(first)] == first and third[: len(second)] == second
    assert "Hm." in json.dumps(third) and "data:image/png;base64," in rig.last.history()
    assert '"high"' in json.dumps(rig.server.requests[0].wire) and "tui-agent/" in rig.last.headers["user-agent"]
    assert "authorization" not in rig.last.headers
    check_with_openais_types(rig.server.requests[1])


async def test_the_provider_can_change_at_any_point_and_a_resume_stays_with_it(rig, at):
    app = at("anthropic")
    for api in ("chat", "responses", "anthropic", "responses", "chat", "anthropic", "chat"):
        rig.script(does(thinking(f"Of {api}."), call("glob", pattern="*")), says("On", fault="stall", fault_after=3))
        app.session.use_model(f"{api}:m")
        app.events.clear()
        app.session.queue.say("go")
        await eventually(app.streamed)
        await app.cancel()
        thoughts = {other for other in PATHS if f"Of {other}." in json.dumps(rig.last.wire)}
        assert thoughts == {api} and rig.last.path == PATHS[api]
    await (await rig.resume(app)).complete()
    assert (rig.last.path, rig.last.wire["model"]) == (PATHS["chat"], "m")


@openai_formats
@pytest.mark.parametrize("fault", ["drop", "end", "error"])
async def test_a_reply_that_breaks_off_is_retried_and_its_call_never_runs(rig, at, api, fault):
    rig.script(does(call("bash", command="touch ran"), fault=fault, fault_after=3), says("Fine."))
    await (app := at(api)).complete()
    assert len(app.of(ev.Retrying)) == 1 and not (rig.project / "ran").exists()


@openai_formats
@pytest.mark.parametrize(
    "error", [refusal(400, "Too much", "context_length_exceeded"), refusal(500, "no user query found in messages")]
)
async def test_an_overflow_is_compacted(rig, at, api, error):
    rig.script(does(thinking("Hm."), call("glob", pattern="*")), error)
    await (app := at(api)).complete()
    assert app.of(ev.Compacted) and "Summary." in rig.last.history()


def fragment(name=None, arguments=None, **more):
    return chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]})


A, B = '{"pattern": "a"}', '{"pattern": "b"}'


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("glob", A, id="1"), fragment("glob", B, id="2")],
        [fragment("glob", A, id="1", index=0), fragment("glob", B, id="2", index=0)],
        [fragment("glob", A, id=""), fragment("glob", B, id="")],
        [fragment("glob", A, id="1", index=0), fragment("glob", B, id="1", index=1)],
        [fragment(None, A[:5], index=0), fragment("glob", B, index=1), fragment("glob", A[5:], index=0, id="late")],
        [fragment("glob", A[:5], id="1"), fragment("", A[5:], id="null"), fragment("glob", {"pattern": "b"}, id="2")],
        [fragment("glob", "", id="1", index=0), fragment("glob", A, id="1", index=0), fragment("glob", B, index=1)],
    ],
    ids=["no index", "one index", "neither", "one id", "late name", "null id", "repeated name"],
)
async def test_fragments_of_calls_are_joined(rig, at, fragments):
    rig.script(stream(*fragments, chunk({}, "stop")))
    await (app := at("chat")).complete()
    assert sorted(result.target for result in app.of(ev.ToolFinished)) == ["a", "b"]


async def test_signatures_and_details_go_back_as_they_came(rig, at):
    signed = {"google": {"thought_signature": "abc"}}
    pieces = [{"type": "reasoning.text", "index": 0, "text": word} for word in ("So ", "then")]
    sealed = {"type": "reasoning.encrypted", "data": "xyz"}
    chunks = [chunk({"reasoning": piece["text"], "reasoning_details": [piece]}) for piece in pieces]
    calls = fragment("glob", A, id="functions.glob:0", extra_content=signed), fragment("glob", B, id="2")
    rig.script(stream(*chunks, *calls, chunk({"reasoning_details": [sealed]}, "stop")))
    await at("chat").complete()
    reply = rig.last.wire["messages"][2]
    assert reply["reasoning"] == "So then" and reply["reasoning_details"] == [pieces[0] | {"text": "So then"}, sealed]
    assert [(each["id"], each.get("extra_content")) for each in reply["tool_calls"]] == [
        ("functions.glob:0", signed),
        ("2", None),
    ]


@pytest.mark.parametrize(
    ("model", "expected"),
    [("deepseek-v4-pro", '"reasoning_content": ""'), ("gemini-3.5-flash", "skip_thought"), ("devstral", '"id": "')],
)
async def test_another_models_call_is_made_fit_for_this_one(rig, at, model, expected):
    rig.script(does(call("glob", pattern="*")))
    await (app := at("anthropic")).complete()
    app.session.use_model(f"chat {model}")
    await app.complete()
    reply = rig.last.wire["messages"][2]
    assert expected in json.dumps(reply) and (len(reply["tool_calls"][0]["id"]) == 9) == (model == "devstral")


async def test_a_call_whose_done_did_not_come_does_not_run(rig, at):
    item = {"type": "function_call", "id": "f", "call_id": "c", "name": "bash"}
    delta = {"type": "response.function_call_arguments.delta", "item_id": "f", "delta": '{"command": "touch ran"}'}
    rig.script(stream({"type": "response.output_item.added", "item": item}, delta, {"type": "response.completed"}))
    await (app := at("responses")).complete()
    assert app.outcomes() == ["error"] and not (rig.project / "ran").exists()


@pytest.mark.parametrize(
    ("api", "complaint", "gone"),
    [
        ("chat", "Unknown field: stream_options", "stream_options"),
        ("chat", "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", '"max_tokens"'),
        ("chat", "Function tools with reasoning_effort are not supported", "reasoning_effort"),
        ("responses", "Your organization must be verified to generate reasoning summaries.", '"summary"'),
        ("responses", "Unsupported parameter: 'reasoning.effort' is not supported with this model.", '"effort"'),
        ("responses", "Encrypted content is not supported with this model.", '"include"'),
    ],
)
async def test_a_refused_field_is_left_out_and_an_effort_never_in_silence(rig, at, api, complaint, gone):
    rig.script(refusal(400, complaint))
    await (app := at(api, effort="high")).complete()
    assert [gone in json.dumps(request.wire) for request in rig.server.requests] == [True, False]
    assert ("The effort high is not sent" in app.notices()) == ("effort" in gone)


async def test_a_subagent_uses_its_own_model_and_commands_lose_a_key_once_it_is_in_use(rig, monkeypatch):
    for name, value in (("OPENAI_BASE_URL", rig.server.url), ("OPENAI_API_KEY", "short"), ("LAB_KEY", "lab-key")):
        monkeypatch.setenv(name, value)
    rig.configure(
        f'[model]\nsubagent = "lab:a/b"\n[providers.lab]\nbase_url = "{rig.server.url}"\napi_key_env = "LAB_KEY"'
    )
    show = call("bash", command="echo [$OPENAI_API_KEY$LAB_KEY]")
    rig.script(does(call("subagent", description="d", prompt="p")), says("Report."), does(show))
    await (app := rig.open(Flags(permission_mode="bypassPermissions"))).complete()
    asked = rig.server.requests[1]
    assert (asked.wire["model"], asked.headers["authorization"]) == ("a/b", "Bearer lab-key")
    assert rig.last.last_result().startswith("[short]")
    app.session.use_model("openai:m")
    rig.script(does(call("bash", command="echo [$OPENAI_API_KEY]")))
    await app.complete()
    assert rig.last.last_result().startswith("[]") and rig.last.headers["authorization"] == "Bearer short"


def error(status, body, **headers):
    return Reply(status=status, raw=json.dumps(body).encode(), headers={"content-type": "application/json", **headers})


@pytest.mark.parametrize(
    ("reply", "delay"),
    [
        (error(429, [{"error": {"message": "You exceeded your quota", "details": [{"retryDelay": "0.02s"}]}}]), 0.02),
        (error(429, {"error": {"message": "Too many tokens. Please try again in 30ms."}}), 0.03),
        (error(500, {}, **{"retry-after-ms": "40", "retry-after": "100"}), 0.04),
        (error(400, {}, **{"x-should-retry": "true", "retry-after-ms": "10"}), 0.01),
    ],
)
async def test_a_stated_delay_is_obeyed(rig, at, reply, delay):
    rig.script(reply)
    await (app := at("chat")).complete()
    assert [retry.delay for retry in app.of(ev.Retrying)] == [delay]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(503, {}, **{"x-should-retry": "false", "request-id": "req_7"}), "req_7"),
        (error(429, {"error": {"code": "insufficient_quota", "message": "No."}}), "out of credit"),
        (error(403, {"error": {"message": "No", "details": {"error_code": "region_not_supported"}}}), "region_not"),
        (error(400, {"error": {"message": "anthropic-workspace-id is required"}}), "Set ANTHROPIC_WORKSPACE_ID"),
        (error(401, {}), "ANTHROPIC_AUTH_TOKEN in the environment is set too, but only ANTHROPIC_API_KEY"),
        (error(200, {"content": [], "stop_reason": "refusal", "stop_details": {"category": "bio"}}), "declined (bio)"),
    ],
)
async def test_a_failure_names_its_cause_at_once(rig, at, monkeypatch, reply, said):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    rig.script(reply)
    assert said in (await at("anthropic").turn()).detail and len(rig.server.requests) == 1


async def test_the_users_own_headers_are_sent(rig, at, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "authorization: Basic abc")
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
    await at("anthropic").complete()
    assert (rig.last.headers["authorization"], rig.last.headers["anthropic-workspace-id"]) == ("Basic abc", "wrkspc_1")


CHAT_CALL = chunk(
    {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "bash", "arguments": '{"command": "echo >> ran"}'}}]}
)
ITEM = {"type": "function_call", "id": "i1", "call_id": "c1", "name": "bash", "arguments": '{"command": "echo >> ran"}'}
ITEM_DONE = {"type": "response.output_item.done", "output_index": 0, "item": ITEM}


@pytest.mark.parametrize(
    ("api", "reply", "runs"),
    [
        ("chat", stream(CHAT_CALL, CHAT_CALL, chunk({}, "tool_calls")), 1),
        ("responses", stream(ITEM_DONE, ITEM_DONE, {"type": "response.completed"}), 1),
        ("responses", stream({"type": "response.completed", "response": {"output": [ITEM]}}), 1),
        ("responses", stream({"type": "response.completed", "response": {"output": [ITEM], "status": "failed"}}), 0),
    ],
)
async def test_a_call_runs_once_and_only_from_a_finished_reply(rig, at, api, reply, runs):
    rig.script(reply)
    (rig.project / "ran").touch()
    await at(api).complete()
    assert (rig.project / "ran").read_text() == "\n" * runs


def failure(message, **more):
    body = json.dumps({"error": {"message": message, **more}}).encode()
    return Reply(status=400, raw=body, headers={"content-type": "application/json"})


@openai_formats
async def test_a_refused_effort_leaves_the_levels_that_the_server_lists(rig, at, api):
    rig.script(failure("'max' is not supported. Supported values are: 'low' and 'high'.", param="reasoning.effort"))
    app = at(api, effort="max")
    await app.complete()
    assert "The effort max is not sent" in app.notices()
    assert app.session.dependencies.model.efforts("m", api) == ("low", "high")


async def test_a_model_that_reads_no_images_costs_the_others_none(rig, at):
    Image.new("RGB", (4, 4)).save(rig.project / "a.png")
    rig.script(failure("unknown variant `image_url`"))
    app = at("chat")
    await app.complete("see @a.png")
    assert "does not read images" in app.notices() and "base64" not in json.dumps(rig.last.wire)
    app.session.use_model("responses")
    await app.complete()
    assert "base64" in json.dumps(rig.last.wire)


async def test_a_gateway_that_asks_for_responses_gets_them(rig, at):
    rig.script(failure("Function tools with reasoning are not supported here. Please use /v1/responses instead."))
    await at("chat").complete()
    assert rig.last.path == PATHS["responses"]


async def test_a_refused_signature_is_not_sent_again(rig, at):
    signed = json.loads(json.dumps(CHAT_CALL))
    signed["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "bad"}}
    rig.script(stream(signed, chunk({}, "stop")), failure("Corrupted thought signature."))
    await at("chat").complete()
    assert ['"bad"' in json.dumps(request.wire) for request in rig.server.requests] == [False, True, False]


async def test_a_budget_stops_the_run_once_a_cost_is_unknown(rig):
    rig.configure(tables(rig.server.url))
    rig.script(stream(CHAT_CALL, chunk({}, "stop")))
    app = rig.open(Flags(provider="chat", model="gpt-5.5", permission_mode="bypassPermissions"), max_budget_usd=5)
    assert "cannot hold" in (await app.turn()).detail and app.state.usage.dollars is None


async def test_limits_stay_with_their_provider_and_a_resume_with_its_server(rig, at):
    app = at("responses", config='[model]\nprovider = "chat"\nmax_tokens = 99000\n')
    await app.complete()
    assert rig.last.wire["max_output_tokens"] == 8192
    rig.configure(tables(f"{rig.server.url}/elsewhere"))
    with pytest.raises(UserError, match="add --provider responses"):
        await rig.resume(app)


async def test_login_adds_a_server_beside_anthropics_and_its_new_key_is_used(rig):
    rig.configure(f'[providers.lab]\napi_key_env = "LAB_KEY"\nbase_url = "{rig.server.url}/lab/v1"\n')
    (config_dir() / ".env").write_text("LAB_KEY=stale\n")
    rig.server.apis = ("chat",)
    client = connect(rig.project, Flags(), RunOptions())
    await client.request(Login(f"{rig.server.url}/lab/v1", "fresh", "m"))
    rig.server.apis = ("anthropic",)
    await client.request(Login(f"{rig.server.url}/local", None, "small"))
    settings = load_settings(rig.project, Flags())
    assert (settings.endpoint.base_url, settings.endpoint.api) == (f"{rig.server.url}/local", "anthropic")
    assert (settings.endpoints["anthropic"].base_url, settings.endpoints["lab"].api_key) == (rig.server.url, "fresh")


async def test_a_login_before_the_first_prompt_keeps_the_sandbox(rig):
    client = connect(rig.project, Flags(), RunOptions())
    await client.request(ChangeSettings(sandbox=True))
    await client.request(Login(f"{rig.server.url}/local", None, "small"))
    await client.request(ReopenSession())
    assert (client.status.model, client.status.sandbox) == ("small", True)
    await client.request(CloseSession())
