"""Prompts and commands that run at set times while the session is open."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Container
from datetime import datetime

from tui_agent.engine import events as ev
from tui_agent.engine.ports import Tasks
from tui_agent.engine.session.prompt_queue import PromptQueue
from tui_agent.engine.session.user_commands import UserCommands
from tui_agent.engine.state import SessionState
from tui_agent.errors import UserError
from tui_agent.system.regex import regex
from tui_agent.system.spawn import spawn

MAX_SCHEDULES = 20
_LONGEST_SLEEP = 60  # the loop's clock stands still while a laptop sleeps, so the wall clock is checked again
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_INTERVAL = r"([1-9]\d{0,5})([smhd])"
_CRON = r"[\d*]\S*(?:[ \t]+\S+){4}"
_SCHEDULE = regex(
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
    def __init__(
        self, state: SessionState, emit: ev.Emit, queue: PromptQueue, commands: UserCommands, tasks: Tasks
    ) -> None:
        self.due: dict[str, float] = {}
        self.paused = False  # what comes due is skipped
        self._state = state
        self._emit = emit
        self._queue = queue
        self._commands = commands
        self._tasks = tasks
        self._loops: dict[str, asyncio.Task[None]] = {}
        self._starting = asyncio.Lock()

    def add(self, line: str, reserved: Container[str] = ()) -> ev.ScheduleSet:
        """`reserved` are the /commands that it may not run."""
        state = self._state
        when, text = parsed_schedule(line)
        if (word := text.split()[0]).startswith("/") and word[1:] in reserved:
            allowed = "A schedule takes a prompt, a !command or a project's /command."
            raise UserError(f"{word} cannot be scheduled. {allowed}")
        if len(state.schedules) >= MAX_SCHEDULES:
            raise UserError(f"There are {MAX_SCHEDULES} schedules already. End one in the panels (Ctrl-T) first.")
        next_run(when, time.time())
        number = 1 + len(state.schedules) + sum(panel.startswith("every_") for panel in state.dismissed)
        self._emit(schedule := ev.ScheduleSet(f"every_{number}", when, text))
        self.start()
        return schedule

    def remove(self, schedule_id: str) -> None:
        self._emit(ev.PanelDismissed(schedule_id))
        if loop := self._loops.pop(schedule_id, None):
            loop.cancel()

    def start(self) -> None:
        for schedule in self._state.schedules.values():
            if schedule.id not in self._loops:
                self._set_due(schedule)
                self._loops[schedule.id] = spawn(self._repeat(schedule))

    async def close(self) -> None:
        for loop in self._loops.values():
            loop.cancel()
        await asyncio.gather(*self._loops.values(), return_exceptions=True)

    def _set_due(self, schedule: ev.ScheduleSet) -> None:
        self.due[schedule.id] = next_run(schedule.when, time.time())
        self._emit(ev.ScheduleDue(schedule.id))

    async def _repeat(self, schedule: ev.ScheduleSet) -> None:
        while True:
            while (wait := self.due[schedule.id] - time.time()) > 0:
                await asyncio.sleep(min(wait, _LONGEST_SLEEP))
            self._set_due(schedule)
            if self.paused:
                continue
            try:
                await self.run(schedule.id)
            except UserError as error:
                self._emit(ev.Notice(f"{schedule.id} did not run: {error}", "warning"))

    async def run(self, schedule_id: str) -> None:
        """Runs it now, unless its previous run is still waiting or at work."""
        schedules = self._state.schedules
        async with self._starting:
            if schedule := schedules.get(schedule_id):
                is_command = schedule.text.startswith("!")
                latest = await self._run_command(schedule) if is_command else self._send_prompt(schedule)
                if latest and schedule_id in schedules:
                    self._emit(schedule.replace(latest=latest))

    def _send_prompt(self, schedule: ev.ScheduleSet) -> str:
        state = self._state
        pending = {*state.queue, *(prompt.id for prompt in state.conversation.latest_prompts if state.in_turn)}
        return "" if schedule.latest in pending else self._queue.say(schedule.text)

    async def _run_command(self, schedule: ev.ScheduleSet) -> str:
        command = schedule.text[1:].strip()
        if any(task.command == command and task.status == "running" for task in self._tasks.background()):
            return ""
        if any(task.id == schedule.latest and task.left_running for task in self._tasks.background()):
            await self._tasks.stop(schedule.latest)  # or each run would add to them
        task_id = await self._commands.start_task(command)
        self._tasks.remove(schedule.latest)  # the new run stands for it, on the screen and for the model
        return task_id
