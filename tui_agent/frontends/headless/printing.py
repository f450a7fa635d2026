"""What a run puts on stdout, in each format, and what it tells people on stderr."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
from collections.abc import Callable

from tui_agent.frontends.headless.pipes import Outlet
from tui_agent.protocol import events as ev
from tui_agent.system.text import Json, one_line, plain

MAX_BACKLOG = 64_000_000  # bytes that wait for a slow reader before stream events are left out
# Some readers split lines at these too.
_LINE_BREAKS = [(character.encode(), b"\\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


def _json(message: Json) -> bytes:
    data = json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    if not data.isascii():
        for raw, escaped in _LINE_BREAKS:
            data = data.replace(raw, escaped)
    return data


class Printer:
    def __init__(self, options: argparse.Namespace, on_failure: Callable[[OSError], None]) -> None:
        self._format: str = options.output_format
        self._verbose: bool = options.verbose
        self._stdout = Outlet(1, on_failure)
        # Under `2>&1` two writers would cut into each other's lines.
        self._stderr = self._stdout if os.path.sameopenfile(1, 2) else Outlet(2)
        self._held: list[bytes] = []
        self._thinned = False
        self.to_stream: Callable[[str], None] | None = None  # under `2>&1`, a notice goes only there

    def message(self, message: Json) -> None:
        last = message["type"] == "result"
        if self._format == "stream-json":
            self._stream(message)
        elif self._format == "json" and self._verbose:
            self._held.append(_json(message))
            if last:
                self._stdout.write(b"[%s]\n" % b",".join(self._held))
        elif last and self._format == "json":
            self._stdout.write(_json(message) + b"\n")
        elif last and not message["is_error"] and (answer := message["result"]):
            answer = plain(answer) if os.isatty(1) else answer
            self._stdout.write(answer.removesuffix("\n").encode(errors="replace") + b"\n")

    def _stream(self, message: Json) -> None:
        if message["type"] != "stream_event" or self._stdout.backlog < MAX_BACKLOG:
            self._stdout.write(_json(message) + b"\n")
        elif not self._thinned:
            self._thinned = True
            self.tell("The reader of stdout is 64 MB behind, so stream events are left out until it catches up.")

    def tell(self, text: str) -> None:
        if self.to_stream:
            self.to_stream(text)
        self.repeat(text)

    def repeat(self, text: str) -> None:
        """For people, what a message says too."""
        if not (self.to_stream and self._stderr is self._stdout):
            self.complain(text)

    def complain(self, text: str) -> None:
        self._stderr.write(f"tui-agent: {plain(text)}\n".encode())

    def on_event(self, event: ev.Event) -> None:
        """Under the JSON formats, only what no message says."""
        match event:
            case ev.SubagentEvent():
                self.on_event(event.event)
            case ev.Notice(text):
                self.tell(text)
            case _ if self._format != "text":
                pass
            case ev.Retrying(reason, retry, retries, delay):
                self.tell(f"{one_line(reason, 500).rstrip('.')}. Trying again in {delay:.1f} s ({retry} of {retries}).")
            case ev.CallFinished(outcome="denied"):
                advice = " See --allowedTools and --permission-mode." if event.needs_rule else ""
                self.tell(f"Denied {event.name}({one_line(event.subject)}): {one_line(event.denial, 300)}{advice}")
            case ev.CallStarted() if self._verbose:
                self.tell(f"{event.name}({one_line(event.subject)})")
            case ev.CallFinished() if self._verbose:
                self.tell(f"{event.name}: {one_line(event.summary) or event.outcome}")

    async def close(self) -> None:
        """Side by side, as a reader that is stuck on one must not keep the other open."""
        await asyncio.gather(*(outlet.close() for outlet in {self._stdout, self._stderr}))
