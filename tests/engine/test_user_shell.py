"""The user's shell functions and aliases, through a real session and a real shell."""

import os
import shutil

import pytest

from tests.support.launching import KEY
from tests.support.model import call
from tests.support.sessions import BYPASS, does
from tui_agent.engine import events as ev
from tui_agent.tasks import user_shell

STARTUP = f"""
case $- in *i*) ;; *) return ;; esac
echo WELCOME; echo started >> ~/starts
export TOOL_DIR=/opt/tool SERVICE_TOKEN=ghp_Zq81LmXw02PbTy77RkAa ANTHROPIC_API_KEY={KEY}
__tool_use() {{ export PATH="$TOOL_DIR/$1:$PATH"; }}
tool() {{ case $1 in use) "__tool_$1" "$2" ;; *) echo "[$SERVICE_TOKEN$ANTHROPIC_API_KEY]" ;; esac; }}
keyed() {{ echo {KEY}; }}
ls() {{ echo SHADOWED; }}
cd() {{ echo SHADOWED; }}
alias greet='echo aliased'
"""


async def outputs(rig, *commands, by_user=()):
    rig.script(*(does(call("bash", command=command)) for command in commands))
    app = rig.open(BYPASS)
    await app.complete()
    for command in by_user:
        app.session.queue.submit(f"!{command}", "shell")
        await app.ended()
    return [result.text.removesuffix(result.remark) for result in app.of(ev.ToolFinished)]


@pytest.mark.parametrize("shell", ["bash", "zsh"])
async def test_functions_are_there_without_banners_secrets_or_shadows(rig, home, monkeypatch, shell):
    if not (shutil.which(shell) or os.environ.get("CI")):
        pytest.skip(f"needs {shell}")
    monkeypatch.setenv("SHELL", shutil.which(shell))
    only_zsh = "odd() { for x (a b) { echo ${(U)x} }; () { touch ~/ran } }" if shell == "zsh" else ""
    (home / f".{shell}rc").write_text(STARTUP + only_zsh)
    commands = ["tool use 20; cd /; ls -d .; echo ${PATH%%:*}", "tool", "keyed || greet", "tool use 1; bash -c tool"]
    used, secrets, missing, child, alias = await outputs(rig, *commands, by_user=["greet"])
    assert (used, secrets, alias) == (".\n/opt/tool/20", "[]", "aliased")
    assert missing.count("command not found") == 2 and "command not found" in child
    assert (home / "starts").read_text() == "started\n" and not (home / "ran").exists()


@pytest.mark.parametrize(("startup", "cause"), [("sleep 60", "took over"), ("exec true", "starts another")])
async def test_a_start_up_file_that_never_finishes_stops_no_command(rig, home, monkeypatch, startup, cause):
    monkeypatch.delenv("SHELL", raising=False)
    monkeypatch.setattr(user_shell, "MAX_SECONDS", 0.3 if "sleep" in startup else 30)
    (home / ".bashrc").write_text(startup)
    works, missing = await outputs(rig, "echo fine", "nvm use 20")
    assert works == "fine" and cause in missing


async def test_a_command_gets_only_what_it_calls_and_a_lookup_shows_no_body(rig, home, monkeypatch):
    monkeypatch.delenv("SHELL", raising=False)
    (home / ".bashrc").write_text(f"{STARTUP}db() {{ mysql -pHush; }}")
    named, looked_up = await outputs(rig, "echo tool db; declare -F; env | grep TOOL_", "type db")
    assert named == "tool db" and "db is a function" in looked_up and "Hush" not in looked_up


async def test_nothing_is_read_until_a_command_could_need_it(rig, home):
    (home / ".bashrc").write_text(STARTUP)
    rig.script(does(call("bash", command="ls")))
    await rig.open().complete()
    assert not (home / "starts").exists()


@pytest.mark.parametrize(
    ("shell", "startup"),
    [
        ("zsh", "setopt extendedglob; typeset -A M=(k v); show() { print -r ${1:h} $LIST[1] $M[k] $URL ^*.txt }"),
        ("bash", "shopt -s extglob; declare -A M=([k]=v)\nshow() { echo ${1%/*} $LIST ${M[k]} $URL !(*.txt); }"),
    ],
)
async def test_a_function_answers_as_it_does_in_its_own_shell(rig, home, project, monkeypatch, shell, startup):
    if not (shutil.which(shell) or os.environ.get("CI")):
        pytest.skip(f"needs {shell}")
    monkeypatch.setenv("SHELL", shutil.which(shell))
    monkeypatch.setenv("GONE", "here")
    (project / "sub").mkdir()
    (project / "sub/a.py").touch()
    (project / "sub/b.txt").touch()
    (home / f".{shell}rc").write_text(
        f"LIST=(one two) URL=http://localhost:8000/v1; export ROOT_PREFIX=/usr\n{startup}\n"
        """enter() { cd sub; export SEEN="$(printenv ROOT_PREFIX) it's"; unset GONE; cat; return 3; }"""
    )
    (shown,) = await outputs(rig, 'enter <<<in; echo "$? $SEEN ${GONE-gone}"; show x/y; shopt -q extglob || echo off')
    assert shown == "in\n3 /usr it's gone\nx one v http://localhost:8000/v1 a.py\noff"
