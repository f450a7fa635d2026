"""What is known of a model from its name: its window and prices from the catalogue, and what Claude models take."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Raw, Struct
from msgspec.json import decode

from tui_agent.protocol.status import INPUT_FIELDS
from tui_agent.protocol.values import EFFORTS
from tui_agent.system.regex import regex
from tui_agent.system.text import Json

CATALOG = Path(__file__).with_name("catalog.json")
PRICE_FIELDS = {  # ours, and the source's
    "input_tokens": "input_mtok",
    "cache_creation_input_tokens": "cache_write_mtok",
    "cache_read_input_tokens": "cache_read_mtok",
    "output_tokens": "output_mtok",
}
_CLAUDE = regex(r"claude-(?:(?P<family>[a-z]+)-)?(?P<major>\d)(?:[-.](?P<minor>\d)(?!\d))?")


class Profile(NamedTuple):
    window: int = 128_000
    max_output: int = 8192
    thinking: Literal["", "budget", "adaptive", "summarized"] = ""  # the last: adaptive, and hidden unless asked for
    efforts: tuple[str, ...] = ()
    caching: bool = False
    eager_tools: bool = False  # a call's input streams as it is written, so a long one does not look like a stall
    refused: frozenset[str] = frozenset()  # optional fields that the server has turned down


class Entry(NamedTuple):
    seller: str
    id: str
    pattern: str
    window: int | None
    prices: dict[str, list[list[float]]]  # by usage field: above how many input tokens, and dollars for a million


class _Row(Struct, array_like=True):
    """An entry whose prices are not read yet."""

    seller: str
    id: str
    pattern: str
    window: int | None
    prices: Raw


class _Catalog(Struct):
    models: list[_Row]


def _rows() -> list[_Row]:
    """Read for each new name, which takes a millisecond: keeping them would take a megabyte."""
    return decode(CATALOG.read_bytes(), type=_Catalog).models


@cache
def find(model: str, seller: str = "") -> Entry | None:
    """A gateway's `vendor/name` is looked up by that name too."""
    if not model:
        return None
    whole, claude = model.lower(), _claude_version(model)
    names = [whole, whole.rpartition("/")[2], *([_claude_name(*claude)] if claude else [])]
    rows = _rows()
    sold = [entry for entry in rows if entry.seller == seller]
    for entries in (sold, [entry for entry in rows if entry.seller != "openrouter"]):
        for name in dict.fromkeys(names):
            start = re.split(r"\W", name)[0][:3]  # spares compiling most of the patterns
            fitting = (entry for entry in entries if start in entry.pattern and re.match(entry.pattern, name))
            if found := next((entry for entry in entries if entry.id.lower() == name), None) or next(fitting, None):
                return Entry(found.seller, found.id, found.pattern, found.window, decode(found.prices))
    return None


def _claude_version(model: str) -> tuple[str, int, int] | None:
    found = _CLAUDE.search(model.lower())
    return (found["family"] or "", int(found["major"]), int(found["minor"] or 0)) if found else None


def _claude_name(family: str, major: int, minor: int) -> str:
    return f"claude-{family}-{major}" + (f"-{minor}" if minor else "")


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def anthropics_name(model: str) -> str:
    """For Claude Code's `opus` and the like, the newest of that family. Its `[1m]` asks for what is now the default."""
    name = re.sub(r"(?i)\[1m\]$", "", model)
    if name.lower() not in ("opus", "sonnet", "haiku", "fable"):
        return name
    versions = (_claude_version(entry.id) for entry in _rows() if entry.seller == "anthropic")
    return _claude_name(*max(version for version in versions if version and version[0] == name.lower()))


def profile_of(model: str, entry: Entry | None) -> Profile:
    """The catalogue does not say what a model takes. For all but Claude, a server's refusals tell."""
    if not (claude := _claude_version(model)):
        return Profile(entry.window or Profile().window, 32_000) if entry else Profile()
    version = claude[1:]
    if version >= (4, 7):
        profile = Profile(1_000_000, 64_000, "summarized", EFFORTS, True)
    elif version >= (4, 6):
        profile = Profile(1_000_000, 64_000, "adaptive", ("low", "medium", "high", "max"), True)
    elif version >= (3, 7):
        profile = Profile(200_000, 32_000, "budget", EFFORTS[:3] if claude == ("opus", 4, 5) else (), True)
    else:
        profile = Profile(200_000, 8192, caching=True)
    return profile._replace(window=entry.window) if entry and entry.window else profile


def price(entry: Entry | None, usage: Json) -> float | None:
    if entry is None or "input_tokens" not in entry.prices:
        return None
    prompt = sum(usage.get(name, 0) for name in INPUT_FIELDS)

    def rate(field: str) -> float:
        tiers = entry.prices.get(field, entry.prices["input_tokens"])
        return [dollars for start, dollars in tiers if prompt > start or not start][-1]

    return float(sum(usage.get(field, 0) * rate(field) for field in PRICE_FIELDS)) / 1e6
