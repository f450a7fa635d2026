"""The transcript's own kinds of block: the user's messages, thinking and tool calls."""

from __future__ import annotations

import time

from rich.segment import Segment

from tui_agent.engine import events as ev
from tui_agent.frontends.tui.render.blocks import MARGIN, Block
from tui_agent.frontends.tui.render.code import diff_blocks
from tui_agent.frontends.tui.render.ink import ink
from tui_agent.frontends.tui.render.lines import BLANK, Line, duration, fitted, width_of, wrap
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.system.text import clip, counted, one_line, plain

TAIL_LINES = 5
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


class Folding(Block):
    opened = False

    def set_open(self, opened: bool | None) -> bool:
        self.opened = not self.opened if opened is None else opened
        self.version += 1
        return True


class Said(Folding):
    def __init__(self, text: str) -> None:
        self._text = text

    def source(self) -> str:
        return self._text

    def lines(self, width: int) -> list[Line]:
        text = plain(clip(self._text, _MOST_OPENED if self.opened else 3000)).expandtabs(4)
        first, rest = [Segment("❯ ", ink.key + ink.shade)], [Segment("  ", ink.shade)]
        lines = wrap([Segment(text, ink.shade)], width, first, rest, fill=ink.shade)
        if len(lines) > _FOLDED_PROMPT_LINES + 1 and not self.opened:
            more = f"  … {counted(self._text.count(chr(10)) + 1, 'line')} in all"
            lines = [*lines[:_FOLDED_PROMPT_LINES], Line([Segment(more, ink.muted + ink.shade)], fill=ink.shade)]
        return [BLANK, *lines]


class Aside(Folding):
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
        lines = wrap([Segment(text.expandtabs(4), ink.muted + ink.italic)], width - 1, [Segment("  ┊ ", ink.rule)])
        if self.opened or len(lines) <= _FOLDED_THOUGHT_LINES:
            return [BLANK, *lines]
        if self._live:
            return [BLANK, *lines[-_FOLDED_THOUGHT_LINES:]]
        *head, last = lines[:_FOLDED_THOUGHT_LINES]
        return [BLANK, *head, Line([*last.segments, Segment("…", ink.muted)], last.lead)]

    def _shown(self, width: int) -> str:
        return self._text[-3 * width :] if self._live else self._text


class ToolCall(Folding):
    def __init__(self, name: str, target: str, gap: bool, plan: str = "") -> None:
        self.name = name
        self.target = target
        self.result: ev.ToolFinished | None = None
        self.started: float | None = None
        self.tail = ""
        self.steps: list[ToolCall] = []  # of a subagent
        self._gap = gap
        self._plan = plan

    def source(self) -> str:
        result = self.result
        return "\n".join((self.name, self.target, self._plan, (result.diff or result.text) if result else ""))

    def headline(self, width: int, margin: str = "  ") -> Line:
        result = self.result
        mark, role = _LOOKS[result.outcome if result else "waiting" if self.started is None else "running"]
        style, outcome = getattr(ink, role), ""
        if result:
            outcome = one_line(result.summary, 60)
            if result.outcome in ("denied", "cancelled") and result.outcome not in outcome:
                outcome = f"{result.outcome}: {outcome}" if outcome else result.outcome
            elif outcome == "failed":
                outcome = f"failed: {one_line(result.text, width // 2)}"
        elif self.started is not None and (seconds := time.monotonic() - self.started) >= 1:
            outcome = duration(seconds)
        end = [Segment(f"  {outcome}", ink.muted if role == "good" else style)] if outcome else []
        start = [Segment(f"{margin}{mark} ", style), Segment(one_line(self.name, 60), ink.bold)]
        target = Segment(f" {one_line(self.target, 400)}", ink.muted if role == "warn" else ink.text)
        return Line([*fitted([*start, target], max(16, width - width_of(end))), *end], len(margin) + 2)

    def lines(self, width: int) -> list[Line]:
        lines = [BLANK] * self._gap + [self.headline(width)]
        steps = self.steps if self.opened else [] if self.result else self.steps[-3:]
        lines += [step.headline(width, "    ") for step in steps]
        if self._plan and self.result:
            lines += [line for block in markdown_blocks(self._plan) for line in block.lines(width)]
        gutter = [Segment("    │ ", ink.rule)]
        if self.result is None:
            rows = self.tail.expandtabs(4).rstrip().split("\n")[-TAIL_LINES:] if self.tail.strip() else []
            return lines + [Line(fitted([*gutter, Segment(row[:width], ink.muted)], width), 6) for row in rows]
        if not self.opened:
            return lines
        if "\n" in self.target or len(self.target) > width - 30:
            lines += wrap([Segment(plain(clip(self.target, _MOST_OPENED)).expandtabs(4))], width, gutter, None, False)
        if self.result.diff:
            blocks = diff_blocks(self.result.diff[:_MOST_OPENED], margin=MARGIN * 2, names=False)
            return lines + [line for block in blocks for line in block.lines(width)]
        output = Segment(plain(self.result.text).rstrip().expandtabs(4), ink.muted)
        return lines + wrap([output], width, gutter)
