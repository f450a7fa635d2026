"""A job's stream-json output, told in plain lines."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from tui_agent.system.text import one_line, plain

_SUBJECTS = ("command", "pattern", "path", "url", "task_id", "description")


def for_a_job(message: str) -> str:
    """A headless run's message, without the advice to resume it."""
    return re.sub(r", or go on with --continue| Go on with --continue\.", "", message)


def steps(line: bytes) -> list[str]:
    """What one line of the trajectory says; nothing for a line that is cut short or of another kind."""
    try:
        event = json.loads(line)
        if event["type"] == "result":
            problem = event.get("result") or "; ".join(event.get("errors", ())) or event["subtype"]
            return [f"Ended: {one_line(for_a_job(problem), 1000)}"] if event["is_error"] else []
        if event["type"] in ("assistant", "user"):
            return [step for block in event["message"]["content"] if (step := _step(event["type"], block))]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    return []


def _step(role: str, block: Any) -> str:
    if block["type"] == "text" and role == "assistant":
        return plain(block["text"]).strip()
    if block["type"] == "tool_use":
        subject = next((block["input"][key] for key in _SUBJECTS if key in block["input"]), "")
        return one_line(f"{block['name']}({subject})")
    if block["type"] == "tool_result" and block.get("is_error"):
        content = block["content"]
        return "  ! " + one_line(content if isinstance(content, str) else content[0]["text"])
    return ""


def tail(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return file.read(size)
    except FileNotFoundError:
        return b""


def latest_step(path: Path) -> str:
    for size in (1 << 14, 1 << 20):
        for line in reversed(tail(path, size).splitlines()):
            if found := steps(line):
                return one_line(found[-1])
    return ""
