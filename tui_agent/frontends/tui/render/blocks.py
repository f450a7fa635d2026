"""Documents are lists of blocks. Each block is small, so drawing what is in view costs the same in any document."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from rich.segment import Segment

from tui_agent.frontends.tui.render.lines import Line, gap, wrap
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.text import plain

MARGIN = (Segment("  "),)
PIECE_CHARACTERS = 6000
LONGEST_LINE = 4000
MOST_OPENED = 60_000  # characters; /export has the rest

Detail = Literal["normal", "everything", "compact"]


class Block:
    version = 0  # raised whenever it would be drawn differently

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    def source(self) -> str:
        """What a search looks through."""
        return ""

    def set_open(self, opened: bool | None) -> bool:
        """Shows or hides its details; None toggles. False if it has none."""
        return False

    def set_detail(self, detail: Detail) -> None:
        """How much the whole document shows."""


class Foldable(Block):
    opened = False

    def set_open(self, opened: bool | None) -> bool:
        self.opened = not self.opened if opened is None else opened
        self.version += 1
        return True

    def set_detail(self, detail: Detail) -> None:
        self.opened = detail == "everything"
        self.version += 1


class FunctionBlock(Block):
    """Whatever a function draws."""

    def __init__(self, draw: Callable[[int], list[Line]], text: str = "") -> None:
        self._draw = draw
        self._text = text

    def lines(self, width: int) -> list[Line]:
        return self._draw(width)

    def source(self) -> str:
        return self._text


class TextBlock(Block):
    """Outside text in one of the palette's styles."""

    def __init__(self, text: str, style: str = "text", mark: str = "  ", gap: bool = False, prose: bool = True) -> None:
        self._text = text
        self._style = style
        self._mark = mark
        self._gap = gap
        self._prose = prose

    def lines(self, width: int) -> list[Line]:
        style = getattr(palette, self._style)
        body = [Segment(plain(self._text).expandtabs(4), style)]
        first, rest = [Segment(self._mark, style)], [Segment(" " * len(self._mark))]
        return gap(self._gap) + wrap(body, width, first, rest, at_spaces=self._prose)

    def source(self) -> str:
        return self._text


def split_text(text: str) -> list[str]:
    """Long text in parts of whole lines, as far as lines allow."""
    parts, start = [], 0
    while len(text) - start > PIECE_CHARACTERS:
        end = text.rfind("\n", start, start + PIECE_CHARACTERS)
        parts.append(text[start : end if end >= 0 else start + PIECE_CHARACTERS])
        start = end + 1 if end >= 0 else start + PIECE_CHARACTERS
    return [*parts, text[start:]]


def log_blocks(text: str) -> list[Block]:
    return [TextBlock(piece, prose=False) for piece in split_text(text.rstrip("\n"))]
