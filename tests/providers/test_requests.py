"""What a request holds, for which model."""

import itertools
import json

import pytest

from tests.support.model import call, text, thinking
from tests.support.sessions import does, refusal, says
from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import History
from tui_agent.engine.model import Request
from tui_agent.providers import catalog
from tui_agent.providers.dialects import Dialect
from tui_agent.providers.messages_body import MessagesFormat
from tui_agent.settings.values import Flags

ALWAYS = {"model", "max_tokens", "stream", "system", "tools", "messages"}
SUMMARIZED = {"type": "adaptive", "display": "summarized"}
XHIGH = {"output_config": {"effort": "xhigh"}}


@pytest.mark.parametrize(
    ("model", "extras"),
    [
        ("claude-opus-5-6", {"thinking": SUMMARIZED, **XHIGH}),
        ("us.anthropic.claude-opus-4-6-v1", {"thinking": {"type": "adaptive"}}),
        ("claude-haiku-4-5-20251001", {"thinking": {"type": "enabled", "budget_tokens": 10_000}}),
        ("claude-3-5-sonnet-latest", {}),
        ("deepseek-chat", {}),
        ("qwen3:8b", {}),
    ],
)
async def test_a_parameter_goes_only_to_a_model_that_takes_it(rig, model, extras):
    await rig.open(Flags(model=model, effort="xhigh")).complete()
    assert {name: value for name, value in rig.last.body.items() if name not in ALWAYS} == extras
    assert json.dumps(rig.last.body).count("cache_control") == (2 if "claude" in model else 0)
    assert all(set(tool) == {"name", "description", "input_schema"} for tool in rig.last.body["tools"])


async def test_what_a_gateway_refuses_is_left_out_from_then_on(rig):
    complaints = ("thinking.display: Extra inputs", "output_config: unknown", "cache_control: no", "max_tokens > 16384")
    rig.script(*(refusal(400, complaint) for complaint in complaints))
    app = rig.open(Flags(model="claude-opus-5-6", effort="high"))
    await app.complete()
    await app.complete()
    body = rig.last.body
    assert set(body) == ALWAYS and "cache_control" not in json.dumps(body) and body["max_tokens"] == 16_000


def test_tool_input_streams_eagerly_where_the_profile_says_so():
    request = Request("m", None, "", [{"name": "bash"}], History())
    body = json.loads(MessagesFormat("", "m", Dialect()).encode(request, catalog.Profile(eager_tools=True)))
    assert body["tools"] == [{"name": "bash", "eager_input_streaming": True}]


async def test_each_request_begins_with_the_one_before(rig):
    (rig.project / "a").write_text("text\n")
    rig.script(*(does(thinking(f"step {n}"), text("So."), call("read_file", path="a")) for n in range(100)))
    app = rig.open()
    await app.complete()
    rig.script(does(call("glob", pattern="a"), call("read_file", path="a")), does(text("On"), stop_reason="pause_turn"))
    await app.complete()
    app = await rig.resume(app)
    for mode in ("default", "plan", "acceptEdits"):
        app.session.emit(ev.SettingsChanged(mode=mode))
        await app.complete()

    def parts(request):
        blocks = [
            (message["role"], {key: value for key, value in block.items() if key != "cache_control"})
            for message in request.body["messages"]
            for block in message["content"]
        ]
        return [request.body["tools"], request.body["system"], request.body["thinking"], *blocks]

    assert len(rig.server.requests) == 107
    for earlier, later in itertools.pairwise(map(parts, rig.server.requests)):
        assert later[: len(earlier)] == earlier


async def test_the_first_request_is_small(rig):
    (folder := rig.project / ".agents/skills/deploy").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: deploy\ndescription: Deploys\n---\nRun it.")
    await rig.open().complete()
    assert len(rig.last.body["tools"]) == 15 and int(rig.last.headers["content-length"]) < 9000


@pytest.mark.parametrize(
    ("pages", "window"),
    [
        ({}, 128_000),
        ({"/v1/models": {"data": [{"id": "any.gguf", "meta": {"n_ctx": 8192}}]}}, 8192),
        ({"/v1/models": {"data": [{"id": "other"}, {"id": "local", "max_model_len": 32_768}]}}, 32_768),
        ({"/v1/models": {"data": None}}, 128_000),
    ],
)
async def test_the_window_is_asked_of_the_server(rig, pages, window):
    rig.server.pages.update(pages)
    app = rig.open(Flags(model="local"))
    await app.complete()
    assert await app.session.dependencies.model.context_window("local") == window >= 5 * rig.last.body["max_tokens"]


async def test_ollama_is_asked_to_load_its_model_and_then_for_the_window(rig):
    loaded = {"models": [{"name": "local:latest", "context_length": 32_768}]}
    rig.server.pages = {
        "/v1/models": {"data": [{"id": "local:latest"}]},
        "/api/version": {"version": "0.24.0"},
        "/api/generate": {"done": True},
        "/api/ps": loaded,
    }
    model = rig.open().session.dependencies.model
    assert await model.context_window("local") == 32_768 and rig.server.asked == list(rig.server.pages)
    assert await model.models() == ["local:latest"]


async def test_anthropics_description_of_a_model_beats_its_name(rig):
    yes = {"supported": True}
    capabilities = {"effort": {"low": yes, "max": {"supported": False}}, "thinking": {"types": {"enabled": yes}}}
    rig.server.pages["/v1/models/claude-new-9"] = {"max_tokens": 4000, "capabilities": capabilities}
    app = rig.open(Flags(model="claude-new-9", effort="max"))
    await app.complete()
    assert app.session.dependencies.model.efforts("claude-new-9") == ("low",) and "output_config" not in rig.last.body
    assert rig.last.body["thinking"] == {"type": "enabled", "budget_tokens": 2000}
    assert app.state.usage.dollars is None


async def test_cache_hits_are_priced_and_count_as_context(rig):
    cached = {"cache_creation_input_tokens": 20_000, "cache_read_input_tokens": 100_000}
    rig.script(says("Done.", usage={"input_tokens": 1000, "output_tokens": 500, **cached}))
    app = rig.open(Flags(model="claude-opus-5-6"))
    await app.complete()
    app = await rig.resume(app)
    assert app.state.usage.dollars == pytest.approx(0.004 + 0.1 + 0.02 + 0.01)
    assert app.state.context_tokens == 121_500


def test_a_long_prompt_can_cost_more():
    prices = [
        catalog.price(catalog.find("claude-haiku-5-5"), {"input_tokens": tokens}) for tokens in (100_000, 200_000)
    ]
    assert prices == pytest.approx([0.01, 0.1])
