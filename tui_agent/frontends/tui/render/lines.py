"""A line of the screen, and the wrapping and fitting of styled text into lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from tui_agent.frontends.tui.render.palette import palette

Segments = Sequence[Segment]


class Line:
    __slots__ = ("_strip", "continues", "fill", "lead", "segments")

    def __init__(
        self, segments: Segments = (), lead: int = 0, continues: bool = False, fill: Style | None = None
    ) -> None:
        self.segments = segments
        self.lead = lead  # characters of decoration at its start, which a copy leaves out
        self.continues = continues  # it was wrapped, so a copy joins it to the next
        self.fill = fill
        self._strip: Strip | None = None

    @property
    def text(self) -> str:
        return "".join([segment.text for segment in self.segments])

    def padded(self, width: int) -> list[Segment]:
        return Segment.adjust_line_length(list(self.segments), width, self.fill or palette.text)

    def strip(self, width: int) -> Strip:
        if self._strip is None or self._strip.cell_length != width:
            self._strip = Strip(self.padded(width), width)
        return self._strip

    def led_by(self, mark: Segment) -> Line:
        """A copy with `mark` in place of its first character."""
        _, rest = _slices(self.segments, [1, len(self.text)])
        return Line([mark, *rest], self.lead, self.continues, self.fill)

    def marked(self, start: int, end: int, style: Style) -> Line:
        """A copy with `style` over the characters from `start` to `end`."""
        parts = list(_slices(self.segments, [start, end, len(self.text)]))
        middle = [Segment(text, (old or palette.text) + style) for text, old, _ in parts[1]]
        return Line([*parts[0], *middle, *parts[2]], self.lead, self.continues, self.fill)


BLANK = Line()


def gap(wanted: bool) -> list[Line]:
    return [BLANK] if wanted else []


def width_of(segments: Segments) -> int:
    return sum(cell_len(segment.text) for segment in segments)


def _slices(segments: Iterable[Segment], ends: Iterable[int]) -> Iterator[list[Segment]]:
    """The segments, cut at each of the character offsets."""
    source = iter(segments)
    current, used, position = next(source, None), 0, 0
    for end in ends:
        part = []
        while current is not None and position < end:
            text = current.text[used : used + end - position]
            part.append(Segment(text, current.style))
            used, position = used + len(text), position + len(text)
            if used == len(current.text):
                current, used = next(source, None), 0
        yield part


def _breaks(text: str, width: int, at_spaces: bool) -> list[int]:
    ends: list[int] = []
    start, narrow = 0, text.isascii()
    while True:
        room = width if narrow else len((chop_cells(text[start : start + 4 * width], width) or [""])[0])
        end = start + max(1, room)
        if end >= len(text):
            return [*ends, len(text)]
        if at_spaces and (space := text.rfind(" ", start + room // 3, end + 1)) > start:
            end = space + 1
        ends.append(start := end)
        if end >= len(text):
            return ends


def split_lines(segments: Iterable[Segment]) -> list[list[Segment]]:
    lines: list[list[Segment]] = [[]]
    for segment in segments:
        if "\n" not in segment.text:
            lines[-1].append(segment)
            continue
        first, *rest = segment.text.split("\n")
        lines[-1].append(Segment(first, segment.style))
        lines += [[Segment(text, segment.style)] for text in rest]
    return lines


def wrap(
    segments: Iterable[Segment],
    width: int,
    first: Segments = (),
    rest: Segments | None = None,
    *,
    at_spaces: bool = True,
    fill: Style | None = None,
    wrapped: Segments | None = None,
) -> list[Line]:
    """`first` and `rest` lead the first line and the others, or `wrapped` those that go on from the one before.

    All three are equally wide.
    """
    rest = first if rest is None else rest
    room, lead = max(2, width - width_of(first)), sum(len(segment.text) for segment in first)
    lines: list[Line] = []
    for source in split_lines(segments):
        ends = _breaks("".join([segment.text for segment in source]), room, at_spaces)
        for number, part in enumerate(_slices(source, ends) if len(ends) > 1 else [source], 1):
            start = wrapped if wrapped and number > 1 else rest if lines else first
            lines.append(Line([*start, *part], lead, number < len(ends), fill))
    return lines


def truncate(segments: Segments, width: int) -> list[Segment]:
    """Cut to `width`, with an ellipsis if anything was lost."""
    if width_of(segments) <= width:
        return list(segments)
    if width < 1:
        return []
    return [*Segment.adjust_line_length(list(segments), width - 1), Segment("…", segments[-1].style)]


def justify(left: Segments, right: Segments, width: int, most: int | None = None) -> Line:
    """One line with `right` at its end. The left part gives way, by default up to two thirds of the width."""
    right = truncate(right, min(width, most or width * 2 // 3))
    left = truncate(left, width - width_of(right) - bool(right))
    return Line([*left, Segment(" " * (width - width_of(left) - width_of(right))), *right])


def hints(pairs: Iterable[tuple[str, str]], width: int) -> list[Segment]:
    """As many "key action" pairs as fit."""
    segments: list[Segment] = []
    for key, action in pairs:
        pair = [Segment(f"  {key}" if segments else key, palette.accent), Segment(f" {action}", palette.muted)]
        if width_of(segments) + width_of(pair) <= width:
            segments += pair
    return segments


def boxed(
    title: Segments, corner: Segments, body: Iterable[Line], width: int, style: Style, foot: Segments = ()
) -> list[Line]:
    """A rounded frame around lines that are four cells narrower than it. `foot` stands in its lower edge."""
    corner = [Segment(" "), *truncate(corner, width // 2), Segment(" ")] if corner else []
    title = truncate(title, width - 7 - width_of(corner))
    dashes = "─" * max(0, width - 6 - width_of(title) - width_of(corner))
    top = [Segment("╭─ ", style), *title, Segment(f" {dashes}", style), *corner, Segment("─╮", style)]
    left, right = Segment("│ ", style), Segment(" │", style)
    sides = [Line([left, *line.padded(max(0, width - 4)), right]) for line in body]
    foot = [Segment("─ ", style), *truncate(foot, width - 6), Segment(" ")] if foot else []
    bottom = [Segment("╰", style), *foot, Segment(f"{'─' * (width - 2 - width_of(foot))}╯", style)]
    return [Line(top), *sides, Line(bottom)]


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.01 or not amount else f"${amount:.4f}"


def duration(seconds: float) -> str:
    minutes, whole = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{whole:02}s" if minutes else f"{whole}s"
