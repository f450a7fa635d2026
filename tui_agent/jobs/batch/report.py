"""What a batch prints: its progress, and the table at its end."""

from __future__ import annotations

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from tui_agent.jobs.batch.items import Item
from tui_agent.jobs.batch.results import Result
from tui_agent.system.text import counted, one_line

_STATUSES = ("passed", "failed", "broken")
_MOST_ROWS = 50


def pass_at(k: int, attempts: int, passed: int) -> float:
    """The chance that k attempts, drawn from these, hold one that passed."""
    return 1 - math.comb(attempts - passed, k) / math.comb(attempts, k)


def dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 0.1 else 4}f}"


def _cost(results: Sequence[Result]) -> str:
    known = [result.cost_usd for result in results if result.cost_usd is not None]
    if results and not known:
        return "cost unknown"
    return f"{'at least ' if len(known) < len(results) else ''}{dollars(sum(known))}"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )


def _remark(result: Result) -> str:
    why = result.error or ("" if result.files else "Its patch is empty.")
    return " ".join(filter(None, (why, f"{counted(result.denied, 'call')} denied." if result.denied else "")))


class Progress:
    """On stderr: a line for each attempt that ends, and on a terminal one more that stays up to date."""

    def __init__(self, earlier: Sequence[Result], missing: int) -> None:
        self._results, self._earlier, self._total = list(earlier), len(earlier), len(earlier) + missing
        self._began = self._latest = time.monotonic()
        self._is_terminal = os.isatty(2)

    def show(self, result: Result | None, running: int, is_slowed: bool) -> None:
        if result:
            self._results.append(result)
            self._latest = time.monotonic()
        done, parts = len(self._results), [_cost(self._results)]
        if self._earlier < done < self._total:
            each = (self._latest - self._began) / (done - self._earlier)
            parts.append(
                f"about {_duration(max(1, each * (self._total - done) - (time.monotonic() - self._latest)))} left"
            )
        if is_slowed:
            parts.append("slowed by the provider's rate limit")
        text = ""
        if result:
            about = f"{result.id} #{result.attempt} {result.status} in {_duration(result.seconds)}"
            facts = [about, one_line(_remark(result), 200), *([] if self._is_terminal else parts)]
            text = f"[{done}/{self._total}] {' · '.join(filter(None, facts))}\n"
        if self._is_terminal:
            counts = Counter[str](each.status for each in self._results)
            states = [f"{counts[status]} {status}" for status in _STATUSES if counts[status]]
            line = " · ".join([f"{done}/{self._total} done", *states, f"{running} running", *parts])
            text = f"\r\x1b[K{text}{line[: (os.get_terminal_size(2).columns or 80) - 1]}"
        self._write(text)

    def end(self) -> None:
        self._write("\r\x1b[K" if self._is_terminal else "")

    def _write(self, text: str) -> None:
        try:
            sys.stderr.write(text)
            sys.stderr.flush()
        except OSError:  # the work matters more than its display
            self._is_terminal = False


def summary(items: Sequence[Item], attempts: int, done: Mapping[tuple[str, int], Result]) -> str:
    by_item = {item.id: [done[key] for n in range(1, attempts + 1) if (key := (item.id, n)) in done] for item in items}
    every = [result for results in by_item.values() for result in results]

    def row(name: str, results: Sequence[Result], remark: str) -> list[str]:
        counts = Counter[str](result.status for result in results)
        return [
            one_line(name, 40),
            *(str(counts[status]) for status in _STATUSES),
            _cost(results),
            one_line(remark, 100),
        ]

    ran = {name: results for name, results in by_item.items() if results}
    if len(ran) > _MOST_ROWS:
        ran = {name: results for name, results in ran.items() if any(each.status != "passed" for each in results)}
    rows = [["ID", *map(str.upper, _STATUSES), "COST", ""]]
    rows += [row(name, ran[name], next(filter(None, map(_remark, ran[name])), "")) for name in list(ran)[:_MOST_ROWS]]
    hidden = sum(map(bool, by_item.values())) - (len(rows) - 1)
    rows.append(row("all", every, f"with {hidden:,} more ids, which are in results.jsonl" if hidden else ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]
    verdicts = ([each.status for each in results if each.status != "broken"] for results in by_item.values())
    whole = [statuses.count("passed") for statuses in verdicts if len(statuses) == attempts]
    if attempts > 1 and whole:
        sizes = sorted({attempts, *(k for k in (1, 2, 3, 5, 10, 100) if k < attempts)})
        scores = [f"pass@{k} {sum(pass_at(k, attempts, passed) for passed in whole) / len(whole):.1%}" for k in sizes]
        scope = (
            f" (of the {counted(len(whole), 'item')} with no attempt missing or broken)"
            if len(whole) < len(items)
            else ""
        )
        lines += ["", "  ".join(scores) + scope]
    return "\n".join(lines)
