"""The Jobs port, through which a session starts and manages jobs."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

from tui_agent.jobs import handover, lifecycle, logs, records
from tui_agent.jobs.launch import start_job
from tui_agent.jobs.spec import JobSpec
from tui_agent.protocol.values import JobInfo
from tui_agent.settings.flags import Parser, add_agent_options, settings_flags
from tui_agent.settings.values import Settings

MAX_SHOWN_BYTES = 8 << 20


class JobManager:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._polls: dict[str, tuple[float, str]] = {}  # by job id: when the next is due, and the last one's error

    async def start(self, prompt: str, flags: Sequence[str] = (), on: str = "local") -> JobInfo:
        parser = Parser(prog="tui-agent job start", add_help=False, allow_abbrev=False)
        add_agent_options(parser)
        options = parser.parse_args(flags)
        settings = handover.with_flags(self._settings, settings_flags(options))
        return logs.describe(await start_job(settings, JobSpec.from_flags(prompt, options), on))

    async def info(self, job_id: str) -> JobInfo:
        record = records.load(job_id)
        due, error = self._polls.get(job_id, (0.0, ""))
        if record.status == "running" and time.monotonic() >= due:
            record, error = await lifecycle.try_refresh(job_id)
            self._polls[job_id] = time.monotonic() + (lifecycle.poll_interval(record) if record.remote else 0), error
        return logs.describe(record, error if record.status == "running" else "")

    async def log(self, job_id: str) -> str:
        await self.info(job_id)
        return await asyncio.to_thread(logs.read_log, records.folder_of(job_id), MAX_SHOWN_BYTES)

    async def diff(self, job_id: str) -> str:
        with (await lifecycle.diff_file(job_id)).open("rb") as file:
            text = file.read(MAX_SHOWN_BYTES).decode("utf-8", "replace")
            return text + (f"\n[… `tui-agent job diff {job_id}` prints the rest …]\n" if file.read(1) else "")

    async def apply(self, job_id: str) -> str:
        return await lifecycle.apply(job_id)

    async def stop(self, job_id: str) -> JobInfo:
        return logs.describe(await lifecycle.stop(job_id))

    async def remove(self, job_id: str) -> None:
        await lifecycle.remove(job_id)
