"""The session's tasks, jobs and schedules as panels, and what the keys do to the selected one."""

from __future__ import annotations

import asyncio
import functools
import time

from textual import events

from tui_agent.errors import UserError
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.notifier import Notifier
from tui_agent.frontends.tui.panel_actions import PanelActions
from tui_agent.frontends.tui.render.lines import duration
from tui_agent.frontends.tui.session_view import SessionView
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.views.stack import ViewStack
from tui_agent.frontends.tui.widgets.panels import Panel
from tui_agent.frontends.tui.widgets.prompt import PromptInput
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.status import Status
from tui_agent.protocol.task_names import names_of
from tui_agent.protocol.values import JobInfo, TaskInfo
from tui_agent.system.component import Component
from tui_agent.system.text import plain

_TAIL_CHARACTERS = 8000
_JOB_POLL = 1.0
_ALERTS = {"": "", "input": "waiting for input", "password": "waiting for a password"}
_ACTIONS = {
    "task": {"enter": "log", "s": "stop", "r": "rerun", "d": "dismiss"},
    "terminal": {"enter": "terminal", "l": "log", "s": "stop"},
    "job": {"enter": "diff", "l": "log", "s": "stop", "d": "dismiss"},
    "schedule": {"r": "run_now", "d": "end"},
}


def _facts(work: TaskInfo | JobInfo, reason: str = "") -> str:
    if reason == "lost":  # nobody saw when it ended
        return reason
    ending = reason or ("" if work.exit_code is None else f"exit {work.exit_code}")
    return " · ".join(filter(None, (ending, duration((work.ended or time.time()) - work.started))))


class PanelList(Component, kw_only=True):
    client: SessionClient
    ui: Ui
    session: SessionView
    views: ViewStack
    prompt: PromptInput
    notifier: Notifier
    keymap: Keymap

    def __post_init__(self) -> None:
        self.selected: str | None = None  # set while the panels have the keyboard
        self._letter = ""  # typed, and waiting for Enter
        self._session_id = ""
        self.hidden = False
        self.actions = PanelActions(
            client=self.client,
            ui=self.ui,
            session=self.session,
            views=self.views,
            keymap=self.keymap,
            find=lambda panel_id: next((each for each in self.panels(everything=True) if each.id == panel_id), None),
            dismiss=self._dismiss,
            select=self._select,
        )
        self._errors: dict[str, str] = {}  # of failed tasks
        self._asking: set[str] = set()  # for a password
        self._jobs: dict[str, JobInfo] = {}
        self._watchers: dict[str, asyncio.Future[None]] = {}
        self.client.subscribe(lambda event: self._follow(event.status) if isinstance(event, ev.StatusChanged) else None)

    def _follow(self, status: Status) -> None:
        if status.session_id != self._session_id:
            self._session_id, self.selected, self._letter = status.session_id, None, ""
            self._errors.clear()
        asking = {task.id for task in status.tasks if task.waiting == "password"}
        for task_id in asking - self._asking:
            self.notifier.notify(f"{task_id} asks for a password")
        self._asking = asking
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
                news = f"Job {job_id} {job.status}" + (", but had calls denied" if job.denied else "")
                return self.notifier.notify(news) if was_running else None
            await asyncio.sleep(_JOB_POLL)

    def panels(self, everything: bool = False) -> list[Panel]:
        """Those that have folded away are there only while the panels have the keyboard."""
        status = self.client.status
        left_out = status.dismissed if everything or self.selected else status.dismissed | status.folded
        tasks = [task for task in status.tasks if task.id not in left_out]
        names = names_of(tasks)
        panels = [self._task_panel(task, names[task.id]) for task in tasks]
        for job in self._jobs.values():
            panels.append(
                Panel(
                    "job",
                    job.id,
                    "had calls denied" if job.denied and job.status == "completed" else job.status,
                    text=job.prompt,
                    facts=_facts(job),
                    tail=functools.partial(plain, job.step),
                    is_alive=job.status == "running",
                )
            )
        for schedule in status.schedules:
            due = time.strftime("next: %a %H:%M:%S", time.localtime(schedule.due))
            panels.append(
                Panel("schedule", schedule.id, "scheduled", text=schedule.text, facts=schedule.when, tail=due.__str__)
            )
        return panels

    def _task_panel(self, task: TaskInfo, name: str) -> Panel:
        get, is_stopping = self.session.lookups.get, task.id in self.actions.stopping and task.is_alive

        def tail() -> str:
            if task.status != "failed" or task.is_alive:
                return get(rq.ReadTail(task.id, _TAIL_CHARACTERS), "")
            self._errors[task.id] = self._errors.get(task.id) or get(rq.ReadTaskErrors(task.id), "")
            return self._errors[task.id]

        address = get(rq.ReadTaskAddress(task.id), "") if task.is_alive else ""
        facts = _facts(task, "stopping" if is_stopping else task.reason)
        return Panel(
            "terminal" if task.tty and task.is_alive else "task",
            task.id,
            task.status,
            text=name,
            facts="stopping" if is_stopping and task.left_running else "left running" if task.left_running else facts,
            tail=tail,
            is_alive=task.is_alive,
            alert=_ALERTS[task.waiting],
            is_urgent=task.waiting == "password",
            full_screen=task.full_screen,
            address=address,
            is_reachable=not task.confined,
        )

    def focus(self) -> None:
        """On the one that most needs the user."""
        folded = self.client.status.folded

        def need(panel: Panel) -> tuple[bool, ...]:
            return panel.id in self._asking, bool(panel.alert), panel.is_alive, panel.id not in folded

        if panels := self.panels(everything=True):
            latest_first = all(panel.id in folded for panel in panels)
            self.selected, self.hidden = max(reversed(panels) if latest_first else panels, key=need).id, False
        else:
            self.ui.flash("There are no tasks.")

    def toggle(self) -> None:
        self.hidden = not self.hidden
        self.ui.flash(f"The panels are hidden. {self.keymap.label('panels')} shows them." if self.hidden else "")

    def open(self, panel_id: str) -> None:
        """As Enter does."""
        if (panel := self.actions.find(panel_id)) and not self.views.top:
            self.selected = self.selected and panel_id
            if action := _ACTIONS[panel.kind].get("enter"):
                self._start(action, panel)
            else:
                self.selected = panel_id
            self.ui.draw()

    def _select(self, panel_id: str) -> None:
        self.selected = self.selected and panel_id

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
            self.selected = None if action == "terminal" else self.selected  # its leave key goes back to the input
            self.ui.spawn(self.actions.perform(action, panel))
        elif panel.is_alive:
            self.ui.flash(f"{panel.id} is still running. Stop it first, with s.")
        else:
            self._dismiss(panel)  # at once, so that the next key finds the next panel

    def _dismiss(self, panel: Panel) -> None:
        ids = [other.id for other in self.panels()]
        self.ui.watch(self.client.request(rq.Dismiss(panel.id)))
        if panel.id in ids and self.selected:
            del ids[place := ids.index(panel.id)]
            self.selected = ids[min(place, len(ids) - 1)] if ids else None
