"""A task's terminal, which fills the window and takes every key but one."""

from __future__ import annotations

from typing import Literal

from rich.cells import chop_cells
from rich.segment import Segment
from textual import events
from textual.geometry import Size
from textual.widget import Widget

from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.lookups import Lookups
from tui_agent.frontends.tui.render.colours import in_colour
from tui_agent.frontends.tui.render.lines import Line, justify
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.views.base import View
from tui_agent.frontends.tui.widgets.canvas import Canvas
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.text import one_line

_FRAME_SECONDS = 0.02
_Kind = Literal["text", "key", "paste"]


class TaskTerminal(View):
    """It stays open when its task ends, or the rest of a password would land in the input."""

    takes_every_key = True

    def __init__(self, name: str, client: SessionClient, ui: Ui, keymap: Keymap) -> None:
        super().__init__(name)
        self._client, self._ui, self._keymap = client, ui, keymap
        self._lookups = Lookups(client, ui)
        self._task_id = ""
        self._early: list[tuple[_Kind, str]] = []  # typed before the task had started
        self._window = Size(0, 0)
        self._latest: ev.TerminalFrame | None = None
        self._lines: dict[str, Line] = {}  # by their rows
        self._has_asked_for_password = False
        self._body = Canvas("body")
        self._body.wheeled = self._scroll_back
        self._unsubscribe = client.subscribe(self._on_session_event)

    def connect(self, task_id: str) -> None:
        self._task_id = task_id
        self._follow_window()
        for kind, text in self._early:
            self._send(kind, text)
        if self.result.done():
            self.disconnect()

    def disconnect(self) -> None:
        self._unsubscribe()
        if self._task_id:
            self._client.request(rq.LeaveTerminal(self._task_id))

    @property
    def _info(self) -> TaskInfo | None:
        return next((task for task in self._client.status.tasks if task.id == self._task_id), None)

    @property
    def _has_ended(self) -> bool:
        return bool((task := self._info) and not task.is_alive)

    @property
    def left_over(self) -> str:
        return "" if self._has_asked_for_password else self.typed.strip()

    def adopt(self, words: str) -> bool:
        return False

    def _on_session_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.TerminalFrame) and event.task_id == self._task_id:
            self._latest = event
            self._has_asked_for_password |= event.waiting == "password"
            self._ui.draw_soon(_FRAME_SECONDS)

    def _follow_window(self) -> None:
        if self._task_id and self.app.size != self._window and not self._has_ended:
            self._window = width, height = self.app.size
            self._ui.watch(self._client.request(rq.ShowTerminal(self._task_id, width, height - 1)))

    def _send(self, kind: _Kind, text: str) -> None:
        if self._task_id:
            self._client.request(rq.TypeInTerminal(self._task_id, kind, text))
        else:
            self._early.append((kind, text))

    def press(self, event: events.Key) -> None:
        if self._keymap.action(event.key) == "leave" or (self._has_ended and event.key in ("enter", "ctrl+c")):
            self.close(None)
        elif event.key == "shift+pageup":
            self._scroll_back(-1)
        elif self._has_ended:
            super().press(event)
        elif event.is_printable and event.character and not event.key.startswith("alt+"):
            self._send("text", event.character)
        else:
            self._send("key", event.key)

    def _scroll_back(self, direction: int) -> None:
        if (task := self._info) and task.full_screen:
            self._send("key", "up" if direction < 0 else "down")
        elif direction < 0 and task:
            self.close("log")

    def paste(self, text: str) -> None:
        if self._has_ended:
            super().paste(text)
        else:
            self._send("paste", text)

    def body(self) -> list[Widget]:
        return [self._body]

    def draw(self, size: Size) -> None:
        self._follow_window()
        if self._frame and self.is_mounted:
            width, self._frame.styles.height = self.app.size
            self._head.fit([self._bar(width)])
            self._foot.fit([])
            self._body.show(self._screen_lines())

    def _screen_lines(self) -> list[Line]:
        if self._latest is None:
            tail = self._lookups.get(rq.ReadTail(self._task_id, 8000), "") if self._has_ended else ""
            rows = tail.split("\n")[1 - self.app.size.height :]
        else:
            rows = list(self._latest.rows)
        self._lines = {row: self._lines.get(row) or Line(in_colour(row, palette.text)) for row in rows}
        lines = [self._lines[row] for row in rows]
        if self._latest and self._latest.cursor and not self._has_ended:
            x, y = self._latest.cursor
            line = Line(lines[y].padded(max(x + 1, self.app.size.width)))
            before = len("".join(chop_cells(line.text, x)[:1])) if x else 0
            lines[y] = line.marked(before, before + 1, palette.selected)
        return lines

    def _bar(self, width: int) -> Line:
        task, leave = self._info, self._keymap.label("leave")
        if task and self._has_ended:
            code = f"exit {task.exit_code}" if task.status == "failed" and not task.reason else task.reason
            state = " · ".join(filter(None, (task.status, code, self.left_over and f"❯ {self.left_over[-30:]}")))
            style, keys = palette.bad if task.status == "failed" else palette.good, "enter closes"
        elif self._latest and self._latest.waiting == "password":
            state, style, keys = "password: the model sees none of it", palette.warn, f"{leave} leaves"
        elif card := self._client.status.card:
            state, style, keys = f"{one_line(card.title, 20)}: waiting for you", palette.warn, f"{leave} leaves"
        else:
            state, style, keys = "keys go to the program", palette.muted, f"{leave} leaves"
        left = [Segment(f" {self._task_id} ", palette.bold), Segment(one_line(self.heading))]
        right = [Segment(f"{state}  " if width >= len(state) + 30 else "", style), Segment(f"{keys} ", palette.key)]
        bar = justify(left, right, width, width - 10)
        return Line([Segment(text, palette.shade + style) for text, style, _ in bar.segments], fill=palette.shade)
