"""The conversation as blocks, built from a session's events, live or replayed."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from tui_agent.frontends.tui.render.blocks import Block, TextBlock
from tui_agent.frontends.tui.render.entries import CallBlock, MutedText, UserPrompt
from tui_agent.frontends.tui.render.markdown import MarkdownStream, lazy_blocks
from tui_agent.frontends.tui.render.viewport import Viewport
from tui_agent.protocol import events as ev
from tui_agent.protocol.replies import CallOutput
from tui_agent.system.text import clip

_LEVELS = {"info": ("muted", "  · "), "warning": ("warn", "  ! "), "error": ("bad", "  ✗ ")}
_ENDINGS = {
    "provider_timeout": "Timed out",
    "provider_error": "Failed",
    "limit": "Stopped",
    "blocked": "Blocked",
    "crashed": "Interrupted",
}


class Transcript:
    def __init__(self, read_output: Callable[[str], CallOutput], head: Iterable[Block] = ()) -> None:
        """`read_output` fetches a call's long output, which is not kept here."""
        self.last_reply = ""
        self._read_output = read_output
        self.blocks = list(head)
        self.viewport = Viewport(self.blocks, follow=True)
        self.opened = False
        self._calls: dict[str, CallBlock] = {}  # those without a result
        self._live: list[MarkdownStream | MutedText] = []  # the reply that is streaming
        self._live_range = slice(0, 0)
        self._unshown: list[str] = []

    def add(self, *blocks: Block) -> None:
        if self.opened:
            for block in blocks:
                block.set_open(True)
        self.blocks += blocks

    def notice(self, text: str, level: ev.Level = "info") -> None:
        follows_notice = isinstance(self.blocks[-1], TextBlock) if self.blocks else True
        self.add(TextBlock(clip(text, 4000), *_LEVELS[level], gap=not follows_notice))

    def toggle_details(self) -> None:
        self.opened = not self.opened
        for block in self.blocks:
            block.set_open(self.opened)

    def apply(self, event: ev.Event) -> None:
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
                self.add(UserPrompt(text), *(TextBlock(f"Attached {name}", "muted", "  + ") for name in attached))
            case ev.SubagentEvent(parent, ev.CallStarted() | ev.CallFinished() as step) if parent in self._calls:
                self._follow_call(step, self._calls[parent])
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
            case ev.TurnEnded(outcome, detail):
                self._settle([])
                if outcome == "cancelled":
                    self.add(TextBlock(f"Cancelled: {detail}" if detail else "Cancelled", "warn", "  ⊘ ", gap=True))
                elif outcome != "completed":
                    self.add(TextBlock(f"{_ENDINGS[outcome]}: {detail}", "bad", "  ✗ ", gap=True))

    def refresh(self, tail: Callable[[str], str]) -> None:
        """Brings what moves up to date, once for each frame."""
        if self._unshown:
            self._show_streamed()
        for call_id, call in self._calls.items():
            if call.started is not None:
                call.tail = tail(call_id) if call.is_command else ""
                call.version += 1

    @property
    def running_command(self) -> bool:
        return any(call.is_command and call.started is not None for call in self._calls.values())

    def _stream(self, kind: str, text: str) -> None:
        if not self._live:
            self._live_range = slice(len(self.blocks), len(self.blocks))
        if not self._live or isinstance(self._live[-1], MutedText) != (kind == "thinking"):
            if self._unshown:
                self._show_streamed()
            self._live.append(MutedText("", live=True) if kind == "thinking" else MarkdownStream())
        self._unshown.append(text)

    def _show_streamed(self) -> None:
        text, latest = "".join(self._unshown), self._live[-1]
        self._unshown.clear()
        (latest.extend if isinstance(latest, MutedText) else latest.feed)(text)
        blocks = [block for part in self._live for block in ([part] if isinstance(part, MutedText) else part.blocks)]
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

    def _reply_blocks(self, reply: ev.Reply) -> list[Block]:
        blocks: list[Block] = []
        for part in reply.parts:
            if isinstance(part, ev.ToolCall):
                end = self._live_range.start if self._live else len(self.blocks)
                before = blocks or self.blocks[end - 1 : end]
                gap = not (before and isinstance(before[-1], CallBlock))
                self._calls[part.id] = call = CallBlock(part.name, part.subject, gap, part.body)
                blocks.append(call)
            elif not part.thinking:
                blocks += self._text_blocks(part.text)
            elif part.text.strip():
                blocks.append(MutedText(part.text))
        return blocks

    def _follow_call(self, event: ev.CallStarted | ev.CallFinished, parent: CallBlock | None) -> None:
        key = f"step {event.id}" if parent else event.id
        if (call := self._calls.get(key)) is None:
            self._calls[key] = call = CallBlock(event.name, event.subject, gap=True)
            if parent:
                parent.steps.append(call)
            else:  # the user's own command, whose output they want to see
                call.opened = True
                self.blocks.append(call)
        call.version += 1
        if isinstance(event, ev.CallStarted):
            call.started, call.is_command = time.monotonic(), event.category == "execute"
        else:
            call.finish(event, self._read_output)
            del self._calls[key]
