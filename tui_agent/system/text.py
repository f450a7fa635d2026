"""The one sanitizer. Text from outside passes through here on its way to the model or the screen."""

from __future__ import annotations

import re
from typing import Any

from tui_agent.system.regex import regex

Json = dict[str, Any]

_SURROGATE = regex("[\ud800-\udfff]")
_ESCAPE = regex(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]"  # CSI
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # OSC and other strings
    r"|[ -/]*[0-~])"
)
COLOUR_CODE = regex(r"\x1b\[([\d;:]{0,100})m", re.A)
_KEPT_CODE = "\ufdd0"  # a noncharacter
_CONTROL = "\x00-\x08\x0b-\x1f\x7f-\x9f"
_BIDI = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_UNPRINTABLE = regex(f"[{_CONTROL}{_BIDI}\u2028\u2029]")
_HIDDEN = regex(f"[{_CONTROL}{_BIDI}\u00ad\u200b-\u200d\u2028\u2029\u2060-\u2064\ufeff\U000e0000-\U000e007f]")


def clean(text: str) -> str:
    """Text that can be encoded: halves of a surrogate pair are joined, and lone ones become U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_json(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean(key): clean_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clean_json(item) for item in value]
    return value


def plain(text: str) -> str:
    """Text that is safe to print: no escape codes or controls, and a redrawn line in its last state."""
    if text.isprintable():
        return text
    text = _ESCAPE.sub("", clean(text))
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return _UNPRINTABLE.sub("", text)


def coloured(text: str) -> str:
    """Like `plain`, but the codes for colours and styles stay."""
    if "\x1b" not in text:
        return plain(text)
    marked = COLOUR_CODE.sub(rf"{_KEPT_CODE}[\1m", text.replace(_KEPT_CODE, ""))
    return plain(marked).replace(_KEPT_CODE, "\x1b")


def visible(text: str) -> str:
    """Text in which nothing can hide, for what the user is asked to approve."""
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), clean(text))


def visible_name(name: str) -> str:
    """A file's name on one line, so that it cannot pass for two."""
    return visible(name).replace("\n", "\\n").replace("\t", "\\t")


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(plain(text[: limit * 8].replace("\r", " ")).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the head, the tail and a line that says how much lay between."""
    if len(text) <= limit:
        return text
    half = max(1, (limit - 50) // 2)
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_draft(inputs: list[str]) -> str:
    """Several inputs as one. A !command or /command goes last, or the messages after it would become part of it."""
    return "\n".join(sorted(filter(None, inputs), key=lambda text: text.startswith(("!", "/"))))
