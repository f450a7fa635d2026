"""The hosts of a scratch home, which outlive the screens that tests start."""

import contextlib
import json
from pathlib import Path

import psutil

from tui_agent.tasks.processes import birth


def live_hosts(home):
    """Their records."""
    records = []
    for path in Path(home).glob(".local/state/tui-agent/hosts/*.json"):
        with contextlib.suppress(FileNotFoundError):
            records.append(json.loads(path.read_text()))
    return [record for record in records if birth(record["pid"]) == record["birth"]]


def kill_hosts(home):
    for record in live_hosts(home):
        with contextlib.suppress(psutil.Error):
            host = psutil.Process(record["pid"])
            for process in [host, *host.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
