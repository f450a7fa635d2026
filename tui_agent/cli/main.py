"""The command line. It imports one front end, and only once it knows which."""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.errors import UserError
from tui_agent.system.paths import ensure_home

if TYPE_CHECKING:
    from tui_agent.host.spec import HostSpec

USAGE_ERROR = 2
_HEADLESS_ONLY = ("output_format", "max_turns", "max_budget_usd", "time_budget", "keep_tasks", "json_schema")


def main(argv: list[str] | None = None) -> int:
    """Without `argv` it is the whole process, and may end it."""
    if sys.platform == "win32":
        print("tui-agent runs on Linux and macOS. On Windows, use it inside WSL: `wsl --install`.", file=sys.stderr)
        return USAGE_ERROR
    try:
        _occupy_standard_streams()
        ensure_home()
        status = _dispatch(sys.argv[1:] if argv is None else argv, whole_process=argv is None)
        if sys.stdout:
            sys.stdout.flush()
    except UserError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains again as it exits
        return 141
    except OSError as error:
        return _fail(f"{error.filename or 'The system says'}: {error.strerror or error}. Check the path and the disk.")
    return status


def _occupy_standard_streams() -> None:
    """A closed stream's number would go to the next file opened, and output would end up in the journal."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _fail(message: str) -> int:
    from tui_agent.system.text import plain

    if sys.stderr:  # or print falls back on stdout
        print(f"tui-agent: {plain(message)}", file=sys.stderr)
    return USAGE_ERROR


def _dispatch(argv: list[str], whole_process: bool) -> int:
    from tui_agent.cli.arguments import SUBCOMMANDS, main_parser, spread_rules
    from tui_agent.providers import lean_sdk

    if whole_process:
        lean_sdk.enable()
    argv = spread_rules(argv)
    if argv and argv[0] in SUBCOMMANDS:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
            sys.stdout.reconfigure(errors="replace")
        status: int = importlib.import_module(f"tui_agent.cli.{argv[0]}").main(argv[1:])
        return status
    # Intermixed parsing mishandles `--`, which is how a prompt that begins with a dash is given.
    split = argv.index("--") if "--" in argv else len(argv)
    options = main_parser().parse_intermixed_args(argv[:split])
    options.prompt = " ".join([*options.prompt, *argv[split + 1 :]])
    if options.latest and options.resume is not None:
        raise UserError("--continue and --resume both choose a session. Give one of them.")
    _check_session_flags(options)
    if options.input_format == "stream-json":
        if options.output_format != "stream-json" or options.prompt:
            raise UserError(
                "--input-format stream-json needs --output-format stream-json, and takes its prompts from stdin."
            )
        options.print = True
    elif options.permission_prompt_tool:
        raise UserError("--permission-prompt-tool needs --input-format stream-json.")
    if not options.print:
        return _run_app(options)
    if not whole_process:
        return _run_headless(options)
    gc.set_threshold(500_000)  # start-up makes many objects and little garbage
    status = _run_headless(options)
    atexit._run_exitfuncs()
    os._exit(status)  # everything is written and closed, and taking the interpreter apart is slow


def _check_session_flags(options: argparse.Namespace) -> None:
    resumes = options.latest or options.resume is not None
    if options.fork_session and not (options.latest or options.resume):
        raise UserError("--fork-session needs --continue or --resume ID.")
    if options.session_id and resumes and not options.fork_session:
        raise UserError("--session-id names a new session. To go on in a copy under that id, add --fork-session.")


def _spec(options: argparse.Namespace) -> HostSpec:
    from tui_agent.cli.arguments import current_project
    from tui_agent.host.spec import HostSpec
    from tui_agent.settings.flags import run_options, settings_flags

    flags = settings_flags(options)._replace(new_session_id=options.session_id or "", fork=options.fork_session)
    project = here = current_project()
    if options.worktree is not None:
        from tui_agent.attach import worktrees

        project = worktrees.create(here, options.worktree)
    return HostSpec(
        str(project), str(here), flags, run_options(options), "" if options.latest else options.resume or None
    )


def _run_headless(options: argparse.Namespace) -> int:
    from tui_agent.bootstrap import Bootstrap
    from tui_agent.frontends.headless import run
    from tui_agent.host.local import LocalClient

    spec = _spec(options)
    if options.worktree is not None:
        print(f"tui-agent: working in {spec.project}", file=sys.stderr)
    bootstrap = Bootstrap(Path(spec.project), spec.flags, spec.options, options.demo)
    bootstrap.require_model(spec.session_id)
    if spec.session_id is not None and not spec.flags.fork:
        from tui_agent.cli.sessions import take_over

        options.keep_tasks |= take_over(bootstrap.settings.project, spec.session_id)
    return run(LocalClient(bootstrap), options)


def _run_app(options: argparse.Namespace) -> int:
    for name in _HEADLESS_ONLY:
        if getattr(options, name) not in (None, False, "text"):
            raise UserError(f"--{name.replace('_', '-')} is for headless runs. Add -p, or leave it out.")
    from tui_agent.cli import app
    from tui_agent.frontends.tui.launch import Start

    app.require_terminal()  # before a worktree is made
    spec = _spec(options)
    return app.run(spec, Start(options.prompt, spec.session_id, options.resume == ""), options.demo)
