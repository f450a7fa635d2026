"""A write in place that a kill cuts short."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tui_agent.storage import in_place
from tui_agent.system.paths import state_dir

DIES = """
import os, pathlib
from tui_agent.storage import in_place
def half(path, data):
    os.write(os.open(path, os.O_WRONLY), data[:4])
    os.kill(os.getpid(), 9)
in_place._write = half
in_place.overwrite(pathlib.Path("file").resolve(), b"the old text", b"A NEW ONE")
"""


@pytest.mark.parametrize(("later", "left"), [(None, "the old text"), ("my own repair", "my own repair")])
def test_the_old_bytes_come_back_unless_the_user_has_written_since(project, later, left):
    (file := project / "file").write_text("the old text")
    assert subprocess.run([sys.executable, "-c", DIES], cwd=project).returncode == -9
    assert file.read_text() == "A NEold text"
    if later:
        file.write_text(later)
    assert in_place.recover() == [file] * (not later)
    assert file.read_text() == left and not list((state_dir() / "writes").iterdir())


def test_the_sample_of_version_1_is_finished(project, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "samples/writes", state_dir() / "writes")
    monkeypatch.chdir(project)
    (project / "file").write_text("Nld")
    in_place.recover()
    assert (project / "file").read_text() == "old"
