import contextlib
import re

import pytest

from tests.support.app import App
from tests.support.hosts import kill_hosts
from tests.support.launching import environment
from tests.support.openai_model import AnyModel


@pytest.fixture
def model():
    with AnyModel() as server:
        yield server
    assert server.violations == []


@pytest.fixture
def start(project, model, home):
    """Starts the app on a script of replies. A variable given as None is left out of its environment."""
    with contextlib.ExitStack() as running:
        running.callback(kill_hosts, home)

        def start(*script, flags=(), size=(120, 40), ready=None, **variables):
            model.script += script
            env = {name: value for name, value in {**environment(model.url), **variables}.items() if value is not None}
            app = running.enter_context(App(project, env, *flags, size=size))
            app.screen()
            app.wait(re.escape(ready) if ready else "% context|ctrl-d quit|ctrl-t tasks|send the queue")
            return app

        yield start
