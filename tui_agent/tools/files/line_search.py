"""grep's fallback for ripgrep, with the same output: `line_search.py SECONDS COUNT BEFORE AFTER PATTERN FILE...`.

With a COUNT of 0 it gives the number of matching lines in each file.
It is a program of its own because a running regex can be stopped only by killing its process.
"""

import json
import re
import signal
import sys
import warnings
from collections import deque
from collections.abc import Iterable, Iterator

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "word": "a-zA-Z0-9_",
    "xdigit": "0-9a-fA-F",
}


def _rows(regex: re.Pattern[str], lines: Iterable[str], count: int, context: tuple[int, int]) -> Iterator[str]:
    before: deque[str] = deque(maxlen=context[0])
    after = 0
    for number, line in enumerate(lines, 1):
        if found := regex.search(line):
            yield from before
            before.clear()
            yield f"{number}:{len(line[: found.start()].encode()) + 1}:{line}"
            after, count = context[1], count - 1
            if not count:
                return
        elif after:
            yield f"{number}-{line}"
            after -= 1
        elif context[0]:
            before.append(f"{number}-{line}")


def _search(regex: re.Pattern[str], path: str, count: int, context: tuple[int, int]) -> None:
    with open(path, "rb") as probe:
        encoding = json.detect_encoding(probe.read(4))  # as in system/decoding.py, which this program cannot import
    with open(path, encoding=encoding, errors="replace", newline="\n") as file:
        lines = (line.removesuffix("\n").removesuffix("\r") for line in file)
        rows = (
            _rows(regex, lines, count, context)
            if count
            else filter(None, [sum(1 for line in lines if regex.search(line))])
        )
        for row in rows:
            sys.stdout.buffer.write(f"{path}\0{row}\n".encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()


def main(seconds: str, count: str, before: str, after: str, pattern: str, *paths: str) -> None:
    signal.alarm(int(seconds))  # ends it even if the app has been killed
    warnings.simplefilter("ignore")
    try:
        regex = re.compile(re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), pattern))
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(str(error))
    for path in paths:
        try:
            _search(regex, path, int(count), (int(before), int(after)))
        except (OSError, UnicodeError):
            continue


if __name__ == "__main__":
    main(*sys.argv[1:])
