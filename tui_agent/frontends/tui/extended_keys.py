"""Keys as the kitty protocol and xterm's modifyOtherKeys send them."""

from __future__ import annotations

from tui_agent.system.regex import regex

# Only keys that have no classic form, each with its place on a Latin keyboard. Text stays text, so input methods work.
ASK_FOR_THEM = "\x1b[>5u\x1b[>4;1m"
STOP_ASKING = "\x1b[>4m"  # Textual ends the kitty protocol
CTRL_C = "\x1b[99;5u"

_KITTY = regex(
    r"\x1b\[(?P<code>\d{1,7})(?::(?P<shifted>\d{0,7}))?(?::(?P<base>\d{0,7}))?(?:;(?P<held>\d{0,3})(?::(?P<event>\d))?)?(?:;[\d:]*)?u"
)
_XTERM = regex(r"\x1b\[27;(?P<held>\d{1,3});(?P<code>\d{1,7})~")
_FUNCTION_KEY = regex(r"\x1b\[(\d{0,3})(?:;(\d{1,3})(?::(\d))?)?([A-DFHPQS~])")
_SHIFT, _ALT, _CTRL, _SUPER = 1, 2, 4, 8
_LOCKS = 64 | 128
_RELEASE = "3"
_NAMES = {8: "backspace", 9: "tab", 13: "enter", 27: "escape", 127: "backspace", 57414: "enter"}
_NAMES |= dict(
    enumerate(("left", "right", "up", "down", "pageup", "pagedown", "home", "end", "insert", "delete"), 57417)
)
_KEYPAD = dict(enumerate("0123456789./*-+ =,", 57399))
_CTRL_NAMES = {"i": "tab", "m": "enter", "h": "backspace", "[": "escape", **dict.fromkeys("_-/7", "ctrl+underscore")}


def is_extended(sequence: str) -> bool:
    return bool(_KITTY.fullmatch(sequence) or _XTERM.fullmatch(sequence))


def decode(sequence: str) -> tuple[str, str]:
    """The key's name or else the text that it types. Both are empty for a key that means nothing here."""
    found = _KITTY.fullmatch(sequence) or _XTERM.fullmatch(sequence)
    parts = found.groupdict() if found else {}
    if not parts or parts.get("event") == _RELEASE:
        return "", ""
    code, held = int(parts["code"]), max(0, int(parts["held"] or 1) - 1) & ~_LOCKS
    name = _NAMES.get(code, "")
    if name == "backspace":
        held &= ~_SHIFT
    if not name:
        if held & (_CTRL | _ALT) and code > 127:
            code = int(parts.get("base") or code)
        elif held & _SHIFT:
            code = int(parts.get("shifted") or code)
        character = _KEYPAD.get(code) or (chr(code) if code < 0x110000 else "")
        if not (character and character.isprintable()):
            return "", ""
        if not held & ~_SHIFT:
            return "", character.upper() if held else character
        if not character.isalpha():  # Shift only chose the sign
            held &= ~_SHIFT
        if held == _CTRL and character in _CTRL_NAMES:
            return _CTRL_NAMES[character], ""
        name = "space" if character == " " else character.lower()
    return with_modifiers(name, held), ""


def with_modifiers(name: str, held: int) -> str:
    words = ((_SUPER, "super"), (_ALT, "alt"), (_CTRL, "ctrl"), (_SHIFT, "shift"))
    return "+".join([*(word for bit, word in words if held & bit), name])


def split_modifiers(sequence: str) -> tuple[str, int]:
    """An arrow or a function key as it comes with nothing held, and what was held. Empty for its release."""
    if not (found := _FUNCTION_KEY.fullmatch(sequence)):
        return sequence, 0
    number, held, event, end = found.groups()
    bare = f"\x1b[{number}~" if end == "~" else f"\x1bO{end}" if end in "PQRS" else f"\x1b[{end}"
    return "" if event == _RELEASE else bare, max(0, int(held or 1) - 1)
