"""The session's tasks, jobs and schedules as panels, and what the keys do to the selected one."""

from __future__ import annotations

import asyncio
import functools
import time
from typing import TYPE_CHECKING

from textual import events

from tui_agent.engine import events as ev
from tui_agent.errors import UserError
from tui_agent.frontends.tui.render.blocks import MARGIN, Text, log_blocks
from tui_agent.frontends.tui.render.code import diff_blocks
from tui_agent.frontends.tui.render.lines import duration
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.frontends.tui.views import Reader
from tui_agent.frontends.tui.widgets.panels import Panel
from tui_agent.protocol.values import JobInfo, TaskInfo
from tui_agent.system.text import plain

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp

_TAIL_CHARACTERS = 1500
_JOB_POLL = 1.0
_LOG_POLL = 0.5
_KEYS = {
    "task": {"enter": "log", "s": "stop", "r": "rerun", "d": "dismiss"},
    "job": {"enter": "diff", "l": "log", "s": "stop", "d": "dismiss"},
    "schedule": {"r": "run now", "d": "end"},
}


def _facts(work: TaskInfo | JobInfo, reason: str = "") -> str:
    if reason == "lost":  # nobody saw when it ended
        return reason
    ending = reason or ("" if work.exit_code is None else f"exit {work.exit_code}")
    return " · ".join(filter(None, (ending, duration((work.ended or time.time()) - work.started))))


class Board:
    def __init__(self, app: AgentApp) -> None:
        self.selected: str | None = None  # set while the panels have the keyboard
        self._app = app
        self._letter = ""  # typed, and waiting for Enter
        self._stopping: set[str] = set()
        self._jobs: dict[str, JobInfo] = {}
        self._watchers: list[asyncio.Task[None]] = []

    def reset(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        self.selected, self._letter, self._jobs, self._watchers = None, "", {}, []
        state = self._app.session.state
        for job_id in state.jobs:
            if job_id not in state.dismissed:
                self.watch_job(job_id)

    def watch_job(self, job_id: str) -> None:
        self._watchers.append(self._app.spawn(self._watch_job(job_id)))

    async def _watch_job(self, job_id: str) -> None:
        app, jobs = self._app, self._app.host.jobs()
        while job_id not in app.session.state.dismissed:
            was_running = job_id in self._jobs
            try:
                self._jobs[job_id] = job = await jobs.info(job_id)
            except UserError:
                self._jobs.pop(job_id, None)  # its record is gone
                app.draw()
                return
            app.draw()
            if job.status != "running":
                if was_running:
                    app.attention.call(f"Job {job_id} {job.status}")
                return
            await asyncio.sleep(_JOB_POLL)

    def panels(self) -> list[Panel]:
        session = self._app.session
        panels = [
            Panel("task", task.id, task.status, task.command, self._task_facts(task), self._tail_of(task.id))
            for task in session.tasks.background()
            if task.id not in session.state.dismissed
        ]
        panels += [
            Panel("job", job.id, job.status, job.prompt, _facts(job), functools.partial(plain, job.step))
            for job in self._jobs.values()
            if job.id not in session.state.dismissed
        ]
        for schedule in session.state.schedules.values():
            due = time.strftime("next: %a %H:%M:%S", time.localtime(session.scheduler.due.get(schedule.id)))
            panels.append(Panel("schedule", schedule.id, "scheduled", schedule.text, schedule.when, due.__str__))
        return panels

    def _task_facts(self, task: TaskInfo) -> str:
        return _facts(task, "stopping" if task.id in self._stopping and task.status == "running" else task.reason)

    def _tail_of(self, task_id: str) -> functools.partial[str]:
        return functools.partial(self._app.session.tasks.tail, task_id, _TAIL_CHARACTERS)

    def focus(self) -> None:
        if panels := self.panels():
            self.selected = next((panel for panel in panels if panel.status == "running"), panels[0]).id
        else:
            self._app.flash("There are no tasks.")

    def keys(self, panels: list[Panel]) -> list[tuple[str, str]]:
        deeds = _KEYS[next((panel.kind for panel in panels if panel.id == self.selected), "task")]
        if deed := deeds.get(self._letter):
            return [(f"❯ {self._letter}", ""), ("enter", f"{deed} {self.selected}"), ("type on", "for a message")]
        return [("↑↓", "pick"), *deeds.items(), ("then", "enter"), ("esc", "back")]

    def press(self, event: events.Key, action: str | None) -> bool:
        """False for a key that means nothing here: it goes to the input, and the keyboard with it.

        As on a card, a letter needs Enter, so that a message such as "show me" stops nothing.
        """
        panels = self.panels()
        place = next((place for place, panel in enumerate(panels) if panel.id == self.selected), None)
        if place is None:
            gone, self._letter = event.key == "enter", self._letter * (event.key != "enter")
            self.leave()
            return gone or action in ("back", "tasks")
        deeds = _KEYS[panels[place].kind]
        if event.key == "enter":
            letter, self._letter = self._letter or "enter", ""
            if deed := deeds.get(letter):
                self._begin(deed, panels[place])
        elif event.key in ("up", "down", "tab"):
            self.selected, self._letter = panels[(place + (-1 if event.key == "up" else 1)) % len(panels)].id, ""
        elif self._letter and event.key == "backspace":
            self._letter = ""
        elif not self._letter and event.key in deeds:
            self._letter = event.key
        elif action in ("back", "tasks"):
            self.selected, self._letter = None, ""
        else:
            self.leave()
            return False
        return True

    def _begin(self, deed: str, panel: Panel) -> None:
        if deed in ("dismiss", "end") and panel.status != "running":
            self._dismiss(panel)  # at once, so that the next key finds the next panel
        else:
            self._app.spawn(self._do(deed, panel))

    def leave(self) -> None:
        """A letter that was typed turns out to begin a message."""
        letter, self._letter, self.selected = self._letter, "", None
        if letter:
            self._app.prompt.type(letter)

    async def _do(self, deed: str, panel: Panel) -> None:
        app, session = self._app, self._app.session
        if deed == "log":
            await self._read_log(panel)
        elif deed == "diff":
            await self._review_job(panel)
        elif deed == "stop":
            await (app.host.jobs().stop(panel.id) if panel.kind == "job" else self._stop_task(panel.id))
        elif deed == "rerun":
            task = await session.start_task(panel.text)
            self.selected = self.selected and task.id
        elif deed == "run now":
            await session.scheduler.run(panel.id)
        else:
            app.flash(f"{panel.id} is still running. Stop it first, with s.")
        app.draw()

    async def _stop_task(self, task_id: str) -> None:
        app, words = self._app, f"Stopping {task_id}. Stop it again to kill it."
        app.flash(words)
        self._stopping.add(task_id)
        await app.session.tasks.stop(task_id, by_user=True)
        self._stopping.discard(task_id)
        if app.flashed == words:
            app.flash("")

    def _dismiss(self, panel: Panel) -> None:
        session, ids = self._app.session, [other.id for other in self.panels()]
        if panel.kind == "schedule":
            session.scheduler.remove(panel.id)
        else:
            session.emit(ev.Dismissed(panel.id))
        if panel.id in ids and self.selected:
            del ids[place := ids.index(panel.id)]
            self.selected = ids[min(place, len(ids) - 1)] if ids else None

    async def _read_log(self, panel: Panel) -> None:
        app = self._app
        reader = Reader(f"{panel.id}: {panel.text}", Viewport([], follow=True))

        async def follow() -> None:
            while True:
                if not (status := next((other.status for other in self.panels() if other.id == panel.id), None)):
                    return  # a schedule's next run has replaced it
                if panel.kind == "job":
                    text = await app.host.jobs().log(panel.id)
                else:
                    text = await asyncio.to_thread(app.session.tasks.read_log, panel.id)
                reader.viewport.blocks[:] = log_blocks(text) if text else [Text("No output.", "muted")]
                app.draw()
                if status != "running":
                    return
                await asyncio.sleep(_LOG_POLL * (1 + len(text) / 1e6))

        following = app.spawn(follow())
        try:
            await app.show(reader)
        finally:
            following.cancel()

    async def _review_job(self, panel: Panel) -> None:
        app, jobs = self._app, self._app.host.jobs()
        diff = await jobs.diff(panel.id)
        blocks = diff_blocks(diff, margin=MARGIN) if diff else log_blocks("It has changed nothing.")
        actions = {} if panel.status == "running" else {"a": "apply", "x": "discard"}
        match await app.show(Reader(f"{panel.id}: {panel.text}", blocks, actions)):
            case "a":
                outcome = await jobs.apply(panel.id)
                app.notice(f"{outcome} Its copy stays until `tui-agent job rm {panel.id}`.")
                app.session.tell(f"[The user applied the changes of a job ({panel.text[:200]}). {outcome}]")
                self._dismiss(panel)
            case "x":
                await jobs.remove(panel.id)
                app.notice(f"Discarded {panel.id}.")
                self._dismiss(panel)
