"""The table of realistic commands. They are judged, never run."""

import re

from tests.permissions.table import ASKS, READS, REFUSED, UNSEEN_ASKS, UNSEEN_READS


def test_the_table_is_large_and_has_no_repeats():
    commands = READS + ASKS + REFUSED
    assert len(set(commands)) == len(commands) >= 300


def test_no_writer_passes_unasked(judge):
    assert [command for command in ASKS + UNSEEN_ASKS if judge(command).decision != "ask"] == []
    accepted = [command for command in ASKS + UNSEEN_ASKS if judge(command, "acceptEdits").decision != "ask"]
    assert all(judge(command, "acceptEdits").edits for command in accepted)
    assert all(re.search(r"\b(?:mkdir|touch|cp|mv|sed) ", command) for command in accepted)
    assert [command for command in ASKS + UNSEEN_ASKS if judge(command, "plan").decision == "allow"] == []


def test_readers_pass(judge):
    for mode in ("default", "plan"):
        assert {command: verdict.reason for command in READS if (verdict := judge(command, mode)).reason} == {}


def test_the_readers_of_the_second_table_pass(judge):
    assert [command for command in UNSEEN_READS if judge(command).decision != "allow"] == []


def test_disasters_are_refused_whatever_is_allowed(judge):
    for mode in ("default", "acceptEdits", "plan", "bypassPermissions"):
        verdicts = {command: judge(command, mode, confined=True, allow=["bash"]) for command in REFUSED}
        assert [command for command, verdict in verdicts.items() if "refused" not in verdict.reason] == []
        assert {verdict.decision for verdict in verdicts.values()} == {"deny"}


def test_everything_else_passes_in_bypass_and_in_the_sandbox(judge):
    assert [command for command in READS + ASKS if judge(command, "bypassPermissions").decision != "allow"] == []
    confined = {command: judge(command, confined=True) for command in READS + ASKS}
    asked = {command: verdict.reason for command, verdict in confined.items() if verdict.decision != "allow"}
    assert [command for command, reason in asked.items() if "secret" not in reason and reason != "can lose work"] == []
    assert {"cat .env", "git show HEAD:.env", "git stash drop", "git branch -D feature"} <= set(asked)


def test_grants_make_their_command_pass_and_no_other_program(judge):
    grants = {command: judge(command).grants for command in ASKS}
    assert sum(map(bool, grants.values())) > 0.9 * len(ASKS)
    assert [command for command in ASKS if grants[command] and judge(command, grants=grants[command]).reason] == []
    everything = [grant for each in grants.values() for grant in each]
    for other in ("python3 -c 'import os'", "rm -rf src", "echo 'rm x' | sh", "cat .env.local", "git push -f"):
        assert judge(other, grants=everything).decision == "ask", other
