"""What tries cost that ended without a result: they were interrupted, killed or timed out."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.jobs.records import STATE

VERSION = 1


def in_journals(folder: Path) -> float:
    """Of the attempt in `folder`, in dollars, as far as prices are known."""
    from tui_agent.engine import events as ev
    from tui_agent.storage.journal import events_in

    dollars = 0.0
    for journal in (folder / STATE).glob("*/sessions/*/*.jsonl"):
        with contextlib.suppress(OSError), journal.open("rb") as lines:
            events = (each.event if isinstance(each, ev.SubagentEvent) else each for each in events_in(lines))
            dollars += sum(each.dollars or 0 for each in events if isinstance(each, ev.UsageRecorded))
    return round(dollars, 10)


def record_without_driver(text: bytes, dollars: float) -> None:
    """`text` is the attempt's order."""
    from tui_agent.jobs.batch.order import Order
    from tui_agent.protocol.message import from_json

    if dollars and (order := from_json(text, Order)).out:
        with contextlib.suppress(OSError):
            Ledger(Path(order.out)).record(order.id, order.attempt, order.spent + dollars)


class Ledger:
    """Each line has the sum of an attempt's tries so far, so a later result that includes it is not counted twice."""

    def __init__(self, folder: Path) -> None:
        self.dollars: dict[tuple[str, int], float] = {}
        self._path = folder / ".spent.jsonl"
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with contextlib.suppress(ValueError, KeyError, TypeError):  # cut by a crash
                if (fields := json.loads(line))["version"] > VERSION:
                    raise UserError(f"{self._path} was written by a newer tui-agent. Upgrade to go on with this batch.")
                self.dollars[fields["id"], fields["attempt"]] = float(fields["cost_usd"])

    def record(self, name: str, attempt: int, dollars: float) -> None:
        self.dollars[name, attempt] = dollars
        with self._path.open("a") as file:  # the line break comes first, to end a line that was cut
            file.write("\n" + json.dumps({"id": name, "attempt": attempt, "cost_usd": dollars, "version": VERSION}))
