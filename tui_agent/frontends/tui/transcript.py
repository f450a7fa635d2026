"""The conversation as blocks, built from a session's events, live or replayed."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from tui_agent.engine import events as ev
from tui_agent.engine.session.mentions import ATTACHED
from tui_agent.engine.tool import target_of
from tui_agent.frontends.tui.render.blocks import Block, Text
from tui_agent.frontends.tui.render.entries import Aside, Said, ToolCall
from tui_agent.frontends.tui.render.markdown import MarkdownStream, lazy_blocks
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.system.text import Json, clip

_LEVELS = {"info": ("muted", "  · "), "warning": ("warn", "  ! "), "error": ("bad", "  ✗ ")}
_ENDINGS = {
    "provider_timeout": "Timed out",
    "provider_error": "Failed",
    "limit": "Stopped",
    "blocked": "Blocked",
    "crashed": "Interrupted",
}


class Transcript:
    def __init__(self, head: Iterable[Block] = (), log: Iterable[ev.Event] = ()) -> None:
        self.blocks = list(head)
        self.viewport = Viewport(self.blocks, follow=True)
        self.opened = False
        self._calls: dict[str, ToolCall] = {}  # those without a result
        self._live: list[MarkdownStream | Aside] = []  # the reply that is streaming
        self._live_range = slice(0, 0)
        self._unshown: list[str] = []
        for event in log:
            self.apply(event)

    def add(self, *blocks: Block) -> None:
        if self.opened:
            for block in blocks:
                block.set_open(True)
        self.blocks += blocks

    def notice(self, text: str, level: str = "info") -> None:
        follows_notice = isinstance(self.blocks[-1], Text) if self.blocks else True
        self.add(Text(clip(text, 4000), *_LEVELS[level], gap=not follows_notice))

    def toggle_details(self) -> None:
        self.opened = not self.opened
        for block in self.blocks:
            block.set_open(self.opened)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Streamed(_, "text" | "thinking" as kind, text):
                self._stream(kind, text)
            case ev.AssistantMessage(message, interrupted):
                self._settle([*self._reply_blocks(message["content"]), *[Text("(cut off)", "muted")] * interrupted])
            case ev.ToolStarted() | ev.ToolFinished():
                self._follow_call(event, None)
            case ev.UserMessage(_, text, blocks):
                self.add(Said(text))
                for block in blocks[1:]:
                    if block.get("text", "").startswith(ATTACHED):
                        name = block["text"][len(ATTACHED) : 1000].partition("]\n")[0]
                        self.add(Text(f"Attached {name}", "muted", "  + "))
            case ev.Nested(parent, ev.ToolStarted() | ev.ToolFinished() as step) if parent in self._calls:
                self._follow_call(step, self._calls[parent])
            case ev.Retrying(reason, attempt, attempts, delay):
                self._settle([])
                self.notice(f"{reason}. Retrying in {delay:.1f} s ({attempt} of {attempts - 1}).", "warning")
            case ev.Notice(text, level) | ev.Nested(_, ev.Notice(text, level)):
                self.notice(text, level)
            case ev.Compacted(_, summary, tokens):
                self.notice(f"Compacted about {tokens:,} tokens. The model now works from this summary:")
                self.add(Aside(summary))
            case ev.Rewound(_, conversation, files):
                what = " and ".join(["the files"] * bool(files) + ["the conversation"] * conversation) or "nothing"
                self.notice(f"Restored {what}. /redo takes that back.")
            case ev.TurnEnded(outcome, detail):
                self._settle([])
                if outcome == "cancelled":
                    self.add(Text(f"Cancelled: {detail}" if detail else "Cancelled", "warn", "  ⊘ ", gap=True))
                elif outcome != "completed":
                    self.add(Text(f"{_ENDINGS[outcome]}: {detail}", "bad", "  ✗ ", gap=True))

    def refresh(self, tail: Callable[[str], str]) -> None:
        """Brings what moves up to date, once for each frame."""
        if self._unshown:
            self._show_streamed()
        for call_id, call in self._calls.items():
            if call.started is not None:
                call.tail = tail(call_id) if call.name == "bash" else ""
                call.version += 1

    @property
    def running_command(self) -> bool:
        return any(call.name == "bash" and call.started is not None for call in self._calls.values())

    def _stream(self, kind: str, text: str) -> None:
        if not self._live:
            self._live_range = slice(len(self.blocks), len(self.blocks))
        if not self._live or isinstance(self._live[-1], Aside) != (kind == "thinking"):
            if self._unshown:
                self._show_streamed()
            self._live.append(Aside("", live=True) if kind == "thinking" else MarkdownStream())
        self._unshown.append(text)

    def _show_streamed(self) -> None:
        text, latest = "".join(self._unshown), self._live[-1]
        self._unshown.clear()
        (latest.extend if isinstance(latest, Aside) else latest.feed)(text)
        blocks = [block for part in self._live for block in ([part] if isinstance(part, Aside) else part.blocks)]
        self.blocks[self._live_range] = blocks
        self._live_range = slice(self._live_range.start, self._live_range.start + len(blocks))

    def _settle(self, blocks: list[Block]) -> None:
        """Puts the finished reply in the place of the streamed one."""
        if self.opened:
            for block in blocks:
                block.set_open(True)
        if self._live:
            self.blocks[self._live_range] = blocks
            self._live.clear()
            self._unshown.clear()
        else:
            self.blocks += blocks

    def _text_blocks(self, text: str) -> list[Block]:
        """Text that streamed keeps its blocks: they are drawn already, and a view scrolled into them stays put."""
        if self._unshown:
            self._show_streamed()
        streams = (part for part in self._live if isinstance(part, MarkdownStream) and part.holds(text))
        return stream.finish() if (stream := next(streams, None)) else lazy_blocks(text)

    def _reply_blocks(self, content: list[Json]) -> list[Block]:
        blocks: list[Block] = []
        for part in content:
            if part["type"] == "text":
                blocks += self._text_blocks(part["text"])
            elif part["type"] == "thinking" and part["thinking"].strip():
                blocks.append(Aside(part["thinking"]))
            elif part["type"] == "tool_use":
                end = self._live_range.start if self._live else len(self.blocks)
                before = blocks or self.blocks[end - 1 : end]
                gap = not (before and isinstance(before[-1], ToolCall))
                plan = str(part["input"].get("plan", "")) if part["name"] == "propose_plan" else ""
                self._calls[part["id"]] = call = ToolCall(part["name"], target_of(part["input"]), gap, plan)
                blocks.append(call)
        return blocks

    def _follow_call(self, event: ev.ToolStarted | ev.ToolFinished, parent: ToolCall | None) -> None:
        key = f"step {event.id}" if parent else event.id
        if (call := self._calls.get(key)) is None:
            self._calls[key] = call = ToolCall(event.name, event.target, gap=True)
            if parent:
                parent.steps.append(call)
            else:  # the user's own command, whose output they want to see
                call.opened = True
                self.blocks.append(call)
        call.version += 1
        if isinstance(event, ev.ToolStarted):
            call.started = time.monotonic()
        else:
            call.result, call.tail = event, ""
            del self._calls[key]
