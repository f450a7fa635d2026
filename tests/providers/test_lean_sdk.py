"""The SDK's client loads without its generated types. Each test needs an interpreter of its own."""

import subprocess
import sys

import pytest

from tests.support.launching import environment
from tests.support.model import Model
from tests.support.sessions import refusal

pytestmark = pytest.mark.slow

TWO_TURNS = """
import asyncio, sys
from pathlib import Path
from tui_agent.bootstrap import Bootstrap, Flags, RunOptions

async def main():
    session = Bootstrap(Path.cwd(), Flags(), RunOptions()).open()
    assert "anthropic" not in sys.modules and "httpx2" not in sys.modules
    for _ in range(2):
        session.queue.say("go")
        await session.idle()
    await session.close()
    outcomes = [event.outcome for event in session.state.conversation.log if hasattr(event, "outcome")]
    assert outcomes == ["provider_error", "completed"], outcomes

asyncio.run(main())
generated = [name for name in sys.modules if name.startswith("anthropic.types")]
"""
LATER_IMPORT = """
assert generated == [], generated[:5]
import anthropic
from anthropic import Anthropic, AuthenticationError
from anthropic.types import Message

assert all(hasattr(anthropic, name) for name in anthropic.__all__)
client = Anthropic(max_retries=0)
request = dict(model="m", max_tokens=9, messages=[{"role": "user", "content": "hi"}])
try:
    client.messages.create(**request)
    sys.exit("no error")
except AuthenticationError:
    pass
assert isinstance(client.messages.create(**request), Message)
"""
ENABLE = """
from tui_agent.providers import lean_sdk
lean_sdk.enable()
"""
EMBEDDED = """
import asyncio, sys
from tui_agent.api import Agent

async def main(when):
    if when == "before":
        from anthropic import Anthropic
    async with Agent(".") as agent:
        turn = agent.send("go")
        if when == "during":
            while "anthropic" not in sys.modules:
                await asyncio.sleep(0)
            from anthropic import Anthropic
        await turn
    assert "Anthropic" in vars(sys.modules["anthropic"]), "the package is a stub"
    from anthropic import Anthropic

asyncio.run(main({when!r}))
"""
COMMAND = """
import atexit, sys
from tui_agent.cli.main import main

atexit.register(lambda: print([name for name in sys.modules if name in ("anthropic", "anthropic.types")], flush=True))
sys.argv[1:] = ["-p", "go"]
main()
"""


def run(program, project):
    with Model(refusal(401, "no")) as server:
        server.summaries.append(refusal(401, "no", "authentication_error"))
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, cwd=project, env=environment(server.url), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_types_stay_unloaded_after_an_error_and_a_later_import_is_whole(project):
    run(ENABLE + TWO_TURNS + LATER_IMPORT, project)


def test_an_untested_version_gets_the_plain_import(project):
    run(f"{ENABLE}lean_sdk.TESTED_VERSION = '0.'{TWO_TURNS}assert generated", project)


@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_a_program_that_uses_our_api_gets_the_whole_sdk(project, when):
    run(EMBEDDED.format(when=when), project)


def test_our_own_command_loads_no_generated_types(project):
    with Model() as server:
        command, env = [sys.executable, "-c", COMMAND], environment(server.url)
        output = subprocess.check_output(command, cwd=project, env=env, stdin=subprocess.DEVNULL, text=True)
    assert output == "SCRIPT-ENDED\n['anthropic']\n"
