"""What is typed into a terminal: the names of keys, and the lines that keys and text add up to."""

from __future__ import annotations

import re
from collections.abc import Iterable

SHIFT, ALT, CTRL = 1, 2, 4
UNCLEAR = "\ufffd"  # stands in a line for a key whose effect only the program knows, such as Up or Tab
MAX_LINE_CHARACTERS = 20_000
KEY_NAMES = "Enter, Tab, Escape, Space, Backspace, Delete, Up, Down, Left, Right, Home, End, PageUp, PageDown, Insert"

Piece = tuple[str, str, int]  # "text", "paste", "raw" or "key"; the text or the key; the modifiers of a key

_MODIFIERS = {"shift": SHIFT, "s": SHIFT, "alt": ALT, "meta": ALT, "m": ALT, "ctrl": CTRL, "control": CTRL, "c": CTRL}
_KEYS = {name: name for name in (*KEY_NAMES.lower().split(", "), *(f"f{number}" for number in range(1, 13)))}
_KEYS |= {f"arrow{name}": name for name in ("up", "down", "left", "right")}
_KEYS |= {"return": "enter", "esc": "escape", "del": "delete", "pgup": "pageup", "pgdn": "pagedown", "space": " "}
_KEYS |= {"underscore": "_", "backslash": "\\", "right_square_bracket": "]", "circumflex_accent": "^", "at": "@"}
_SAME_AS = {"enter": "\r", "backspace": "\x7f"}


def key(name: str) -> Piece | None:
    """For a name such as `Down`, `q` or `Ctrl-C`."""
    held, name = 0, f"ctrl-{name[1]}" if re.fullmatch(r"\^.", name) else name
    while (found := re.fullmatch(r"(\w+)[-+](.+)", name)) and found[1].lower() in _MODIFIERS:
        held, name = held | _MODIFIERS[found[1].lower()], found[2]
    base = _KEYS.get(name.lower(), name if len(name) == 1 and name.isprintable() else "")
    if len(base) == 1 and held & CTRL:
        return "key", base.lower(), held
    if len(base) == 1:
        text = base.upper() if held & SHIFT else base
        return ("key", text, ALT) if held & ALT else ("text", text, 0)
    return ("key", base, held) if base else None


def _characters(piece: Piece) -> str:
    kind, text, held = piece
    if kind != "key":
        return re.sub(r"\x1b\[20[01]~", "", text)
    if held == CTRL and len(text) == 1 and text.isascii():
        return chr(ord(text) & 0x1F)
    return UNCLEAR if held else _SAME_AS.get(text, UNCLEAR)


def is_interrupt(pieces: Iterable[Piece]) -> bool:
    return set("".join(map(_characters, pieces))) == {"\x03"}


def lines_after(line: str, pieces: Iterable[Piece], continues: bool = True) -> list[str]:
    """The lines that `pieces` enter after the unfinished `line`, and last the one that is then unfinished.

    A line that ends in a backslash `continues`, as in a shell.
    """
    lines = [line]
    for part in re.findall(r"[^\x00-\x1f\x7f]+|\r\n|.", "".join(map(_characters, pieces)), re.DOTALL):
        line = lines[-1]
        if part[0] in "\r\n":
            lines[-1:] = [f"{line}\n"] if continues and line.endswith("\\") else [line, ""]
        elif part == "\x03":
            lines[-1] = ""
        elif part in ("\x7f", "\x08", "\x15") and UNCLEAR not in line and "\n" not in line:
            lines[-1] = "" if part == "\x15" else line[:-1]
        elif line or part not in ("\x04", "\x0c", "\x1a"):  # Ctrl-D, Ctrl-L and Ctrl-Z put nothing in an empty line
            lines[-1] += UNCLEAR if part[0] < " " or part == "\x7f" else part
    if len(lines[-1]) > MAX_LINE_CHARACTERS:
        lines[-1] = UNCLEAR + lines[-1][-MAX_LINE_CHARACTERS:]
    return lines
