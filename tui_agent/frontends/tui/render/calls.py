"""Tool calls in the transcript: what was done, and the part of the result that matters."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rich.segment import Segment

from tui_agent.frontends.tui.render.blocks import MOST_OPENED, Block, Detail, Foldable
from tui_agent.frontends.tui.render.diff import DiffLine, diff_blocks, line_counts, with_less_context
from tui_agent.frontends.tui.render.lines import BLANK, Line, Segments, duration, gap, truncate, width_of, wrap
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.protocol.events import CallFinished, ToolCall
from tui_agent.system.regex import regex
from tui_agent.system.text import clip, counted, one_line, plain

# Lines that are shown while a call is folded.
_RUNNING_LINES = 5
_OUTPUT_LINES = 4
_FAILED_LINES = 10
_USER_COMMAND_LINES = 40
_EDIT_LINES = 20
_REMOVED_LINES = 6  # in a row, if the diff is cut: what is new matters more
_NEW_FILE_LINES = 10
_ARGUMENT_LINES = 4
_RESULT_LINES = 3

_KEPT_COLUMNS = 400  # of each such line; the whole result is fetched when it is opened or searched
_NOISE = regex(r"\s*|[-=_]{20,}|~")  # lines that are not worth a place in an excerpt
_SKIPPED = "-\0"
_MARGIN = "    "
_MARKS = {
    "waiting": ("○", "muted"),
    "running": ("●", "accent"),
    "ok": ("✓", "good"),
    "error": ("✗", "bad"),
    "timeout": ("✗", "bad"),
    "signal": ("✗", "bad"),
    "denied": ("⊘", "warn"),
    "cancelled": ("⊘", "warn"),
}


def _gutter(mark: str = "│") -> list[Segment]:
    return [Segment(f"{_MARGIN}{mark} ", palette.rule)]


def _folded(words: str, lead: Segments, width: int) -> Line:
    return Line(truncate([*lead, Segment(f"… {words}", palette.muted + palette.italic)], width))


def _draw(blocks: Iterable[Block], width: int) -> list[Line]:
    return [line for block in blocks for line in block.lines(width)]


def _start_of(diff: str, most_removed: int) -> list[str]:
    """Removed lines beyond `most_removed` in a row keep only their place, so that line numbers stay right."""
    rows, kept, removed = [], 0, 0
    for row in diff.split("\n", 20_000)[:20_000]:
        removed = removed + 1 if row.startswith("-") else 0
        kept += removed <= most_removed
        rows.append(_SKIPPED if removed > most_removed else row[:_KEPT_COLUMNS] + ("…" if row[_KEPT_COLUMNS:] else ""))
        if kept >= 3 * _EDIT_LINES:
            break
    return rows


class CallOutput(NamedTuple):
    text: str = ""
    diff: str = ""


class CallBlock(Foldable):
    def __init__(self, call: ToolCall, read_output: Callable[[str], CallOutput], after: Block | None = None) -> None:
        """`after` is the block before it."""
        self.call = call if call.external else call.replace(arguments={})
        self.result: CallFinished | None = None  # without its text
        self.started: float | None = None
        self.by_user = False
        self.tail = ""
        self.steps: list[CallBlock] = []  # of a subagent
        self.group: ReadGroup | None = None
        self.in_line = (0, 0)  # while it waits: how many calls wait before it, and after it
        self._read_output = read_output
        self._after_call = isinstance(after, CallBlock)
        self._after_details = isinstance(after, CallBlock) and after._has_details
        self._compact = False
        self._excerpt: list[str] = []
        self._left_out = 0  # lines
        self._counts: tuple[int, int] | None = None  # of an edit

    @property
    def is_command(self) -> bool:
        return self.call.category == "execute"

    @property
    def _has_details(self) -> bool:
        return self.call.external or self.call.category in ("execute", "edit") or bool(self.call.typed)

    @property
    def state(self) -> str:
        return self.result.outcome if self.result else "waiting" if self.started is None else "running"

    def changed(self) -> None:
        self.version += 1
        if self.group:
            self.group.version += 1

    def set_detail(self, detail: Detail) -> None:
        super().set_detail(detail)
        self._compact = detail == "compact"

    def set_open(self, opened: bool | None) -> bool:
        if self.group and opened:
            self.group.set_open(True)
        return super().set_open(opened)

    def finish(self, result: CallFinished) -> None:
        self.result, self.tail = result.replace(text="", diff="", remark=""), ""
        failed = result.outcome in ("error", "timeout", "signal")
        if result.diff:
            self._counts = added, removed = result.diff.count("\n+") - 1, result.diff.count("\n-")
            self._excerpt = _start_of(result.diff, _REMOVED_LINES if added + removed > _EDIT_LINES else _EDIT_LINES)
            self._left_out = added + removed
        elif result.outcome == "denied":
            self._keep(result.denial or ("" if result.summary else result.text), _RESULT_LINES)
        elif (self.is_command or self.call.typed) and self.started is not None:
            count = _USER_COMMAND_LINES if self.by_user else _FAILED_LINES if failed else _OUTPUT_LINES
            self._keep(result.output, count, from_end=True)
        elif failed or (self.call.external and result.outcome == "ok"):
            self._keep(result.output, _RESULT_LINES if self.call.external else 1)  # the rest is advice for the model

    def mark_task_failed(self, how: str) -> None:
        if self.result:
            self.result = self.result.replace(outcome="error", summary=how)
            self.changed()

    def _keep(self, text: str, count: int, from_end: bool = False) -> None:
        rows = text.rstrip().split("\n") if text.strip() else []
        ordered = enumerate(reversed(rows) if from_end else rows, 1)
        kept = list(
            itertools.islice((each for each in ordered if self.by_user or not _NOISE.fullmatch(each[1])), count + 1)
        )
        if len(kept) > count and kept[-1][0] < len(rows):  # else the line that says so would take the last one's place
            kept.pop()
        self._excerpt = [row[:_KEPT_COLUMNS] for _, row in (reversed(kept) if from_end else kept)]
        if not self.by_user and links.project.name:
            self._excerpt = [row.replace(f"{links.project}/", "./") for row in self._excerpt]
        self._left_out = len(rows) - kept[-1][0] if len(kept) >= count else 0

    def _output(self) -> CallOutput:
        return self._read_output(self.call.id) if self.result and self.call.id else CallOutput()

    def source(self) -> str:
        output, arguments = self._output(), self._arguments()
        return "\n".join((self._verb(), self._subject(), *arguments, self.call.body, output.diff or output.text))

    def _verb(self) -> str:
        verbs, result = self.call.verbs, self.result
        if result and result.task:
            return "Started"
        if self.state == "running":
            return verbs.ongoing
        happened = self.state == "ok" or (
            result and self.started is not None and self.call.category != "edit" and not self.call.typed
        )
        return (f"You {verbs.done.lower()}" if self.by_user else verbs.done) if happened else verbs.plain

    def _subject(self) -> str:
        call = self.call
        if call.external:
            return call.name.removeprefix("mcp__").replace("__", "/", 1)
        if call.typed:
            return f"{call.subject}: {call.typed}"
        return links.name(call.subject) if call.category in ("read", "edit") else call.subject

    def subject(self) -> Segment:
        call, style = self.call, palette.muted if self.state in ("denied", "cancelled") else palette.text
        if call.category in ("read", "edit") and call.subject:
            return Segment(self._subject(), style + links.to_file(call.subject))
        address = links.to_address(call.subject) if call.category == "fetch" else None
        return Segment(one_line(self._subject()[:3200].strip().replace("\n", " ⏎ "), 400), style + address)

    def _ending(self) -> list[Segment]:
        result = self.result
        if not result and self.in_line[1] and self.started is None:
            return [Segment(f"and {self.in_line[1]} more waiting", palette.muted)]
        if not result:
            seconds = time.monotonic() - self.started if self.started else 0
            return [Segment(duration(seconds), palette.accent)] if seconds >= 1 else []
        if self._counts and result.outcome == "ok":
            return line_counts(*self._counts)
        words = one_line(result.summary, 60)
        if result.task:
            words = f"as {result.task}" + (f": {words}" if result.outcome == "error" else "")
        if result.outcome in ("denied", "cancelled"):
            words = f"{result.outcome}: {words}" if words else result.outcome
        elif result.outcome == "error":
            words = words or "failed"
        role = _MARKS[result.outcome][1]
        return [Segment(words, palette.muted if role == "good" else getattr(palette, role))] if words else []

    def headline(self, width: int, margin: str = "  ") -> Line:
        mark, role = _MARKS[self.state]
        start = [Segment(f"{margin}{mark} ", getattr(palette, role)), Segment(self._verb(), palette.bold)]
        if (subject := self.subject()).text:
            start += [Segment(" "), subject]
        end = [Segment("  "), *ending] if (ending := self._ending()) else []
        return Line([*truncate(start, max(16, width - width_of(end))), *end], len(margin) + 2)

    @property
    def waits_unseen(self) -> bool:
        """Only the next call is shown, so that the model's words above it stay in view."""
        return self.state == "waiting" and self.in_line[0] > 0 and not self.opened

    def lines(self, width: int) -> list[Line]:
        if self.waits_unseen:
            return []
        if self.group and self.group.is_shown:
            hidden = not (self.group.opened or self.state not in ("ok", "waiting", "running"))
            return [] if hidden else [self.headline(width, "    " if self.group.opened else "  "), *self._body(width)]
        spaced = not self._compact and (self._has_details or self._after_details)
        return [*gap(spaced or not self._after_call), self.headline(width), *self._body(width)]

    def _body(self, width: int) -> list[Line]:
        steps = self.steps if self.opened else [] if self.result else self.steps[-3:]
        lines = [step.headline(width, _MARGIN) for step in steps]
        if self.call.body and self.result:
            lines += _draw(markdown_blocks(self.call.body), width)
        if self.opened:
            return lines + self._everything(width)
        if not self._compact:
            lines += self._argument_lines(width)
        if not self.result:
            rows = self.tail.rstrip().split("\n")[-_RUNNING_LINES:] if self.tail.strip() else []
            return lines + self._rows(rows, width, "muted", 1)
        if self._compact and not self.by_user:
            return lines
        return lines + (self._diff_excerpt(width) if self._counts else self._text_excerpt(width))

    def _arguments(self) -> list[str]:
        return [
            f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for name, value in self.call.arguments.items()
        ]

    def _argument_lines(self, width: int) -> list[Line]:
        arguments, margin = self._arguments(), [Segment(_MARGIN)]
        lines = [
            Line(truncate([*margin, Segment(one_line(argument, _KEPT_COLUMNS), palette.teal)], width), len(_MARGIN))
            for argument in arguments[:_ARGUMENT_LINES]
        ]
        more = len(arguments) - len(lines)
        return [*lines, _folded(counted(more, "more argument"), margin, width)] if more else lines

    def _rows(self, rows: Iterable[str], width: int, role: str, height: int) -> list[Line]:
        """Each takes at most `height` lines of the screen."""
        lines: list[Line] = []
        room = max(2, width - len(_MARGIN) - 2)
        for row in rows:
            text = links.in_text(plain(row[:_KEPT_COLUMNS]).expandtabs(4).rstrip(), getattr(palette, role))
            fitting = truncate(text, room if height == 1 else room * height * 7 // 8)
            lines += wrap(
                fitting, width, _gutter(), at_spaces=not self.is_command or role == "warn", wrapped=_gutter("↪")
            )
        return lines

    def _text_excerpt(self, width: int) -> list[Line]:
        role = {"ok": "muted", "cancelled": "muted", "denied": "warn"}.get(self.state, "text")
        role = "text" if self.by_user and role == "muted" else role
        lines = self._rows(self._excerpt, width, role, 1 if role == "muted" else 3)
        if not self._left_out:
            return lines
        if (self.is_command or self.call.typed) and self.started is not None:
            return [_folded(counted(self._left_out, "earlier line"), _gutter(), width), *lines]
        return [*lines, _folded(counted(self._left_out, "more line"), _gutter(), width)]

    def _diff_excerpt(self, width: int) -> list[Line]:
        blocks = with_less_context(diff_blocks("\n".join(self._excerpt), margin="  ", names=False), 2)
        is_new = self._excerpt[0] == "--- /dev/null"
        lines, left_out = list[Line](), self._left_out
        for block in blocks:
            if len(lines) >= (_NEW_FILE_LINES if is_new else _EDIT_LINES) and left_out != 1:
                break
            if isinstance(block, DiffLine) and block.sign + block.text == _SKIPPED:
                continue
            lines += block.lines(width)
            left_out -= isinstance(block, DiffLine) and block.sign != " "
        words = counted(left_out, "more line" if is_new else "more changed line")
        return [*lines, _folded(words, [Segment(_MARGIN)], width)] if left_out > 0 else lines

    def _everything(self, width: int) -> list[Line]:
        lines, subject = list[Line](), self.call.typed or self.call.subject
        cut_off = "\n" in subject or len(subject) > width - 30
        for text in self._arguments() if self.call.external else [subject] if cut_off else []:
            shown = Segment(plain(clip(text, MOST_OPENED)).expandtabs(4), palette.teal)
            lines += wrap([shown], width, [Segment(_MARGIN)], at_spaces=False)
        output = self._output() if self.result else CallOutput(self.tail)
        if output.diff:
            end = output.diff.rfind("\n", 0, MOST_OPENED) + 1
            lines += _draw(diff_blocks(output.diff[:end], margin="  ", names=False), width)
            more = output.diff.count("\n", end)
            return (
                [*lines, _folded(f"{counted(more, 'more line')} in /diff", [Segment(_MARGIN)], width)]
                if more
                else lines
            )
        result = links.in_text(plain(output.text).rstrip().expandtabs(4), palette.muted)
        return lines + (wrap(result, width, _gutter(), wrapped=_gutter("↪")) if result else [])


class ReadGroup(Foldable):
    """One line for a run of reads and searches. Those that failed keep a line of their own."""

    MOST_CALLS = 50

    def __init__(self) -> None:
        self.calls: list[CallBlock] = []
        self._compact = False

    @property
    def is_shown(self) -> bool:
        return len(self.calls) > 1 and not self._compact

    def add(self, call: CallBlock) -> None:
        self.calls.append(call)
        call.group = self
        self.calls[0].changed()

    def set_detail(self, detail: Detail) -> None:
        super().set_detail(detail)
        self._compact = detail == "compact"

    def set_open(self, opened: bool | None) -> bool:
        for call in self.calls:
            call.changed()
        return super().set_open(opened)

    def lines(self, width: int) -> list[Line]:
        calls = [call for call in self.calls if call.state in ("ok", "waiting", "running")]
        if not self.is_shown or self.calls[0].waits_unseen:
            return []
        done = all(call.state == "ok" for call in calls)
        subjects: dict[str, dict[str, Segment]] = {}
        for call in calls:
            subject, verbs = call.subject(), call.call.verbs
            subjects.setdefault(verbs.done if done else verbs.ongoing, {})[subject.text] = subject
        mark, role = _MARKS["ok" if done else "running"]
        for most, short in ((6, False), *((most, True) for most in range(6, 0, -1))):
            segments = [Segment(f"  {mark} ", getattr(palette, role)), *_summary(subjects, most, short)]
            if width_of(segments) <= width:
                break
        return [BLANK, Line(truncate(segments, width), 4)] if calls else [BLANK]


def _summary(subjects: dict[str, dict[str, Segment]], most: int, short: bool) -> list[Segment]:
    """By verb, the first `most` subjects. `short` leaves out a file's folder."""
    segments: list[Segment] = []
    for verb, named in subjects.items():
        segments += [Segment(" · ", palette.muted)] if segments else []
        segments.append(Segment(verb, palette.bold))
        for place, subject in enumerate(list(named.values())[:most]):
            text = subject.text.rpartition("/")[2] if short and subject.style and subject.style.link else subject.text
            segments += [Segment(", " if place else " "), Segment(one_line(text, 30) if short else text, subject.style)]
        if (more := len(named) - most) > 0:
            segments.append(Segment(f" and {more} more", palette.muted))
    return segments
