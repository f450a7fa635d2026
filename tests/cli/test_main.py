"""The command line's own work: parsing, refusing, and choosing a front end."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.frontends.command_line import cli
from tests.support.launching import PROGRAM, environment
from tui_agent import __version__
from tui_agent.cli.arguments import SUBCOMMANDS, main_parser, spread_rules

__all__ = ["cli"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-p"], "There is no prompt"),
        (["-p", "  "], "There is no prompt"),
        (["-p", "Go", "--colour"], "--colour"),
        (["-p", "Go", "--max-turns", "0"], "above 0"),
        (["-p", "Go", "--time-budget", "nan"], "above 0"),
        (["-p", "Go", "--output-format", "xml"], "stream-json"),
        (["-p", "Go", "--allowedTools", "bash(ls"], "--allowedTools"),
        (["-p", "Go", "--env-file", "absent"], "absent"),
        (["-p", "Go", "--model", "home-made", "--max-budget-usd", "1"], "price"),
        (["-p", "Go", "-c"], "no session to continue"),
        (["-p", "Go", "-r"], "needs an id"),
        (["-p", "Go", "-r", "abc"], "no session 'abc'"),
        (["-p", "Go", "-c", "-r", "abc"], "Give one of them"),
        (["Go", "--max-turns", "3"], "Add -p"),
        (["Go"], "needs a terminal"),
    ],
)
def test_misuse_is_one_line_and_status_2(cli, arguments, words):
    ran = cli(*arguments)
    assert (ran.status, ran.out, ran.err.count("\n"), cli.server.requests) == (2, "", 1, [])
    assert words in ran.err


def test_a_missing_key_is_named(cli, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    ran = cli("-p", "Go")
    assert ran.status == 2
    assert "ANTHROPIC_API_KEY" in ran.err


def test_a_folder_that_has_gone(cli, project):
    project.rmdir()
    assert "no longer exists" in cli("-p", "Go").err


@pytest.mark.parametrize(
    ("arguments", "prompt"),
    [(["fix", "-p", "it"], "fix it"), (["-p", "--", "--help", "me"], "--help me"), (["-p", "doctor"], "doctor")],
)
def test_the_prompt_may_stand_anywhere(cli, arguments, prompt):
    assert cli(*arguments).status == 0
    assert cli.server.requests[0].blocks()[0]["text"] == prompt


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_every_subcommand_has_help(cli, capfd, subcommand):
    with pytest.raises(SystemExit, match="0"):
        cli(subcommand, "--help")
    assert f"tui-agent {subcommand}" in capfd.readouterr().out


def test_version(cli, capfd):
    with pytest.raises(SystemExit, match="0"):
        cli("--version")
    assert capfd.readouterr().out == f"tui-agent {__version__}\n"


def test_with_closed_streams_nothing_strays_into_the_journal(cli, home):
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *PROGRAM, "-p", "Go", "--output-format", "stream-json"]
    assert subprocess.run(closed, env=environment(cli.server.url)).returncode == 0
    (journal,) = home.glob("**/*.jsonl")
    assert "SCRIPT-ENDED" in journal.read_text()
    assert '"type":"result"' not in journal.read_text()


def test_the_manual_lists_every_flag():
    manual = (Path(__file__).parents[2] / "docs/headless.md").read_text()
    assert set(re.findall(r"--[a-z][\w-]+", main_parser().format_help())) <= set(re.findall(r"--[\w-]+", manual))


def test_rules_listed_after_one_flag_stay_rules():
    argv = spread_rules(["--disallowedTools", "Edit", "Bash(git push:*)", "WebSearch", "read the docs", "-p"])
    options = main_parser().parse_intermixed_args(argv)
    assert (options.disallowed_tools, options.prompt) == (["Edit", "Bash(git push:*)", "WebSearch"], ["read the docs"])


def test_python_dash_m_imports_nothing_from_the_project(project):
    (project / "argparse.py").write_text("open('ran', 'w')")
    done = subprocess.run([sys.executable, "-m", "tui_agent", "--version"], cwd=project, capture_output=True)
    assert done.returncode == 0 and not (project / "ran").exists()
