"""Starts jobs, and looks after them from any later process. Nothing watches a job in between."""

from __future__ import annotations

import argparse
import asyncio
import dataclasses
import math
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from shlex import join, quote

from tui_agent.errors import UserError
from tui_agent.jobs import changes, far_side, handover, records, trajectory, workspace
from tui_agent.jobs.detached import PATIENCE, State
from tui_agent.jobs.hosted import SandboxGone
from tui_agent.jobs.hosts import Host, check_place, reach
from tui_agent.jobs.records import ARCHIVE, DIFF, STDERR, TRAJECTORY, Record
from tui_agent.jobs.secret_files import SecretFiles
from tui_agent.protocol.values import JobInfo
from tui_agent.settings.endpoint import key_files
from tui_agent.settings.flags import Parser, add_agent_options
from tui_agent.settings.values import Settings
from tui_agent.system.paths import make_private, project_key, state_dir
from tui_agent.system.text import clean, one_line, plain

STOP_GRACE = 6
BUDGET_MARGIN = 30  # the agent keeps its own time budget; the launcher steps in only if it fails to
REMOTE_INTERVAL = 5.0  # seconds between looks at a remote, each of which is a new connection
SHOWN_BYTES = 8 << 20
_ENDINGS = {"stopped": 143, "spent": 124}


class Unreachable(UserError):
    """The job's machine does not answer now, which says nothing about the job."""


class JobManager:
    """The Jobs port."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._looks: dict[str, tuple[float, str]] = {}  # job id -> when to look again, and what went wrong last

    async def start(self, prompt: str, flags: Sequence[str] = (), on: str = "local") -> JobInfo:
        parser = Parser(prog="tui-agent job start", add_help=False, allow_abbrev=False)
        add_agent_options(parser)
        options = parser.parse_args(flags)
        return describe(await start(handover.with_flags(self._settings, options), prompt, options, on))

    async def info(self, job_id: str) -> JobInfo:
        record = records.load(job_id)
        due, trouble = self._looks.get(job_id, (0.0, ""))
        if record.status == "running" and time.monotonic() >= due:
            record, trouble = await glance(job_id)
            self._looks[job_id] = time.monotonic() + (look_interval(record) if record.remote else 0), trouble
        return describe(record, trouble if record.status == "running" else "")

    async def log(self, job_id: str) -> str:
        await self.info(job_id)
        folder = records.folder_of(job_id)

        def read() -> str:
            lines = trajectory.tail(folder / TRAJECTORY, SHOWN_BYTES).splitlines()
            return "\n".join([*(step for line in lines for step in trajectory.steps(line)), complaints(folder)]).strip()

        return await asyncio.to_thread(read)

    async def diff(self, job_id: str) -> str:
        with (await diff_file(job_id)).open("rb") as file:
            text = file.read(SHOWN_BYTES).decode("utf-8", "replace")
            return text + (f"\n[… `tui-agent job diff {job_id}` prints the rest …]\n" if file.read(1) else "")

    async def apply(self, job_id: str) -> str:
        return await apply(job_id)

    async def stop(self, job_id: str) -> JobInfo:
        return describe(await stop(job_id))

    async def remove(self, job_id: str) -> None:
        await remove(job_id)


def look_interval(record: Record) -> float:
    return min(REMOTE_INTERVAL if record.remote else 1.0, max(0.1, (time.time() - record.started) / 10))


def complaints(folder: Path) -> str:
    said = trajectory.tail(folder / STDERR, 1 << 14).decode("utf-8", "replace")
    return trajectory.for_a_job(plain(said)).strip()


def describe(record: Record, trouble: str = "") -> JobInfo:
    step = trouble or trajectory.latest_step(record.folder / TRAJECTORY)
    if record.status == "failed" and record.exit_code is None:
        step = "Lost: it was killed, or its machine restarted or is gone"
    elif record.status == "failed" and not step:
        step = one_line(complaints(record.folder).rpartition("\n")[2])
    return JobInfo(
        record.id, record.prompt, record.status, record.started, record.ended, record.exit_code, record.where, step
    )


@contextmanager
def _explained(where: str) -> Iterator[None]:
    try:
        yield
    except (ConnectionError, TimeoutError) as error:
        raise Unreachable(f"Cannot reach {where}: {one_line(str(error)).rstrip('.')}. Try again later.") from error
    except OSError as error:
        raise UserError(f"{error.filename or 'The system says'}: {error.strerror}. Check the disk.") from error


async def start(settings: Settings, prompt: str, options: argparse.Namespace, on: str) -> Record:
    """`settings` already reflect `options`, but for the permission mode."""
    check_place(on)
    if not prompt.strip():
        raise UserError("A job needs a prompt: say what it should do.")
    if settings.needs_credential:
        raise UserError("A job needs an API key. Set ANTHROPIC_API_KEY, or run tui-agent once to set up.")
    if not settings.model:
        raise UserError(f"A job needs a model for {settings.endpoint.base_url}. Set MODEL_ID, or pass --model.")
    settings = dataclasses.replace(settings, mode=options.permission_mode or "acceptEdits")
    prompt, mark = clean(prompt), far_side.new_mark(secrets.token_hex(8))
    record = Record("", prompt[:2000], str(settings.project), on, time.time(), mark, keep_tasks=options.keep_tasks)
    with _explained(on):
        make_private(records.jobs_dir())
        while record.folder.exists():
            record.id = f"job_{secrets.token_hex(3)}"
        record.folder.mkdir(mode=0o700)
    async with records.locked(record.id):
        try:
            with _explained(on):
                record.save()
                (record.folder / handover.PROMPT).write_bytes(prompt.encode())
                (record.folder / handover.OPTIONS).write_bytes(handover.run_options(options))
                await _launch(record, settings, (options.time_budget or math.inf) + BUDGET_MARGIN)
        except BaseException as error:
            try:
                await _discard(record, 5)
            except UserError:
                if isinstance(error, UserError):
                    raise UserError(f"{error} {record.id} may have started: see `tui-agent job list`.") from error
            raise
    return record


async def _launch(record: Record, settings: Settings, budget: float) -> None:
    left_out = [*key_files(settings), Path(os.path.realpath(state_dir())), records.jobs_dir()]
    secret_files = SecretFiles(settings) if record.remote else None
    snapshot = await workspace.snapshot(settings.project, record.folder, left_out, secret_files)
    record.root, record.tree = str(snapshot.root), snapshot.tree
    async with reach(record, PATIENCE) as host:
        await host.furnish(snapshot, bool(settings.mcp_servers))
        record.save()
        for name in (handover.PROMPT, handover.OPTIONS):
            await host.send(name)
        far, workdir = Path(record.far_folder), quote(str(record.workdir))
        # -P keeps modules in the project from standing in for the agent's own.
        agent = join(
            [record.python, "-P", "-m", "tui_agent", "job", "run", str(far), "guest" if record.remote else "own"]
        )
        cmd = f"mkdir -p {workdir} && cd {workdir} && exec {agent} >{quote(str(far / TRAJECTORY))}"
        env = {handover.VARIABLE: handover.pack(settings, snapshot.root, far / "copy", record.remote)}
        await host.run.start(cmd, env, None, str(far / STDERR), budget)
    if record.remote:
        await _delete(record.folder / "store")


@asynccontextmanager
async def _visit(record: Record, patience: float) -> AsyncIterator[Host]:
    with _explained(record.where):
        try:
            async with reach(record, patience) as host:
                yield host
        except SandboxGone:
            record.far_folder = record.sandbox_id = ""
            _end(record, State("lost"))
            raise


def _end(record: Record, state: State) -> None:
    if record.status == "running":
        code, ended = state.detail.split() if state.word == "exited" else (_ENDINGS.get(state.word), time.time())
        record.exit_code = None if code is None else int(code)
        record.ended = max(record.started, float(ended))
        record.status = "stopped" if state.word == "stopped" else "completed" if record.exit_code == 0 else "failed"
    record.save()


async def _collect(host: Host) -> None:
    await host.collect()
    await asyncio.to_thread(changes.extract_diff, host.record.folder / ARCHIVE, host.record.folder / DIFF)


async def _look(host: Host, stopping: bool = False) -> None:
    """Brings the record up to date. Once the job has ended, fetches its work and gives back the remote."""
    record = host.record
    state = await (host.run.stop("stopped", STOP_GRACE) if stopping else host.poll())
    if state.word != "running":
        host.link.patience = PATIENCE  # a cut must not send a long download back to its beginning
        if not stopping and (record.remote or not record.keep_tasks):
            await host.run.stop("lost")  # whatever it left running
    await host.fetch_logs()
    if state.word == "running":
        return
    try:
        if not record.collected:
            await _collect(host)
            record.collected = True
    except UserError:
        _end(record, state)  # the copy stays, and `diff` tries again
        raise
    _end(record, state)
    with suppress(ConnectionError, UserError):  # `rm` tries again
        await host.release()


async def refresh(job_id: str) -> Record:
    async with records.locked(job_id, wait=False) as had:
        record = records.load(job_id)
        if had and record.status == "running":
            await _update(record, 0)
        return record


async def glance(job_id: str) -> tuple[Record, str]:
    """The record, and nothing; or, if the job cannot be reached, the record as last seen, and why."""
    try:
        return await refresh(job_id), ""
    except UserError as error:
        return records.load(job_id), one_line(str(error))


async def _update(record: Record, patience: float, stopping: bool = False) -> None:
    if not record.far_folder:  # the process that was starting it died
        _end(record, State("lost"))
        return
    try:
        async with _visit(record, patience) as host:
            await _look(host, stopping)
    except UserError:
        if record.status == "running":
            raise


async def stop(job_id: str) -> Record:
    async with records.locked(job_id):
        record = records.load(job_id)
        if record.status == "running":
            await _update(record, 15, stopping=True)
        return record


async def _with_changes(job_id: str) -> Record:
    """Sees to it that the job's changes are here: the final ones, or those so far."""
    record = records.load(job_id)
    if not record.collected:
        if not record.far_folder:
            raise UserError(f"{job_id} left no changes: it never started, or its sandbox is gone.")
        async with _visit(record, 15) as host:
            await _look(host)
            if not record.collected:
                await _collect(host)
    return record


async def diff_file(job_id: str) -> Path:
    async with records.locked(job_id):
        return (await _with_changes(job_id)).folder / DIFF


async def apply(job_id: str) -> str:
    async with records.locked(job_id):
        record = await _with_changes(job_id)
        if record.status == "running":
            raise UserError(f"{job_id} is still running; wait for it, or stop it, before you apply its changes.")

        def merge() -> str:
            try:
                return changes.apply(record.folder / ARCHIVE, Path(record.root), job_id, record.merged)
            finally:
                record.save()

        with _explained(record.where):
            return await asyncio.to_thread(merge)


async def unapplied(job_id: str) -> list[str]:
    """The files of an ended job that `apply` has never brought."""
    record = records.load(job_id)
    if not (record.collected or record.far_folder):
        return []
    async with records.locked(job_id):
        record = await _with_changes(job_id)
    return [name for name in changes.names_in(record.folder / ARCHIVE) if name not in record.merged]


async def remove(job_id: str, force: bool = False) -> None:
    """Stops the job and deletes all of it. With `force`, what cannot be read or reached is given up."""
    async with records.locked(job_id):
        try:
            await _discard(records.load(job_id), 5)
        except UserError as error:
            if not force or isinstance(error, records.NewerRecord):
                raise
            await _delete(records.folder_of(job_id))


async def _discard(record: Record, patience: float) -> None:
    if record.far_folder or record.sandbox_id:
        with suppress(SandboxGone):
            async with _visit(record, patience) as host:
                if record.far_folder:
                    await host.run.stop("stopped", STOP_GRACE)
                await host.release()
    with _explained(record.where):
        if record.root and not record.remote:
            await asyncio.to_thread(_forget_sessions, record.workdir)
        await _delete(record.folder)


def _forget_sessions(project: Path) -> None:
    """Removes what the agent kept outside the job's folder: journals, the logs of commands, and checkpoints."""
    from tui_agent.storage import sessions

    for path in sessions.journals(project):
        sessions.delete(path)
    for kind in ("sessions", "checkpoints"):
        shutil.rmtree(state_dir() / kind / project_key(project), ignore_errors=True)


async def _delete(folder: Path) -> None:
    def delete() -> None:
        for parent, names, _ in os.walk(folder):  # some tools make their folders read-only
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                    path.chmod(0o700)
        shutil.rmtree(folder)

    await asyncio.to_thread(delete)
