"""The trimmed catalogue says what its source does."""

import json
from datetime import datetime
from importlib import metadata

import pytest

from tui_agent.providers import catalog
from tui_agent.providers.models import Models
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Flags


@pytest.mark.parametrize(
    ("seller", "model"),
    [
        *(("anthropic", name) for name in ("claude-sonnet-5-6", "claude-sonnet-4-5-20250929", "claude-haiku-5-5")),
        *(("openai", name) for name in ("gpt-5.5", "gpt-4o-2024-08-06", "gpt-6.2-sol")),
        ("google", "gemini-2.5-pro"),
        ("zai", "glm-5.3"),
        ("moonshotai", "kimi-k3"),
        ("openrouter", "openai/gpt-5.5"),
    ],
)
def test_windows_and_prices_agree_with_genai_prices(seller, model):
    from genai_prices import Usage, calc_price

    about = json.loads(catalog.CATALOG.read_text())
    day = datetime.fromisoformat(f"{about['date']}T12:00Z")  # the source also knows prices that begin later
    if about["source"] != f"genai-prices {metadata.version('genai-prices')}":
        pytest.skip("the catalogue is from another version")
    entry = catalog.find(model, seller)
    for fresh in (1000, 300_000):
        theirs = calc_price(
            Usage(input_tokens=fresh + 500, cache_read_tokens=500, output_tokens=70),
            model,
            provider_id=seller,
            genai_request_timestamp=day,
        )
        ours = catalog.price(entry, {"input_tokens": fresh, "cache_read_input_tokens": 500, "output_tokens": 70})
        assert (entry.window, ours) == (
            theirs.model.context_window or 1_048_576,
            pytest.approx(float(theirs.total_price)),
        )


def test_a_model_is_known_by_its_name_at_a_gateway_but_not_on_a_local_server(project):
    models = Models(load_settings(project, Flags(), {}))
    assert catalog.find("deepseek/deepseek-v4-pro").window == 1_000_000 and catalog.find("my-model") is None
    assert models.price("us.anthropic.claude-sonnet-5-6", {"cache_read_input_tokens": 10**6}) == 0.1
    assert models.price("deepseek-v4-pro", {}, "ollama") is None


def test_claude_codes_short_names_hold_for_anthropics_endpoint_alone(project):
    models = Models(load_settings(project, Flags(), {}))
    names = [models.choose(name).name for name in ("opus", "sonnet[1m]", "Haiku", "claude-opus-4-6[1m]", "ollama:opus")]
    assert names == ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", "claude-opus-4-6", "opus"]
