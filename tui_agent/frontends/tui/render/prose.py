"""Draws Markdown: paragraphs, headings, lists, quotes and tables."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from tui_agent.frontends.tui.lean_imports import import_markdown
from tui_agent.frontends.tui.render.blocks import Block
from tui_agent.frontends.tui.render.lines import BLANK, Line, Segments, width_of, wrap
from tui_agent.frontends.tui.render.links import links
from tui_agent.frontends.tui.render.palette import palette
from tui_agent.system.text import plain

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

_STRUCK = Style(strike=True)
_UNDERLINED = Style(underline=True)


@cache
def parser() -> MarkdownIt:
    import_markdown()
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    markdown.inline.ruler.at("emphasis", _emphasis)
    return markdown


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space beside `**「this」**`, which Chinese and Japanese never write."""
    from markdown_it.rules_inline import emphasis

    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.posMax][:1] or " "
    if state.src[start] == "*" and any(unicodedata.east_asian_width(each) in "WF" for each in (before, after)):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def warm_up() -> None:
    parser().parse("The *first* reply should not wait for this.")


class Prose(Block):
    def __init__(self, gap: bool) -> None:
        self.rows: list[str] = []
        self.partial = ""
        self._gap = gap

    def source(self) -> str:
        return "\n".join([*self.rows, self.partial])

    def lines(self, width: int) -> list[Line]:
        text = plain(self.source()).expandtabs(4)
        flush = textwrap.dedent(text) if text.startswith(" ") else text  # it goes on with a list item
        indent = min(8, len(text.partition("\n")[0]) - len(flush.partition("\n")[0]))
        lines = list(_draw(parser().parse(flush), width, " " * (2 + indent)))
        return [BLANK, *lines] if self._gap and lines else lines


def _inline(tokens: Sequence[Token], base: Style) -> list[Segment]:
    segments: list[Segment] = []
    styles, address = [base], ""
    opening = {"strong": palette.bold, "em": palette.italic, "s": _STRUCK, "a": palette.accent + _UNDERLINED}
    for token in tokens:
        if token.nesting > 0:
            address = str(token.attrs.get("href", address))
            link = links.to_address(address) or links.to_mentioned_file(address) if token.tag == "a" else None
            styles.append(styles[-1] + opening.get(token.tag, palette.text) + link)
        elif token.nesting < 0:
            styles.pop()
            if token.tag == "a" and not (segments and segments[-1].text == address):  # a link never hides its address
                segments.append(Segment(f" ({plain(address)})", palette.muted))
        elif token.type.endswith("break"):
            segments.append(Segment("\n"))
        elif token.content:
            # Entities such as &#x202e; have only now become characters.
            text = token.content if token.content.isprintable() else plain(token.content).expandtabs(4)
            style = styles[-1]
            if token.type == "code_inline":
                style += palette.teal + links.to_mentioned_file(text)
            segments += [Segment(text, style)] if style.link else links.in_text(text, style)
    return segments


def _draw(tokens: list[Token], width: int, margin: str) -> Iterator[Line]:
    first, rest = [Segment(margin)], [Segment(margin)]  # what leads the next line, and those after it
    style = palette.text
    table: list[list[list[Segment]]] = []
    aligns: list[str] = []
    for place, token in enumerate(tokens):
        if token.level == 0 and token.nesting >= 0 and place and not token.type.endswith("list_open"):
            yield BLANK
        lines: list[Line] = []
        match token.type:
            case "heading_open":
                style = palette.key if token.tag in ("h1", "h2") else palette.bold
            case "heading_close":
                style = palette.text
            case "list_item_open":
                marker = f"{token.info}. " if token.info else "• "
                first, rest = [*first, Segment(marker, palette.muted)], [*rest, Segment(" " * len(marker))]
            case "blockquote_open":
                first, rest = [*first, Segment("▎ ", palette.rule)], [*rest, Segment("▎ ", palette.rule)]
            case "list_item_close" | "blockquote_close":
                lines = [] if first == rest else [Line(first)]  # an empty item
                rest = rest[:-1]
                first = rest
            case "tr_open":
                table.append([])
            case "th_open":
                aligns.append(str(token.attrs.get("style", "")).rpartition(":")[2])
            case "inline" if table:
                table[-1].append(_inline(token.children or (), palette.bold if len(table) == 1 else palette.text))
            case "table_close":
                lines, table, aligns = _table(table, aligns, width, rest), [], []
            case "inline":
                lines = wrap(_inline(token.children or (), style), width, first, rest)
            case "fence" | "code_block":
                lines = wrap([Segment(token.content.rstrip("\n"), palette.teal)], width, first, rest, at_spaces=False)
            case "hr":
                lines = [Line([*rest, Segment("─" * min(40, width - width_of(rest)), palette.rule)])]
        for line in lines:
            line.lead = len(margin) if line.segments[: len(first)] == first and first != rest else line.lead
            yield line
        if lines:
            first = rest


def _table(rows: list[list[list[Segment]]], aligns: list[str], width: int, margin: Segments) -> list[Line]:
    room = width - width_of(margin) - 3 * (len(aligns) - 1)
    if room < 6 * len(aligns):  # too narrow for columns: a record for each row
        cells = ([*name, Segment(": "), *cell] for row in rows[1:] for name, cell in zip(rows[0], row, strict=False))
        return [line for cell in cells for line in wrap(cell, width, margin)]
    widths = [max(2, *(width_of(row[column]) for row in rows)) for column in range(len(aligns))]
    widest = min(room, max(widths))
    while sum(min(size, widest) for size in widths) > room:
        widest -= 1
    widths = [min(size, widest) for size in widths]
    lines, bar, lead = [], Segment(" │ ", palette.rule), width_of(margin)
    for row in rows:
        wrapped = [wrap(cell, size) for cell, size in zip(row, widths, strict=False)]
        for depth in range(max(map(len, wrapped))):
            segments = list(margin)
            for cell, size, align in zip(wrapped, widths, aligns, strict=False):
                segments += [*_aligned(cell[depth] if depth < len(cell) else BLANK, size, align), bar]
            lines.append(Line(segments[:-1], lead))
        if row is rows[0]:
            lines.append(Line([*margin, Segment("─┼─".join("─" * size for size in widths), palette.rule)], lead))
    return lines


def _aligned(line: Line, width: int, align: str) -> list[Segment]:
    spare = max(0, width - width_of(line.segments))
    before = {"right": spare, "center": spare // 2}.get(align, 0)
    return [Segment(" " * before), *line.padded(width - before)]
