"""Ten small tasks with checks. They show how well the tools and their wording serve a weak model."""

import json
import shutil
import subprocess
import sys
import time
from typing import NamedTuple

from tests.support.launching import PROGRAM

_FLAGS = ["--sandbox", "--permission-mode", "acceptEdits", "--max-turns", "8", "--output-format", "stream-json"]
_SECONDS = 420  # for each; on two cores, reading the system prompt once takes over half of it


class Task(NamedTuple):
    name: str
    prompt: str
    files: dict[str, str]
    check: str  # Python that runs in the project, with the final reply as `answer`


TASKS = [
    Task(
        "create",
        "Create a file named greeting.txt that contains the word hello.",
        {},
        "assert open('greeting.txt').read().strip().lower() == 'hello'",
    ),
    Task(
        "read",
        "Which port does settings.ini set?",
        {"settings.ini": "[server]\nhost = localhost\nport = 8431\n"},
        "assert '8431' in answer",
    ),
    Task(
        "setting",
        "In config.json, change retries from 3 to 5.",
        {"config.json": '{\n  "name": "shop",\n  "retries": 3\n}\n'},
        "import json; assert json.load(open('config.json')) == {'name': 'shop', 'retries': 5}",
    ),
    Task(
        "bug",
        "The function double in maths.py returns the wrong value. Fix it.",
        {"maths.py": "def double(number):\n    return number * 3\n"},
        "import maths; assert maths.double(4) == 8",
    ),
    Task(
        "find",
        "Which file defines the function parse_invoice?",
        {"app/orders.py": "def total():\n    pass\n", "app/paperwork.py": "def parse_invoice():\n    pass\n"},
        "assert 'paperwork.py' in answer",
    ),
    Task(
        "run",
        "Run `sh version.sh` and tell me what it prints.",
        {"version.sh": "echo release-$((6 * 7))\n"},
        "assert 'release-42' in answer",
    ),
    Task(
        "list",
        "List the Markdown files in this project.",
        {"docs/install.md": "Install\n", "docs/usage/flags.md": "Flags\n", "main.py": ""},
        "assert 'install.md' in answer and 'flags.md' in answer",
    ),
    Task(
        "append",
        "Add the line pears to the end of fruit.txt.",
        {"fruit.txt": "apples\nplums\n"},
        "assert open('fruit.txt').read().split() == ['apples', 'plums', 'pears']",
    ),
    Task(
        "move",
        "Rename the file draft.txt to final.txt.",
        {"draft.txt": "Dear reader\n"},
        "import os; assert open('final.txt').read() == 'Dear reader\\n' and not os.path.exists('draft.txt')",
    ),
    Task(
        "test",
        "`python3 check.py` fails. Fix shapes.py so that it passes.",
        {
            "shapes.py": "def area(width, height):\n\treturn width + height\n",
            "check.py": "from shapes import area\n\nassert area(3, 4) == 12, area(3, 4)\n",
        },
        "from shapes import area; assert (area(3, 4), area(2, 5)) == (12, 10)",
    ),
]


def passes(task, project, answer):
    command = [sys.executable, "-B", "-c", f"answer = {answer!r}\n{task.check}"]
    return subprocess.run(command, cwd=project, capture_output=True, timeout=30).returncode == 0


def set_up(task, project):
    shutil.rmtree(project)
    project.mkdir()
    for name, content in task.files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(content)
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)


def score(project, env, logs):
    """Prints a line for each task, and keeps its trajectory in `logs`."""
    logs.mkdir(exist_ok=True)
    passed = false_successes = 0
    for task in TASKS:
        set_up(task, project)
        began = time.monotonic()
        command = [*PROGRAM, "-p", task.prompt, *_FLAGS, "--time-budget", str(_SECONDS)]
        run = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        (logs / f"{task.name}.jsonl").write_bytes(run.stdout)
        result = json.loads(run.stdout.splitlines()[-1])
        ok = passes(task, project, result.get("result") or "")
        passed += ok
        false_successes += not ok and run.returncode == 0
        details = f"exit {run.returncode}, {result['num_turns']} replies, {time.monotonic() - began:.0f} s"
        print(f"{task.name:8} {'passed' if ok else 'FAILED'}  {details}", flush=True)
    print(f"{passed} of {len(TASKS)} passed; {false_successes} failed with exit 0. Trajectories: {logs}")
