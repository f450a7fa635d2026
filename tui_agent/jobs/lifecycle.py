"""What any process can do with a started job: refresh, stop, diff, apply and remove. Nothing watches it in between."""

from __future__ import annotations

import asyncio
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.jobs import records
from tui_agent.jobs.hosts import Host, as_user_errors, connect
from tui_agent.jobs.records import DIFF, RESUMED, JobRecord
from tui_agent.jobs.sandboxes.client import RETRY_SECONDS, ScriptReply
from tui_agent.jobs.sandboxes.detached import BUDGET_STOP
from tui_agent.jobs.sandboxes.e2b import SandboxGone
from tui_agent.jobs.workspace.archive import APPLIED, ARCHIVE, extract_diff
from tui_agent.jobs.workspace.files import delete_tree
from tui_agent.jobs.workspace.merge import apply_changes, keep_as_applied, unapplied_work
from tui_agent.storage.journal_files import journals
from tui_agent.system.paths import project_key, state_dir
from tui_agent.system.text import one_line

# Seconds
STOP_GRACE = 6
COMMAND_RETRY_SECONDS = 15  # for a stop or a diff, which the user waits for
REMOVE_RETRY_SECONDS = 5
REMOTE_POLL_INTERVAL = 5.0  # each poll is a new connection
LOCAL_POLL_INTERVAL = 1.0

_EXIT_CODE_OF_STOP = {"stopped": 143, BUDGET_STOP: 124}
_LOST = ScriptReply("lost")


def poll_interval(record: JobRecord) -> float:
    """Shorter for a young job."""
    longest = REMOTE_POLL_INTERVAL if record.remote else LOCAL_POLL_INTERVAL
    return min(longest, max(0.1, (time.time() - record.started) / 10))


async def refresh(job_id: str) -> JobRecord:
    """Brings the record up to date, unless another process is working on the job."""
    async with records.locked(job_id, wait=False) as acquired:
        record = records.load(job_id)
        if acquired and record.status == "running":
            await _update_running(record, retry_for=0)
        return record


async def try_refresh(job_id: str) -> tuple[JobRecord, str]:
    """The record and no error; or, if the job cannot be reached, the last known record and the error."""
    try:
        return await refresh(job_id), ""
    except UserError as error:
        return records.load(job_id), one_line(str(error))


async def stop(job_id: str) -> JobRecord:
    async with records.locked(job_id):
        record = records.load(job_id)
        if record.status == "running":
            await _update_running(record, retry_for=COMMAND_RETRY_SECONDS, stopping=True)
        return record


async def diff_file(job_id: str) -> Path:
    async with records.locked(job_id):
        return (await _fetch_changes(job_id)).folder / DIFF


async def apply(job_id: str) -> str:
    async with records.locked(job_id):
        record = await _fetch_changes(job_id)
        if record.status == "running":
            raise UserError(f"{job_id} is still running; wait for it, or stop it, before you apply its changes.")

        def merge() -> str:
            from tui_agent.storage.checkpoints.activity import Activity

            try:
                with Activity(Path(record.project)).working():
                    return apply_changes(record.folder / ARCHIVE, Path(record.root), job_id, record.merged)
            finally:
                record.save()

        with as_user_errors(record.where):
            return await asyncio.to_thread(merge)


async def unapplied(job_id: str) -> list[str]:
    """The work of an ended job that `apply` has never brought."""
    record = records.load(job_id)
    if not (record.collected or record.host_folder):
        return []
    async with records.locked(job_id):
        record = await _fetch_changes(job_id)
    return unapplied_work(record.folder / ARCHIVE, record.merged)


def is_applied(record: JobRecord) -> bool:
    """Not if its session has gone on since."""
    applied = record.folder / APPLIED
    with suppress(OSError):
        when = (applied if applied.exists() else record.folder / ARCHIVE).stat().st_mtime_ns
        if record.merged and not record.remote and any(p.stat().st_mtime_ns > when for p in journals(record.workdir)):
            return False
    return bool(record.merged)


async def remove(job_id: str, force: bool = False) -> None:
    """Stops the job and deletes all of it. With `force`, what cannot be read or reached is abandoned."""
    async with records.locked(job_id):
        try:
            await discard(records.load(job_id))
        except UserError as error:
            if not force or isinstance(error, records.NewerRecord):
                raise
            await delete_folder(records.folder_of(job_id))


async def discard(record: JobRecord) -> None:
    """Like `remove`, for a caller that holds the lock."""
    if record.host_folder or record.sandbox_id:
        with suppress(SandboxGone):
            async with _connect(record, REMOVE_RETRY_SECONDS) as host:
                if record.host_folder:
                    await host.agent.stop("stopped", STOP_GRACE)
                await host.release()
    with as_user_errors(record.where):
        if record.root and not record.remote:
            await asyncio.to_thread(_delete_sessions, record.workdir)
        await delete_folder(record.folder)


async def delete_folder(folder: Path) -> None:
    await asyncio.to_thread(delete_tree, folder)


@asynccontextmanager
async def _connect(record: JobRecord, retry_for: float) -> AsyncIterator[Host]:
    """Marks the job as lost if its sandbox no longer exists."""
    with as_user_errors(record.where):
        try:
            async with connect(record, retry_for) as host:
                yield host
        except SandboxGone:
            record.host_folder = record.sandbox_id = ""
            _record_end(record, _LOST)
            raise


async def _update_running(record: JobRecord, *, retry_for: float, stopping: bool = False) -> None:
    if not record.host_folder:  # the process that was starting it died
        _record_end(record, _LOST)
        return
    try:
        async with _connect(record, retry_for) as host:
            await _sync(host, stopping=stopping)
    except UserError:
        if record.status == "running":
            raise


async def _fetch_changes(job_id: str) -> JobRecord:
    """Makes sure that the job's changes are here: the final ones, or those so far."""
    record = records.load(job_id)
    if not record.collected:
        if not record.host_folder:
            raise UserError(f"{job_id} left no changes: it never started, or its sandbox is gone.")
        async with _connect(record, COMMAND_RETRY_SECONDS) as host:
            await _sync(host)
            if not record.collected:
                await _collect(host)
    elif _was_resumed(record):
        if record.merged and not (record.folder / APPLIED).exists():  # the first release kept none
            keep_as_applied(record.folder / ARCHIVE)
        async with _connect(record, COMMAND_RETRY_SECONDS) as host:
            await _collect(host)
    return record


def _was_resumed(record: JobRecord) -> bool:
    """From then on its copy can change at any time, also by hand."""
    if record.remote or not record.host_folder:
        return False
    collected, mark = (record.folder / ARCHIVE).stat().st_mtime_ns, record.folder / RESUMED
    if any(path.stat().st_mtime_ns > collected for path in journals(record.workdir)):
        mark.touch()
    return mark.exists()


async def _sync(host: Host, *, stopping: bool = False) -> None:
    """Fetches the logs. Once the job has ended, also records that, fetches its changes and releases the host."""
    record = host.record
    reply = await (host.agent.stop("stopped", STOP_GRACE) if stopping else host.poll())
    if reply.status == "running":
        await host.fetch_logs()
        return
    host.client.retry_for = RETRY_SECONDS  # a dropped connection must not restart a long download
    if not stopping and (record.remote or not record.keep_tasks):
        await host.agent.stop("lost")  # kills whatever it left running
    await host.fetch_logs()
    try:
        if not record.collected:
            await _collect(host)
            record.collected = True
    except UserError:
        _record_end(record, reply)  # the copy stays, and `diff` tries again
        raise
    _record_end(record, reply)
    with suppress(ConnectionError, UserError):  # `rm` tries again
        await host.release()


async def _collect(host: Host) -> None:
    await host.collect()
    await asyncio.to_thread(extract_diff, host.record.folder / ARCHIVE, host.record.folder / DIFF)


def _record_end(record: JobRecord, reply: ScriptReply) -> None:
    if record.status == "running":
        if reply.status == "exited":
            code, ended = reply.detail.split()
            record.exit_code, record.ended = int(code), max(record.started, float(ended))
        else:
            record.exit_code, record.ended = _EXIT_CODE_OF_STOP.get(reply.status), max(record.started, time.time())
        if reply.status == "stopped":
            record.status = "stopped"
        else:
            record.status = "completed" if record.exit_code == 0 else "failed"
    record.save()


def _delete_sessions(project: Path) -> None:
    """Removes what the agent kept outside the job's folder: journals, the logs of commands, and checkpoints."""
    from tui_agent.storage import sessions

    for path in journals(project):
        sessions.delete(path)
    for kind in ("sessions", "checkpoints"):
        shutil.rmtree(state_dir() / kind / project_key(project), ignore_errors=True)
