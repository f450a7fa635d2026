"""The main command's arguments."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from tui_agent import __version__
from tui_agent.errors import UserError
from tui_agent.settings.flags import Parser, add_agent_options

SUBCOMMANDS = {
    "sessions": "list, prompt, stop, export and delete sessions",
    "tasks": "list, follow and stop background tasks",
    "job": "run the agent detached, on a copy of the project",
    "batch": "run each line of a file as a job, here or on Ray",
    "mcp": "add, list and remove MCP servers",
    "acp": "serve the Agent Client Protocol to an editor",
    "doctor": "show the settings and check the set-up",
}


_RULE_FLAGS = ("--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools", "--tools")


def spread_rules(argv: list[str]) -> list[str]:
    """Claude Code takes `--disallowedTools Edit Bash`. The second rule must not end up in the prompt."""
    spread: list[str] = []
    for place, word in enumerate(argv):
        if word == "--":
            return spread + argv[place:]
        if spread[-2:-1] == ["--add-dir"] and "/" in word and os.path.isdir(word):
            spread.append("--add-dir")
        elif len(spread) > 1 and spread[-2] in _RULE_FLAGS:
            from tui_agent.permissions.rules import looks_like_rules

            if looks_like_rules(word):
                spread.append(spread[-2])
        spread.append(word)
    return spread


def main_parser() -> Parser:
    parser = Parser(
        prog="tui-agent",
        usage="tui-agent [options] [PROMPT]\n       tui-agent SUBCOMMAND ...",
        description="A terminal coding agent that you can always interrupt and that never loses anything.",
        epilog="subcommands:\n" + "\n".join(f"  {name:<10}{purpose}" for name, purpose in SUBCOMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("prompt", metavar="PROMPT", nargs="*", help="the first message")
    add("-p", "--print", action="store_true", help="run PROMPT (or stdin) to the end, print the result and exit")
    add("-c", "--continue", dest="latest", action="store_true", help="resume the project's latest session")
    add("-r", "--resume", metavar="ID", nargs="?", const="", help="resume a session; without ID, pick one")
    add("--fork-session", action="store_true", help="with -c or -r, go on in a copy of that session")
    add("-w", "--worktree", metavar="NAME", nargs="?", const="", help="work on a git worktree and branch of this name")
    add("--session-id", metavar="UUID", help="the id of the new session")
    add("--input-format", choices=("text", "stream-json"), default="text", help="stream-json: take turns from stdin")
    add("--permission-prompt-tool", choices=("stdio",), help="stream-json: ask the other end for approvals")
    add("--demo", action="store_true", help="take the tour: a scripted model in a temporary project")
    add("-v", "--version", action="version", version=f"tui-agent {__version__}")
    add_agent_options(parser)
    return parser


def current_project() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UserError("The current folder no longer exists. Change to your project's folder.") from None
