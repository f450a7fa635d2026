"""Runs the attempts that are missing, so many at a time, until they are done or there is a reason to stop."""

from __future__ import annotations

import asyncio
import os
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tui_agent.jobs.batch import results, worker
from tui_agent.jobs.batch.items import Item
from tui_agent.jobs.batch.order import Order
from tui_agent.jobs.batch.places import Place
from tui_agent.jobs.batch.results import Result, Results
from tui_agent.jobs.batch.sources import Project
from tui_agent.jobs.spec import JobSpec
from tui_agent.jobs.workspace.checkout import SPARSE_LIST
from tui_agent.protocol.message import to_json
from tui_agent.system.component import Component
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_line

TRIES = 3  # of an attempt whose process dies
MAX_BROKEN = 8  # attempts in a row, not counting those whose set-up failed


class Driver(Component, kw_only=True):
    place: Place
    projects: Mapping[Path, Project]
    spec: JobSpec
    results: Results
    budget: float | None
    remote: bool
    on_change: Callable[[Result | None], None]

    def __post_init__(self) -> None:
        self.running: set[asyncio.Task[None]] = set()
        self.limit = self.place.parallel  # lower while the provider is busy
        self.stopped_because = ""
        self._spent = self.results.spent()
        self._is_stopping = self._has_unknown_cost = False
        self._broken = 0
        self._slowdowns = 0

    async def run(self, missing: Sequence[tuple[Item, int]]) -> None:
        waiting = deque(missing)
        self._uses = Counter(self.projects[item.project].source for item, _ in missing)
        try:
            while True:
                while waiting and len(self.running) < self.limit and not self._must_stop():
                    self.running.add(spawn(self._attempt(*waiting.popleft())))
                self.on_change(None)
                if not self.running:
                    return
                done, _ = await asyncio.wait(self.running, timeout=1, return_when=asyncio.FIRST_COMPLETED)
                self.running -= done
                for task in done:
                    task.result()
        finally:
            self._is_stopping = True
            for task in self.running:
                task.cancel()
            await asyncio.gather(*self.running, return_exceptions=True)

    def _must_stop(self) -> bool:
        if self.budget is not None and self._spent >= self.budget:
            self.stopped_because = f"The budget of ${self.budget:g} is spent. Raise --total-budget-usd to go on."
        elif self.budget is not None and self._has_unknown_cost:
            self.stopped_because = "The cost of an attempt is unknown, so --total-budget-usd cannot hold. Leave it out."
        elif self._broken >= MAX_BROKEN:
            self.stopped_because = f"{MAX_BROKEN} attempts in a row broke. Fix the cause."
        return bool(self.stopped_because)

    async def _attempt(self, item: Item, number: int) -> None:
        source, slowdowns = self.projects[item.project].source, self._slowdowns
        order = self._order(item, number)
        for _ in range(TRIES):
            try:
                archive = await self.place.run(to_json(order).encode(), source)
                break
            except worker.Lost as error:
                order = order._replace(spent=order.spent + error.dollars)
                self._keep_spending(order)
                self._spent += error.dollars
                if self._is_stopping or self._must_stop():
                    return
                archive = results.pack(_lost(order, str(error)))
        result = self.results.add(archive)
        self._uses[source] -= 1
        if not self._uses[source]:
            self.place.forget(source)
        if result.cost_usd is None:
            self._keep_spending(order)
            self._has_unknown_cost |= bool(result.turns)
        else:
            self._spent += result.cost_usd - order.spent
        if result.status != "broken":
            self._broken = 0
        elif result.turns or not result.answered:
            self._broken += 1
        if not result.retries:
            self.limit = min(self.place.parallel, self.limit + 1)
        elif slowdowns == self._slowdowns:  # once for all that ran side by side
            self.limit, self._slowdowns = max(1, self.limit // 2), slowdowns + 1
        self.on_change(result)

    def _keep_spending(self, order: Order) -> None:
        if order.spent:
            self.results.ledger.record(order.id, order.attempt, order.spent)

    def _order(self, item: Item, number: int) -> Order:
        (folder, snapshot), settings = self.projects[item.project]
        return Order(
            id=item.id,
            attempt=number,
            task=item.digest,
            spent=self.results.spent_on(item.id, number),
            spec=self.spec._replace(prompt=item.prompt),
            setup=item.setup,
            check=item.check,
            settings=settings,
            project=str(item.project),
            root=str(snapshot.root),
            tree=snapshot.tree,
            head=snapshot.head,
            sparse=os.fsdecode((folder / SPARSE_LIST).read_bytes()),
            out="" if self.remote else str(self.results.folder),
            source="" if self.remote else str(folder),
        )


def _lost(order: Order, cause: str) -> Result:
    error = one_line(f"It died {TRIES} times: {cause[-400:]}", 500)
    passed, cost = False if order.check else None, order.spent or None
    return Result(order.id, order.attempt, 1, passed, cost, 0, 0, "broken", error, task=order.task, answered=False)
