"""The transcript's own kinds of block: the user's messages, thinking and tool calls."""

from __future__ import annotations

import time
from collections.abc import Callable

from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import MARGIN, Block
from tui_agent.frontends.tui.render.code import diff_blocks
from tui_agent.frontends.tui.render.lines import BLANK, Line, duration, truncate, width_of, wrap
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.protocol.events import CallFinished
from tui_agent.protocol.replies import CallOutput
from tui_agent.system.text import clip, counted, one_line, plain

TAIL_LINES = 5
_LONGEST_KEPT = 1000  # characters of a result; a longer one is fetched when it is opened or searched
_MOST_OPENED = 60_000  # characters; /export has the rest
_FOLDED_PROMPT_LINES = 12
_FOLDED_THOUGHT_LINES = 3
_LOOKS = {
    "waiting": ("○", "muted"),
    "running": ("●", "accent"),
    "ok": ("✓", "good"),
    "error": ("✗", "bad"),
    "timeout": ("✗", "bad"),
    "signal": ("✗", "bad"),
    "denied": ("⊘", "warn"),
    "cancelled": ("⊘", "warn"),
}


class Foldable(Block):
    opened = False

    def set_open(self, opened: bool | None) -> bool:
        self.opened = not self.opened if opened is None else opened
        self.version += 1
        return True


class UserPrompt(Foldable):
    def __init__(self, text: str) -> None:
        self._text = text

    def source(self) -> str:
        return self._text

    def lines(self, width: int) -> list[Line]:
        text = plain(clip(self._text, _MOST_OPENED if self.opened else 3000)).expandtabs(4)
        first, rest = [Segment("❯ ", palette.key + palette.shade)], [Segment("  ", palette.shade)]
        lines = wrap([Segment(text, palette.shade)], width, first, rest, fill=palette.shade)
        if len(lines) > _FOLDED_PROMPT_LINES + 1 and not self.opened:
            more = f"  … {counted(self._text.count(chr(10)) + 1, 'line')} in all"
            lines = [
                *lines[:_FOLDED_PROMPT_LINES],
                Line([Segment(more, palette.muted + palette.shade)], fill=palette.shade),
            ]
        return [BLANK, *lines]


class MutedText(Foldable):
    """Thinking, or a summary: quiet, and folded to a few lines."""

    def __init__(self, text: str, live: bool = False) -> None:
        self._text = text
        self._live = live

    def extend(self, text: str) -> None:
        self._text = (self._text + text)[-2000:]  # the whole of it comes with the finished reply
        self.version += 1

    def source(self) -> str:
        return self._text

    def lines(self, width: int) -> list[Line]:
        if not self._text.strip():
            return []
        text = plain(clip(self._text, _MOST_OPENED)).strip() if self.opened else one_line(self._shown(width), 4 * width)
        lines = wrap(
            [Segment(text.expandtabs(4), palette.muted + palette.italic)], width - 1, [Segment("  ┊ ", palette.rule)]
        )
        if self.opened or len(lines) <= _FOLDED_THOUGHT_LINES:
            return [BLANK, *lines]
        if self._live:
            return [BLANK, *lines[-_FOLDED_THOUGHT_LINES:]]
        *head, last = lines[:_FOLDED_THOUGHT_LINES]
        return [BLANK, *head, Line([*last.segments, Segment("…", palette.muted)], last.lead)]

    def _shown(self, width: int) -> str:
        return self._text[-3 * width :] if self._live else self._text


class CallBlock(Foldable):
    def __init__(self, name: str, target: str, gap: bool, body: str = "") -> None:
        self.name = name
        self.target = target
        self.result: CallFinished | None = None
        self.started: float | None = None
        self.is_command = False
        self.tail = ""
        self.steps: list[CallBlock] = []  # of a subagent
        self._gap = gap
        self._body = body
        self._read_output: Callable[[str], CallOutput] | None = None

    def finish(self, result: CallFinished, read_output: Callable[[str], CallOutput]) -> None:
        if len(result.text) + len(result.diff) > _LONGEST_KEPT:
            result, self._read_output = result.replace(text=result.text[:200], diff=""), read_output
        self.result, self.tail = result, ""

    def _output(self) -> CallOutput:
        if not self.result:
            return CallOutput()
        return (
            self._read_output(self.result.id) if self._read_output else CallOutput(self.result.text, self.result.diff)
        )

    def source(self) -> str:
        output = self._output()
        return "\n".join((self.name, self.target, self._body, output.diff or output.text))

    def headline(self, width: int, margin: str = "  ") -> Line:
        result = self.result
        mark, role = _LOOKS[result.outcome if result else "waiting" if self.started is None else "running"]
        style, outcome = getattr(palette, role), ""
        if result:
            outcome = one_line(result.summary, 60)
            if result.outcome in ("denied", "cancelled"):
                outcome = f"{result.outcome}: {outcome}" if outcome else result.outcome
            elif result.outcome == "error" and not outcome:
                outcome = f"failed: {one_line(result.text, width // 2)}"
        elif self.started is not None and (seconds := time.monotonic() - self.started) >= 1:
            outcome = duration(seconds)
        end = [Segment(f"  {outcome}", palette.muted if role == "good" else style)] if outcome else []
        start = [Segment(f"{margin}{mark} ", style), Segment(one_line(self.name, 60), palette.bold)]
        target = Segment(f" {one_line(self.target, 400)}", palette.muted if role == "warn" else palette.text)
        return Line([*truncate([*start, target], max(16, width - width_of(end))), *end], len(margin) + 2)

    def lines(self, width: int) -> list[Line]:
        lines = [BLANK, self.headline(width)] if self._gap else [self.headline(width)]
        steps = self.steps if self.opened else [] if self.result else self.steps[-3:]
        lines += [step.headline(width, "    ") for step in steps]
        if self._body and self.result:
            lines += [line for block in markdown_blocks(self._body) for line in block.lines(width)]
        gutter = [Segment("    │ ", palette.rule)]
        if self.result is None:
            rows = self.tail.expandtabs(4).rstrip().split("\n")[-TAIL_LINES:] if self.tail.strip() else []
            return lines + [Line(truncate([*gutter, Segment(row[:width], palette.muted)], width), 6) for row in rows]
        if not self.opened:
            return lines
        if "\n" in self.target or len(self.target) > width - 30:
            lines += wrap([Segment(plain(clip(self.target, _MOST_OPENED)).expandtabs(4))], width, gutter, None, False)
        output = self._output()
        if output.diff:
            blocks = diff_blocks(output.diff[:_MOST_OPENED], margin=MARGIN * 2, names=False)
            return lines + [line for block in blocks for line in block.lines(width)]
        return lines + wrap([Segment(plain(output.text).rstrip().expandtabs(4), palette.muted)], width, gutter)
