"""The scenarios for tui-agent alone, which show whether a cost grows with the work."""

from __future__ import annotations

import json
import random
import re
import shlex
import statistics
import sys
import time
from collections.abc import Callable, Iterator

from PIL import Image

from tests.benchmarks.side_by_side import headless, long_turn
from tests.benchmarks.trial import END, PROSE, Figures, Trial, code_fence, key_echoes
from tests.support.app import CTRL_U, PAGE_UP, pasted
from tests.support.model import Json, Model, Reply, call, text
from tests.support.terminal import Terminal, until

_PRINTER = """\
import itertools, time
began = time.monotonic()
for line in itertools.count():
    print(f"line {line} of a build's output, about fifty bytes", flush=True)
    if line % 10 == 0:
        time.sleep(max(0, began + line / 1000 - time.monotonic()))
"""


def whole_app(trial: Trial) -> Figures:
    """The input takes typing before the rest has loaded. These are the later moments."""
    with trial.screen(model := Model(END)) as terminal:
        terminal.press("hello\r")
        drawn = terminal.wait(r"tui-agent \d")
        until(lambda: model.requests, "the request")
        return {
            "launch to the whole screen (ms)": (drawn - terminal.started) * 1e3,
            "launch to the first request, typed at once (ms)": (model.requests[0].arrived - terminal.started) * 1e3,
        }


def growth(trial: Trial) -> Figures:
    short, long = long_turn(trial, 100), long_turn(trial, 1000)
    ratios = {
        f"{what}, 1000 steps over 100 (×)": after / before
        for what, before, after in zip(("step", "key to screen", "memory"), short.values(), long.values(), strict=True)
    }
    return {**long, **ratios}


def _turn_records(number: int) -> Iterator[Json]:
    """Four messages, in version 1 of the journal."""
    question, command = f"Question {number}: what comes next?", f"seq {number} {number + 30}"
    step = call("bash", command=command) | {"id": f"toolu_old_{number}"}
    ran = {"id": step["id"], "name": "bash", "target": command}
    output = "\n".join(map(str, range(number, number + 31)))
    yield {"type": "queued", "id": f"q{number}", "text": question, "kind": "message"}
    yield {"type": "turn_started", "id": f"t{number}"}
    yield {"type": "user", "id": f"q{number}", "text": question, "blocks": [text(question)]}
    spent = {"type": "spent", "model": "scripted", "usage": END.usage, "dollars": 0.003}
    yield from (spent, {"type": "assistant", "message": {"content": [text("I will look."), step]}})
    yield {"type": "tool_started", **ran}
    yield {"type": "tool_finished", **ran, "outcome": "ok", "text": output, "summary": "exit 0"}
    yield from (spent, {"type": "assistant", "message": {"content": [text(f"{PROSE}\n\n{code_fence(3)}")]}})
    yield {"type": "turn_ended", "outcome": "completed"}


def _page_up(terminal: Terminal) -> float:
    earliest = min(map(int, re.findall(r"Question (\d+):", terminal.screen())))
    pressed = terminal.press(PAGE_UP)
    return terminal.wait(f"Question {earliest - 1}:") - pressed


def _resize(terminal: Terminal, columns: int) -> float:
    resized = terminal.resize(columns, 40)
    return terminal.wait(rf"Question \d+:[\s\S]*╰─{{{columns - 2}}}╯") - resized


def _median_with_rests(measure: Callable[[int], float]) -> float:
    times = []
    for number in range(9):
        time.sleep(0.3)
        times.append(measure(number))
    return statistics.median(times)


def resume(trial: Trial, turns: int = 2500) -> Figures:
    with trial.afresh() as trial:
        headless(trial)
        with next(trial.home.glob(".local/state/tui-agent/sessions/*/*.jsonl")).open("a") as journal:
            journal.writelines(json.dumps(record) + "\n" for number in range(turns) for record in _turn_records(number))
        with trial.screen(Model(), "--continue") as terminal:
            terminal.press("zqx")
            typed = terminal.wait("zqx")
            shown = terminal.wait(f"Question {turns - 1}:")
            time.sleep(3)
            page_up = _median_with_rests(lambda _: _page_up(terminal))
            resize = _median_with_rests(lambda number: _resize(terminal, 100 + number))
            with trial.screen(Model(), "--continue") as second:
                attached = second.wait(f"Question {turns - 1}:")
            return {
                "10,000 messages: attach, to the transcript (ms)": (attached - second.started) * 1e3,
                "10,000 messages: launch to typing (ms)": (typed - terminal.started) * 1e3,
                "10,000 messages: launch to the transcript (ms)": (shown - terminal.started) * 1e3,
                "10,000 messages: page-up (ms)": page_up * 1e3,
                "10,000 messages: resize (ms)": resize * 1e3,
                "10,000 messages: memory (MB)": terminal.megabytes(),
            }


def beside_a_paste(trial: Trial) -> Figures:
    with trial.screen(Model()) as terminal:
        time.sleep(3)
        terminal.press(pasted("a line of a log, about fifty bytes long, or near it\n" * 20_000))
        terminal.wait("Pasted")
        return {"key to screen beside a 1 MB paste (ms)": statistics.median(key_echoes(terminal, 40)) * 1e3}


def edits(trial: Trial) -> Figures:
    """Each shows its highlighted diff."""
    with trial.afresh() as trial:
        (trial.project / "code.py").write_text(code_fence(100)[10:-5])
        changes = ({"old_text": f"items[{n}], scale=2.5", "new_text": f"rows[{n}], scale=3"} for n in range(100))
        with trial.screen(
            model := Model(*(Reply([call("edit_file", path="code.py", **each)]) for each in changes), END)
        ) as terminal:
            time.sleep(3)
            terminal.say("change them all")
            terminal.wait("ALL-FINISHED", 120)
            return {"per edit, of 100 (ms)": (model.requests[-1].arrived - model.requests[0].answered) * 10}


def _resumed_megabytes(trial: Trial, paths: list[str]) -> float:
    """After a session that read these files, a few in each reply."""
    batches = [paths[start : start + 5] for start in range(0, len(paths), 5)]
    with trial.model(*(Reply([call("read_file", path=path) for path in batch]) for batch in batches), END) as model:
        trial.run_headless(model, timeout=600)
    with trial.screen(Model(END), "--continue") as terminal:
        terminal.wait("ALL-FINISHED", 60)
        time.sleep(3)
        return terminal.megabytes()


def old_results(trial: Trial) -> Figures:
    with trial.afresh() as reads, trial.afresh() as images:
        for number in range(1000):
            (reads.project / f"{number}.txt").write_text(f"line of file {number:04}, with some more words\n" * 1000)
        for number in range(100):
            Image.frombytes("RGB", (600, 500), random.Random(number).randbytes(900_000)).save(
                images.project / f"{number}.png"
            )
        return {
            "resumed after 1,000 reads of 40 KB (MB)": _resumed_megabytes(reads, [f"{n}.txt" for n in range(1000)]),
            "resumed after 100 images of 900 KB (MB)": _resumed_megabytes(images, [f"{n}.png" for n in range(100)]),
        }


def busy_tasks(trial: Trial) -> Figures:
    with trial.afresh() as trial:
        (trial.project / "printer.py").write_text(_PRINTER)
        command = f"{shlex.quote(sys.executable)} -S printer.py"
        tasks = Reply([call("bash", command=f"{command} {n}", run_in_background=True) for n in range(20)])
        with trial.screen(Model(tasks, trial.slow_command(), END)) as terminal:
            time.sleep(3)
            terminal.say("start them all")
            child = trial.grandchild()
            time.sleep(2)
            echoes = key_echoes(terminal, 100)
            if (running := len(re.findall(r"bg_\d+ running", terminal.screen()))) != 20:
                raise RuntimeError(f"{running} tasks are shown as running, not 20")
            return {
                "20 loud tasks: key to screen, p95 (ms)": statistics.quantiles(echoes, n=20)[-1] * 1e3,
                "20 loud tasks: cancel key to dead grandchild (ms)": trial.cancel(terminal, child) * 1e3,
            }


def _cpu_milliseconds(trial: Trial, *script: Reply) -> float:
    with trial.screen(Model(*script)) as terminal:
        time.sleep(3)
        before = terminal.cpu_seconds()
        terminal.say("write it out")
        terminal.wait("ALL-FINISHED", 120)
        return (terminal.cpu_seconds() - before) * 1e3


def _doubling(what: str, costs: dict[str, float]) -> Figures:
    half, whole = costs.values()
    figures = {f"{what} of {size}: CPU (ms)": cost for size, cost in costs.items()}
    return {**figures, f"{what}, twice the size (×, 2 is linear)": whole / half}


def code_block(trial: Trial) -> Figures:
    """About 1,000 lines a second."""

    def cost(lines: int) -> float:
        return _cpu_milliseconds(trial, Reply([text(code_fence(lines) + "ALL-FINISHED")], chunk=50, pace=0.001))

    return _doubling("code block", {f"{lines:,} lines": cost(lines) for lines in (2500, 5000)})


def tool_input(trial: Trial) -> Figures:
    """A write_file call at 400 KB a second. Writing the file counts too, as does the compaction that it forces."""

    def cost(megabytes: int) -> float:
        content = code_fence(20_000 * megabytes)[: megabytes * 1_000_000]
        with trial.afresh() as fresh:
            writing = Reply([call("write_file", path="big.md", content=content)], chunk=200, pace=0.0005)
            spent = _cpu_milliseconds(fresh, writing, END)
            if (fresh.project / "big.md").read_text() != content:
                raise RuntimeError("the file was not written whole")
            return spent

    return _doubling("tool input", {f"{megabytes} MB": cost(megabytes) for megabytes in (1, 2)})


def _fill(trial: Trial, count: int) -> None:
    for number in range(count):
        folder = trial.project / f"package{number // 2500}/module{number // 25}"
        if number % 25 == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n")


def completion(trial: Trial) -> Figures:
    def offered(number: int) -> float:
        terminal.screen()
        pressed = terminal.press(f"{CTRL_U}@file{number}.p")
        return terminal.wait(rf"❯ @package\d+/module\d+/file{number}\.py") - pressed

    with trial.afresh() as trial:
        _fill(trial, 100_000)
        with trial.screen(Model()) as terminal:
            time.sleep(3)
            first = offered(99_999)
            later = _median_with_rests(lambda number: offered(10_007 * (number + 1)))
            return {
                "@path among 100,000 files: first (ms)": first * 1e3,
                "@path among 100,000 files: later (ms)": later * 1e3,
            }


def _first_request(trial: Trial, files: int) -> float:
    """In a new home, so that the project's first checkpoint is taken during the turn."""
    with trial.afresh() as trial:
        _fill(trial, files)
        trial.git("add", ".")
        with trial.screen(model := Model(END)) as terminal:
            time.sleep(3)
            sent = terminal.say("hello")
            until(lambda: model.requests, "the request", 60)
            return (model.requests[0].arrived - sent) * 1e3


def big_repository(trial: Trial) -> Figures:
    return {f"Enter to first request, {files:,} files (ms)": _first_request(trial, files) for files in (0, 50_000)}


AT_SCALE = {
    scenario.__name__: scenario
    for scenario in (
        whole_app,
        growth,
        resume,
        old_results,
        edits,
        beside_a_paste,
        busy_tasks,
        code_block,
        tool_input,
        completion,
        big_repository,
    )
}
