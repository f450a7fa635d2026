"""A process that follows a log until a regex matches. Inside the app, a regex that backtracks could not be stopped."""

import json
import re
import signal
import sys
import time

from tui_agent.tasks.log_reader import Log, to_text

SEARCH_SECONDS = 1.0  # of processor time, for one window
TOO_SLOW = 128 + signal.SIGVTALRM  # the exit code then
POLL_SECONDS = 0.05
WINDOW_BYTES = 64 * 1024
OVERLAP_BYTES = 4096  # searched again with the next window, since a match may lie across the two


def main() -> int:
    folder, start, pattern = json.load(sys.stdin)
    log, search = Log(folder), re.compile(pattern, re.MULTILINE).search
    position, earlier, cut = start, b"", False
    while True:
        size = log.size()
        if position >= size:
            time.sleep(POLL_SECONDS)
            continue
        end = min(size, log.next_kept(position) + WINDOW_BYTES)
        window = earlier + log.read(position, end)
        # Only whole lines while more is available, or `$` could match where the window happens to end.
        text = to_text((window.rpartition(b"\n")[0] or window) if end < size else window)
        signal.setitimer(signal.ITIMER_VIRTUAL, SEARCH_SECONDS)
        if search(text, int(cut)):  # from 1, `^` does not match where the overlap happens to begin
            return 0
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        position, earlier, cut = end, window[-OVERLAP_BYTES:], cut or len(window) > OVERLAP_BYTES
