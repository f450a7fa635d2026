"""Answers the requests that are about jobs."""

from __future__ import annotations

from typing import Any

from tui_agent.engine import events as ev
from tui_agent.engine.model import ModelChoice
from tui_agent.engine.ports import Jobs
from tui_agent.engine.session.session import Session
from tui_agent.engine.state import SessionState
from tui_agent.permissions.rules import names_a_task
from tui_agent.protocol import requests as rq


async def handle_job_request(request: rq.JobRequest[Any], jobs: Jobs, session: Session) -> Any:
    match request:
        case rq.StartJob(prompt, model):
            state = session.state
            choice = session.dependencies.model.choose(model or state.model, state.provider, is_name=not model)
            job = await jobs.start(prompt, _flags_of(state, choice))
            session.emit(ev.JobStarted(job.id))
            return job
        case rq.GetJob(job_id):
            return await jobs.info(job_id)
        case rq.ReadJobLog(job_id):
            return await jobs.log(job_id)
        case rq.GetJobDiff(job_id):
            return await jobs.diff(job_id)
        case rq.StopJob(job_id):
            return await jobs.stop(job_id)
        case rq.ApplyJob(job_id):
            prompt, outcome = (await jobs.info(job_id)).prompt, await jobs.apply(job_id)
            session.queue.add_note(f"[The user applied the changes of a job ({prompt[:200]}). {outcome}]")
            return outcome
        case rq.DiscardJob(job_id):
            return await jobs.remove(job_id)
    raise NotImplementedError(type(request).__name__)


def _flags_of(state: SessionState, model: ModelChoice) -> list[str]:
    flags = [
        f"--model={model.name}",
        f"--provider={model.provider}",
        *(f"--allowedTools={grant}" for grant in state.grants if not names_a_task(grant)),
    ]
    if state.mode != "default":
        flags.append(f"--permission-mode={state.mode}")
    if state.sandbox:
        flags.append("--sandbox")
    if state.effort:
        flags.append(f"--effort={state.effort}")
    return flags
