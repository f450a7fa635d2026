"""A tool call and the use of its result, headless, over one wire format."""

import subprocess

from tests.support.launching import PROGRAM, environment
from tests.terminal.steps import write_config

APIS = ("anthropic", "chat", "responses")
RECORDING = "samples/streams/smollm3-{}"  # below tests/
_PROMPT = "Use the read_file tool on word.txt. Then tell me the word in it."


def play(api, url, project, home):
    (project / "word.txt").write_text("marzipan\n")
    write_config(home, f'[providers.live]\napi = "{api}"\nbase_url = "{url}/v1"')
    command = [*PROGRAM, "-p", _PROMPT, "--provider", "live", "--model", "SmolLM3-3B"]
    env = environment(url, HOME=str(home))
    run = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert run.returncode == 0 and "marzipan" in run.stdout.lower(), run.stdout + run.stderr
