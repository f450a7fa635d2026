"""The flags that set up a run, shared by the app, headless runs and jobs."""

from __future__ import annotations

import argparse
import functools
import math
from pathlib import Path
from typing import NoReturn, get_args

from tui_agent.errors import UserError
from tui_agent.protocol.values import EFFORTS, Mode, RunOptions
from tui_agent.settings.files import read_text
from tui_agent.settings.values import Flags

# Claude Code's. They change nothing that a run may do, so a script that passes one gets a notice and goes on.
_WITHOUT_EFFECT = ("--fallback-model", "--betas", "--thinking", "--thinking-display", "--max-thinking-tokens")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def amount(text: str) -> float:
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _text_of(name: str) -> str:
    return read_text(Path(name).expanduser(), named=True) or ""


def _named(flag: str, value: str) -> str:
    return flag


def _mode(text: str) -> str:
    return "default" if text == "manual" else text  # Claude Code's newer name


def _sources(text: str) -> tuple[str, ...]:
    if not set(sources := tuple(text.replace(",", " ").split())) <= {"user", "project", "local"}:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of user, project and local")
    return sources


def _tools(values: list[str] | None) -> tuple[str, ...] | None:
    return None if values in (None, ["default"]) else tuple(" ".join(values or ()).replace(",", " ").split())


def add_setting_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="the model to use")
    add("--provider", metavar="NAME", help="whose model it is: openai, gemini, ollama, ..., or one from config.toml")
    add("--effort", choices=EFFORTS, help="how hard it thinks, if it takes an effort")
    add("--system-prompt", metavar="TEXT", help="replace the system prompt")
    add("--append-system-prompt", metavar="TEXT", help="add to the system prompt")
    for flag in ("--system-prompt", "--append-system-prompt"):
        add(
            f"{flag}-file", dest=flag[2:].replace("-", "_"), metavar="FILE", type=_text_of, help="likewise, from a file"
        )
    for flag in _WITHOUT_EFFECT:
        add(flag, dest="without_effect", action="append", type=functools.partial(_named, flag), help=argparse.SUPPRESS)
    add("--env-file", metavar="FILE", help="read the endpoint, credential and model from this file")
    add("--mcp-config", metavar="FILE", action="append", default=[], help="MCP servers, as a file or JSON text")
    add("--strict-mcp-config", action="store_true", help="start no other MCP servers")
    add("--agents", metavar="JSON", help="more kinds of subagent, as JSON text or a file")
    add("--tools", metavar="NAMES", action="append", help='offer only these built-in tools; "" for none')
    add("--disable-slash-commands", action="store_true", help="load no commands and no skills")
    add("--settings", metavar="FILE", action="append", default=[], help="settings as Claude Code's, in a file or JSON")
    add("--setting-sources", metavar="LIST", type=_sources, help="which of Claude Code's files: user,project,local")

    add = parser.add_argument_group("permissions").add_argument
    add("--permission-mode", type=_mode, choices=get_args(Mode), help="what may happen unasked")
    add(
        "--dangerously-skip-permissions",
        dest="permission_mode",
        action="store_const",
        const="bypassPermissions",
        help="the same as --permission-mode bypassPermissions",
    )
    add("--add-dir", metavar="FOLDER", action="append", default=[], help="work there as in the project; repeatable")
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
    add("--json-schema", metavar="JSON", help="have the answer fit this schema")
    add("--include-partial-messages", action="store_true", help="stream-json: add the model's stream events")
    add("--include-hook-events", action="store_true", help="stream-json: add each run of a hook")
    add("--verbose", action="store_true", help="text: report steps on stderr; json: print every message")
    add("--max-turns", metavar="N", type=count, help="stop after N model replies")
    add("--max-budget-usd", metavar="X", type=amount, help="stop once X dollars are spent")
    add("--time-budget", metavar="SECONDS", type=amount, help="stop after this long")
    add("--keep-tasks", action="store_true", help="leave background tasks running at the end")


def settings_flags(options: argparse.Namespace) -> Flags:
    if options.sandbox and options.no_sandbox:
        raise UserError("--sandbox and --no-sandbox contradict each other. Give one of them.")
    return Flags(
        model=options.model,
        provider=options.provider,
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
        extra_folders=tuple(options.add_dir),
        settings=tuple(options.settings),
        setting_sources=options.setting_sources,
        agents=options.agents,
        without_effect=tuple(options.without_effect or ()),
        tools=_tools(options.tools),
        strict_mcp_config=options.strict_mcp_config,
        no_slash_commands=options.disable_slash_commands,
    )


def run_options(options: argparse.Namespace) -> RunOptions:
    return RunOptions(
        attended=not options.print,
        by_program=bool(getattr(options, "permission_prompt_tool", None)),
        answer_schema=options.json_schema or "",
        system_prompt=options.system_prompt,
        append_system_prompt=options.append_system_prompt,
        max_turns=options.max_turns,
        max_budget_usd=options.max_budget_usd,
        time_budget=options.time_budget,
        keep_tasks=options.keep_tasks,
        wire_messages=options.output_format != "text",
        wire_stream=options.include_partial_messages,
    )
