"""Prompts and commands that run at set times while the app is open."""

from __future__ import annotations

import asyncio
import re
import time
from datetime import datetime
from typing import TYPE_CHECKING

from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.system.spawn import spawn

if TYPE_CHECKING:
    from tui_agent.engine.session.session import Session

MAX_SCHEDULES = 20
_LONGEST_SLEEP = 60  # the loop's clock stands still while a laptop sleeps, so the wall clock is checked again
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_INTERVAL = r"([1-9]\d{0,5})([smhd])"
_CRON = r"[\d*]\S*(?:[ \t]+\S+){4}"
_SCHEDULE = re.compile(
    rf"""(?:(?P<interval>{_INTERVAL})|(?P<quote>["']?)(?P<cron>{_CRON}?)(?P=quote))\s+(?P<text>\S.*)""", re.S
)
_USAGE = "Say when and what, as in `/every 5m !make test` or, with a cron expression, `/every 0 9 * * * run the tests`."


def parsed_schedule(line: str) -> tuple[str, str]:
    """When, and what."""
    if not (parsed := _SCHEDULE.fullmatch(line.strip())):
        raise UserError(_USAGE)
    return parsed["interval"] or parsed["cron"], parsed["text"]


def next_run(when: str, now: float) -> float:
    if interval := re.fullmatch(_INTERVAL, when):
        return now + int(interval[1]) * _SECONDS[interval[2]]
    from cronsim import CronSim, CronSimError

    try:
        # When the clocks go back, an hour of local times comes twice, and each of them names its first pass.
        local = datetime.fromtimestamp(now)
        due = next(moment for run in CronSim(when, local) if (moment := run.timestamp()) > now)
        if when.split()[1] == "*":  # what runs in every hour runs in that one too
            unshifted = next(CronSim(when, local.astimezone())).timestamp()
            return min(due, unshifted) if now < unshifted <= now + 3600 else due
        return due
    except (CronSimError, StopIteration) as error:
        raise UserError(f"{when!r} is no cron expression that ever comes true ({error}). {_USAGE}") from error


class Scheduler:
    def __init__(self, session: Session) -> None:
        self.due: dict[str, float] = {}
        self._session = session
        self._loops: dict[str, asyncio.Task[None]] = {}
        self._starting = asyncio.Lock()

    def add(self, line: str) -> ev.Scheduled:
        state = self._session.state
        when, text = parsed_schedule(line)
        if len(state.schedules) >= MAX_SCHEDULES:
            raise UserError(f"There are {MAX_SCHEDULES} schedules already. End one in the panels (Ctrl-T) first.")
        next_run(when, time.time())
        number = 1 + len(state.schedules) + sum(panel.startswith("every_") for panel in state.dismissed)
        self._session.emit(schedule := ev.Scheduled(f"every_{number}", when, text))
        self.arm()
        return schedule

    def remove(self, schedule_id: str) -> None:
        self._session.emit(ev.Dismissed(schedule_id))
        if loop := self._loops.pop(schedule_id, None):
            loop.cancel()

    def arm(self) -> None:
        for schedule in self._session.state.schedules.values():
            if schedule.id not in self._loops:
                self.due[schedule.id] = next_run(schedule.when, time.time())
                self._loops[schedule.id] = spawn(self._keep(schedule))

    def owns(self, prompt_id: str) -> bool:
        return any(schedule.latest == prompt_id for schedule in self._session.state.schedules.values())

    async def close(self) -> None:
        for loop in self._loops.values():
            loop.cancel()
        await asyncio.gather(*self._loops.values(), return_exceptions=True)

    async def _keep(self, schedule: ev.Scheduled) -> None:
        while True:
            while (wait := self.due[schedule.id] - time.time()) > 0:
                await asyncio.sleep(min(wait, _LONGEST_SLEEP))
            self.due[schedule.id] = next_run(schedule.when, time.time())
            try:
                await self.run(schedule.id)
            except UserError as error:
                self._session.emit(ev.Notice(f"{schedule.id} did not run: {error}", "warning"))

    async def run(self, schedule_id: str) -> None:
        """Runs it now, unless its previous run is still waiting or at work."""
        schedules = self._session.state.schedules
        async with self._starting:
            if schedule := schedules.get(schedule_id):
                latest = await self._run_command(schedule) if schedule.text.startswith("!") else self._say(schedule)
                if latest and schedule_id in schedules:
                    self._session.emit(schedule._replace(latest=latest))

    def _say(self, schedule: ev.Scheduled) -> str:
        session = self._session
        turns = session.state.conversation.turns[-1:] if session.busy else []
        pending = {*session.state.queue, *(prompt.id for turn in turns for prompt in turn.prompts)}
        return "" if schedule.latest in pending else session.say(schedule.text)

    async def _run_command(self, schedule: ev.Scheduled) -> str:
        session, command = self._session, schedule.text[1:].strip()
        if any(task.command == command and task.status == "running" for task in session.tasks.background()):
            return ""
        task = await session.start_task(command)
        session.tasks.remove(schedule.latest)  # the new run stands for it, on the screen and for the model
        return task.id
