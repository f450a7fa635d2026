"""Records what the real Claude Code decides in the fixture. Install it with tests/benchmarks/install-peers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.benchmarks.agents import AGENTS
from tests.claude_code.fixture import RECORDED, decisions, scenarios

if any(interface.isup for interface in psutil.net_if_stats().values()):  # a new namespace has all of them down
    sys.exit("It must not reach the network. Run: unshare -rn python -m tests.claude_code")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
claude, recorded = AGENTS["claude"], {}
for name in scenarios(Path()):
    with tempfile.TemporaryDirectory() as top:
        recorded[name] = decisions(Path(top), name, lambda *place: ([claude.program], claude.environment(*place)))
RECORDED.write_text(json.dumps(recorded, indent=1) + "\n")
