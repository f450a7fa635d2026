"""Real Sessions, built by Bootstrap, against the scripted server."""

import json

import pytest

from tests.support.launching import KEY, MODEL
from tests.support.model import Reply, text
from tests.support.openai_model import AnyModel
from tests.support.waiting import eventually
from tui_agent.bootstrap import Bootstrap
from tui_agent.engine import events as ev
from tui_agent.engine.loop import retry
from tui_agent.protocol.values import Answer, RunOptions
from tui_agent.settings.values import Flags
from tui_agent.system.paths import config_dir

BYPASS = Flags(permission_mode="bypassPermissions")


def says(words, **more):
    return Reply([text(words)], **more)


def does(*blocks, **more):
    return Reply(list(blocks), **more)


def refusal(status, message, kind="invalid_request_error", **more):
    return Reply(status=status, error=(kind, message), **more)


def hook(event, command, matcher=""):
    """A hook, as TOML."""
    return f"[[hooks.{event}]]\ncommand = {json.dumps(command)}\nmatcher = {json.dumps(matcher)}\n"


def until_file(name):
    """A command that runs until the test creates the file."""
    return f"until [ -e {name} ]; do sleep 0.01; done"


class Driver:
    """Stands where a front end does."""

    def __init__(self, session):
        self.session = session
        self.state = session.state
        self.events = []
        self._answered = None
        session.subscribe(self.events.append)
        session.open()

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def outcomes(self):
        return [result.outcome for result in self.of(ev.ToolFinished)]

    def notices(self):
        return "\n".join(notice.text for notice in self.of(ev.Notice))

    def streamed(self):
        return "".join(event.text for event in self.of(ev.ReplyDelta) if event.kind == "text")

    async def ended(self):
        await self.session.idle()
        return self.of(ev.TurnEnded)[-1]

    async def turn(self, prompt="go"):
        self.session.queue.say(prompt)
        return await self.ended()

    async def complete(self, prompt="go"):
        ending = await self.turn(prompt)
        assert ending.outcome == "completed", ending

    async def cancel(self):
        assert self.session.cancel()
        ending = await self.ended()
        assert (ending.outcome, ending.detail) == ("cancelled", "")

    async def card(self):
        approvals = self.session.approvals
        return await eventually(lambda: approvals.card is not self._answered and approvals.card, "a card")

    async def answer(self, choice, reply=""):
        self._answered = card = await self.card()
        self.session.approvals.answer(Answer(card.id, choice, reply))
        return card

    async def task_ended(self, task_id):
        await eventually(lambda: self.session.tasks.info(task_id).status != "running", f"the end of {task_id}")


class Rig:
    def __init__(self, project, server):
        self.project = project
        self.server = server
        self.drivers = []

    @property
    def last(self):
        """The latest request that offered tools."""
        return self.server.requests[-1]

    def script(self, *replies):
        self.server.script += replies

    def configure(self, toml):
        config_dir().mkdir(parents=True, exist_ok=True)
        (config_dir() / "config.toml").write_text(toml)

    def open(self, flags=None, session_id=None, **options):
        host = Bootstrap(self.project, flags or Flags(), RunOptions(**options))
        self.drivers.append(driver := Driver(host.open(session_id)))
        return driver

    async def resume(self, driver, flags=None, keep_tasks=False):
        await driver.session.close(keep_tasks)
        return self.open(flags, driver.session.id)


@pytest.fixture
async def rig(project, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.0001)
    monkeypatch.setattr("tui_agent.providers.connection.QUESTION_TIMEOUT", 60)  # a loaded machine can stall for seconds
    with AnyModel() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("MODEL_ID", MODEL)
        rig = Rig(project, server)
        yield rig
        for driver in rig.drivers:
            await driver.session.close()
        assert server.violations == [], server.violations
