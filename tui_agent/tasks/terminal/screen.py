"""A terminal's screen. This is the one module that knows the emulator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import itemgetter

from bittty import Board, KeyEvent, KeyModifiers
from bittty.present import RowsScrolledOff
from bittty.style import Style
from bittty.video import Cell, Line, render_cells

from tui_agent.tasks.typed import Piece

_BLANK = (Style(), " ")
_LONGEST_LINE = 100_000  # cells; a longer one is broken


class _Cable:
    """What the emulator sends to the program: keys, and answers to its questions."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.write_bytes = send

    def write(self, text: str) -> None:
        self.write_bytes(text.encode(errors="replace"))

    def _ignore(self, *_: object) -> None:
        """Only a viewer sets the size, and nothing is buffered."""

    flush = resize = configure_line = _ignore


class Screen:
    keeps_scrollback = True

    def __init__(self, columns: int, rows: int, send: Callable[[bytes], None]) -> None:
        self.size = columns, rows
        self._board = Board(width=columns, height=rows)
        self._board.host.attach(_Cable(send))
        self._board.attach_display(self)
        self._scrolled: list[str] = []
        self._head: list[Cell] = []  # of a wrapped line whose rest is still on the screen

    def present(self, event: object) -> None:
        if isinstance(event, RowsScrolledOff):
            self._scrolled += _joined(event.lines, self._head)

    def feed(self, output: bytes) -> None:
        with suppress(Exception):  # no output may end the supervisor
            self._board.feed_host_data(output)
        if (self._board.width, self._board.height) != self.size:
            self._board.resize(*self.size)

    def type(self, piece: Piece) -> None:
        kind, text, held = piece
        if kind == "key":
            self._board.input_key_event(KeyEvent(text, KeyModifiers(held)))
        elif kind == "paste":
            self._board.input_paste(text)
        else:
            self._board.input(text if kind == "raw" else text.replace("\r\n", "\r").replace("\n", "\r"))

    def resize(self, columns: int, rows: int) -> None:
        board = self._board
        if (excess := board.cursor.y + 1 - rows) > 0 and not self.is_alternate:  # or the latest rows would be cut off
            board.blitter.set_scroll_region(0, board.height - 1)
            board.blitter.scroll(excess)
            board.cursor.set_position(board.cursor.x, rows - 1)
        self.size = columns, rows
        board.resize_from_frontend(columns, rows)

    @property
    def is_alternate(self) -> bool:
        return bool(self._board.blitter.in_alt_screen)

    @property
    def marks_pastes(self) -> bool:
        return bool(self._board.modes.bracketed_paste)

    @property
    def cursor(self) -> tuple[int, int]:
        return self._board.cursor.display_x, self._board.cursor.y

    @property
    def shows_cursor(self) -> bool:
        return bool(self._board.modes.cursor_visible)

    @property
    def prompt(self) -> str:
        """What stands before the cursor."""
        (x, y), page = self.cursor, self._board.blitter.main_page
        first = next((row for row in range(y, 0, -1) if not page.line(row - 1).wrapped), 0)
        rows = [page.line(row).cells for row in range(first, y)]
        return "".join(character for row in (*rows, page.line(y).cells[:x]) for _, character in row)

    def rows(self) -> list[str]:
        """With their colours, like all text from here."""
        page = self._board.blitter.main_page
        return [str(page.get_line(y)).rstrip(" ") for y in range(page.height)]

    def take_scrolled(self) -> list[str]:
        scrolled, self._scrolled = self._scrolled, []
        return scrolled

    def lines(self) -> list[str]:
        """What is written on the screen, with wrapped rows joined."""
        (x, y), page = self.cursor, self._board.blitter.main_page
        rows = [page.line(number) for number in range(page.height)]
        while len(rows) > y + 1 and all(cell == _BLANK for cell in rows[-1].cells):
            rows.pop()
        head = list(self._head)
        lines = list(_joined(rows[:-1], head))
        return [*lines, _rendered([*head, *rows[-1].cells], len(head) + x if len(rows) == y + 1 else 0)]


def _joined(rows: Iterable[Line], head: list[Cell]) -> Iterator[str]:
    """Leaves the start of an unfinished line in `head`."""
    for row in rows:
        head += row.cells
        if not row.wrapped or len(head) > _LONGEST_LINE:
            yield _rendered(head)
            head.clear()


def _rendered(cells: list[Cell], least: int = 0) -> str:
    text = "".join(map(itemgetter(1), cells))
    return str(render_cells(cells, max(least, len(cells) - len(text) + len(text.rstrip(" ")))))
