"""The command line, run inside the test's process, where it costs no start-up."""

import json
from typing import NamedTuple

import pytest

from tests.support.launching import environment
from tests.support.model import Model
from tui_agent.cli.main import main
from tui_agent.engine.loop import retry
from tui_agent.system.paths import config_dir

BYPASS = ("--permission-mode", "bypassPermissions")
STREAM = ("--output-format", "stream-json")


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def messages(self):
        return parsed(self.out)

    @property
    def result(self):
        return self.messages[-1]


class CommandLine:
    def __init__(self, server, capfd):
        self.server = server
        self._capfd = capfd

    def __call__(self, *arguments, replies=()):
        self.server.script += replies
        return Ran(main(list(arguments)), *self._capfd.readouterr())

    def configure(self, toml):
        config_dir().mkdir(parents=True, exist_ok=True)
        (config_dir() / "config.toml").write_text(toml)


@pytest.fixture
def cli(project, monkeypatch, capfd):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.0001)
    monkeypatch.chdir(project)
    with Model() as server:
        for name, value in environment(server.url).items():
            monkeypatch.setenv(name, value)
        yield CommandLine(server, capfd)
        assert server.violations == []
