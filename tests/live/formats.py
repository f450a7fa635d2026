"""A tool call and the use of its result, headless, over one wire format."""

import subprocess

from tests.support.launching import PROGRAM, environment
from tests.terminal.steps import write_config

APIS = ("anthropic", "chat", "responses")
RECORDING = "samples/streams/smollm3-{}"  # below tests/
_PROMPT = "Read word.txt with one call of read_file, and stop. After its result, tell me the word."
_SYSTEM = "You cannot see files. To read one, call the read_file tool inside <tool_call></tool_call> tags."

_OTHER_TOOLS = "bash,write_file,edit_file,glob,grep,task_output,task_input,task_stop,todo_write,subagent,web_fetch"


def play(api, url, project, home):
    (project / "word.txt").write_text("marzipan\n")
    write_config(home, f'[providers.live]\napi = "{api}"\nbase_url = "{url}/v1"')
    command = [*PROGRAM, "-p", _PROMPT, "--provider", "live", "--model", "SmolLM3-3B", "--system-prompt", _SYSTEM]
    command += ["--disallowedTools", _OTHER_TOOLS]
    env = environment(url, HOME=str(home))
    run = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert run.returncode == 0 and "marzipan" in run.stdout.lower(), run.stdout + run.stderr
