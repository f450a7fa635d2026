"""Rewrites catalog.json from the installed genai-prices: `python -m tui_agent.providers.refresh_catalog`.

That package takes a quarter of a second to import, so a run reads this trimmed copy of its data.
"""

from __future__ import annotations

import json
import re
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from genai_prices.data import providers

from tui_agent.providers.catalog import CATALOG, PRICE_FIELDS

# A name that several have is looked up in this order.
_KEPT = ("anthropic", "openai", "deepseek", "zai", "moonshotai", "minimax", "mistral", "x-ai", "google", "openrouter")


def _pattern(clause: Any) -> str:
    """For `re.match`, on a name in lower case."""
    ((kind, value),) = vars(clause).items()
    if kind in ("or_", "and_"):
        return "|".join(map(_pattern, value)) if kind == "or_" else "".join(f"(?={_pattern(each)})" for each in value)
    if kind == "regex":
        return f".*?(?:{value})"
    start, end = ".*" * (kind in ("contains", "ends_with")), "$" * (kind in ("equals", "ends_with"))
    return f"{start}{re.escape(value.lower())}{end}".replace("\\-", "-")


def _tiers(price: Any) -> list[list[float]]:
    """Each is the input tokens above which it holds, and the dollars for a million."""
    tiers = [[tier.start, float(tier.price)] for tier in getattr(price, "tiers", ())]
    return [[0, float(getattr(price, "base", price))], *tiers]


def _entry(model: Any, windows: dict[str, int]) -> dict[str, Any]:
    hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))  # an off-peak price would understate
    options = [
        {field: getattr(model.get_prices(hour), name, None) for field, name in PRICE_FIELDS.items()} for hour in hours
    ]
    prices = max(options, key=lambda each: _tiers(each["input_tokens"] or 0)[0][1])
    known = {field: _tiers(price) for field, price in prices.items() if price is not None}
    window = model.context_window or windows.get(model.id.lower()) or None
    return {"id": model.id, "match": _pattern(model.match), "window": window, "prices": known}


def main() -> None:
    by_id = {provider.id: provider for provider in providers}
    package = metadata.distribution("genai-prices")
    windows = {model.id.rpartition("/")[2]: model.context_window or 0 for model in by_id["openrouter"].models}
    rows = ",\n".join(
        json.dumps([name, *_entry(model, windows).values()], separators=(",", ":"))
        for name in _KEPT
        for model in by_id[name].models
    )
    about = f'"source": "genai-prices {package.version}", "date": "{datetime.now(UTC).date()}"'
    CATALOG.write_text(f'{{{about}, "models": [\n{rows}\n]}}\n')
    CATALOG.with_suffix(".LICENSE").write_text(package.read_text("licenses/LICENSE") or "")


if __name__ == "__main__":
    main()
