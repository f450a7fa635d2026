"""The scenarios that every agent runs."""

from __future__ import annotations

import itertools
import statistics
import time

from tests.benchmarks.trial import END, PROSE, Figures, Trial, code_fence, key_echoes
from tests.support.model import Reply, text
from tests.support.terminal import until


def start(trial: Trial) -> Figures:
    with trial.screen(model := trial.model(END)) as terminal:
        terminal.press("zqx")
        typed = terminal.wait("zqx")
        time.sleep(4)
        before = terminal.cpu_seconds()
        time.sleep(4)
        idle = (terminal.cpu_seconds() - before) / 4
        terminal.say(" hello")
        terminal.wait("ALL-FINISHED", 30)
        return {
            "launch to typing (ms)": (typed - terminal.started) * 1e3,
            "idle CPU (%)": idle * 100,
            "memory after one turn (MB)": terminal.megabytes(),
            "the same, as a sum of resident sizes (MB)": terminal.resident_megabytes(),
            "first request (KB)": int(model.requests[0].headers["content-length"]) / 1e3,
        }


def first_prompt(trial: Trial) -> Figures:
    with trial.screen(model := trial.model(END)) as terminal:
        terminal.say("say hello")
        until(lambda: model.requests, "the request", 30)
        return {"launch to the first request (ms)": (model.requests[0].arrived - terminal.started) * 1e3}


def headless(trial: Trial) -> Figures:
    with trial.model(trial.shell("seq 41 43"), END) as model:
        seconds = trial.run_headless(model)
        if "42" not in model.requests[-1].last_result():
            raise RuntimeError("the command did not run")
        return {"headless, one command (ms)": seconds * 1e3}


def stream(trial: Trial) -> Figures:
    """28 KB of Markdown, half of it one code block, at 4,000 characters a second."""
    answer = (
        "".join(f"## Part {n}\n\n{PROSE}\n\n- one\n- two\n\n" for n in range(45)) + code_fence(280) + "ALL-FINISHED"
    )
    with trial.screen(model := trial.model(Reply([text(answer)], chunk=20, pace=0.005))) as terminal:
        time.sleep(3)
        terminal.say("explain the parser")
        until(lambda: model.requests, "the request", 30)
        before = terminal.cpu_seconds()
        sent = until(lambda: model.requests[0].answered, "the reply to be sent", 60)
        spent = terminal.cpu_seconds() - before
        shown = terminal.wait("ALL-FINISHED", 120)
        return {
            "CPU while streaming (%)": spent / (sent - model.requests[0].arrived) * 100,
            "last token to screen (ms)": max(0.0, shown - model.requests[0].answered) * 1e3,
        }


def long_turn(trial: Trial, steps: int = 100) -> Figures:
    script = [trial.shell(f"seq {n} {n + 30}", f"Step {n}. {PROSE}") for n in range(steps)]
    with trial.screen(model := trial.model(*script, END)) as terminal:
        time.sleep(3)
        terminal.say("work through the list")
        until(lambda: len(model.requests) > steps, f"{steps} steps", 60 + 2 * steps)
        terminal.wait("ALL-FINISHED", 120)
        if str(steps + 29) not in model.requests[-1].last_result():
            raise RuntimeError("the last command did not run")
        gaps = [after.arrived - before.answered for before, after in itertools.pairwise(model.requests)]
        time.sleep(2)
        echoes = key_echoes(terminal, 20)
        return {
            f"per tool step, of {steps} (ms)": statistics.mean(gaps) * 1e3,
            f"key to screen after {steps} steps (ms)": statistics.median(echoes[2:]) * 1e3,
            f"memory after {steps} steps (MB)": terminal.megabytes(),
        }


def cancel(trial: Trial) -> Figures:
    with trial.screen(trial.model(trial.slow_command(), END)) as terminal:
        time.sleep(3)
        terminal.say("run the slow one")
        return {"cancel key to dead grandchild (ms)": trial.cancel(terminal, trial.grandchild()) * 1e3}


def flood(trial: Trial) -> Figures:
    (trial.project / "flood.sh").write_text(
        "yes 'a line of build output, about fifty bytes long' | head -c 200000000\n"
    )
    with trial.screen(model := trial.model(trial.shell("sh flood.sh"), END)) as terminal:
        time.sleep(3)
        terminal.say("run the loud one")
        peak, deadline = 0.0, time.monotonic() + 90
        while len(model.requests) < 2:
            if time.monotonic() > deadline:
                raise TimeoutError("no result after 90 s")
            peak = max(peak, terminal.megabytes())
            time.sleep(0.05)
        return {
            "200 MB of output (ms)": (model.requests[1].arrived - model.requests[0].answered) * 1e3,
            "200 MB of output, peak (MB)": peak,
        }


def longer_turn(trial: Trial) -> Figures:
    return long_turn(trial, 1000)


SIDE_BY_SIDE = {
    scenario.__name__: scenario
    for scenario in (start, first_prompt, headless, stream, long_turn, cancel, flood, longer_turn)
}
