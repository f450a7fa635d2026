"""Soaks the real app in a real terminal, on Linux: `python -m tests.soak --rounds 1000 --seed 1`.

Rounds mix prompts, queued messages, commands, edits, approvals, Ctrl-C, Ctrl-B, compaction and stream faults. The
screen is killed, hung up on, stalled and joined by a second, and the host is killed. They are played in sessions of 25,
whose seeds count up from --seed. A seed fixes what is done and after what delay;
what the app is doing at that instant depends on the machine.
"""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.soak.session import soak

ROUNDS_IN_A_SESSION = 25


def positive(word):
    if (number := int(word)) < 1:
        raise ValueError(word)
    return number


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.soak", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=positive, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=positive, default=4, help="sessions at once (default: 4)")
    formats = ("anthropic", "chat", "responses", "mixed")
    parser.add_argument("--api", choices=formats, default=formats[0], help="mixed changes provider between rounds")
    parser.add_argument("--source", type=Path, help="a checkout to run in place of the installed tui_agent")
    options = parser.parse_args()
    if options.source and not (options.source / "tui_agent").is_dir():
        parser.error(f"{options.source} has no tui_agent folder. Give the root of a checkout.")
    source = options.source and str(options.source.resolve())
    sizes = [min(ROUNDS_IN_A_SESSION, left) for left in range(options.rounds, 0, -ROUNDS_IN_A_SESSION)]
    began, total, failed = time.monotonic(), Counter(), 0
    with ProcessPoolExecutor(min(options.jobs, len(sizes)), multiprocessing.get_context("fork")) as pool:
        sessions = [
            (seed, size, pool.submit(soak, seed, size, source, options.api))
            for seed, size in enumerate(sizes, options.seed)
        ]
        for seed, size, session in sessions:
            faults, tally = session.result()
            total, failed = total + tally, failed + bool(faults)
            print(f"--seed {seed} --rounds {size}: {'FAILED' if faults else 'ok'}", *faults, sep="\n  ", flush=True)
    print("", *(f"{count:7,} {what}" for what, count in sorted(total.items())), sep="\n")
    print(f"\n{failed} of {len(sizes)} sessions failed, in {time.monotonic() - began:.0f} s")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
