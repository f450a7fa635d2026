"""Inside a real tmux, with its default settings apart from extended keys."""

import os
import shutil
import subprocess
import tempfile

import pytest

from tests.support.launching import PROGRAM, environment
from tests.support.terminal import Terminal, until
from tests.terminal.steps import BYPASS, DONE, held, runs, write_config

pytestmark = pytest.mark.skipif(not shutil.which("tmux") and not os.environ.get("CI"), reason="needs tmux")


@pytest.fixture
def tmux(model):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        yield (command := ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket"])
        subprocess.run([*command, "kill-server"], capture_output=True)


def test_shift_enter_and_a_notification_get_through(tmux, model, project, home):
    write_config(home, '[ui]\nnotify = "desktop"\n')
    model.script.append(DONE)
    argv = [*tmux, "set", "-s", "extended-keys", "on", ";", "new-session", *PROGRAM]
    with Terminal(argv, project, environment(model.url)) as terminal:
        terminal.wait("% context")
        subprocess.run([*tmux, "send-keys", "one", "S-Enter", "two"], check=True)
        terminal.wait("│ two")
        subprocess.run([*tmux, "send-keys", "-l", "\x1b[O", ";", "send-keys", "Enter"], check=True)
        until(lambda: b"\x1b]777;notify;tui-agent;Turn completed" in terminal.raw, "the notification")
        assert model.requests[0].blocks()[0]["text"] == "one\ntwo"
        until(lambda: not subprocess.check_output([*tmux, "show-options", "-p"]), "the pane's settings to be as before")


def test_a_hidden_window_rings_and_a_copy_reaches_the_buffer(tmux, model, project):
    model.script += [runs(held("hidden")), DONE]
    with Terminal([*tmux, "new-session", *PROGRAM, *BYPASS], project, environment(model.url)) as terminal:
        terminal.wait("% context")
        terminal.say("go")
        terminal.wait("Running until")
        subprocess.run([*tmux, "new-window", "cat"], check=True)
        (project / "hidden").touch()
        until(lambda: b"1" in subprocess.check_output([*tmux, "list-windows", "-F", "#{window_bell_flag}"]), "the bell")
        subprocess.run([*tmux, "last-window"], check=True)
        terminal.wait("ALL-DONE")
        terminal.say("/copy")
        terminal.wait("Copied")
        assert subprocess.check_output([*tmux, "show-buffer"]) == b"ALL-DONE"
