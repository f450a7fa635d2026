"""Stops a reply that has begun to say one thing over and over."""

from __future__ import annotations

from collections import Counter

from tui_agent.engine import events as ev

SHORTEST_LOOP = 3000  # characters
FEWEST_REPEATS = 10
SHORTEST_RUN = 8000  # of a unit so short that it may be padding, a rule or plain data
_SHORT_UNIT, _LONGEST_UNIT = 12, 2000
_CHECK_EVERY = 500
_PROBE = 400


class ReplyLooped(Exception):
    pass


class RepetitionGuard:
    """Passes events on. A call counts only as a whole, since a file may well repeat itself."""

    def __init__(self, emit: ev.Emit) -> None:
        self._emit = emit
        self._text = self._unchecked = ""
        self._call: list[str] = []
        self._calls: Counter[int] = Counter()

    def emit(self, event: ev.Event) -> None:
        self._emit(event)
        if isinstance(event, ev.Retrying):
            self._text = self._unchecked = ""
            self._calls.clear()
        elif isinstance(event, ev.ReplyDelta) and event.kind == "call":
            if event.tool:
                self._calls[call := hash("".join(self._call))] += 1
                self._call = []
                if self._calls[call] >= FEWEST_REPEATS:
                    raise ReplyLooped
            self._call.append(event.tool + event.text)
        elif isinstance(event, ev.ReplyDelta):
            self._unchecked += event.text
            if len(self._unchecked) >= _CHECK_EVERY:
                self._text, self._unchecked = (self._text + self._unchecked)[-FEWEST_REPEATS * _LONGEST_UNIT :], ""
                if ends_in_a_loop(self._text):
                    raise ReplyLooped


def ends_in_a_loop(text: str) -> bool:
    if (earlier := text.rfind(text[-_PROBE:], 0, -1)) < 0:
        return False
    unit = len(text) - _PROBE - earlier
    span = max(SHORTEST_RUN if unit < _SHORT_UNIT else SHORTEST_LOOP, FEWEST_REPEATS * unit)
    return unit <= _LONGEST_UNIT and len(text) >= span and text[-span:-unit] == text[-span + unit :]
