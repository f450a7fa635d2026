"""Fills in what the first release left out of its records, and puts them in order.

That release said some things only in sentences. The sentences here are the ones that it stored, so they never change.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tui_agent.engine import events as ev
from tui_agent.system.regex import regex
from tui_agent.system.text import Json

T = TypeVar("T")
_BASH_REMARK = regex(r"(\A\(no output\))?\n\[Exit code \d+\]\Z|\A\[Background task .*\n.*")


def add_missing_fields(record: Json) -> None:
    if record["type"] == "user" and "attached" not in record:
        headings = (re.match(r"\[Attached: (.{0,1000}?)\]\n", block.get("text", "")) for block in record["blocks"][1:])
        record["attached"] = [heading[1] for heading in headings if heading]
    elif record["type"] == "tool_finished" and "task" not in record:
        name, summary = record["name"], record.get("summary", "")
        record["task"] = summary.removeprefix("started ") if name == "bash" and summary.startswith("started ") else ""
        record["pinned"] = (name, summary) in (("skill", "loaded"), ("propose_plan", "accepted"))
        record["summary"] = "" if summary in ("failed", "denied", "cancelled") else summary
        remark = _BASH_REMARK.search(record["text"]) if name == "bash" else None
        record["remark"] = remark[0] if remark else ""


def turns_before_prompts(entries: Iterable[tuple[ev.Event, T]]) -> Iterator[tuple[ev.Event, T]]:
    """On Python 3.12 and later, it could store a turn's start after the turn's prompts."""
    early: list[tuple[ev.Event, T]] = []
    in_turn = False
    for entry in entries:
        event = entry[0]
        if isinstance(event, ev.TurnStarted | ev.TurnEnded):
            in_turn = isinstance(event, ev.TurnStarted)
            yield from [entry, *early] if in_turn else [*early, entry]
            early = []
        elif early or (isinstance(event, ev.UserMessage) and not in_turn):
            early.append(entry)
        else:
            yield entry
    yield from early
