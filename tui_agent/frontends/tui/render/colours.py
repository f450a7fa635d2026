"""Draws a program's output in its own colours."""

from __future__ import annotations

from functools import lru_cache

from rich.ansi import AnsiDecoder
from rich.segment import Segment
from rich.style import Style

from tui_agent.frontends.tui.render.blocks import MARGIN, Block, split_text
from tui_agent.frontends.tui.render.lines import Line, wrap
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.text import COLOUR_CODE, plain


@lru_cache(maxsize=1024)
def _after(style: Style, codes: str) -> Style:
    decoder = AnsiDecoder()
    decoder.style = style
    decoder.decode_line(f"\x1b[{codes or 0}m")
    return decoder.style


def in_colour(text: str, usual: Style, with_links: bool = False) -> list[Segment]:
    """`usual` is for the parts that have no style of their own."""
    segments, style = [], Style()
    first, *rest = COLOUR_CODE.split(text.expandtabs(4) if "\x1b" not in text else text.replace("\t", "    "))
    for codes, part in (("0", first), *zip(rest[::2], rest[1::2], strict=True)):
        style = _after(style, codes)
        shown = (style.without_color if palette.colourless else style) or usual
        segments += links.in_text(plain(part), shown) if with_links else [Segment(plain(part), shown)]
    return [segment for segment in segments if segment.text]


class _OutputBlock(Block):
    def __init__(self, text: str) -> None:
        self._text = text

    def lines(self, width: int) -> list[Line]:
        return wrap(in_colour(self._text, palette.text, with_links=True), width, MARGIN, at_spaces=False)

    def source(self) -> str:
        return plain(self._text)


def output_blocks(text: str) -> list[Block]:
    return [_OutputBlock(piece) for piece in split_text(text.rstrip("\n"))]
