"""What the model gets of an output that is too long."""

from pathlib import Path

import pytest

from tui_agent.tasks.excerpt import excerpt
from tui_agent.tasks.log_reader import Log

WARNINGS = [f"src/error_{number}.c:1:1: warning: unused variable 'error' [-Werror=unused]" for number in range(4000)]


def cut(folder, lines, start=0):
    Path((log := Log(folder)).path).write_text("\n".join(lines) + "\n")
    text, clipped = excerpt(log, start, log.size())
    assert clipped and len(text) < 22_000
    return text


@pytest.mark.parametrize(
    "error",
    [
        "src/net.c:88:5: \x1b[31merror:\x1b[0m 'port' undeclared",
        "error[E0308]: mismatched types",
        "src/a.ts(3,1): error TS2322: Type 'string' is not assignable",
        "make[2]: *** [Makefile:12: net.o] Error 1",
        "FAILED tests/test_a.py::test_b - assert 1 == 2",
        "--- FAIL: TestParse (0.00s)",
        "requests.exceptions.ConnectionError: refused",
        "[ERROR] Failed to execute goal",
        "npm ERR! code ELIFECYCLE",
        "npm error code ERESOLVE",
        "main.c:(.text+0x1f): undefined reference to `start'",
    ],
)
def test_an_error_in_the_middle_is_kept_with_its_line_number(tmp_path, error):
    text = cut(tmp_path, [*WARNINGS[:2000], error, "the detail", *WARNINGS[2000:]], start=len(WARNINGS[0]) + 1)
    head, _, tail = text.partition("[The errors among them, with their line numbers in the log:]\n")
    found, detail, _, _, *rest = tail.splitlines()
    assert (found, detail) == ("2001: " + error.replace("\x1b[31m", "").replace("\x1b[0m", ""), "2002: the detail")
    assert {*head.splitlines()[:-1], *rest} <= set(WARNINGS) and rest[-1] == WARNINGS[-1]


def test_an_error_that_repeats_does_not_crowd_out_another(tmp_path):
    text = cut(tmp_path, [*(f"ERROR retry {number}" for number in range(9000)), "fatal: out of disk", *WARNINGS])
    assert "9001: fatal: out of disk" in text and "more error lines" in text


def test_one_huge_line_keeps_its_ends(tmp_path):
    text = cut(tmp_path, ["head" + "." * 300_000 + "tail"])
    assert text.startswith("head.") and text.endswith(".tail\n")


def test_lines_are_numbered_across_megabytes_that_hold_no_error(tmp_path):
    quiet = ["compiled one more file\0"] * 60_000
    text = cut(tmp_path, [*quiet, "fatal: the first", *quiet, "panic: the second", *quiet])
    assert "\n60001: fatal: the first\n" in text and "\n120002: panic: the second\n" in text
