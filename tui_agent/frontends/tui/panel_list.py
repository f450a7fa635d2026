"""The session's tasks, jobs and schedules as panels, and what the keys do to the selected one."""

from __future__ import annotations

import asyncio
import functools
import time
from dataclasses import dataclass

from textual import events

from tui_agent.errors import UserError
from tui_agent.frontends.tui.notifier import Notifier
from tui_agent.frontends.tui.render.blocks import TextBlock, log_blocks
from tui_agent.frontends.tui.render.diff import diff_blocks
from tui_agent.frontends.tui.render.lines import duration
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.frontends.tui.session_view import SessionView
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.views.stack import ViewStack
from tui_agent.frontends.tui.widgets.panels import Panel
from tui_agent.frontends.tui.widgets.prompt import PromptInput
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.status import Status
from tui_agent.protocol.values import JobInfo, TaskInfo
from tui_agent.system.text import plain

_TAIL_CHARACTERS = 1500
_JOB_POLL = 1.0
_LOG_POLL = 0.5
_ACTIONS = {
    "task": {"enter": "log", "s": "stop", "r": "rerun", "d": "dismiss"},
    "job": {"enter": "diff", "l": "log", "s": "stop", "d": "dismiss"},
    "schedule": {"r": "run_now", "d": "end"},
}


def _facts(work: TaskInfo | JobInfo, reason: str = "") -> str:
    if reason == "lost":  # nobody saw when it ended
        return reason
    ending = reason or ("" if work.exit_code is None else f"exit {work.exit_code}")
    return " · ".join(filter(None, (ending, duration((work.ended or time.time()) - work.started))))


@dataclass(kw_only=True, eq=False, repr=False)
class PanelList:
    client: SessionClient
    ui: Ui
    session: SessionView
    views: ViewStack
    prompt: PromptInput
    notifier: Notifier

    def __post_init__(self) -> None:
        self.selected: str | None = None  # set while the panels have the keyboard
        self._letter = ""  # typed, and waiting for Enter
        self._session_id = ""
        self._stopping: set[str] = set()
        self._jobs: dict[str, JobInfo] = {}
        self._watchers: dict[str, asyncio.Future[None]] = {}
        self.client.subscribe(lambda event: self._follow(event.status) if isinstance(event, ev.StatusChanged) else None)

    def _follow(self, status: Status) -> None:
        if status.session_id != self._session_id:
            self._session_id, self.selected, self._letter = status.session_id, None, ""
        shown = [job_id for job_id in status.jobs if job_id not in status.dismissed]
        for job_id in self._watchers.keys() - shown:
            self._watchers.pop(job_id).cancel()
            self._jobs.pop(job_id, None)
        for job_id in shown:
            if job_id not in self._watchers:
                self._watchers[job_id] = self.ui.spawn(self._watch_job(job_id))

    async def _watch_job(self, job_id: str) -> None:
        while True:
            was_running = job_id in self._jobs
            try:
                self._jobs[job_id] = job = await self.client.request(rq.GetJob(job_id))
            except UserError:
                self._jobs.pop(job_id, None)  # its record is gone
                return self.ui.draw()
            self.ui.draw()
            if job.status != "running":
                return self.notifier.notify(f"Job {job_id} {job.status}") if was_running else None
            await asyncio.sleep(_JOB_POLL)

    def panels(self) -> list[Panel]:
        status = self.client.status
        panels = [self._task_panel(task) for task in status.tasks if task.id not in status.dismissed]
        for job in self._jobs.values():
            panels.append(
                Panel(
                    "job",
                    job.id,
                    job.status,
                    text=job.prompt,
                    facts=_facts(job),
                    tail=functools.partial(plain, job.step),
                )
            )
        for schedule in status.schedules:
            due = time.strftime("next: %a %H:%M:%S", time.localtime(schedule.due))
            panels.append(
                Panel("schedule", schedule.id, "scheduled", text=schedule.text, facts=schedule.when, tail=due.__str__)
            )
        return panels

    def _task_panel(self, task: TaskInfo) -> Panel:
        facts = _facts(task, "stopping" if task.id in self._stopping and task.status == "running" else task.reason)
        tail = functools.partial(self.session.lookups.get, rq.ReadTail(task.id, _TAIL_CHARACTERS), "")
        return Panel(
            "task",
            task.id,
            task.status,
            text=f"{task.name} · {task.command}" if task.name else task.command,
            facts=facts,
            tail=tail,
        )

    def focus(self) -> None:
        if panels := self.panels():
            self.selected = next((panel for panel in panels if panel.status == "running"), panels[0]).id
        else:
            self.ui.flash("There are no tasks.")

    def keys(self, panels: list[Panel]) -> list[tuple[str, str]]:
        actions = _ACTIONS[next((panel.kind for panel in panels if panel.id == self.selected), "task")]
        labels = {key: action.replace("_", " ") for key, action in actions.items()}
        if label := labels.get(self._letter):
            return [(f"❯ {self._letter}", ""), ("enter", f"{label} {self.selected}"), ("type on", "for a message")]
        return [("↑↓", "pick"), *labels.items(), ("then", "enter"), ("esc", "back")]

    def press(self, event: events.Key, binding: str | None) -> bool:
        """False for a key that means nothing here: it goes to the input, and the keyboard with it.

        As on a card, a letter needs Enter, so that a message such as "show me" stops nothing.
        """
        panels = self.panels()
        place = next((place for place, panel in enumerate(panels) if panel.id == self.selected), None)
        if place is None:  # the panel has gone
            if event.key == "enter":
                self._letter = ""
            self.leave()
            return event.key == "enter" or binding in ("back", "tasks")
        actions = _ACTIONS[panels[place].kind]
        if event.key == "enter":
            letter, self._letter = self._letter or "enter", ""
            if action := actions.get(letter):
                self._start(action, panels[place])
        elif event.key in ("up", "down", "tab"):
            self.selected, self._letter = panels[(place + (-1 if event.key == "up" else 1)) % len(panels)].id, ""
        elif self._letter and event.key == "backspace":
            self._letter = ""
        elif not self._letter and event.key in actions:
            self._letter = event.key
        elif binding in ("back", "tasks"):
            self.selected, self._letter = None, ""
        else:
            self.leave()
            return False
        return True

    def leave(self) -> None:
        """A letter that was typed turns out to begin a message."""
        letter, self._letter, self.selected = self._letter, "", None
        if letter:
            self.prompt.type(letter)

    def _start(self, action: str, panel: Panel) -> None:
        if action not in ("dismiss", "end"):
            self.ui.spawn(self._perform(action, panel))
        elif panel.status == "running":
            self.ui.flash(f"{panel.id} is still running. Stop it first, with s.")
        else:
            self._dismiss(panel)  # at once, so that the next key finds the next panel

    async def _perform(self, action: str, panel: Panel) -> None:
        match action:
            case "log":
                await self._read_log(panel)
            case "diff":
                await self._review_job(panel)
            case "stop" if panel.kind == "job":
                await self.client.request(rq.StopJob(panel.id))
            case "stop":
                await self._stop_task(panel.id)
            case "rerun":
                task_id = await self.client.request(rq.RerunTask(panel.id))
                self.selected = self.selected and task_id
            case "run_now":
                await self.client.request(rq.RunSchedule(panel.id))
        self.ui.draw()

    async def _stop_task(self, task_id: str) -> None:
        self.ui.flash(remark := f"Stopping {task_id}. Stop it again to kill it.")
        self._stopping.add(task_id)
        await self.client.request(rq.StopTask(task_id))
        self._stopping.discard(task_id)
        if self.ui.remark == remark:
            self.ui.flash("")

    def _dismiss(self, panel: Panel) -> None:
        ids = [other.id for other in self.panels()]
        self.ui.watch(self.client.request(rq.Dismiss(panel.id)))
        if panel.id in ids and self.selected:
            del ids[place := ids.index(panel.id)]
            self.selected = ids[min(place, len(ids) - 1)] if ids else None

    async def _read_log(self, panel: Panel) -> None:
        from tui_agent.frontends.tui.views.pager import Pager

        pager = Pager(f"{panel.id}: {panel.text}", Viewport([], follow=True))
        request = rq.ReadJobLog(panel.id) if panel.kind == "job" else rq.ReadTaskLog(panel.id)

        async def follow() -> None:
            # It has no status once a schedule's next run has replaced it.
            while status := next((other.status for other in self.panels() if other.id == panel.id), None):
                text = await self.client.request(request)
                pager.viewport.blocks[:] = log_blocks(text) if text else [TextBlock("No output.", "muted")]
                self.ui.draw()
                if status != "running":
                    return
                await asyncio.sleep(_LOG_POLL * (1 + len(text) / 1e6))

        following = self.ui.spawn(follow())
        try:
            await self.views.show(pager)
        finally:
            following.cancel()

    async def _review_job(self, panel: Panel) -> None:
        from tui_agent.frontends.tui.views.pager import Pager

        diff = await self.client.request(rq.GetJobDiff(panel.id))
        blocks = diff_blocks(diff, margin="  ") if diff else log_blocks("It has changed nothing.")
        actions = {} if panel.status == "running" else {"a": "apply", "x": "discard"}
        match await self.views.show(Pager(f"{panel.id}: {panel.text}", blocks, actions)):
            case "a":
                outcome = await self.client.request(rq.ApplyJob(panel.id))
                self.session.notice(f"{outcome} Its copy stays until `tui-agent job rm {panel.id}`.")
                self._dismiss(panel)
            case "x":
                await self.client.request(rq.DiscardJob(panel.id))
                self.session.notice(f"Discarded {panel.id}.")
                self._dismiss(panel)
