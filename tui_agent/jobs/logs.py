"""A job's trajectory (its stream-json output) and its stderr, as plain lines for display."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tui_agent.jobs.records import STDERR, TRAJECTORY, JobRecord
from tui_agent.protocol.values import JobInfo
from tui_agent.system.text import Json, one_line, plain

_SUBJECT_ARGUMENTS = ("command", "pattern", "path", "url", "task_id", "description")
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)
# By terminal_reason. The run's own messages for these advise --continue, which a job cannot do.
_JOB_ENDINGS = {
    "max_turns": "Reached its limit of turns. Raise --max-turns.",
    "budget_exhausted": "Spent its budget. Raise --max-budget-usd.",
    "time_budget": "Spent its time budget. Raise --time-budget.",
    "interrupted": "Stopped.",
}


def describe(record: JobRecord, error: str = "") -> JobInfo:
    """`error`, from a failed poll, takes the place of the latest step."""
    step = error or _latest_step(record.folder / TRAJECTORY)
    if record.status == "failed" and record.exit_code is None:
        step = "Lost: it was killed, or its machine restarted or is gone"
    elif record.status == "failed" and not step:
        step = one_line(read_stderr(record.folder).rpartition("\n")[2])
    return JobInfo(
        id=record.id,
        prompt=record.prompt,
        status=record.status,
        started=record.started,
        ended=record.ended,
        exit_code=record.exit_code,
        where=record.where,
        step=step,
        denied=0 if record.status == "running" else len(result_of(record.folder).get("permission_denials", ())),
    )


def ending_of(folder: Path) -> str:
    """Why a run did not complete."""
    result = result_of(folder)
    return _JOB_ENDINGS.get(result.get("terminal_reason", ""), result.get("result")) or read_stderr(folder)[-400:]


def result_of(folder: Path) -> Json:
    """The trajectory's last message; empty if the run did not get so far."""
    for size in (1 << 16, 1 << 26):
        with suppress(IndexError, *_MALFORMED):
            last: Json = json.loads(_tail(folder / TRAJECTORY, size).splitlines()[-1])
            return last if last["type"] == "result" else {}
    return {}


def read_log(folder: Path, max_bytes: int) -> str:
    """The steps in the last `max_bytes` of the trajectory, and then stderr."""
    lines = _tail(folder / TRAJECTORY, max_bytes).splitlines()
    return "\n".join([*(step for line in lines for step in steps(line)), read_stderr(folder)]).strip()


def read_stderr(folder: Path) -> str:
    """Its end, without the run's own message for an ending that `steps` words differently."""
    lines = plain(_tail(folder / STDERR, 1 << 14).decode("utf-8", "replace")).strip().split("\n")
    with suppress(*_MALFORMED):
        result = result_of(folder)
        if result["terminal_reason"] in _JOB_ENDINGS and result["result"]:
            lines = [line for line in lines if not line.endswith(result["result"])]
    return "\n".join(lines)


def steps(line: bytes) -> list[str]:
    """The steps in one line of the trajectory; none for a line that is incomplete or of another kind."""
    with suppress(*_MALFORMED):
        event = json.loads(line)
        if event["type"] == "result" and event["is_error"]:
            message = event.get("result") or "; ".join(event.get("errors", ())) or event["subtype"]
            return [f"Ended: {one_line(_JOB_ENDINGS.get(event.get('terminal_reason'), message), 1000)}"]
        if event["type"] in ("assistant", "user"):
            return [step for block in event["message"]["content"] if (step := _step(event["type"], block))]
    return []


def _step(role: str, block: Any) -> str:
    if block["type"] == "text" and role == "assistant":
        return plain(block["text"]).strip()
    if block["type"] == "tool_use":
        subject = next((block["input"][key] for key in _SUBJECT_ARGUMENTS if key in block["input"]), "")
        return one_line(f"{block['name']}({subject})")
    if block["type"] == "tool_result" and block.get("is_error"):
        content = block["content"]
        return "  ! " + one_line(content if isinstance(content, str) else content[0]["text"])
    return ""


def _latest_step(trajectory: Path) -> str:
    for size in (1 << 14, 1 << 20):
        for line in reversed(_tail(trajectory, size).splitlines()):
            if found := steps(line):
                return one_line(found[-1])
    return ""


def _tail(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return file.read(size)
    except FileNotFoundError:
        return b""
