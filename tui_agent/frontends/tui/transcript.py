"""The conversation as blocks, built from a session's events, live or replayed."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable
from typing import NamedTuple

from tui_agent.frontends.tui.lookups import Lookups
from tui_agent.frontends.tui.outputs import Outputs
from tui_agent.frontends.tui.render.blocks import Block, Detail, TextBlock
from tui_agent.frontends.tui.render.calls import CallBlock, CallOutput, ReadGroup
from tui_agent.frontends.tui.render.entries import MutedText, TurnSummary, UserPrompt
from tui_agent.frontends.tui.render.lines import duration
from tui_agent.frontends.tui.render.markdown import MarkdownStream, lazy_blocks
from tui_agent.frontends.tui.render.viewport import Place, Viewport
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.values import Verbs
from tui_agent.system.text import clip, one_line, visible_name

_TAIL_CHARACTERS = 1000
_NOT_SHOWN = {ev.UsageAdded, ev.StatusChanged, ev.Activity, ev.TerminalFrame, ev.OtherSessions}
_LEVELS = {"info": ("muted", "  · "), "warning": ("warn", "  ! "), "error": ("bad", "  ✗ ")}
_TASK_ENDINGS = {"completed": ("good", "  ✓ "), "failed": ("bad", "  ✗ "), "stopped": ("muted", "  ■ ")}
_ENDINGS = {
    "provider_timeout": "Timed out",
    "provider_error": "Failed",
    "limit": "Stopped",
    "blocked": "Blocked",
    "crashed": "Interrupted",
}

_Streaming = MarkdownStream | MutedText | CallBlock


class Bookmark(NamedTuple):
    anchor: int
    lines: int  # after it
    width: int
    height: int


class Transcript:
    def __init__(self, lookups: Lookups, head: Iterable[Block] = (), detail: Detail = "normal") -> None:
        self.last_reply = ""
        self.blocks = list(head)
        self.viewport = Viewport(self.blocks, follow=True)
        self.detail = detail
        self.has_unseen_output = False  # below what is in view
        self._lookups = lookups
        self._outputs = Outputs()
        self._turn = ""
        self._calls: dict[str, CallBlock] = {}  # those without a result
        self._task_calls: dict[str, CallBlock] = {}  # by the task that each started
        self._failed_tasks: dict[str, str] = {}  # with how
        self._live: list[_Streaming] = []  # the reply that is streaming
        self._live_range = slice(0, 0)
        self._unshown: list[str] = []

    def add(self, *blocks: Block) -> None:
        self.blocks += self._added(list(blocks))

    def _added(self, blocks: list[Block]) -> list[Block]:
        self.has_unseen_output |= bool(blocks)
        for block in blocks if self.detail != "normal" else ():
            block.set_detail(self.detail)
        return blocks

    def notice(self, text: str, level: ev.Level = "info") -> None:
        self.add(TextBlock(clip(text, 4000), *_LEVELS[level], gap=not self._follows_notice))

    @property
    def _follows_notice(self) -> bool:
        return isinstance(self.blocks[-1], TextBlock) if self.blocks else True

    def set_detail(self, detail: Detail) -> None:
        self.detail = detail
        for block in self.blocks:
            block.set_detail(detail)

    def apply(self, event: ev.Event) -> None:
        if type(event) in _NOT_SHOWN:  # they are many, and each case below costs a check
            return
        match event:
            case ev.ReplyDelta("text" | "thinking" as kind, text):
                self._stream(kind, text)
            case ev.Reply():
                self.last_reply = event.text or self.last_reply
                blocks = self._reply_blocks(event)
                self._settle([*blocks, TextBlock("(cut off)", "muted")] if event.interrupted else blocks)
            case ev.CallStarted() | ev.CallFinished():
                self._follow_call(event, None)
            case ev.PromptSent(text, attached):
                names = (TextBlock(f"Attached {visible_name(name)}", "muted", "  + ") for name in attached)
                self.add(UserPrompt(text), *names)
            case ev.TaskEnded():
                self._end_task(event)
            case ev.TurnStarted(turn):
                self._turn = turn
            case ev.TurnEnded():
                self._end_turn(event)
            case ev.CallStreaming(verbs, subject):
                call = CallBlock(ev.ToolCall("", "", subject, "edit", {}, verbs=verbs), self._outputs.read)
                call.started = time.monotonic()
                self._begin_live(call)
                self._show_streamed()
            case ev.SubagentEvent(parent, ev.CallStarted() | ev.CallFinished() as step) if parent in self._calls:
                self._follow_call(step, self._calls[parent])
            case ev.SubagentEvent(_, ev.CallFinished() as step) if f"step {step.id}" in self._calls:
                self._calls.pop(f"step {step.id}").finish(step)  # its subagent has moved to the background
            case ev.Retrying(reason, retry, retries, delay):
                self._settle([])
                self.notice(f"{reason}. Retrying in {delay:.1f} s ({retry} of {retries}).", "warning")
            case ev.Notice(text, level) | ev.SubagentEvent(_, ev.Notice(text, level)):
                self.notice(text, level)
            case ev.Compacted(summary, tokens):
                self.notice(f"Compacted about {tokens:,} tokens. The model now works from this summary:")
                self.add(MutedText(summary))
            case ev.Restored(files, conversation):
                parts = [name for name, done in (("the files", files), ("the conversation", conversation)) if done]
                self.notice(f"Restored {' and '.join(parts) or 'nothing'}. /redo takes that back.")
            case ev.Reverted(what):
                self.notice(f"You reverted {visible_name(what)}. /redo brings it back.")

    def refresh(self) -> None:
        """Brings what moves up to date, once for each frame."""
        if self._unshown:
            self._show_streamed()
        for call_id, call in self._calls.items():
            if call.started is not None:
                call.tail = self._lookups.get(rq.ReadTail(call_id, _TAIL_CHARACTERS), "") if call.is_command else ""
                call.changed()
        waiting = [call for call in self._calls.values() if call.started is None]
        for place, call in enumerate(waiting):
            if call.in_line != (in_line := (place, len(waiting) - place - 1)):
                call.in_line = in_line
                call.changed()
        if self._live and isinstance(self._live[-1], CallBlock):
            self._live[-1].changed()

    @property
    def running_command(self) -> bool:
        return any(call.is_command and call.started is not None for call in self._calls.values())

    def _anchors(self) -> list[int]:
        """The blocks that a transcript has alike, whether it was streamed or read from the history."""
        return [0, *(index for index, block in enumerate(self.blocks) if isinstance(block, UserPrompt | CallBlock))]

    def bookmark(self) -> Bookmark | None:
        """None at the end."""
        viewport = self.viewport
        if (top := viewport.top) is None:
            return None
        before = [index for index in self._anchors() if index <= top.block]
        lines = sum(len(viewport.lines_of(index)) for index in range(before[-1], top.block))
        return Bookmark(len(before) - 1, lines + top.line, viewport.width, viewport.height)

    def go_to(self, bookmark: Bookmark) -> None:
        if bookmark.anchor < len(anchors := self._anchors()):
            self.viewport.resize(bookmark.width, bookmark.height)
            self.viewport.top = Place(anchors[bookmark.anchor])
            self.viewport.scroll(bookmark.lines)

    def _end_task(self, task: ev.TaskEnded) -> None:
        how = task.reason or (f"exit {task.exit_code}" if task.status == "failed" else "")
        took = duration(task.seconds) if task.seconds >= 1 else ""
        facts = (f"{task.id} {task.status}", how, one_line(task.name, 36), took, "left running" * task.left_running)
        self.add(TextBlock(" · ".join(filter(None, facts)), *_TASK_ENDINGS[task.status], gap=not self._follows_notice))
        if task.status == "failed":
            self._failed_tasks[task.id] = how
            self._mark_failure(task.id)

    def _mark_failure(self, task_id: str) -> None:
        """A quick task ends before the call that started it does."""
        if task_id in self._task_calls and task_id in self._failed_tasks:
            self._task_calls.pop(task_id).mark_task_failed(self._failed_tasks.pop(task_id))

    def _end_turn(self, ending: ev.TurnEnded) -> None:
        self._settle([])
        if ending.outcome in _ENDINGS:
            self.add(TextBlock(f"{_ENDINGS[ending.outcome]}: {ending.detail}", "bad", "  ✗ ", gap=True))
        if ending.seconds is not None or ending.outcome == "cancelled":
            self.add(TurnSummary(ending, functools.partial(self._lookups.then, rq.GetTurnChanges(self._turn))))

    def _begin_live(self, part: _Streaming) -> None:
        if self._unshown:
            self._show_streamed()
        if not self._live:
            self._live_range = slice(len(self.blocks), len(self.blocks))
        self._live.append(part)

    def _stream(self, kind: str, text: str) -> None:
        if not (self._live and isinstance(self._live[-1], MarkdownStream if kind == "text" else MutedText)):
            self._begin_live(MarkdownStream() if kind == "text" else MutedText("", live=True))
        self._unshown.append(text)

    def _show_streamed(self) -> None:
        text, latest = "".join(self._unshown), self._live[-1]
        self._unshown.clear()
        if not isinstance(latest, CallBlock):
            latest.feed(text)
        blocks = [
            block for part in self._live for block in (part.blocks if isinstance(part, MarkdownStream) else [part])
        ]
        self.blocks[self._live_range] = blocks
        self._live_range = slice(self._live_range.start, self._live_range.start + len(blocks))
        self.has_unseen_output = True

    def _settle(self, blocks: list[Block]) -> None:
        """Puts the finished reply in the place of the streamed one."""
        if self._live:
            self.blocks[self._live_range] = self._added(blocks)
            self._live.clear()
            self._unshown.clear()
        else:
            self.add(*blocks)

    def _text_blocks(self, text: str) -> list[Block]:
        """Text that streamed keeps its blocks: they are drawn already, and a view scrolled into them stays put."""
        if self._unshown:
            self._show_streamed()
        streams = (part for part in self._live if isinstance(part, MarkdownStream) and part.holds(text))
        return stream.finish() if (stream := next(streams, None)) else lazy_blocks(text)

    def _reply_blocks(self, reply: ev.Reply) -> list[Block]:
        blocks: list[Block] = []
        for part in reply.parts:
            if isinstance(part, ev.ToolCall):
                end = self._live_range.start if self._live else len(self.blocks)
                blocks += self._call_blocks(part, blocks[-1] if blocks else self.blocks[end - 1] if end else None)
            elif not part.text.strip():
                continue
            elif part.thinking:
                blocks.append(MutedText(part.text))
            else:
                blocks += self._text_blocks(part.text)
        return blocks

    def _call_blocks(self, part: ev.ToolCall, after: Block | None) -> list[Block]:
        self._calls[part.id] = call = CallBlock(part, self._outputs.read, after)
        if part.category not in ("read", "search"):
            return [call]
        if isinstance(after, CallBlock) and after.group and len(after.group.calls) < ReadGroup.MOST_CALLS:
            after.group.add(call)
            return [call]
        (group := ReadGroup()).add(call)
        return [group, call]

    def _follow_call(self, event: ev.CallStarted | ev.CallFinished, parent: CallBlock | None) -> None:
        key = f"step {event.id}" if parent else event.id
        if (call := self._calls.get(key)) is None:
            part = ev.ToolCall(
                event.id,
                event.name,
                event.subject,
                event.category,
                {},
                verbs=event.verbs,
                external=event.verbs == Verbs(),
            )
            self._calls[key] = call = CallBlock(part, self._outputs.read)
            if parent:
                parent.steps.append(call)
            else:
                call.by_user = True
                self.add(call)
        call.changed()
        if isinstance(event, ev.CallStarted):
            call.started = time.monotonic() - event.seconds
        else:
            if not parent:
                self._outputs.add(event.id, CallOutput(event.output, event.diff))
            call.finish(event)
            self.has_unseen_output = True
            del self._calls[key]
            if event.task:
                self._task_calls[event.task] = call
                self._mark_failure(event.task)
