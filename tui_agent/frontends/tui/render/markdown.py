"""Cuts Markdown into small blocks as it arrives, so that only the last one is ever drawn again."""

from __future__ import annotations

from tui_agent.frontends.tui.render.blocks import LONGEST_LINE, PIECE_CHARACTERS, Block, FunctionBlock
from tui_agent.frontends.tui.render.code import Code
from tui_agent.frontends.tui.render.prose import Prose
from tui_agent.system.regex import regex

_FENCE = regex(r"( *)(`{3,}(?=[^`]*$)|~{3,})\s*([^\s{]*)")
_TABLE_RULE = regex(r"[ |:-]*\|[ |:-]*")
_PROSE_ROWS = 40
_CODE_ROWS = 30  # beyond these, a stretch ends where a new top-level statement begins
_MOST_CODE_ROWS = 100


class MarkdownStream:
    """The blocks do not depend on how the text was divided among calls of `feed`."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._fed: list[str] = []
        self._open: Prose | Code | None = None
        self._characters = 0  # in the open block
        self._fence = ""
        self._after_blank = False
        self._partial = ""
        self._tentative: Prose | None = None  # shows a line that is not yet whole and belongs to no block so far

    def feed(self, text: str) -> None:
        self._fed.append(text)
        self._withdraw_partial()
        *rows, self._partial = (self._partial + text).split("\n")
        for row in rows:
            self._add(self._split_long_line(row))
        self._partial = self._split_long_line(self._partial)
        self._show_partial()

    def holds(self, text: str) -> bool:
        return "".join(self._fed) == text

    def finish(self) -> list[Block]:
        if self._partial:
            self.feed("\n")
        self._close()
        return self.blocks

    def _split_long_line(self, row: str) -> str:
        """Adds the head of an overlong line as lines of their own, and returns the rest."""
        start = 0
        while len(row) - start > LONGEST_LINE:
            end = row.rfind(" ", start + LONGEST_LINE // 2, start + LONGEST_LINE) + 1 or start + LONGEST_LINE
            self._add(row[start:end])
            start = end
        return row[start:]

    def _show_partial(self) -> None:
        if not self._partial.strip(" `~"):  # it may become a fence
            return
        if self._open and (self._fence or not (self._after_blank or _FENCE.match(self._partial))):
            self._open.partial = self._partial
            self._open.version += 1
        elif not _FENCE.match(self._partial):
            self._tentative = Prose(gap=True)
            self._tentative.partial = self._partial
            self.blocks.append(self._tentative)

    def _withdraw_partial(self) -> None:
        if self._tentative:
            self.blocks.pop()
            self._tentative = None
        elif self._open and self._open.partial:
            self._open.partial = ""
            self._open.version += 1

    def _begin(self, block: Prose | Code) -> None:
        self._close()
        self._open, self._characters = block, 0
        self.blocks.append(block)

    def _close(self) -> None:
        if isinstance(self._open, Code):
            self._open.growing = False
            self._open.version += 1
        self._open = None

    def _append(self, row: str) -> None:
        assert self._open
        self._open.rows.append(row)
        self._open.version += 1
        self._characters += len(row)

    def _add(self, row: str) -> None:
        if isinstance(self._open, Code):
            self._add_code(self._open, row)
        elif fence := _FENCE.match(row):
            self._fence = fence[2]
            self._begin(Code(fence[3].lower()[:40], 2 + min(12, len(fence[1])), gap=True))
        elif row.strip():
            self._add_prose(row)
        self._after_blank = not row.strip()

    def _add_code(self, code: Code, row: str) -> None:
        bare, indent = row.strip(), code.indent - 2
        if bare.startswith(self._fence) and not bare.strip(self._fence[0]) and row.index(bare) < indent + 4:
            self._fence = ""
            return self._close()
        row = row[:indent].lstrip(" ") + row[indent:]
        at_statement = len(code.rows) >= _CODE_ROWS and self._after_blank and not row[:1].isspace()
        if at_statement or len(code.rows) >= _MOST_CODE_ROWS or self._characters > PIECE_CHARACTERS:
            self._begin(Code(code.language, code.indent))
        return self._append(row)

    def _add_prose(self, row: str) -> None:
        if self._open is None or self._after_blank:
            self._begin(Prose(gap=True))
        elif self._open.rows[0].startswith(" ") and not row.startswith(" "):  # a list item's later paragraph is over
            self._begin(Prose(gap=False))
        elif len(self._open.rows) >= _PROSE_ROWS or self._characters > PIECE_CHARACTERS:
            head = self._open.rows[:2]
            is_table = len(head) == 2 and bool(_TABLE_RULE.fullmatch(head[1])) and "|" in row
            self._begin(Prose(gap=is_table))
            for repeated in head if is_table else ():
                self._append(repeated)
        self._append(row)


def lazy_blocks(text: str) -> list[Block]:
    """For replies that may never come into view: a short one is cut up only when it is drawn."""
    if len(text) > PIECE_CHARACTERS:
        return markdown_blocks(text)
    return [FunctionBlock(lambda width: [line for block in markdown_blocks(text) for line in block.lines(width)], text)]


def markdown_blocks(text: str) -> list[Block]:
    stream = MarkdownStream()
    stream.feed(text)
    return stream.finish()
