"""The life of a headless run: its prompt, what may stop it, and its exit status."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import signal
import time
from collections.abc import Awaitable
from typing import Any

from tui_agent.errors import UserError
from tui_agent.frontends.headless.control import Controller, prompt_in
from tui_agent.frontends.headless.messages import Messages, RunResult
from tui_agent.frontends.headless.pipes import LONGEST_SILENCE, read_stdin
from tui_agent.frontends.headless.printing import Printer
from tui_agent.protocol import events as ev
from tui_agent.protocol import requests as rq
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.values import Preferences
from tui_agent.system.signals import on_signals
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_line

ATTACHMENT_WAIT = 3.0  # seconds for stdin's first byte, when there is a prompt without it
READER_GRACE = 2.0  # seconds that a stopped run waits for its output to be read
_INTERRUPTED = RunResult(130, "interrupted", "The turn was interrupted.")


def run(client: SessionClient, options: argparse.Namespace) -> int:
    if options.resume == "":
        raise UserError("--resume needs an id under -p. `tui-agent sessions` lists them; --continue takes the latest.")

    async def main() -> int:
        await client.request(rq.OpenSession("" if options.latest else options.resume))
        return await _HeadlessRun(client, options).run()

    # Not asyncio.run, which would wait for threads that a stop has abandoned, such as a stuck name lookup.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        try:
            return loop.run_until_complete(main())
        finally:
            loop.run_until_complete(loop.shutdown_asyncgens())


class _HeadlessRun:
    def __init__(self, client: SessionClient, options: argparse.Namespace) -> None:
        self._started = time.monotonic()
        self._client = client
        self._options = options
        self._printer = Printer(options, self._output_failed)
        self._messages = Messages(client, self._printer.message, options.include_hook_events)
        self._keep_tasks: bool = options.keep_tasks
        self._turn_ended: ev.TurnEnded | None = None
        self._stopped: asyncio.Future[RunResult] = asyncio.get_running_loop().create_future()
        self._output_lost = False
        self._controller: Controller | None = None
        if options.output_format == "stream-json":
            self._printer.to_stream = self._messages.notice

    async def run(self) -> int:
        self._watch_for_stops()
        try:
            self._tell_about(self._client.preferences)
            unsubscribe = self._client.subscribe(self._on_event)
            await self._client.request(rq.WarmUp())
            ending = await (self._serve() if self._options.input_format == "stream-json" else self._answer_once())
            unsubscribe()
        finally:
            await self._client.request(rq.CloseSession(self._keep_tasks, self._keep_services))
            delivered = await self._deliver_output()
        return ending.status if delivered else self._stopped.result().status

    async def _answer_once(self) -> RunResult:
        ending = await self._turn(self._prompt())
        self._tell_of_tasks()  # the result is the last message
        await self._report(ending)
        return ending

    async def _serve(self) -> RunResult:
        """Takes each prompt on stdin as a turn, until that ends."""
        self._controller = controller = Controller(self._client, self._printer.message, self._printer.tell)
        reading, ending = spawn(controller.read()), RunResult(0, "completed", subtype="success")
        try:
            while not self._stopped.done():
                await self._unless_stopped(taking := spawn(controller.prompts.get()))
                if taking.cancel() or (prompt := taking.result()) is None:
                    break
                if isinstance(prompt, UserError):
                    raise prompt
                self._started = time.monotonic()
                try:
                    ending = await self._turn(prompt_in(prompt))
                except UserError as error:  # one bad prompt does not cost the next
                    ending = RunResult(2, "invalid_prompt", str(error))
                await self._report(ending)
                controller.end_turn()
        finally:
            reading.cancel()
        self._tell_of_tasks()
        return (
            self._stopped.result()
            if self._stopped.done()
            else ending._replace(status=0)
            if ending is _INTERRUPTED
            else ending
        )

    async def _report(self, ending: RunResult) -> None:
        if ending.problem and not self._output_lost:
            self._printer.repeat(ending.problem)
        await self._messages.end(ending, time.monotonic() - self._started)

    @property
    def _keep_services(self) -> bool:
        return not (self._stopped.done() and self._stopped.result().reason == "interrupted")

    def _tell_of_tasks(self) -> None:
        for task in self._client.status.running_tasks:
            name = f"{task.id} ({one_line(task.command, 80)})"
            if not task.is_agent and (self._keep_tasks or (task.keep_running and self._keep_services)):
                reference = f"{self._client.status.session_id}/{task.id}"
                self._printer.tell(f"Left running: {name}. `tui-agent tasks stop {reference}` ends it.")
            else:
                self._printer.tell(f"Stopped at the end of the run: {name}. --keep-tasks leaves tasks running.")

    def _watch_for_stops(self) -> None:
        on_signals(self._signalled)
        if budget := self._options.time_budget:
            problem = f"Spent the time budget of {budget:g} s. Raise --time-budget, or go on with --continue."
            asyncio.get_running_loop().call_later(budget, self._stop, RunResult(124, "time_budget", problem))

    def _tell_about(self, settings: Preferences) -> None:
        for notice in settings.notices:
            self._printer.tell(notice)
        if settings.untrusted:
            lines = "".join(f"\n  {line}" for line in settings.untrusted)
            self._printer.tell(f"This project is not trusted, so these are ignored (--trust accepts them):{lines}")

    async def _turn(self, prompt: Awaitable[rq.SendPrompt]) -> RunResult:
        self._turn_ended = None
        starting = spawn(self._start(prompt))
        await self._unless_stopped(starting)
        if not starting.cancel():
            starting.result()
        await self._client.request(rq.WaitUntilIdle())
        return self._ending()

    async def _start(self, prompt: Awaitable[rq.SendPrompt]) -> None:
        request = await prompt
        await self._client.request(rq.ListServers(wait=True))  # the first message lists them
        await self._messages.begin()
        if not (self._stopped.done() or (self._controller and self._controller.interrupted)):
            await self._client.request(request)

    async def _prompt(self) -> rq.SendPrompt:
        given = "" if self._options.prompt == "-" else self._options.prompt
        piped = await read_stdin(ATTACHMENT_WAIT if given.strip() else LONGEST_SILENCE, self._printer.tell)
        text = piped.text if piped.text.strip() else ""
        if not (given.strip() or text):
            raise UserError("There is no prompt. Give one after -p, or pipe it to stdin.")
        if piped.silence:
            advice = "Save slow input to a file first; if there is none, add </dev/null to skip this wait."
            self._printer.tell(f"Stdin was silent for {piped.silence:g} s, so no more of it is read. {advice}")
        if not given.strip():
            return rq.SendPrompt(text)
        heading = "[Piped to stdin, and perhaps unfinished:]" if piped.silence else "[Piped to stdin:]"
        return rq.SendPrompt(given, (rq.Attachment(text=f"{heading}\n{text}"),) if text else ())

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.TurnEnded):
            self._turn_ended = event
        self._messages.on_event(event)
        self._printer.on_event(event)
        if self._controller:
            self._controller.on_event(event)

    def _signalled(self, number: signal.Signals) -> None:
        if number == signal.SIGHUP and not self._stopped.done():
            self._keep_tasks = True
        self._stop(RunResult(128 + number, "interrupted", f"Stopped by {number.name}. Go on with --continue."))

    def _output_failed(self, error: OSError) -> None:
        if self._stopped.done():
            return
        if isinstance(error, BrokenPipeError):
            ending = RunResult(128 + signal.SIGPIPE, "interrupted", "The reader of stdout has gone.")
        else:
            ending = RunResult(2, "interrupted", f"Cannot write to stdout: {error.strerror}. Check where it leads.")
            self._printer.complain(ending.problem)
        self._output_lost = True
        self._stop(ending)

    def _stop(self, ending: RunResult) -> None:
        if not self._stopped.done():
            self._stopped.set_result(ending)
        self._client.request(rq.Cancel())

    def _ending(self) -> RunResult:
        if self._turn_ended is None or self._turn_ended.outcome == "cancelled":
            return self._stopped.result() if self._stopped.done() else _INTERRUPTED
        outcome, detail = self._turn_ended.outcome, self._turn_ended.detail
        if outcome == "completed":
            return RunResult(0, "completed", subtype="success")
        if outcome != "limit":
            return RunResult(1, {"blocked": "hook_stopped", "crashed": "crashed"}.get(outcome, "api_error"), detail)
        turns, budget = self._options.max_turns, self._options.max_budget_usd
        if turns and self._messages.replies >= turns:
            return RunResult(3, "max_turns", detail, "error_max_turns")
        if budget and (self._messages.total.dollars or 0) >= budget:
            return RunResult(3, "budget_exhausted", detail, "error_max_budget_usd")
        return RunResult(3, "no_progress", detail)

    async def _unless_stopped(self, task: asyncio.Task[Any]) -> None:
        either: list[asyncio.Future[Any]] = [task, self._stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)

    async def _deliver_output(self) -> bool:
        """Waits for a slow reader for as long as nothing has asked the run to stop."""
        closing = spawn(self._printer.close())
        await self._unless_stopped(closing)
        if not closing.done():
            await asyncio.wait([closing], timeout=READER_GRACE)
        return not (closing.cancel() or self._output_lost)
