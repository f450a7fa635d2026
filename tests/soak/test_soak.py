import subprocess
import sys
from pathlib import Path

import pytest

from tests.soak.monkey import play

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="finds stray processes as their subreaper")
def test_a_short_soak_finds_no_fault():
    """These rounds have every ending, fault and answer, and both Ctrl-C and kill -9 with a message in the queue."""
    command = [sys.executable, "-m", "tests.soak", "--rounds", "12", "--seed", "102", "--api", "mixed"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 12 rounds\n" in done.stdout


@pytest.mark.parametrize("seed", range(3))
def test_the_app_survives_a_monkey(seed):
    assert play(seed, actions=100) == ""
