"""What is known of a model from its name: limits, parameters and prices."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from tui_agent.protocol.status import INPUT_FIELDS
from tui_agent.protocol.values import EFFORTS
from tui_agent.system.text import Json


class Profile(NamedTuple):
    window: int = 128_000
    max_output: int = 8192
    thinking: Literal["", "budget", "adaptive", "summarized"] = ""  # the last: adaptive, and hidden unless asked for
    efforts: tuple[str, ...] = ()
    caching: bool = False
    eager_tools: bool = False  # a call's input streams as it is written, so a long one does not look like a stall


_CLAUDE = re.compile(r"claude-(?:(?P<family>[a-z]+)-)?(?P<major>\d)(?:[-.](?P<minor>\d)(?!\d))?")
_LONG_OUTPUT_MODELS = ("deepseek-", "glm-", "kimi-", "minimax-")  # asked for more output; a refusal lowers it again
# Dollars for a million tokens in and out, and the share of the input price that a cache read costs. See docs/models.md.
_PRICES = {
    ("fable", 5, 2): (8, 40, 0.025),
    ("fable", 5, 1): (10, 50, 0.025),
    ("fable", 5, 0): (10, 50, 0.1),
    **{("opus", 5, minor): (4, 20, 0.05) for minor in (5, 6)},
    **{("opus", *version): (5, 25, 0.1) for version in ((4, 5), (4, 6), (4, 7), (4, 8), (5, 0))},
    ("sonnet", 5, 6): (2, 10, 0.1),  # the usual share, since none is published
    ("sonnet", 5, 5): (2, 10, 0.05),
    ("sonnet", 5, 0): (2, 10, 0.1),
    **{("sonnet", 4, minor): (3, 15, 0.1) for minor in (5, 6)},
    ("haiku", 5, 5): (0.1, 0.5, 0.1),
    ("haiku", 4, 5): (1, 5, 0.1),
}
_LONG_PROMPT_SURCHARGES = {("haiku", 5, 5): (100_000, 5)}  # a threshold in tokens, and the price factor above it
_CACHE_WRITE = 1.25


def _parse_claude_name(model: str) -> tuple[str, int, int] | None:
    found = _CLAUDE.search(model.lower())
    return (found["family"] or "", int(found["major"]), int(found["minor"] or 0)) if found else None


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def profile_of(model: str) -> Profile:
    if not (claude := _parse_claude_name(model)):
        return Profile(max_output=32_000) if any(name in model.lower() for name in _LONG_OUTPUT_MODELS) else Profile()
    version = claude[1:]
    if version >= (4, 7):
        return Profile(1_000_000, 64_000, "summarized", EFFORTS, True)
    if version >= (4, 6):
        return Profile(1_000_000, 64_000, "adaptive", ("low", "medium", "high", "max"), True)
    if version >= (3, 7):
        return Profile(200_000, 32_000, "budget", EFFORTS[:3] if claude == ("opus", 4, 5) else (), True)
    return Profile(200_000, 8192, caching=True)


def price(model: str, usage: Json) -> float | None:
    claude = _parse_claude_name(model)
    if claude is None or claude not in _PRICES:
        return None
    input_price, output_price, cache_read_share = _PRICES[claude]
    tokens_in = (
        usage.get("input_tokens", 0)
        + usage.get("cache_creation_input_tokens", 0) * _CACHE_WRITE
        + usage.get("cache_read_input_tokens", 0) * cache_read_share
    )
    threshold, surcharge = _LONG_PROMPT_SURCHARGES.get(claude, (0, 1))
    factor = surcharge if sum(usage.get(name, 0) for name in INPUT_FIELDS) > threshold else 1
    return float(tokens_in * input_price + usage.get("output_tokens", 0) * output_price) * factor / 1e6
