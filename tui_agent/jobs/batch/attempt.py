"""One attempt, in its own process: copy, set up, run the agent, make the diff, check."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.jobs import handover, logs
from tui_agent.jobs.batch import results, spending
from tui_agent.jobs.batch.keeper import OUTCOME, in_child
from tui_agent.jobs.batch.order import Order
from tui_agent.jobs.records import DIFF, STATE, STDERR, TRAJECTORY
from tui_agent.jobs.spec import BUDGET_MARGIN
from tui_agent.jobs.workspace.archive import ARCHIVE, PATCHES, extract_diff, open_archive
from tui_agent.jobs.workspace.checkout import SPARSE_LIST, check_out, copy_refs_and_config, unpack
from tui_agent.jobs.workspace.collect import collect_changes, write_tree_of_copy
from tui_agent.jobs.workspace.repository import open_store
from tui_agent.protocol.message import from_json
from tui_agent.settings.values import Settings
from tui_agent.system.gitignore import is_ignored
from tui_agent.system.text import one_line

COMMAND_SECONDS = 3600  # for the set-up, and for the check
MAX_LOG_BYTES = 20_000_000  # of each of their logs, half from each end
SETUP_LOG, CHECK_LOG, IGNORED_DIFF, ATIF = "setup.log", "check.log", "ignored.diff", "trajectory.json"
_TIMED_OUT = 124
_AT_A_LIMIT = (3, _TIMED_OUT)

RunAgent = Callable[[Path, str], int]


def run(folder: Path, text: bytes, run_agent: RunAgent) -> None:
    attempt = _Attempt(folder, from_json(text, Order), run_agent)
    result = attempt.result()
    names = (DIFF, IGNORED_DIFF, TRAJECTORY, ATIF, STDERR, SETUP_LOG, CHECK_LOG, PATCHES)
    (folder / OUTCOME).write_bytes(results.pack(result, [folder / name for name in names if (folder / name).exists()]))


class _Attempt:
    def __init__(self, folder: Path, order: Order, run_agent: RunAgent) -> None:
        self._folder, self._order, self._run_agent = folder, order, run_agent
        self._began = time.monotonic()
        self._files = 0
        self._copy = folder / "copy"
        self._workdir = self._copy / Path(order.project).relative_to(order.root)
        os.environ["XDG_STATE_HOME"] = str(folder / STATE)
        as_sent = handover.unpack(order.settings, Path(order.project))
        self._model = as_sent.model or ""
        self._handed_over = handover.pack(as_sent, Path(order.root), self._copy, remote=False)

    def result(self) -> results.Result:
        order, folder = self._order, self._folder
        for name in (DIFF, TRAJECTORY):
            (folder / name).touch()
        try:
            asyncio.run(self._make_copy())
            settings, start = handover.unpack(self._handed_over, self._workdir), order.tree
            if order.setup:
                if code := self._command(order.setup, SETUP_LOG, settings, confined=False):
                    return self._result(code, None, f"The set-up exited with {code}: see {SETUP_LOG}.", broken=True)
                start = asyncio.run(write_tree_of_copy(self._copy, folder / "store", set()))  # not the agent's work
            code = self._agent()
            self._make_diff(start)
            ending, problem = logs.result_of(folder), logs.ending_of(folder) if code else ""
            if code == _TIMED_OUT and not ending:
                problem = "It did not stop at its time budget, and was killed."
            declined = ending.get("stop_reason") == "refusal" or ending.get("terminal_reason") == "hook_stopped"
            if code and not declined and not (code in _AT_A_LIMIT and ending.get("num_turns", True)):
                result = self._result(code, None, problem, broken=True)
                return result._replace(answered=bool(result.turns))
            failure = self._command(order.check, CHECK_LOG, settings, settings.sandbox) if order.check else 0
            if failure:
                problem = problem or f"The check exited with {failure}: see {CHECK_LOG}."
            return self._result(code, not failure, problem)
        except (UserError, OSError) as error:
            return self._result(2, None, str(error), broken=True)

    def _result(self, code: int, passed: bool | None, error: str, broken: bool = False) -> results.Result:
        order, ending = self._order, logs.result_of(self._folder)
        with (self._folder / TRAJECTORY).open("rb") as file:
            retries = sum(b'"api_retry"' in line[:80] and "busy" in json.loads(line)["error"] for line in file)
            has_run = bool(file.tell())
        cost = ending.get("total_cost_usd", 0.0)
        if has_run and not ending:
            cost = spending.in_journals(self._folder) or None
        return results.Result(
            id=order.id,
            attempt=order.attempt,
            exit_code=code,
            passed=bool(passed) if order.check else None,
            cost_usd=None if cost is None else order.spent + cost,
            turns=ending.get("num_turns", 0),
            seconds=round(time.monotonic() - self._began, 3),
            status="broken" if broken else "passed" if code == 0 and passed else "failed",
            error=one_line(error, 500),
            denied=len(ending.get("permission_denials", ())),
            retries=retries,
            task=order.task,
            tree=order.tree,
            model=self._model,
            files=self._files,
        )

    async def _make_copy(self) -> None:
        order, folder = self._order, self._folder
        (folder / SPARSE_LIST).write_bytes(os.fsencode(order.sparse))
        if order.source:
            shutil.copytree(Path(order.source, "store"), folder / "store")
        else:
            await unpack(folder, order.tree, order.head)
        await check_out(folder, order.tree, order.head)
        if order.source and order.head:
            await copy_refs_and_config(Path(order.root), folder)
        self._workdir.mkdir(parents=True, exist_ok=True)

    def _agent(self) -> int:
        folder, budget = self._folder, self._order.spec.time_budget
        self._order.spec.write(folder)

        def work() -> int:
            os.chdir(self._workdir)
            for stream, name in ((1, TRAJECTORY), (2, STDERR)):
                os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT, 0o666), stream)
            signal.alarm(min(2**31 - 1, int(budget) + BUDGET_MARGIN) if budget else 0)
            try:
                status = self._run_agent(folder, self._handed_over)
                _export(folder)
                return status
            except UserError as error:
                os.write(2, f"{error}\n".encode(errors="replace"))
                return 2
            finally:
                atexit._run_exitfuncs()

        code = os.waitstatus_to_exitcode(os.waitpid(in_child(work), 0)[1])
        if code == -signal.SIGALRM:
            return _TIMED_OUT
        if code == -signal.SIGKILL:  # as by the system when memory runs out: the driver runs it again
            raise SystemExit("The agent was killed.")
        return code if code >= 0 else 128 - code

    def _make_diff(self, start: str) -> None:
        asyncio.run(collect_changes(self._folder, start))
        folder = self._folder
        extract_diff(folder / ARCHIVE, folder / DIFF)
        with open_archive(folder / ARCHIVE) as archive:
            names = [change.path for change in archive.changes()]
            if patches := archive.extras().patches:
                (folder / PATCHES).write_bytes(patches)
        self._files = len(names)
        if ignored := {name for name in names if is_ignored(self._copy, name)}:
            tracked = asyncio.run(open_store(folder).run("ls-tree", "-rz", "--name-only", self._order.tree))
            if ignored := ignored - set(os.fsdecode(tracked).split("\0")):
                _move_out(folder / DIFF, [name in ignored for name in names], folder / IGNORED_DIFF)

    def _command(self, command: str, log_name: str, settings: Settings, confined: bool) -> int:
        """A check runs what the agent wrote, so it is confined if the agent's commands were."""
        argv = [shutil.which("bash") or "/bin/sh", "-c", command]
        if confined:
            from tui_agent.confinement.sandbox import Confinement
            from tui_agent.settings.endpoint import key_files

            sandbox = Confinement(
                self._workdir, settings.sandbox_writable, settings.sandbox_network, key_files(settings)
            )
            argv = sandbox.wrap(argv)
        path = self._folder / log_name
        with path.open("ab") as log:
            process = subprocess.Popen(
                argv, cwd=self._workdir, env=settings.command_env, stdout=log, stderr=log, start_new_session=True
            )
            try:
                code = process.wait(COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                log.write(f"\n[Stopped after {COMMAND_SECONDS} s]\n".encode())
                code = _TIMED_OUT
        if (size := path.stat().st_size) > MAX_LOG_BYTES:
            with path.open("rb") as log:
                start, end = (os.pread(log.fileno(), MAX_LOG_BYTES // 2, at) for at in (0, size - MAX_LOG_BYTES // 2))
            path.write_bytes(start + f"\n[… {size - MAX_LOG_BYTES:,} bytes left out …]\n".encode() + end)
        return code if code >= 0 else 128 - code


def _move_out(diff: Path, moves: list[bool], target: Path) -> None:
    """`moves` has a flag for each file of the patch. Git refuses all of it if the user has an ignored one too."""
    whole, flags, header = diff.rename(diff.with_suffix(".whole")), iter(moves), b""
    with whole.open("rb") as lines, diff.open("wb") as kept, target.open("wb") as moved:
        for line in lines:
            if line.startswith(b"diff --git ") and line != header:  # a file that changes its type has two
                header, file = line, moved if next(flags) else kept
            file.write(line)


def _export(folder: Path) -> None:
    """In the agent's process, which has the engine loaded."""
    from tui_agent.engine.session.atif import as_atif
    from tui_agent.storage import sessions

    for journal in sessions.journals(Path.cwd())[:1]:
        (folder / ATIF).write_text(json.dumps(as_atif(journal.stem, sessions.read(journal))))
