"""The terminal of a task, while a front end shows it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tui_agent.protocol import events as shown
from tui_agent.protocol import requests as rq
from tui_agent.protocol.values import TaskInfo
from tui_agent.tasks import typed, viewer
from tui_agent.tasks.client import SupervisorConnection


class TaskTerminals:
    def __init__(self, publish: shown.Listener) -> None:
        self._publish = publish
        self._open: dict[str, SupervisorConnection] = {}

    def show(self, task: TaskInfo, columns: int, rows: int) -> None:
        def on_message(message: dict[str, Any]) -> None:
            frame = message["frame"]
            self._publish(shown.TerminalFrame(task.id, tuple(frame["rows"]), frame["cursor"], frame["waiting"]))

        if task.id not in self._open:
            self._open[task.id] = SupervisorConnection(viewer.connect(Path(task.log).parent))
            self._open[task.id].on_message = on_message
        self._open[task.id].send(viewer.view_order(columns, rows))

    def type(self, request: rq.TypeInTerminal) -> None:
        piece = typed.key(request.text) if request.kind == "key" else (request.kind, request.text, 0)
        if piece and (connection := self._open.get(request.task_id)):
            connection.send(viewer.type_order([piece]))

    def leave(self, task_id: str) -> None:
        if connection := self._open.pop(task_id, None):
            connection.close_when_sent()

    def leave_all(self) -> None:
        for task_id in list(self._open):
            self.leave(task_id)
