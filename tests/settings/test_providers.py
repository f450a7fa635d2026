"""Which provider is chosen, and which key it gets."""

import pytest

from tui_agent.errors import UserError
from tui_agent.settings.load import load_settings
from tui_agent.settings.providers import split_model
from tui_agent.settings.values import Flags
from tui_agent.system.paths import config_dir

OPENAI = {"OPENAI_API_KEY": "mine"}
LAB = """[model]
provider = "lab"
name = "a/b"
[providers.lab]
base_url = "https://lab/v1/chat/completions"
api_key_env = "LAB_KEY"
"""
OURS, THEIRS, PROJECTS_KEY = {"~/config.toml": LAB}, {".tui-agent/config.toml": LAB}, {".env": "OPENAI_API_KEY=theirs"}
TRUST = {"trust": True}
AT_ANTHROPIC = "anthropic anthropic https://api.anthropic.com {} claude-opus-5-6"
AT_OPENAI = "openai responses https://api.openai.com/v1 {} gpt-6.2-sol"


@pytest.fixture
def chosen(project):
    def load(environ, files={}, **flags):  # noqa: B006
        for name, content in files.items():
            path = config_dir() / name[2:] if name.startswith("~/") else project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        settings = load_settings(project, Flags(**flags), environ)
        endpoint = settings.endpoint
        return f"{endpoint.provider} {endpoint.api} {endpoint.base_url} {endpoint.api_key} {settings.model}"

    return load


@pytest.mark.parametrize(
    ("environ", "files", "flags", "expected"),
    [
        (OPENAI, {}, {}, AT_OPENAI.format("mine")),
        ({**OPENAI, "OPENAI_BASE_URL": "http://box:1", "MODEL_ID": "m"}, {}, {}, "openai chat http://box:1/v1 mine m"),
        (
            {"OPENAI_BASE_URL": "https://box/x"},
            {"~/.env": "OPENAI_API_KEY=mine"},
            {},
            "openai chat https://box/x None None",
        ),
        ({**OPENAI, "ANTHROPIC_API_KEY": "a"}, {}, {}, AT_ANTHROPIC.format("a")),
        ({}, PROJECTS_KEY, {}, AT_ANTHROPIC.format(None)),
        ({}, PROJECTS_KEY, {"provider": "openai"}, AT_OPENAI.format(None)),
        (
            {},
            {"~/config.toml": LAB, "~/.env": "LAB_KEY=k", ".env": "LAB_KEY=theirs"},
            {},
            "lab chat https://lab/v1 k a/b",
        ),
        ({"ANTHROPIC_API_KEY": "a", "MODEL_ID": "m"}, OURS, {}, "lab chat https://lab/v1 None a/b"),
        ({}, OURS, {"provider": "llama.cpp"}, "llamacpp chat http://localhost:8080/v1 None None"),
        ({"LAB_KEY": "k"}, THEIRS, {}, AT_ANTHROPIC.format(None)),
        ({"LAB_KEY": "k"}, THEIRS, TRUST, "lab chat https://lab/v1 None a/b"),
        ({}, {".tui-agent/config.toml": LAB, ".env": "LAB_KEY=own"}, TRUST, "lab chat https://lab/v1 own a/b"),
        (
            OPENAI,
            {".tui-agent/config.toml": '[providers.openai]\nbase_url = "https://x"'},
            TRUST,
            "openai chat https://x/v1 None None",
        ),
        (
            OPENAI,
            {},
            {"earlier": ("http://box/v1", ""), "earlier_provider": "openai"},
            "openai chat http://box/v1 None None",
        ),
    ],
)
def test_the_provider_its_key_and_its_model(chosen, environ, files, flags, expected):
    assert chosen(environ, files, **flags) == expected


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ('[model]\nprovider = "lap"', "There is no provider 'lap'. Use one of"),
        ('[model]\nprovider = "lab"\n[providers.lab]\napi = "chat"', "has no base_url"),
        ('[providers.lab]\napi = "openai"', 'must be one of "anthropic", "chat", "responses"'),
        ('[providers.lab]\napi_key_env = "sk-abc"', "and not the key itself"),
    ],
)
def test_a_mistake_is_named(chosen, config, said):
    with pytest.raises(UserError, match=said):
        chosen({}, {"~/config.toml": config})


def test_a_bad_key_of_a_provider_that_is_not_used_stops_nothing(chosen):
    assert chosen({"GEMINI_API_KEY": "two words"}).startswith("anthropic")


def test_a_provider_is_told_from_the_start_of_a_name():
    names = ["lab:a:8b", "lab/a", "openai gpt", "lab", "openai/gpt", "qwen3:8b"]
    assert [split_model(name, dict.fromkeys(["lab", "openai"])) for name in names] == [
        *[("lab", "a:8b"), ("lab", "a"), ("openai", "gpt"), ("lab", "")],
        *[("", "openai/gpt"), ("", "qwen3:8b")],
    ]
