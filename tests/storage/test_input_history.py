"""What the Up key brings back."""

import shutil
import stat
from pathlib import Path

from tui_agent.storage import input_history
from tui_agent.system.paths import state_dir


def stored():
    (path,) = (state_dir() / "inputs").iterdir()
    return path


def test_each_entry_comes_back_once_and_only_in_its_project(project):
    for typed in ("a", "two\nlines 字 \udc80", "a"):
        input_history.remember(project, typed)
    assert input_history.load(project) == ["two\nlines 字 �", "a"]
    assert input_history.load(project.parent) == [] and stat.S_IMODE(stored().stat().st_mode) == 0o600


def test_the_sample_of_version_1_opens_past_newer_and_torn_lines(project):
    input_history.remember(project, "replaced")
    shutil.copy(Path(__file__).parents[1] / "samples/inputs/v1.jsonl", stored())
    with stored().open("a") as file:
        file.write('\n{"version":2,"text":"newer"}\n{"version":1,"te')
    input_history.remember(project, "latest")
    assert input_history.load(project) == ["fix the tests", "!make\n检查", "latest"]


def test_the_file_stays_bounded_and_keeps_the_newest(project, monkeypatch):
    monkeypatch.setattr(input_history, "_MAX_BYTES", 500)
    for number in range(200):
        input_history.remember(project, f"entry {number}")
        assert stored().stat().st_size <= 1000
    assert input_history.load(project)[-10:] == [f"entry {number}" for number in range(190, 200)]


def test_long_inputs_are_kept_apart_up_to_their_number(project):
    long = [f"{number}".ljust(input_history.MAX_CHARACTERS + 1) for number in range(input_history.MAX_LONG_ENTRIES + 1)]
    for typed in ("short", *long):
        input_history.remember(project, typed)
    assert input_history.load(project) == ["short", *long[1:]]


def test_the_one_draft_of_version_1_is_rescued_and_stays_until_it_is_safe(project):
    input_history.remember(project, "earlier")
    (draft := (history := stored()).with_suffix(".draft")).write_text('\n{"version": 1, "text": "unsent"}')
    history.unlink()
    history.mkdir()
    assert not input_history.rescue_draft(project) and draft.exists()
    history.rmdir()
    assert input_history.rescue_draft(project) and input_history.load(project) == ["unsent"] and not draft.exists()
