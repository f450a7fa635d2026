"""The tour: a scripted stand-in for a model, which drives the real engine and tools in a small project."""

from __future__ import annotations

import asyncio
import json
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from tui_agent.engine.history.messages import calls_of, text_block
from tui_agent.engine.model import ModelChoice, Request
from tui_agent.engine.prompts import TASK_NOTIFICATION
from tui_agent.providers.messages_stream import StreamedReply
from tui_agent.system.text import Json

NAME = "scripted demo"
_PYTHON = "python3" if shutil.which("python3") else shlex.quote(sys.executable)
_TESTS = f"{_PYTHON} -m unittest -q"
_FILES = {
    "cart.py": '''\
def total(prices, discount=0):
    """The sum of the prices, less a discount in percent."""
    subtotal = sum(prices)
    return round(subtotal - discount, 2)
''',
    "test_cart.py": """\
import unittest

from cart import total


class TotalTest(unittest.TestCase):
    def test_without_discount(self):
        self.assertEqual(total([20, 30]), 50)

    def test_discount_is_a_percentage(self):
        self.assertEqual(total([20, 30], discount=10), 45)
""",
    "build.sh": """\
for part in cart checkout search orders accounts reviews stock invoices; do
  for step in parse check emit; do echo "$step  $part"; sleep 1; done
done
echo "built 8 modules"
""",
    "lint.sh": 'echo "checking 2 files"; sleep 2; echo "cart.py:1: missing type hints"; exit 1\n',
    ".gitignore": "__pycache__/\n",
}
_FIX = {"old_text": "subtotal - discount", "new_text": "subtotal * (1 - discount / 100)"}
_KEYS = """\
This model is a script, so it cannot act on what you type. Everything around it is real. Things to try:

| Press | To |
|---|---|
| `Ctrl-C` | stop a reply or a command at once; the app stays |
| `Ctrl-T`, then `Enter` | type into Python yourself; or pick another task, to read or stop it |
| `Ctrl-O` | show more or less of each step |
| `!sleep 60`, then `Ctrl-B` | move a running command to the background |
| `/diff` | review the change: revert a hunk, or comment on a line |
| `/undo`, `?` | take the turn back; see the other keys |

For real work, `/quit` and start `tui-agent` in your own project."""
_STEPS: list[tuple[str, list[tuple[str, Json]]]] = [
    (
        "I'll read the code first. The build and the linter are slow, so they can run in the background. "
        "Commands ask first: type **y** to allow one once, **a** to always allow its kind, or **n** to refuse, "
        "and then Enter.",
        [
            ("read_file", {"path": "cart.py"}),
            ("read_file", {"path": "test_cart.py"}),
            ("bash", {"command": "sh build.sh", "run_in_background": True}),
            ("bash", {"command": "sh lint.sh", "run_in_background": True}),
        ],
    ),
    ("Now the tests.", [("bash", {"command": _TESTS})]),
    (
        "`total` treats the discount as an **amount**, but it is a percentage.",
        [("edit_file", {"path": "cart.py", **_FIX})],
    ),
    (
        "I'll try it by hand, in a terminal that both of us can type into.",
        [("bash", {"command": f"{_PYTHON} -q", "tty": True, "description": "Python"})],
    ),
    ("", [("task_input", {"text": "import cart; cart.total([20, 30], discount=10)\n"})]),
    ("", [("bash", {"command": _TESTS})]),
]
_FIXED = "Both tests pass now.\n\n"
_UNFIXED = "I could not see the tests pass, since a step was refused or cancelled.\n\n"


def create_project(folder: Path) -> None:
    folder.mkdir()
    for name, content in _FILES.items():
        (folder / name).write_text(content)


class TourModel:
    def __init__(self) -> None:
        self._step = 0

    def warm_up(self) -> None:
        """There is nothing to load."""

    def choose(self, text: str, provider: str = "", is_name: bool = False) -> ModelChoice:
        return ModelChoice(NAME)

    def choose_beside(self, name: str, model: str, provider: str) -> ModelChoice | None:
        return None

    def providers(self) -> list[str]:
        return []

    async def context_window(self, model: str, provider: str = "") -> int:
        return 200_000

    def price(self, model: str, usage: Json, provider: str = "") -> float | None:
        return None

    def efforts(self, model: str, provider: str = "") -> tuple[str, ...]:
        return ()

    def binds_thinking(self, model: str) -> bool:
        return False

    async def models(self, provider: str = "") -> list[str]:
        return [NAME]

    async def close(self) -> None:
        """There is nothing to release."""

    def _next(self, request: Request) -> list[Json]:
        if not request.tools:
            return [text_block("The tour fixed the discount in cart.py.")]
        step, self._step = self._step, self._step + 1
        last = request.history.messages[-1]["content"][0]
        if step < len(_STEPS):
            words, calls = _STEPS[step]
            uses: list[Json] = [{"type": "tool_use", "id": "", "name": name, "input": given} for name, given in calls]
            if calls[0][0] == "task_input":
                if not (started := re.search(r"bg_\d+", str(last.get("content")))):  # it was refused
                    return self._next(request)
                uses[0]["input"] = {"task_id": started[0], **calls[0][1]}
            return [text_block(words), *uses]
        if last.get("text", "").startswith(TASK_NOTIFICATION):
            return [text_block("A task has ended, and that woke me. A real model would now act on its output.")]
        passed = last["type"] == "tool_result" and not last.get("is_error")
        return [text_block(((_FIXED if passed else _UNFIXED) if step == len(_STEPS) else "") + _KEYS)]

    def attempt(self, request: Request) -> StreamedReply:
        return StreamedReply(request, self._stream, wire_events=False)

    async def _stream(self, request: Request, feed: Callable[[Json], None]) -> None:
        blocks = self._next(request)
        feed({"type": "message_start", "message": {"model": NAME}})
        for index, block in enumerate(blocks):
            is_text = block["type"] == "text"
            feed({"type": "content_block_start", "index": index, "content_block": text_block("") if is_text else block})
            whole = block["text"] if is_text else json.dumps(block["input"])
            kind, key = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
            for start in range(0, len(whole), 8):
                feed(
                    {
                        "type": "content_block_delta",
                        "index": index,
                        "delta": {"type": kind, key: whole[start : start + 8]},
                    }
                )
                await asyncio.sleep(0.02)  # the pace of a real model
            feed({"type": "content_block_stop", "index": index})
        feed({"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls_of(blocks) else "end_turn"}})
