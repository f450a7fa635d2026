"""grep's fallback for ripgrep, with the same output: `python line_search.py SECONDS COUNT COLUMNS PATTERN FILE...`.

It is a program of its own because a running regex can be stopped only by killing its process.
"""

import json
import re
import signal
import sys
import warnings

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


def _search(regex: re.Pattern[str], path: str, count: int, columns: int) -> None:
    with open(path, "rb") as probe:
        encoding = json.detect_encoding(probe.read(4))  # as in system/decoding.py, which this program cannot import
    with open(path, encoding=encoding, errors="replace", newline="\n") as file:
        for number, line in enumerate(file, 1):
            if regex.search(line := line.removesuffix("\n").removesuffix("\r")):
                sys.stdout.buffer.write(f"{path}\0{number}:{line[:columns]}\n".encode(errors="surrogateescape"))
                if not (count := count - 1):
                    break
    sys.stdout.buffer.flush()


def main(seconds: str, count: str, columns: str, pattern: str, *paths: str) -> None:
    signal.alarm(int(seconds))  # ends it even if the app has been killed
    warnings.simplefilter("ignore")
    try:
        regex = re.compile(re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), pattern))
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(str(error))
    for path in paths:
        try:
            _search(regex, path, int(count), int(columns))
        except (OSError, UnicodeError):
            continue


if __name__ == "__main__":
    main(*sys.argv[1:])
