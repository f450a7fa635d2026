"""Notices when the model gets nowhere: a reply that is unfinished or loops, or calls that repeat."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import encode, text_of
from tui_agent.engine.loop.hooks import StopTurn
from tui_agent.engine.tool import Tool, find_tool
from tui_agent.system.text import Json

WARN_AFTER_FAILURES = 3
STOP_AFTER_FAILURES = 6
WARN_AFTER_REPEATS = 4  # of one call and its result, among the latest few
_LATEST_CALLS = 12
_LONGEST_AFTERWORD = 600  # characters; with more after it, a call in a text is an example
_NAME = r"""["'](?:name|tool|tool_name)["']\s*:\s*["']([\w-]+)["']"""
_ARGUMENTS = r"""["'](?:arguments|parameters|input|args)["']\s*:"""
# Where a group has a name, it must be a tool's. The other forms are calls whatever they name.
_CALL_AS_TEXT = (
    rf"{_NAME}\s*,\s*{_ARGUMENTS}|{_ARGUMENTS}\s*\{{.{{0,2000}}?\}}\s*,\s*{_NAME}\s*\}}"
    r"|```tool_(?:code|call)\s|^\s*(?:<tool_call>|<function=|<invoke name=)|<tool_call>\s*\{|\[TOOL_CALLS\]\W*\w"
)


class Stall(NamedTuple):
    """A way in which a reply ends with the work not done."""

    what: str  # for the user
    reminder: str  # for the model
    tries: int  # how often in a row it is reminded
    advice: str  # for the user, once that is over
    second_reminder: str = ""


CUT_OFF = Stall(
    "The reply reached the output limit",
    "[Your reply was cut off at the output limit. Go on exactly where it stopped, and repeat nothing. If you were "
    "still thinking, think less and take the next step.]",
    3,
    "Raise model.max_tokens, or ask for less at once.",
)
EMPTY = Stall(
    "The model's reply was empty",
    "[Your reply was empty. Go on with the work, or if it is done, give your answer.]",
    2,
    "Ask again, or try another model.",
)
CALL_AS_TEXT = Stall(
    "The model wrote a tool call as text",
    "[Nothing ran: you wrote a tool call as plain text. Make it again as a real tool call, with no code fence. If "
    "your instructions name <tool_call></tool_call> tags, put it between them. If it was only an example, answer "
    "without it.]",
    2,
    "It did not run. Check that the server parses this model's tool calls.",
    # A second time it is no example. A small model follows only words with no "if" in them.
    "[Nothing ran: a tool call that is written as text is not run.] Use {tool} now. Answer with only the call, in "
    "<tool_call> XML tags.",
)
LOOP = Stall(
    "The reply kept repeating itself",
    "[Your reply kept repeating itself, so it was stopped. Leave it: take the next step, or answer briefly. "
    "If the repetition is wanted, write it to a file.]",
    1,
    "Reword the request, or try another model.",
)


def stall_in(message: Json, tools: Mapping[str, Tool]) -> Stall | None:
    """For a reply without calls."""
    if message["stop_reason"] == "max_tokens":
        return CUT_OFF
    if not (text := re.sub(r"(?s)^\s*<think>.*?</think>", "", text_of(message["content"])).strip()):
        return EMPTY
    forms = re.finditer(_CALL_AS_TEXT, text, re.DOTALL | re.MULTILINE)
    calls = [found for found in forms if not found.lastindex or find_tool(found[found.lastindex], tools)]
    if calls and len(re.split(r"\}|</\w+>", text[calls[-1].end() :])[-1]) <= _LONGEST_AFTERWORD:
        tool = f"the {calls[-1][calls[-1].lastindex]} tool" if calls[-1].lastindex else "the tool"
        return CALL_AS_TEXT._replace(second_reminder=CALL_AS_TEXT.second_reminder.format(tool=tool))
    return None


class Progress:
    """Tells the model when it gets nowhere, and ends the turn when that does not help."""

    def __init__(self, emit: ev.Emit) -> None:
        self._emit = emit
        self._stalls: Counter[str] = Counter()
        self._failures: Counter[bytes] = Counter()
        self._latest: deque[int] = deque(maxlen=_LATEST_CALLS)

    def stalled(self, stall: Stall) -> None:
        self._stalls[stall.what] += 1
        if self._stalls[stall.what] > stall.tries:
            raise StopTurn("limit", f"{stall.what} {self._stalls[stall.what]} times. {stall.advice}")
        self._emit(ev.Notice(f"{stall.what}, so it is told to go on."))
        self._emit(ev.Note((self._stalls[stall.what] > 1 and stall.second_reminder) or stall.reminder))

    def called(self, call: Json, result: ev.ToolFinished) -> None:
        identity = encode([call["name"], call["input"]])
        if result.outcome == "ok":
            self._stalls.clear()
            self._failures.clear()
            self._note_repeat(hash((identity, result.text)), changed=bool(result.diff))
        elif result.outcome != "cancelled":
            self.failed(identity)

    def failed(self, step: bytes) -> None:
        self._failures[step] += 1
        if self._failures[step] >= STOP_AFTER_FAILURES:
            problem = f"The model repeated one failing step {STOP_AFTER_FAILURES} times."
            raise StopTurn("limit", f"{problem} Tell it another way.")
        if self._failures[step] == WARN_AFTER_FAILURES:
            advice = "Repeating it will end your turn: change your approach, or explain what blocks you."
            self._emit(ev.Note(f"[The same call has failed {WARN_AFTER_FAILURES} times in a row. {advice}]"))

    def _note_repeat(self, step: int, changed: bool) -> None:
        if changed and step not in self._latest:  # after an edit, looking again makes sense
            self._latest.clear()
        self._latest.append(step)
        if self._latest.count(step) == WARN_AFTER_REPEATS:
            self._latest.clear()
            advice = "Use that result, or try something else. If you are waiting, wait longer in one call."
            repeats = f"You have repeated the same call {WARN_AFTER_REPEATS} times, with an identical result."
            self._emit(ev.Note(f"[{repeats} {advice}]"))
