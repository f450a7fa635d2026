"""The supervised commands of one session."""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.ports import CommandOutput
from tui_agent.engine.tool import MAX_RESULT_CHARACTERS, Call
from tui_agent.errors import UserError
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.paths import make_private, write_private
from tui_agent.system.spawn import spawn
from tui_agent.tasks import records, shell, wire
from tui_agent.tasks.client import SupervisedCommand, SupervisorConnection, SupervisorPool, python_argv, python_env
from tui_agent.tasks.log_reader import Log
from tui_agent.tasks.records import Ending, TaskRecord

UNATTENDED_SECONDS = 12 * 3600.0
OUTPUT_CHARACTERS = MAX_RESULT_CHARACTERS - 2000  # the rest is for the status, the log's path and hints
LOG_END_BYTES = 4_000_000


class ForegroundResult(NamedTuple):
    """A foreground command, which has either ended or become a task."""

    output: str
    result: Ending | TaskInfo


@dataclass
class _TaskEntry:
    record: TaskRecord
    log: Log
    command: SupervisedCommand | None = None
    ending: Ending | None = None
    info: TaskInfo | None = None  # once it is a task
    read_position: int = 0  # how far the model has read
    wait_over: asyncio.Event = field(default_factory=asyncio.Event)  # it has ended, or is to move to the background
    move_requested: bool = False
    log_referenced: bool = False  # a result has named its log

    @property
    def folder(self) -> Path:
        return Path(self.log.folder)


class TaskRegistry:
    def __init__(
        self,
        session_id: str,
        project: Path,
        env: Mapping[str, str],
        confine: Callable[[list[str], bool], list[str]] | None = None,
        explain_block: Callable[[str], str] | None = None,
    ) -> None:
        self.on_change: Callable[[TaskInfo], None] = lambda task: None
        self._folder = records.session_dir(session_id)
        self._project = project
        self._env = shell.environment(env, project)
        self._confine = confine
        self._explain_block = explain_block
        self._supervisors = SupervisorPool()
        self._tasks: dict[str, _TaskEntry] = {}
        self._calls: dict[str, _TaskEntry] = {}
        self._foreground: set[SupervisedCommand] = set()  # helpers too, and tasks that are still starting

    def attach(self) -> None:
        for folder in records.task_folders(self._folder):
            if folder.name not in self._tasks:
                with suppress(UserError):  # `tui-agent tasks list` says what is wrong with it
                    self._adopt(folder)
        for folder in self._folder.glob("fg_*"):
            with suppress(UserError):
                if records.is_supervised(folder):
                    # Once awake it stops the command, whose app is gone.
                    records.wake_supervisor(*records.process_identity(folder))
                else:
                    records.finalize(folder)

    def warm_up(self) -> None:
        self._supervisors.warm_up()

    def background(self) -> list[TaskInfo]:
        return [entry.info for entry in self._tasks.values() if entry.info]

    def info(self, task_id: str) -> TaskInfo:
        entry = self._task(task_id)
        return records.describe(entry.folder, entry.record, entry.ending)

    async def start(
        self, command: str, timeout: float | None = None, confined: bool = False, approved: bool = False
    ) -> TaskInfo:
        with self._new_entry(command, confined) as entry:
            self._save(entry)  # first, so that a task which cannot be recorded never runs
            running = self._launch_entry(entry, timeout, approved)
            try:
                await running.wait(running.started)
                return self._promote(entry, running)
            finally:
                if not entry.info:
                    running.stop()

    async def run(self, call: Call, command: str, timeout: float | None) -> ForegroundResult:
        """Runs a command in the foreground. If cancelled, kills its tree and leaves its output in `call.partial`."""
        with self._new_entry(command, call.confined, call.id) as entry:
            running = self._launch_entry(entry, timeout, call.approved)
            self._calls[call.id] = entry
            try:
                await running.wait(running.started)
                await running.wait(entry.wait_over)
                if entry.move_requested and not entry.ending:
                    with suppress(UserError):  # with no room for its record, it stays in the foreground
                        self._save(entry)
                        task = self._promote(entry, running, wire.LIFT_TIMEOUT)
                        return ForegroundResult(self.unread(task.id), task)
                await running.wait(running.ended)
            except asyncio.CancelledError:
                call.partial = self._unread(entry)
                raise
            finally:
                self._calls.pop(call.id, None)
            assert entry.ending
            return ForegroundResult(self._unread(entry), entry.ending)

    async def stop(self, task_id: str, by_user: bool = False) -> TaskInfo:
        entry = self._task(task_id)
        if running := entry.command:
            records.wake_supervisor(*records.process_identity(entry.folder))
            if running.stopping and by_user:
                running.send_order(wire.KILL)
            running.stop(by_user)
            await running.ended.wait()
        return records.describe(entry.folder, entry.record, entry.ending)

    def remove(self, task_id: str) -> None:
        if (entry := self._tasks.get(task_id)) and entry.ending:
            del self._tasks[task_id]
            shutil.rmtree(entry.folder, ignore_errors=True)

    async def wait(self, task_id: str, seconds: float, until: str | None = None) -> bool:
        """Waits until the task ends, the time is up or its unread output matches `until`; true for the last."""
        entry = self._task(task_id)
        if entry.ending or not entry.command or not seconds:
            return False
        if until is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await entry.command.ended.wait()
            return False
        from tui_agent.tasks.matcher import TOO_SLOW

        request = json.dumps([entry.log.folder, entry.read_position, until]).encode()
        matcher = self._launch(python_argv("matcher"), python_env(), timeout=seconds, stdin=request, cwd="/")
        watch = spawn(entry.command.ended.wait())
        watch.add_done_callback(lambda _: matcher.stop())
        try:
            await matcher.wait(matcher.ended)
        finally:
            watch.cancel()
        assert matcher.ending
        if matcher.ending.exit_code == TOO_SLOW:
            raise UserError(
                "The regex in `until` takes too long on this output. Use a simpler one, with fewer repeats."
            )
        return matcher.ending.code == 0

    async def capture(
        self, command: str, stdin: bytes, timeout: float, env: dict[str, str], cwd: str = ""
    ) -> CommandOutput:
        """`env` adds to the environment of commands."""
        argv = self._argv(command, confined=False)
        running = self._launch(argv, {**self._env, **env}, timeout=timeout, stdin=stdin, cwd=cwd)
        await running.wait(running.ended)
        assert running.ending
        if running.ending.cause == "lost":
            raise UserError("The command's supervisor died, so its result is unknown.")
        code = None if running.ending.cause == "timeout" else running.ending.exit_code
        return CommandOutput(code, running.stdout.decode(errors="replace"), running.stderr.decode(errors="replace"))

    def tail(self, key: str, characters: int) -> str:
        entry = self._tasks.get(key) or self._calls.get(key)
        return entry.log.tail(characters) if entry else ""

    def orphaned_output(self, call_id: str, command: str) -> str:
        return Log(self._call_folder(call_id, command)).tail(OUTPUT_CHARACTERS)

    def _call_folder(self, call_id: str, command: str) -> Path:
        """Named so that a later process can find it from the journal alone."""
        return self._folder / f"fg_{zlib.crc32(f'{call_id} {command}'.encode(errors='replace')):08x}"

    def save_text(self, text: str) -> str:
        content = text.encode(errors="replace")
        path = self._folder / f"text-{zlib.crc32(content):08x}-{len(content)}.txt"
        try:
            write_private(path, content)
        except OSError as error:
            raise UserError(f"The request is too long, and cannot be saved as {path}: {error.strerror}.") from None
        return str(path)

    def read_log(self, task_id: str) -> str:
        return self._task(task_id).log.head_and_tail(LOG_END_BYTES)

    def unread(self, task_id: str) -> str:
        """The task's output since this was last called, bounded for the model."""
        entry = self._task(task_id)
        text = self._unread(entry)
        records.save_position(entry.folder, entry.read_position)
        return text

    def move_to_background(self) -> bool:
        movable = [call for call in self._calls.values() if call.command and not (call.command.stopping or call.ending)]
        for entry in movable:
            entry.move_requested = True
            entry.wait_over.set()
        return bool(movable)

    def kill_foreground(self) -> None:
        for running in self._foreground:
            if running.stopping:
                running.send_order(wire.KILL)

    def kill_stopping(self) -> None:
        self.kill_foreground()
        for entry in self._tasks.values():
            if entry.command and entry.command.stopping:
                entry.command.send_order(wire.KILL)

    async def close(self, keep: bool) -> None:
        self._supervisors.close()
        to_stop = list(self._foreground)
        for entry in self._tasks.values():
            if not entry.command or entry.ending:
                continue
            if keep:
                entry.command.connection.close()
                entry.command = None  # no longer ours to stop
            else:
                to_stop.append(entry.command)
        for running in to_stop:
            running.stop()
        for running in to_stop:
            await running.ended.wait()
        with suppress(OSError):
            self._folder.rmdir()  # if nothing was worth keeping

    def _task(self, task_id: str) -> _TaskEntry:
        if entry := self._tasks.get(task_id):
            return entry
        known = f"The latest are {', '.join(list(self._tasks)[-10:])}." if self._tasks else "None has been started."
        raise UserError(f"There is no task {task_id[:40]!r} in this session. {known}")

    @cached_property
    def _bash(self) -> str:
        return shell.find_program("bash", self._env)

    def _argv(self, command: str, confined: bool, approved: bool = False) -> list[str]:
        shell.check_command(command)
        argv = [self._bash, "--norc", "-c", "--", command]  # over SSH, some builds would read ~/.bashrc
        if not confined:
            return argv
        if not self._confine:
            raise UserError("The command must run in the sandbox, and this session has none. Start with --sandbox.")
        program, *arguments = self._confine(argv, approved)
        return [shell.find_program(program, self._env), *arguments]

    def _launch(
        self,
        argv: list[str],
        env: Mapping[str, str],
        *,
        timeout: float | None,
        stdin: bytes | None = None,
        folder: str | None = None,
        cwd: str | None = None,
    ) -> SupervisedCommand:
        request: dict[str, object] = {
            "argv": [shell.encode(argument) for argument in argv],
            "env": {shell.encode(name): shell.encode(value) for name, value in env.items()},
            "cwd": os.fsencode(cwd or self._project),
            "folder": folder and os.fsencode(folder),
            "stdin": stdin,
            "timeout": timeout,
            "unattended": UNATTENDED_SECONDS,
        }
        running = SupervisedCommand.launch(self._supervisors, request)
        self._foreground.add(running)
        running.on_end = lambda ending: self._foreground.discard(running)
        return running

    @contextmanager
    def _new_entry(self, command: str, confined: bool, call_id: str = "") -> Iterator[_TaskEntry]:
        """Its folder stays only if it becomes a task, or if a result points to its log."""
        folder = self._call_folder(call_id, command)
        if not call_id or folder.exists():
            folder = self._folder / f"fg_{os.urandom(4).hex()}"
        entry = _TaskEntry(TaskRecord(command, str(self._project), time.time(), confined), Log(folder))
        with suppress(OSError):  # the supervisor then holds the output in memory
            make_private(folder)
        try:
            yield entry
        finally:
            if not entry.info and not entry.log_referenced:
                shutil.rmtree(folder, ignore_errors=True)

    def _launch_entry(self, entry: _TaskEntry, timeout: float | None, approved: bool) -> SupervisedCommand:
        argv = self._argv(entry.record.command, entry.record.confined, approved)
        env = shell.environment_for(entry.record.command, self._env)
        return self._watch(entry, self._launch(argv, env, timeout=timeout, folder=entry.log.folder))

    def _watch(self, entry: _TaskEntry, running: SupervisedCommand) -> SupervisedCommand:
        def on_end(ending: Ending) -> None:
            self._foreground.discard(running)
            entry.ending, entry.log.unsaved = ending, running.stdout
            entry.wait_over.set()
            if entry.info:
                self._publish(entry, ending)

        entry.command, running.on_end = running, on_end
        return running

    def _save(self, entry: _TaskEntry) -> None:
        try:
            records.write_record(entry.folder, entry.record)
        except OSError as error:
            raise self._cannot_record(error.strerror) from error

    def _cannot_record(self, cause: str | None) -> UserError:
        return UserError(
            f"A background task cannot be recorded in {self._folder}: {cause}. Fix that, or run it in the foreground."
        )

    def _promote(self, entry: _TaskEntry, running: SupervisedCommand, orders: bytes = b"") -> TaskInfo:
        """Makes a task of a command that has started. The rename is the one step that shows it to others."""
        if not running.reachable:
            raise self._cannot_record("its supervisor could not listen there")
        folder = records.next_task_folder(self._folder)
        try:
            entry.folder.rename(folder)
        except OSError as error:
            raise self._cannot_record(error.strerror) from error
        running.send_order(wire.DETACH + orders)
        entry.log.folder = str(folder)
        self._foreground.discard(running)
        self._tasks[folder.name] = entry
        started = self._publish(entry, None)
        if entry.ending:
            self._publish(entry, entry.ending)
        self.warm_up()
        return started

    def _publish(self, entry: _TaskEntry, ending: Ending | None) -> TaskInfo:
        entry.info = info = records.describe(entry.folder, entry.record, ending)
        self.on_change(info)
        return info

    def _adopt(self, folder: Path) -> None:
        entry = _TaskEntry(records.read_record(folder), Log(folder), read_position=records.read_position(folder))
        if connection := records.connect(folder):
            self._watch(
                entry, SupervisedCommand(SupervisorConnection(connection), lambda: records.finalize(folder))
            ).send_order(wire.ATTACH)
        else:
            entry.ending = records.finalize(folder)
        entry.info = records.describe(folder, entry.record, entry.ending)
        self._tasks[folder.name] = entry

    def _unread(self, entry: _TaskEntry) -> str:
        start = entry.read_position
        entry.read_position = entry.log.size() if entry.ending else entry.log.size_in_whole_characters()
        text, clipped = entry.log.excerpt(start, entry.read_position, OUTPUT_CHARACTERS)
        notes = []
        if clipped and entry.log.unsaved:
            notes.append(f"The rest could not be saved: {self._folder} is full or cannot be written.")
        elif clipped:
            entry.log_referenced = True
            notes.append(f"The log is in {entry.log.path}")
        if entry.ending and entry.ending.status == "failed":
            notes.append(shell.non_interactive_hint(text))
            if entry.record.confined and self._explain_block:
                notes.append(self._explain_block(text))
        return "\n".join(filter(None, [text.rstrip("\n"), *(f"[{note}]" for note in notes if note)]))
