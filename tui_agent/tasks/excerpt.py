"""What the model reads of a command's output: all of it, or else its two ends and the error lines between them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator

from tui_agent.engine.tool import MAX_RESULT_CHARACTERS
from tui_agent.system.text import counted, plain
from tui_agent.tasks.log_reader import Log, to_text

WHOLE_CHARACTERS = MAX_RESULT_CHARACTERS - 2000  # the rest is for the status, the log's path and hints
HEAD_BYTES, TAIL_BYTES = 4000, 10_000
ERROR_CHARACTERS = 6000
_LINES_AFTER_ERROR = 2
_LONGEST_LINE = 300
_CHUNK_BYTES = 256 * 1024
_WORDS = (b"rror", b"RROR", b"ERR!", b"xception", b"fatal", b"FATAL", b"FAIL", b"panic", b"Traceback", b"undefined ref")
_ERROR = (
    r"(?<![\w./=-])(?:(?:[\w.]*(?:Error|Exception)|error|[Ff]atal|panic)(?: ?[\[(]?[A-Z]*\d+[\])]?)?:|ERROR|ERR!|FATAL"
    r"|FAIL(?:ED|URE)?|Error \d+|npm error|panicked at|Traceback \(most|undefined reference)(?!\w|(?<=[A-Z])[.=-]\w)"
)
_PANEL_BYTES, _PANEL_ROWS = 64 * 1024, 30
# What package managers and make add to any failure.
_BOILERPLATE = (
    r"npm (?:error|ERR!)(?:$| +(?:A complete log|code (?:\d|ELIFE)|errno|path /|workspace |location |command "
    r"|Lifecycle |Failed at|This is probably|Exit status|Log files|You can rerun|/.*\.log$|\S+@\S+ ))"
    r"|npm notice|ELIFECYCLE|error Command failed with|info Visit https://yarnpkg"
    r"|make(?:\[\d+\])?: (?:\*\*\* \[.*Error \d+|Leaving)"
    r"|Node\.js v\d|error: script \".*\" exited"
)


def is_quick(start: int, end: int) -> bool:
    """Whether `excerpt` needs no thread."""
    return end - start <= WHOLE_CHARACTERS


def excerpt(log: Log, start: int, end: int, find_errors: bool = True) -> tuple[str, bool]:
    """The text between two positions, and whether its middle is left out."""
    if end - start <= 4 * WHOLE_CHARACTERS and len(text := to_text(log.read(start, end))) <= WHOLE_CHARACTERS:
        return text, False
    head, tail = log.read(start, start + HEAD_BYTES), log.read(end - TAIL_BYTES, end)
    head, tail = head[: head.rfind(b"\n") + 1] or head, tail[tail.find(b"\n", 0, -1) + 1 :]
    first, last = start + len(head), end - len(tail)
    gap = f"[… {last - first:,} bytes left out …]"
    if find_errors and (errors := _errors(log, first, last)):
        gap += f"\n[The errors among them, with their line numbers in the log:]\n{errors}\n[…]"
    return "\n".join([to_text(head).removesuffix("\n"), gap, to_text(tail)]), True


def why_it_failed(log: Log) -> str:
    """For a panel: the last lines that name an error, or else the last lines."""
    rows = [row for row in log.last_lines(_PANEL_BYTES).split("\n") if plain(row).strip()]
    rows = [row for row in rows if not re.match(_BOILERPLATE, plain(row[:500]).strip())] or rows
    errors = [row for row in rows if re.search(_ERROR, text := plain(row[:1000])) and not text.startswith("Traceback")]
    return "\n".join((errors or rows)[-_PANEL_ROWS:])


def _errors(log: Log, start: int, end: int) -> str:
    """The first of each kind: lines that differ only in their numbers count as one."""
    shown: dict[int, str] = {}
    kinds: set[str] = set()
    room, others = ERROR_CHARACTERS, 0
    for number, lines in _error_lines(log, start, end):
        if room <= 0 or (kind := re.sub(r"\d+", "", lines[0])) in kinds:
            others += number not in shown
            continue
        kinds.add(kind)
        for place, line in enumerate(lines, number):
            if place not in shown and line.strip():
                shown[place] = f"{place}: {line}"
                room -= len(shown[place]) + 1
    more = [f"[and {counted(others, 'more error line')}]"] if others else []
    return "\n".join([*shown.values(), *more])


def _error_lines(log: Log, start: int, end: int) -> Iterator[tuple[int, list[str]]]:
    """The number of each, with its text and that of the next few lines."""
    number, counted_to, error = 1, 0, re.compile(_ERROR)
    for position, chunk in _chunks(log, start, min(end, log.head_size())):  # beyond it, lines cannot be numbered
        if not (words := _words_in(chunk)):
            continue
        number += sum(earlier.count(b"\n") for _, earlier in _chunks(log, counted_to, position))
        lines, counted_to = chunk.split(b"\n"), position
        for index in sorted({index for word in words for index, line in enumerate(lines) if word in line}):
            found = error.search(text := to_text(lines[index][:10_000]))
            if found and "warning" not in text[: found.start()].lower():
                after = lines[index + 1 : index + 1 + _LINES_AFTER_ERROR]
                own = text[max(0, found.start() - _LONGEST_LINE // 2) :][:_LONGEST_LINE]
                yield number + index, [own, *(to_text(each[:_LONGEST_LINE]) for each in after)]


def _chunks(log: Log, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Of whole lines where they fit, each with its position."""
    while start < end and (chunk := log.read(start, min(start + _CHUNK_BYTES, end))):
        yield start, (chunk := chunk[: chunk.rfind(b"\n") + 1] or chunk)
        start += len(chunk)


def _words_in(chunk: bytes) -> list[bytes]:
    find, text = _strstr(), chunk.replace(b"\0", b" ")
    return [word for word in _WORDS if find(text, word)]


@functools.cache
def _strstr() -> Callable[[bytes, bytes], object]:
    """The C library's search is over twenty times as fast as Python's, on a log of many megabytes."""
    try:
        import ctypes
    except ImportError:  # Python can be built without it
        return bytes.__contains__
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)(("strstr", ctypes.CDLL(None)))
