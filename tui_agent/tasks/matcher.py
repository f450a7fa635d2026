"""A process that searches a growing log with a regex. Inside the app, a regex that backtracks could not be stopped."""

import json
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator

from tui_agent.tasks.log_reader import Log, to_text

SEARCH_SECONDS = 1.0  # of processor time, for one window
TOO_SLOW = 128 + signal.SIGVTALRM  # the exit code then
POLL_SECONDS, LINE_POLL_SECONDS = 0.05, 0.25
BATCH_SECONDS = 1.0  # from the first matching line
MAX_LINES, MAX_LINE_CHARACTERS = 20, 300  # of one batch
WINDOW_BYTES = 64 * 1024
OVERLAP_BYTES = 4096  # searched again with the next window, since a match may lie across the two

Search = Callable[[str, int], object]


def _windows(log: Log, position: int, follows: bool) -> Iterator[tuple[str, int]]:
    """Each text, and where in it to begin."""
    earlier, cut, screen = b"", False, ""
    while True:
        if (size := log.size()) > position:
            end = min(size, log.next_kept(position) + WINDOW_BYTES)
            window = earlier + log.read(position, end)
            # Only whole lines while more is available, or `$` could match where the window happens to end.
            # From 1, `^` does not match where the overlap happens to begin.
            yield to_text((window.rpartition(b"\n")[0] or window) if end < size else window), int(cut)
            position, earlier, cut = end, window[-OVERLAP_BYTES:], cut or len(window) > OVERLAP_BYTES
        elif screen != (screen := log.screen()):
            yield to_text(screen.encode()), 0
        elif follows:
            time.sleep(POLL_SECONDS)
        else:
            return


def _without_echo(text: str, typed: list[str]) -> str:
    """Or `echo done` would match "done" before it has run."""
    for line in typed:
        text = re.sub(f"(?m){re.escape(line)} *$", "", text, count=1)
    return text


def _matching_lines(log: Log, position: int, follows: bool, search: Search) -> dict[str, object]:
    """One batch: each line with the position of its end."""
    lines: list[tuple[int, str]] = []
    count, deadline = 0, float("inf")
    while not follows or time.monotonic() < deadline:
        position = log.next_kept(position)
        window = log.read(position, position + WINDOW_BYTES)
        whole = window[: window.rfind(b"\n") + 1] or (window if len(window) == WINDOW_BYTES or not follows else b"")
        signal.setitimer(signal.ITIMER_VIRTUAL, SEARCH_SECONDS)
        for row in re.findall(rb"[^\n]*\n|[^\n]+", whole):
            position += len(row)
            if search(text := to_text(row).removesuffix("\n"), 0):
                lines += [(position, text[:MAX_LINE_CHARACTERS])] if count < MAX_LINES else []
                count, deadline = count + 1, min(deadline, time.monotonic() + BATCH_SECONDS)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if not whole and not follows:
            break
        time.sleep(0 if whole else LINE_POLL_SECONDS)
    return {"position": position, "lines": lines, "more": count - len(lines)}


def main() -> int:
    request = json.load(sys.stdin)
    log, search = Log(request["folder"]), re.compile(request["pattern"], re.MULTILINE).search
    if request["lines"]:
        print(json.dumps(_matching_lines(log, request["start"], request["follows"], search)), flush=True)
        return 0
    for text, start in _windows(log, request["start"], request["follows"]):
        signal.setitimer(signal.ITIMER_VIRTUAL, SEARCH_SECONDS)
        if search(_without_echo(text, request["typed"]), start):
            return 0
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return 1
