"""Starts a job: snapshot the project, provision the host, and launch the agent there."""

from __future__ import annotations

import math
import os
import secrets
import time
from pathlib import Path
from shlex import join, quote

from tui_agent.errors import UserError
from tui_agent.jobs import handover, lifecycle, records
from tui_agent.jobs.hosts import as_user_errors, connect, validate_host
from tui_agent.jobs.records import STDERR, TRAJECTORY, JobRecord
from tui_agent.jobs.sandboxes import scripts
from tui_agent.jobs.sandboxes.client import RETRY_SECONDS
from tui_agent.jobs.spec import BUDGET_MARGIN, JobSpec
from tui_agent.jobs.workspace.secret_files import SecretFiles
from tui_agent.jobs.workspace.snapshot import take_snapshot
from tui_agent.settings.endpoint import key_files
from tui_agent.settings.values import Settings
from tui_agent.system.paths import make_private, state_dir
from tui_agent.system.text import clean


async def start_job(settings: Settings, spec: JobSpec, on: str) -> JobRecord:
    """A failed start leaves nothing behind."""
    validate_host(on)
    if not spec.prompt.strip():
        raise UserError("A job needs a prompt: say what it should do.")
    settings = spec.settings_from(settings)
    with as_user_errors(on):
        job_id = _create_job_folder()
    record = JobRecord(
        id=job_id,
        prompt=clean(spec.prompt[:2000]),
        project=str(settings.project),
        where=on,
        started=time.time(),
        mark=scripts.new_mark(secrets.token_hex(8)),
        keep_tasks=spec.keep_tasks,
    )
    async with records.locked(record.id):
        try:
            with as_user_errors(on):
                record.save()
                spec.write(record.folder)
                await _launch(record, settings, budget=(spec.time_budget or math.inf) + BUDGET_MARGIN)
        except BaseException as error:
            try:
                await lifecycle.discard(record)
            except UserError:
                if isinstance(error, UserError):
                    raise UserError(f"{error} {record.id} may have started: see `tui-agent job list`.") from error
            raise
    return record


def never_copied(settings: Settings) -> list[Path]:
    return [*key_files(settings), Path(os.path.realpath(state_dir())), records.jobs_dir()]


def _create_job_folder() -> str:
    """Returns the new job's id."""
    jobs_dir = make_private(records.jobs_dir())
    while (folder := jobs_dir / f"job_{secrets.token_hex(3)}").exists():
        pass
    folder.mkdir(mode=0o700)
    return folder.name


async def _launch(record: JobRecord, settings: Settings, budget: float) -> None:
    secret_files = SecretFiles(settings) if record.remote else None
    snapshot = await take_snapshot(settings.project, record.folder, never_copied(settings), secret_files)
    record.root, record.tree = str(snapshot.root), snapshot.tree
    async with connect(record, RETRY_SECONDS) as host:
        await host.provision(snapshot, with_mcp=bool(settings.mcp_servers))
        record.save()
        folder = Path(record.host_folder)
        env = {handover.VARIABLE: handover.pack(settings, snapshot.root, folder / "copy", remote=record.remote)}
        await host.agent.start(_agent_command(record), env=env, out_file=str(folder / STDERR), budget=budget)
    if record.remote:
        await lifecycle.delete_folder(record.folder / "store")


def _agent_command(record: JobRecord) -> str:
    location = "remote" if record.remote else "local"
    # -P keeps modules in the project from shadowing the agent's own.
    agent = join([record.python, "-P", "-m", "tui_agent", "job", "run", record.host_folder, location])
    workdir, trajectory = quote(str(record.workdir)), quote(f"{record.host_folder}/{TRAJECTORY}")
    return f"mkdir -p {workdir} && cd {workdir} && exec {agent} >{trajectory}"
