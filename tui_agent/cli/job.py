"""`tui-agent job`: run the agent detached on a copy of the project, and review its work from any terminal."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from tui_agent.bootstrap import load
from tui_agent.cli.arguments import current_project, main_parser
from tui_agent.errors import UserError
from tui_agent.jobs import handover, lifecycle, logs, records
from tui_agent.jobs.hosts import HostUnreachable
from tui_agent.jobs.launch import start_job
from tui_agent.jobs.records import DIFF, OPTIONS, PROMPT, RESUMED, STATE, TRAJECTORY, JobRecord
from tui_agent.jobs.spec import JobSpec
from tui_agent.jobs.workspace.merge import MergeConflict
from tui_agent.protocol.values import JobInfo
from tui_agent.settings.endpoint import is_loopback
from tui_agent.settings.flags import Parser, add_agent_options, add_setting_options, settings_flags
from tui_agent.settings.values import Flags, Settings
from tui_agent.system.signals import cancel_on_signals
from tui_agent.system.spawn import spawn
from tui_agent.system.text import counted, one_line, plain, visible

_MAX_CONCURRENT_POLLS = 8  # sshd refuses more than ten logins at once


def _parser() -> Parser:
    parser = Parser(prog="tui-agent job", description="Run the agent detached, on a copy of the project.")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    start = actions.add_parser("start", help="start a job and print its id", allow_abbrev=False)
    start.add_argument("prompt", metavar="PROMPT", help="what to do; - reads it from stdin")
    start.add_argument("--on", default="local", metavar="PLACE", help="local, ssh://USER@HOST:PORT or e2b[:TEMPLATE]")
    add_agent_options(start)
    actions.add_parser("list", help="list every job").add_argument("--json", action="store_true", help="as JSON")
    by_id = {
        name: actions.add_parser(name, help=purpose)
        for name, purpose in (
            ("wait", "wait for a job, and exit with its exit status"),
            ("logs", "print its steps"),
            ("diff", "print what it has changed"),
            ("apply", "merge its changes into the project; exit 1 on a conflict"),
            ("stop", "stop it, keeping what it has done"),
            ("resume", "open an ended local job's session in the app, in its copy"),
            ("rm", "delete it and its copy"),
        )
    }
    for action in by_id.values():
        action.add_argument("id", metavar="ID")
    add_setting_options(by_id["resume"])
    by_id["logs"].add_argument("-f", "--follow", action="store_true", help="follow until the job ends")
    by_id["logs"].add_argument("--json", action="store_true", help="print the trajectory as it is")
    by_id["rm"].add_argument("-f", "--force", action="store_true", help="do not ask, even if it runs or is unreachable")
    return parser


def main(argv: list[str]) -> int:
    if argv[:1] == ["run"] and handover.VARIABLE in os.environ:
        return run_agent(Path(argv[1]), os.environ.pop(handover.VARIABLE), keeps_state_there=argv[2] == "remote")
    options = _parser().parse_args(["list", *argv] if argv in ([], ["--json"]) else argv)
    if options.action == "resume":
        return _resume(options)
    if options.action == "start" and options.prompt == "-":
        options.prompt = sys.stdin.buffer.read().decode("utf-8", "replace") if sys.stdin else ""
    return asyncio.run(_run_until_signalled(options))


async def _run_until_signalled(options: argparse.Namespace) -> int:
    """A signal cancels, so that an interrupted start cleans up. asyncio.run handles SIGINT."""
    action = spawn(_run_action(options))
    received = cancel_on_signals(action, (signal.SIGTERM, signal.SIGHUP))
    try:
        return await action
    except asyncio.CancelledError:
        if not received:
            raise
        return 128 + received[0]


def _resume(options: argparse.Namespace) -> int:
    from tui_agent.cli import app
    from tui_agent.frontends.tui.launch import Start
    from tui_agent.host.spec import HostSpec
    from tui_agent.protocol.values import RunOptions
    from tui_agent.storage import sessions
    from tui_agent.storage.journal_files import journals

    record = asyncio.run(lifecycle.try_refresh(options.id))[0]
    if record.remote:
        raise UserError(
            f"{record.id} ran on {record.where}, and its session is gone. Apply its changes, and go on here."
        )
    if record.status == "running":
        raise UserError(f"{record.id} is still running; wait for it, or stop it, before you resume it.")
    if not (saved := journals(record.workdir) if record.host_folder else []):
        raise UserError(f"{record.id} ended before it had a session. `tui-agent job logs {record.id}` says why.")
    given = json.loads((record.folder / OPTIONS).read_bytes())
    prompts = {name: getattr(options, name) or given.get(name) for name in ("system_prompt", "append_system_prompt")}
    flags, state = settings_flags(options), sessions.read(saved[0])
    if (limits := state.limits) and not (flags.model or flags.provider or state.model):
        flags = flags._replace(model=limits.model)
    if not (flags.permission_mode or (limits and limits.mode)):
        flags = flags._replace(permission_mode="acceptEdits")
    (record.folder / RESUMED).touch()
    spec = HostSpec(str(record.workdir), str(current_project()), flags, RunOptions(**prompts), saved[0].stem)
    status = app.run(spec, Start("", spec.session_id, False))
    with contextlib.suppress(OSError):  # the terminal may be gone
        _print(f"Its work is in the copy. `tui-agent job apply {record.id}` brings it to your project.")
    return status


def run_agent(folder: Path, handed_over: str, keeps_state_there: bool) -> int:
    """What a job's launcher runs: an ordinary headless run, with the settings that were handed over."""
    from tui_agent.bootstrap import Bootstrap
    from tui_agent.frontends.headless import run
    from tui_agent.host.local import LocalClient
    from tui_agent.settings.flags import run_options

    options = main_parser().parse_args(["--print", "--output-format", "stream-json"])
    vars(options).update(json.loads((folder / OPTIONS).read_bytes()))
    options.prompt = (folder / PROMPT).read_bytes().decode()
    settings = handover.unpack(handed_over, Path.cwd())
    bootstrap = Bootstrap(settings.project, Flags(), run_options(options), handed_over=settings)
    if keeps_state_there:  # its journal and task logs are then deleted with the job's folder
        os.environ["XDG_STATE_HOME"] = str(folder / STATE)
    return run(LocalClient(bootstrap), options)


async def _run_action(options: argparse.Namespace) -> int:
    match options.action:
        case "start":
            await _start(options)
        case "wait":
            return await _wait(options.id)
        case "logs":
            await _print_logs(options.id, follow=options.follow, raw=options.json)
        case "diff":
            _print_diff(await lifecycle.diff_file(options.id))
        case "apply":
            return await _apply(options.id)
        case "stop":
            _print(f"{options.id}: {_status_text(logs.describe(await lifecycle.stop(options.id)))}")
        case "rm":
            await _remove(options.id, options.force)
        case _:
            await _list(options.json)
    return 0


def _print(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()


def _warn(text: object) -> None:
    print(f"tui-agent: {plain(str(text))}", file=sys.stderr)


def _status_text(job: JobInfo) -> str:
    text = f"failed (exit {job.exit_code})" if job.status == "failed" and job.exit_code else job.status
    return f"{text}, {counted(job.denied, 'call')} denied" if job.denied else text


def notices_of(settings: Settings) -> list[str]:
    untrusted = "This project is not trusted, so the job ignores these (--trust accepts them): "
    return [*settings.notices, *([untrusted + "; ".join(settings.untrusted)] if settings.untrusted else [])]


async def _start(options: argparse.Namespace) -> None:
    settings = load(current_project(), settings_flags(options))
    for notice in notices_of(settings):
        _warn(notice)
    record = await start_job(settings, JobSpec.from_flags(options.prompt, options), options.on)
    if record.remote and is_loopback(settings.endpoint.base_url):
        _warn(f"The job will look for {settings.endpoint.base_url} on the remote, not on this machine.")
    _print(record.id)


async def _watch(job_id: str) -> AsyncIterator[JobRecord]:
    """Yields the record after each poll, until the job has ended. It retries during an outage."""
    record, warned = records.load(job_id), False
    while True:
        try:
            record, warned = await lifecycle.refresh(job_id), False
        except HostUnreachable as error:
            if not warned:
                _warn(f"{error.problem}. Still trying.")
            warned = True
        yield record
        if record.status != "running":
            return
        await asyncio.sleep(lifecycle.poll_interval(record))


async def _wait(job_id: str) -> int:
    async for record in _watch(job_id):
        job = logs.describe(record)
    if job.exit_code != 0 or job.denied:
        status = f"{job.id} {_status_text(job)}"
        _warn(f"{status}: {job.step}" if job.step else status)
    return 1 if job.exit_code is None else job.exit_code


async def _print_logs(job_id: str, *, follow: bool, raw: bool) -> None:
    position = 0
    async for record in _watch(job_id):
        if (path := record.folder / TRAJECTORY).exists():
            with path.open("rb") as file:
                file.seek(position)
                while (line := file.readline()).endswith(b"\n"):
                    position += len(line)
                    if raw:
                        sys.stdout.buffer.write(line)
                    else:
                        for step in logs.steps(line):
                            _print(step)
            sys.stdout.buffer.flush()
        if not follow:
            break
    if stderr := logs.read_stderr(record.folder):
        print(stderr, file=sys.stderr)


def _print_diff(path: Path) -> None:
    with path.open("rb") as file:
        if sys.stdout.isatty():
            for line in file:
                _print(visible(line.decode("utf-8", "replace").removesuffix("\n").removesuffix("\r")))
        else:
            shutil.copyfileobj(file, sys.stdout.buffer)


async def _apply(job_id: str) -> int:
    try:
        _print(await lifecycle.apply(job_id))
    except MergeConflict as conflict:
        _warn(conflict)
        return 1
    return 0


async def _remove(job_id: str, force: bool) -> None:
    try:
        running = not force and (await lifecycle.refresh(job_id)).status == "running"
    except HostUnreachable as error:
        raise UserError(f"{error} `job rm --force` forgets the job here and leaves it there.") from None
    if running:
        raise UserError(f"{job_id} is still running; stop it first, or pass --force.")
    if not force and os.isatty(0) and os.isatty(2) and (names := await lifecycle.unapplied(job_id)):
        _warn(f"{job_id} has work that was never applied: {one_line(', '.join(names), 300)}")
        print("Delete it? [y/N] ", end="", file=sys.stderr, flush=True)
        if (await _read_line()).strip().lower() not in ("y", "yes"):
            raise UserError(f"{job_id} was kept. `tui-agent job apply {job_id}` applies its work.")
    await lifecycle.remove(job_id, force)


async def _read_line() -> str:
    """Not in a thread, which Ctrl-C could not end."""
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 4096).decode(errors="replace")


async def _list(as_json: bool) -> None:
    slots = asyncio.Semaphore(_MAX_CONCURRENT_POLLS)

    async def poll(job_id: str) -> tuple[JobRecord, JobInfo] | None:
        try:
            async with slots:
                record, poll_error = await lifecycle.try_refresh(job_id)
        except UserError as error:
            _warn(error)
            return None
        return record, logs.describe(record, poll_error)

    found = sorted(filter(None, await asyncio.gather(*map(poll, records.job_ids()))), key=lambda job: job[0].started)
    if as_json:
        _print(json.dumps([_as_json(record, job) for record, job in found], indent=2))
    elif not found:
        _print("No jobs.")
    else:
        for record, job in found:
            _print_job(record, job)


def _print_job(record: JobRecord, job: JobInfo) -> None:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(job.started))
    status = f"{_status_text(job)}, applied" if lifecycle.is_applied(record) else _status_text(job)
    _print(f"{job.id}  {status:<18}  {started}  {one_line(job.where)}  {one_line(record.project)}")
    for line in filter(None, (job.prompt, job.step)):
        _print(f"    {one_line(line, 100)}")


def _as_json(record: JobRecord, job: JobInfo) -> dict[str, object]:
    files = {"trajectory": record.folder / TRAJECTORY, "diff": record.folder / DIFF}
    paths = {name: str(path) for name, path in files.items()}
    return {**job._asdict(), "project": record.project, "applied": lifecycle.is_applied(record), **paths}
