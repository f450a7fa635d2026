"""The command line's options, shared by the app, headless runs and jobs."""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import NoReturn, get_args

from tui_agent import __version__
from tui_agent.core.options import RunOptions
from tui_agent.core.ports import EFFORTS, Mode
from tui_agent.errors import UserError
from tui_agent.permissions.rules import looks_like_rules
from tui_agent.settings.values import Flags

SUBCOMMANDS = {
    "sessions": "list, export and delete saved sessions",
    "tasks": "list, follow and stop background tasks",
    "job": "run the agent detached, on a copy of the project",
    "acp": "serve the Agent Client Protocol to an editor",
    "doctor": "show the settings and check the set-up",
}


_RULE_FLAGS = ("--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools")


def spread_rules(argv: list[str]) -> list[str]:
    """Claude Code takes `--disallowedTools Edit Bash`. The second rule must not end up in the prompt."""
    spread: list[str] = []
    for place, word in enumerate(argv):
        if word == "--":
            return spread + argv[place:]
        if len(spread) > 1 and spread[-2] in _RULE_FLAGS and looks_like_rules(word):
            spread.append(spread[-2])
        spread.append(word)
    return spread


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _amount(text: str) -> float:
    try:
        if 0 < (amount := float(text)) < math.inf:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def add_setting_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="the model to use")
    add("--effort", choices=EFFORTS, help="how hard it thinks, if it takes an effort")
    add("--system-prompt", metavar="TEXT", help="replace the system prompt")
    add("--append-system-prompt", metavar="TEXT", help="add to the system prompt")
    add("--env-file", metavar="FILE", help="read the endpoint, credential and model from this file")
    add("--mcp-config", metavar="FILE", action="append", default=[], help="MCP servers, as a file or JSON text")

    add = parser.add_argument_group("permissions").add_argument
    add("--permission-mode", choices=get_args(Mode), help="what may happen unasked")
    for name, alias, verb in (("allowedTools", "allowed", "allow"), ("disallowedTools", "disallowed", "refuse")):
        add(
            f"--{name}",
            f"--{alias}-tools",
            dest=f"{alias}_tools",
            metavar="RULE",
            action="append",
            default=[],
            help=f"{verb} what a rule such as 'bash(pytest *)' covers; repeatable",
        )
    add("--sandbox", action="store_true", help="confine commands to the project, with no network")
    add("--no-sandbox", action="store_true", help="do not, even if the settings or the resumed session would")
    add("--reset-rules", action="store_true", help="on a resume, lift the deny rules that earlier flags gave")
    add("--trust", action="store_true", help="accept the project's endpoint, hooks, servers and rules for this run")
    parser.add_argument("--debug", action="store_true", help="log every step, and not only what goes wrong")


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    add_setting_options(parser)
    add = parser.add_argument_group("headless runs").add_argument
    add("--output-format", choices=("text", "json", "stream-json"), default="text", help="what goes to stdout")
    add("--include-partial-messages", action="store_true", help="stream-json: add the model's stream events")
    add("--include-hook-events", action="store_true", help="stream-json: add each run of a hook")
    add("--verbose", action="store_true", help="text: report steps on stderr; json: print every message")
    add("--max-turns", metavar="N", type=_count, help="stop after N model replies")
    add("--max-budget-usd", metavar="X", type=_amount, help="stop once X dollars are spent")
    add("--time-budget", metavar="SECONDS", type=_amount, help="stop after this long")
    add("--keep-tasks", action="store_true", help="leave background tasks running at the end")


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
    add("--demo", action="store_true", help="take the tour: a scripted model in a temporary project")
    add("--version", action="version", version=f"tui-agent {__version__}")
    add_agent_options(parser)
    return parser


def current_project() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UserError("The current folder no longer exists. Change to your project's folder.") from None


def settings_flags(options: argparse.Namespace) -> Flags:
    if options.sandbox and options.no_sandbox:
        raise UserError("--sandbox and --no-sandbox contradict each other. Give one of them.")
    return Flags(
        model=options.model,
        effort=options.effort,
        permission_mode=options.permission_mode,
        allowed_tools=tuple(options.allowed_tools),
        disallowed_tools=tuple(options.disallowed_tools),
        sandbox=options.sandbox,
        env_file=options.env_file,
        mcp_config=tuple(options.mcp_config),
        trust=options.trust,
        debug=options.debug,
        no_sandbox=options.no_sandbox,
        reset_rules=options.reset_rules,
    )


def run_options(options: argparse.Namespace) -> RunOptions:
    prompts = (options.system_prompt, options.append_system_prompt)
    return RunOptions(not options.print, *prompts, options.max_turns, options.max_budget_usd)
