"""What the scenarios share: an agent in a scratch home, and ways to time it."""

from __future__ import annotations

import contextlib
import itertools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.benchmarks.agents import Agent
from tests.support.model import Model, Reply, Request, call, text
from tests.support.terminal import Terminal, alive, until

Figures = dict[str, float]
END = Reply([text("ALL-FINISHED")])
PROSE = "The **parser** reads `tokens` one by one, and keeps the place of each for its error messages. " * 3


def code_fence(lines: int) -> str:
    return (
        "```python\n"
        + "".join(f"total_{n} = compute(items[{n}], scale=2.5)  # step\n" for n in range(lines))
        + "```\n\n"
    )


class Trial:
    """One agent in one scratch home, kept between scenarios so that first-run set-up is not measured."""

    def __init__(self, agent: Agent, folder: Path) -> None:
        self.agent, self.home, self.project = agent, folder / "home", folder / "project"
        self.project.mkdir(parents=True)
        self.git("init", "-q")

    def git(self, *arguments: str) -> None:
        env = {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        subprocess.run(["git", *arguments], cwd=self.project, env=env, check=True)

    @contextlib.contextmanager
    def afresh(self) -> Iterator[Trial]:
        """The same agent in another home and project, for a scenario whose files would slow the others."""
        with tempfile.TemporaryDirectory(dir=self.project.parent, ignore_cleanup_errors=True) as folder:
            yield Trial(self.agent, Path(folder))

    def model(self, *script: Reply) -> Model:
        """It keeps only the latest request's body, and the first: a thousand of them fill a gigabyte."""

        def forgetting(reply: Reply) -> Callable[[Request], Reply]:
            def answer(_: Request) -> Reply:
                for request in model.requests[1:][-2:-1]:
                    request.body = {}
                return reply

            return answer

        model = self.agent.server(*map(forgetting, script))
        return model

    def shell(self, command: str, words: str = "") -> Reply:
        blocks = [text(words)] if words else []
        return Reply([*blocks, call(self.agent.shell_tool, **{self.agent.command_argument: command})])

    @contextlib.contextmanager
    def screen(self, model: Model, *flags: str) -> Iterator[Terminal]:
        env = self.agent.environment(model.url, self.home, self.project)
        with model, Terminal([self.agent.program, *self.agent.unattended, *flags], self.project, env) as terminal:
            terminal.wait(self.agent.ready, 60)
            yield terminal

    def run_headless(self, model: Model, timeout: float = 60) -> float:
        """The seconds that it took."""
        agent, began = self.agent, time.monotonic()
        done = subprocess.run(
            [agent.program, *agent.headless, "count", *agent.unattended],
            cwd=self.project,
            env=agent.environment(model.url, self.home, self.project),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
        if b"ALL-FINISHED" not in done.stdout:
            raise RuntimeError(f"the run did not finish: {done.stderr.decode()[-300:]}")
        return time.monotonic() - began

    def slow_command(self) -> Reply:
        (self.project / "child.pid").unlink(missing_ok=True)
        (self.project / "slow.sh").write_text("sleep 100 & echo $! > child.pid; wait\n")
        return self.shell("sh slow.sh")

    def grandchild(self) -> int:
        """The pid of what the slow command starts."""
        marker = self.project / "child.pid"
        until(lambda: marker.exists() and marker.read_text().strip(), "the command to start", 30)
        return int(marker.read_text())

    def cancel(self, terminal: Terminal, child: int) -> float:
        """Seconds from the cancel key to the end of `child`."""
        for key in self.agent.cancel:
            time.sleep(0.5)
            pressed = terminal.press(key)
        return until(lambda: not alive(child), "its end") - pressed


def key_echoes(terminal: Terminal, count: int) -> list[float]:
    """Seconds from each key to the screen. They must fit on one line of the input."""
    typed, echoes = "", []
    for key in itertools.islice(itertools.cycle("zqxjkvbpyg"), count):
        terminal.screen()
        typed += key
        pressed = terminal.press(key)
        echoes.append(terminal.wait(typed) - pressed)
        time.sleep(0.06)
    return echoes
