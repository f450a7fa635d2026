"""Sorts the terminal's bytes into whole keys, pastes and the terminal's own replies, however they were cut."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import Literal

from tui_agent.frontends.tui.extended_keys import CTRL_C
from tui_agent.system.regex import regex

Kind = Literal["keys", "paste", "reply"]
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_REPLY = r"(?:\]\d|P[\d>!]|_G)[^\x07\x1b]{0,4000}"
_SPECIAL = regex(rf"\x1b\[200~|\x1b{_REPLY}(?:\x07|\x1b\\)")
_UNFINISHED = regex(rf"\x1b(?:\[[0-?]{{0,64}}[ -/]?|O\d?|[\]P_]|{_REPLY}\x1b?)?\Z")
_PLAIN_TEXT = regex(r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+")
_LINES = r"(?:[^\x00-\x1f\x7f]++\n){4,}"  # pasted without marks, in one read with other keys
_SEQUENCE = r"\x1b(?:\x1b\[[A-D]|\[\[[A-E]|\[M...|\[\d+\$|\[[0-?]*[ -/]*[@-~]|O\d?[@-~]|[\r -\x7f])"
_KEY = regex(
    rf"{_SEQUENCE}|{_LINES}|[^\x00-\x1f\x7f]+|.",
    re.S,
)
_REST_OF_A_KEY = regex(r"[\[\]\r]|O.")
_ALSO_TYPED = regex(r"[Obdf\d\x7f]\Z")  # the rest of a key only if it comes sooner than a finger could
_QUICKER_THAN_FINGERS = 0.11
_SAME_BURST = 0.02  # seconds
_ESCAPE_WAIT = 0.2  # for the rest of a key, which a slow link can deliver late
_SEQUENCE_WAIT = 2.0  # once it is plain that more must follow


def split_keys(text: str) -> list[str]:
    """Each part is one key, or a run of plain characters."""
    return _KEY.findall(text)


class Decoder:
    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._held = ""  # may be the start of a sequence
        self._pasted: list[str] | None = None
        self._unmarked: list[str] = []  # a paste that the terminal did not mark, which comes in several reads
        self._fed_at = -1.0

    @property
    def timeout(self) -> float | None:
        """The seconds of silence after which to call `flush`."""
        if self._unmarked:
            return _SAME_BURST
        if self._pasted is not None or self._held.startswith("\x1b["):
            return _SEQUENCE_WAIT
        return _ESCAPE_WAIT if self._held else None

    def feed(self, data: bytes, now: float) -> Iterator[tuple[Kind, str]]:
        text = self._decode(data)
        if self._held == "\x1b" and self._pasted is None and text:
            at_once = now - self._fed_at < _QUICKER_THAN_FINGERS and _ALSO_TYPED.match(text)
            if not (at_once or _REST_OF_A_KEY.match(text)):
                yield from self.flush()  # Esc, and then typing
        elif text in ("\x03", CTRL_C):
            yield from self.flush()  # pressed, not pasted: the end of a paste may have been lost
        if now - self._fed_at > _SAME_BURST:
            yield from self._end_unmarked_paste()
        self._fed_at = now
        for part in filter(None, re.split("(\x03)", text)):  # Ctrl-C must not make keys of the paste before it
            yield from self._sort(part)

    def _sort(self, text: str) -> Iterator[tuple[Kind, str]]:
        text, self._held = self._held + text, ""
        # Nobody types a line, Enter and more within one read: that is a paste, in a terminal that does not mark them.
        in_one_burst = "\r" in text.strip("\r\n") or text.count("\n") > 3 or self._unmarked
        if in_one_burst and self._pasted is None and _PLAIN_TEXT.fullmatch(text):
            self._unmarked.append(text)
            return
        yield from self._end_unmarked_paste()
        while text:
            if self._pasted is not None:
                inside, ended, text = text.partition(_PASTE_END)
                if not ended and (cut := inside.rfind("\x1b", -len(_PASTE_END))) >= 0:
                    inside, self._held = inside[:cut], inside[cut:]
                self._pasted.append(inside)
                if ended:
                    yield from self.flush()
            elif special := _SPECIAL.search(text):
                yield "keys", text[: special.start()]
                text = text[special.end() :]
                if special[0] == _PASTE_START:
                    self._pasted = []
                else:
                    yield "reply", special[0]
            else:
                cut = unfinished.start() if (unfinished := _UNFINISHED.search(text)) else len(text)
                self._held = text[cut:]
                yield "keys", text[:cut]
                return

    def _end_unmarked_paste(self) -> Iterator[tuple[Kind, str]]:
        parts, self._unmarked = self._unmarked, []
        if parts:
            yield "paste", "".join(parts)

    def flush(self) -> Iterator[tuple[Kind, str]]:
        """Nothing more is coming: a lone ESC is the key, and half a sequence is nothing."""
        yield from self._end_unmarked_paste()
        pasted, held, self._pasted, self._held = self._pasted, self._held, None, ""
        if pasted is not None:
            yield "paste", "".join(pasted) + held
        elif held in ("\x1b", "\x1b_"):
            yield "keys", held
