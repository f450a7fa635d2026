"""What can be done to a task, a job or a schedule from its panel."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from msgspec import field
from rich.segment import Segment

from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.render.blocks import TextBlock, log_blocks
from tui_agent.frontends.tui.render.colours import output_blocks
from tui_agent.frontends.tui.render.diff import diff_blocks
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.frontends.tui.session_view import SessionView
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.views.stack import ViewStack
from tui_agent.frontends.tui.widgets.panels import Panel, title
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.system.component import Component

_LOG_POLL = 0.5


class PanelActions(Component, kw_only=True):
    client: SessionClient
    ui: Ui
    session: SessionView
    views: ViewStack
    keymap: Keymap
    find: Callable[[str], Panel | None]  # as it is now
    dismiss: Callable[[Panel], None]
    select: Callable[[str], None]  # if the panels have the keyboard
    stopping: set[str] = field(default_factory=set)

    async def perform(self, action: str, panel: Panel) -> None:
        match action:
            case "terminal":
                await self.show_terminal(panel.text, task_id=panel.id)
            case "log":
                await self._read_log(panel)
            case "diff":
                await self._review_job(panel)
            case "stop" if panel.kind == "job":
                await self.client.request(rq.StopJob(panel.id))
            case "stop":
                await self._stop_task(panel.id)
            case "rerun":
                self.select(await self.client.request(rq.RerunTask(panel.id)))
            case "run_now":
                await self.client.request(rq.RunSchedule(panel.id))
        self.ui.draw()

    async def show_terminal(self, name: str, task_id: str = "", command: str = "") -> None:
        """Of a task, or of a command that it starts. It has the keyboard from the first moment."""
        from tui_agent.frontends.tui.views.task_terminal import TaskTerminal

        view = TaskTerminal(name, self.client, self.ui, self.keymap)

        async def connect() -> None:
            nonlocal task_id
            try:
                view.connect(task_id := task_id or await self.client.request(rq.StartTerminal(command)))
            except BaseException:
                view.close(None)
                raise

        self.ui.spawn(connect())
        try:
            wants_log = await self.views.show(view)
        finally:
            view.disconnect()
        self._mark_seen(task_id)
        if wants_log and (panel := self.find(task_id)):
            await self._read_log(panel)

    def _mark_seen(self, task_id: str) -> None:
        if (panel := self.find(task_id)) and panel.kind != "job" and panel.status != "running":
            self.ui.watch(self.client.request(rq.MarkTaskSeen(task_id)))

    async def _stop_task(self, task_id: str) -> None:
        self.ui.flash(remark := f"Stopping {task_id}. Stop it again to kill it.")
        self.stopping.add(task_id)
        await self.client.request(rq.StopTask(task_id))
        self.stopping.discard(task_id)
        if self.ui.remark == remark:
            self.ui.flash("")

    async def _read_log(self, panel: Panel) -> None:
        from tui_agent.frontends.tui.views.pager import Pager

        pager = Pager(f"{panel.id}: {panel.text}", Viewport([], follow=True))
        request = rq.ReadJobLog(panel.id) if panel.kind == "job" else rq.ReadTaskLog(panel.id)

        async def follow() -> None:
            while now := self.find(panel.id):  # it is gone once a schedule's next run has replaced it
                text = await self.client.request(request)
                pager.viewport.blocks[:] = output_blocks(text) if text else [TextBlock("No output.", "muted")]
                facts = "".join(f" · {fact}" for fact in (now.facts, now.alert) if fact)
                pager.facts = [Segment(" "), title(now)[-1], Segment(facts, palette.muted)]
                pager.choices = {"s": "stop"} if now.is_alive else {} if now.kind == "job" else {"r": "rerun"}
                pager.choices = {"t": "terminal", **pager.choices} if now.kind == "terminal" else pager.choices
                self.ui.draw()
                if not now.is_alive:
                    return
                await asyncio.sleep(_LOG_POLL * (1 + len(text) / 1e6))

        following = self.ui.spawn(follow())
        try:
            choice = await self.views.show(pager)
        finally:
            following.cancel()
        self._mark_seen(panel.id)
        if choice:
            await self.perform(pager.choices[choice], panel)

    async def _review_job(self, panel: Panel) -> None:
        from tui_agent.frontends.tui.views.pager import Pager

        diff = await self.client.request(rq.GetJobDiff(panel.id))
        blocks = diff_blocks(diff, margin="  ") if diff else log_blocks("It has changed nothing.")
        actions = {} if panel.status == "running" else {"a": "apply", "x": "discard"}
        match await self.views.show(Pager(f"{panel.id}: {panel.text}", blocks, actions)):
            case "a":
                outcome = await self.client.request(rq.ApplyJob(panel.id))
                self.session.notice(f"{outcome} Its copy stays until `tui-agent job rm {panel.id}`.")
                self.dismiss(panel)
            case "x":
                await self.client.request(rq.DiscardJob(panel.id))
                self.session.notice(f"Discarded {panel.id}.")
                self.dismiss(panel)
