"""How commands are run: the shell, its environment, and hints for a command that needed a terminal."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError

MAX_COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument

_NON_INTERACTIVE_ENV = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "SYSTEMD_PAGER", "AWS_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
}
_TERMINAL_VARIABLES = ("GPG_TTY", "SSH_TTY", "TTY")
_ABOUT_THE_USERS_WINDOW = r"COLUMNS|LINES|TERMINFO|TERM_PROGRAM\w*|(?:KITTY|ITERM|WEZTERM|VTE|GHOSTTY)_\w+"

_PLAIN_VIM = r"(?:^|[;&|(\n])[ \t]*vim?(?:[ \t]+[^-+\s<;&|()][^\s;&|()]*)*[ \t]*(?:$|[;&|)\n])"  # no flags, no script

_NEEDED_EDITOR = r"Vim: Warning|problem with the editor|editor.{0,20}\bfalse\b|\bfalse\b.{0,20}exited with"
_NEEDED_TERMINAL = (
    r"/dev/tty|not a tty|no tty|not (?:a|to a|from a) terminal|terminal (?:is required|prompts disabled)"
    r"|inappropriate ioctl|EOFError|(?:password|passphrase)[^\n]{0,80}: *$|host key verification failed"
    r"|error opening terminal|permission denied \(publickey|EOF when reading|requires? an? (?:tty|terminal|interactive)"
    r"|raw mode is not supported|must be run interactively|non-interactive (?:mode|shell|session)|^Aborted!$"
    r"|ExitPromptError|failed tty get"
)
_UNANSWERED = (
    r"(?:[\[(]y(?:es)?/no?[\])]\W{0,3}(?:Abort\.)?|\[y,n,\S*\]\?|^(?:\([Pp]db\)|\((?:gdb|lldb)\)|>>>)(?: quit)?"
    r"|\S[?:] (?:[(\[].{0,80}[)\]]:? )?)\s*\Z"
)
_NEEDS_INPUT = (
    r"(?:^|[;&]\s*)(?:\S*/)?(?:i?python[\d.]*|node|irb|ba?sh|zsh|sh|psql|mysql|redis-cli|sqlite3(?: [\w./-]+)?)"
    r"(?: -[ilq])?\s*\Z|(?:^|[;&]\s*)read -\w*[ps]\b(?!.*<)"
)


class Launch(NamedTuple):
    """A command, and how it is to run."""

    command: str
    timeout: float | None = None
    folder: str = ""  # if not the project's top folder
    confined: bool = False
    approved: bool = False  # so it may see secrets
    by_user: bool = False
    name: str = ""
    keep_running: bool = False
    tty: bool = False
    notify_on: str = ""


def environment(base: Mapping[str, str], project: Path) -> dict[str, str]:
    kept = {name: value for name, value in base.items() if name not in _TERMINAL_VARIABLES}
    # Python holds back output that goes to a pipe, which would leave a live tail empty.
    return {"PYTHONUNBUFFERED": "1", **kept, **_NON_INTERACTIVE_ENV, "PWD": str(project)}


def terminal_environment(base: Mapping[str, str], project: Path) -> dict[str, str]:
    """The user's own editor and pager stay."""
    dropped = "|".join([*_TERMINAL_VARIABLES, _ABOUT_THE_USERS_WINDOW])
    kept = {name: value for name, value in base.items() if not re.fullmatch(dropped, name)}
    return {**kept, "TERM": "xterm-256color", "SSH_ASKPASS_REQUIRE": "never", "PWD": str(project)}


def environment_for(command: str, env: Mapping[str, str]) -> Mapping[str, str]:
    """Other editors give up without a terminal. Vim waits for keys on stderr, so it is told to quit instead."""
    return {**env, "VIMINIT": "autocmd VimEnter * cquit"} if "vi" in command and re.search(_PLAIN_VIM, command) else env


def check_command(command: str) -> None:
    if not command.strip():
        raise UserError("The command is empty. Give a command to run.")
    if "\0" in command:
        raise UserError("The command holds a NUL byte, which no program can be given. Write it as printf '\\0'.")
    if (size := len(encode(command))) > MAX_COMMAND_BYTES:
        raise UserError(
            f"The command is {size:,} bytes long, and the limit is {MAX_COMMAND_BYTES:,}. "
            "Write it to a file and run that."
        )


def encode(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:  # the locale cannot encode it
        return text.encode(errors="replace")


def find_program(program: str, env: Mapping[str, str]) -> str:
    """Relative entries of PATH are skipped: they would let a project supply its own shell."""
    folders = [folder for folder in env.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    if found := shutil.which(program, path=os.pathsep.join([*folders, os.defpath])):
        return found
    raise UserError(f"Commands need {program}, which is not on PATH. Install it.")


def terminal_hint(command: str, output: str, failed: bool) -> str:
    """Whether a command seems to have ended for lack of a terminal, judged by the end of its output."""
    end, advice = output[-2000:], "run it with `tty: true`, and type with task_input"
    if failed and re.search(_NEEDED_EDITOR, end, re.IGNORECASE):
        return (
            f"No editor can open here. Pass the text in a flag or a file, accept it with GIT_EDITOR=true, or {advice}."
        )
    unanswered = re.search(_UNANSWERED, end[-200:], re.IGNORECASE | re.MULTILINE)
    asked = unanswered and (failed or not end.endswith("\n") or unanswered[0].startswith(("(", ">", "[y,")))
    wanted_one = failed and re.search(_NEEDED_TERMINAL, end, re.IGNORECASE | re.MULTILINE)
    if asked or wanted_one or ("<<" not in command and re.search(_NEEDS_INPUT, command[-500:])):
        return f"It had no terminal or stdin, so nothing could answer. Use a non-interactive form, or {advice}."
    return ""
