"""What must hold for any command or path."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.permissions.table import ASKS, READS
from tui_agent.engine.tool import Action
from tui_agent.permissions.rules import check_rule

CONSTRUCTS = [
    *(
        "ls; @",
        "@\nls",
        "ls && @",
        "ls || @",
        "ls | @",
        "ls & @",
        "! @",
        "(@\n)",
        "{ @\n}",
        "{ @\n} 2>/dev/null | head",
    ),
    *("echo $( @\n)", 'echo "a $( @\n) b"', "x=$( @\n)", "cat <( @\n)", "echo >( @\n)", "cat <<< $( @\n)"),
    *("if @\nthen ls; fi", "if ls; then ls; else @\nfi", "while @\ndo ls; done", "for i in a b; do @\ndone"),
    *("for i in $( @\n); do ls; done", "case a in a) @\n;; esac", "[[ -n $( @\n) ]]", "echo ${x:-$( @\n)}"),
    *("g() { @\n}; g", "echo $(( $( @\n) ))", "ls # note\n@", "time { @\n}", "coproc { @\n}"),
]
WRAPPERS = ["bash -c", "sh -c", "eval", "timeout 5 bash -c", "env nice bash -ec", "find . -exec sh -c", "xargs bash -c"]
SYNTAX = [
    *"'\"\\`$(){}[]<>|&;#\n\t !*?=-,~/\r\0\ud800é",
    *("\\\n", "$(", "${", "$((", "<<E", "\nE\n", "<<<", "&&", "[[", "]]", "if", "for", "do", "case", "..", "-c", "--"),
]


def quoted(text):
    return "'" + text.replace("'", "'\\''") + "'"


@st.composite
def nested(draw, commands):
    command = draw(st.sampled_from(commands))
    for layer in draw(st.lists(st.sampled_from(CONSTRUCTS + WRAPPERS), min_size=1, max_size=3)):
        command = layer.replace("@", command) if "@" in layer else f"{layer} {quoted(command)}"
    return command


@st.composite
def damaged(draw, commands, syntax=SYNTAX):
    command = draw(commands)
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(command)))
        command = command[:at] + draw(st.sampled_from(syntax)) + command[at + draw(st.integers(0, 1)) :]
    return command


@settings(max_examples=250)
@given(nested(ASKS))
def test_no_construct_makes_a_command_pass(judge, command):
    assert judge(command).decision != "allow"


@settings(max_examples=150)
@given(nested(["rm -rf /", "sudo shutdown now", 'rm -r "$HOME"', "dd if=a of=/dev/sda", "mkfs.ext4 /dev/sda"]))
def test_no_construct_hides_a_disaster(judge, command):
    assert judge(command, "bypassPermissions").decision == "deny"


@settings(max_examples=250)
@given(damaged(st.sampled_from(READS + ASKS) | nested(ASKS)) | st.lists(st.sampled_from(SYNTAX)).map("".join))
def test_any_input_gets_a_verdict_whose_grants_work(judge, command):
    verdict = judge(command, deny=["Read(never/**)"])
    assert verdict.decision == "allow" or verdict.reason
    for grant in verdict.grants:
        check_rule(grant)
    if verdict.grants:
        assert judge(command, grants=verdict.grants).decision == "allow"


@given(
    st.sampled_from(["read_file", "grep", "write_file"]),
    st.sampled_from(["", "../", "../other/.ssh/"]),
    st.text("ab *?[]{},\\~!#()", min_size=1, max_size=6),
    st.sampled_from(["", ".key"]),
)
def test_a_grant_for_a_file_covers_it_and_not_the_next(judge, sample, tool, folder, name, suffix):
    def action(name):
        return Action(tool, "write" if tool == "write_file" else "read", os.path.normpath(f"{sample}/{folder}{name}"))

    grants = judge(action(name + suffix)).grants
    assert judge(action(name + suffix), grants=grants).decision == "allow"
    assert judge(action("next.key"), grants=grants).decision == "ask"


@pytest.mark.parametrize(
    "piece", ["(", "$(", '"$(', "`", "a|", "a&&", "${", "{a,b}", "cat <<E\n$(", "env ", "eval ", "*/", "[", "\\"]
)
def test_deeply_nested_input_asks_without_hanging(judge, piece):
    assert judge(piece * 300 + " touch x").decision == "ask"


def test_input_beyond_the_limits_asks_and_still_hides_no_disaster(judge):
    for padding in (
        "a|" * 50_000,
        "echo " + "a" * 300_000,
        "echo {1..999}{1..999}",
        "for i in {1..99}; do " * 3 + "ls" + "; done" * 3,
    ):
        assert judge(f"{padding}; cat {{1..9999}}").decision == "ask"
        assert judge(f"{padding}; reboot", "bypassPermissions").decision == "deny"


@settings(max_examples=150)
@given(
    damaged(
        st.builds(
            str.replace,
            st.sampled_from(["echo '@'", "echo a #@", "cat <<'E'\n@\nE", "x='@'; echo $x", "echo $(echo '@')"]),
            st.just("@"),
            st.sampled_from(["touch c", "$(touch c)", "`touch c`", ";touch c"]),
        ),
        [piece for piece in SYNTAX if piece not in ("/", "~", "..", "\0", "\ud800")],
    )
)
def test_bash_agrees_that_what_passes_changes_nothing(judge, sample, command):
    """The worst that these could do, if one got through, is to create a file in the sample project."""
    if judge(command).decision == "allow":
        before = os.listdir(sample)
        subprocess.run(["bash", "-c", command], cwd=sample, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        assert os.listdir(sample) == before
