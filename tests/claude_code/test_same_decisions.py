"""Our decisions in a home and a repository that are set up for Claude Code, beside those of version 2.1.358."""

import json
from pathlib import Path

import pytest

from tests.claude_code.fixture import RECORDED, decisions, scenarios
from tests.support.launching import PROGRAM, environment

pytestmark = pytest.mark.slow

# Our hooks also see a read that a rule denies, and what a command's text runs and attaches.
MORE_HOOKS = {
    "settings": [(10, "PreToolUse Read")],
    "command": enumerate(
        ["PreToolUse Bash", "PostToolUse Bash stdout=<ran-early>", "PreToolUse Read", "PostToolUse Read"], 2
    ),
    "denied command": [(2, "PreToolUse Bash")],
}


@pytest.mark.parametrize("name", scenarios(Path()))
def test_the_same_decisions(tmp_path, name):
    ours = decisions(
        tmp_path / "top", name, lambda url, home, _: ([*PROGRAM, "--trust"], environment(url, HOME=str(home)))
    )
    theirs = json.loads(RECORDED.read_text().replace("<kept-tcp>", "<kept-$1>"))[name]  # it fills in awk's $1
    for place, hook in MORE_HOOKS.get(name, ()):
        theirs["hooks"].insert(place, hook)
    assert ours == theirs
