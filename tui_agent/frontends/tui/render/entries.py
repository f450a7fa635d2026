"""The transcript's own kinds of block: the user's messages, thinking, and the line that ends a turn."""

from __future__ import annotations

from collections.abc import Callable

from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import MOST_OPENED, Block, Foldable
from tui_agent.frontends.tui.render.diff import line_counts
from tui_agent.frontends.tui.render.lines import BLANK, Line, dollars, duration, gap, truncate, width_of, wrap
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.protocol.events import TurnEnded
from tui_agent.protocol.values import FileStat
from tui_agent.system.text import clip, counted, one_line, plain

_FOLDED_PROMPT_LINES = 10
_FOLDED_THOUGHT_LINES = 3


class UserPrompt(Foldable):
    def __init__(self, text: str) -> None:
        self._text = text

    def source(self) -> str:
        return self._text

    def lines(self, width: int) -> list[Line]:
        text = plain(clip(self._text, MOST_OPENED if self.opened else 3000)).expandtabs(4)
        first, rest = [Segment("❯ ", palette.key + palette.shade)], [Segment("  ", palette.shade)]
        lines = wrap([Segment(text, palette.shade)], width, first, rest, fill=palette.shade)
        if len(lines) > _FOLDED_PROMPT_LINES + 1 and not self.opened:
            more = Segment(
                f"  … {counted(self._text.count(chr(10)) + 1, 'line')} in all", palette.muted + palette.shade
            )
            half = _FOLDED_PROMPT_LINES // 2  # what was typed often follows a paste
            lines = [*lines[:half], Line([more], fill=palette.shade), *lines[-half:]]
        return [BLANK, *lines]


class MutedText(Foldable):
    """Thinking, or a summary: quiet, and folded to a few lines."""

    def __init__(self, text: str, live: bool = False) -> None:
        self._text = text
        self._live = live

    def feed(self, text: str) -> None:
        self._text = (self._text + text)[-2000:]  # the whole of it comes with the finished reply
        self.version += 1

    def source(self) -> str:
        return self._text

    def lines(self, width: int) -> list[Line]:
        if not self._text.strip():
            return []
        text = plain(clip(self._text, MOST_OPENED)).strip() if self.opened else one_line(self._shown(width), 4 * width)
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


class TurnSummary(Block):
    def __init__(self, ending: TurnEnded, ask_for_changes: Callable[[Callable[[list[FileStat]], None]], None]) -> None:
        """It asks only once it is drawn, so a resume does not compare the files of every old turn."""
        self._ending = ending
        self._ask_for_changes: Callable[[Callable[[list[FileStat]], None]], None] | None = ask_for_changes
        self._files: list[FileStat] = []
        self._uncertain = 0  # files

    def _set_files(self, files: list[FileStat]) -> None:
        self._files = [file for file in files if file.certain]
        self._uncertain = len(files) - len(self._files)
        self.version += 1

    def lines(self, width: int) -> list[Line]:
        ask, self._ask_for_changes, ending = self._ask_for_changes, None, self._ending
        if ask:
            ask(self._set_files)
        for named in (len(self._files) <= 4, False):
            if width_of(segments := self._segments(named)) <= width:
                break
        return [*gap(ending.outcome in ("completed", "cancelled")), Line(truncate(segments, width), 4)]

    def _segments(self, named: bool) -> list[Segment]:
        ending, dot = self._ending, Segment(" · ", palette.muted)
        seconds = ending.seconds or 0
        took = f"{seconds:.1f}s" if seconds < 10 else duration(seconds)
        if ending.outcome == "cancelled":
            segments = [Segment(f"  ⊘ Cancelled{f': {ending.detail}' if ending.detail else ''}", palette.warn)]
            segments += [] if ending.seconds is None else [dot, Segment(took, palette.muted)]
        else:
            segments = [
                Segment(f"  ◆ Done in {took}" if ending.outcome == "completed" else f"    After {took}", palette.muted)
            ]
        if self._files and named:
            for file in self._files:
                name = Segment(f"{links.name(file.path)} ", palette.muted + links.to_file(file.path))
                segments += [dot, name, *line_counts(file.added, file.removed)]
        elif self._files:
            counts = line_counts(sum(file.added for file in self._files), sum(file.removed for file in self._files))
            segments += [dot, Segment(f"{counted(len(self._files), 'file')} ", palette.muted), *counts]
        if self._uncertain:
            segments += [dot, Segment(f"{counted(self._uncertain, 'uncertain change')} in /diff", palette.muted)]
        return [*segments, dot, Segment(dollars(ending.dollars), palette.muted)] if ending.dollars else segments
