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
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.ports import CommandOutput
from tui_agent.engine.tool import Call
from tui_agent.errors import UserError
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.paths import make_private, write_private
from tui_agent.system.spawn import spawn
from tui_agent.tasks import excerpt, records, shell, wire
from tui_agent.tasks.client import SupervisedCommand, SupervisorConnection, python_argv, python_env
from tui_agent.tasks.launcher import Confine, Launcher
from tui_agent.tasks.log_reader import Log
from tui_agent.tasks.records import Ending, TaskRecord
from tui_agent.tasks.shell import Launch
from tui_agent.tasks.user_shell import UserShell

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
        confine: Confine | None = None,
        explain_block: Callable[[str, bool], str] | None = None,
        user_shell: UserShell | None = None,
    ) -> None:
        self.on_change: Callable[[TaskInfo], None] = lambda task: None
        self._folder = records.session_dir(session_id)
        self._project = project
        self._launcher = Launcher(project, env, confine, user_shell)
        self._explain_block = explain_block
        self._user_shell = user_shell
        self._tasks: dict[str, _TaskEntry] = {}
        self._calls: dict[str, _TaskEntry] = {}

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
        self._launcher.supervisors.warm_up()

    def background(self) -> list[TaskInfo]:
        return [entry.info for entry in self._tasks.values() if entry.info]

    def runs_unconfined(self) -> bool:
        return any(not (entry.ending or entry.record.confined) for entry in list(self._tasks.values()))

    def info(self, task_id: str) -> TaskInfo:
        entry = self._task(task_id)
        return records.describe(entry.folder, entry.record, entry.ending)

    async def start(self, launch: Launch) -> TaskInfo:
        prelude = await self._launcher.prelude(launch)
        with self._new_entry(launch) as entry:
            self._save(entry)  # first, so that a task which cannot be recorded never runs
            running = self._watch(entry, self._launcher.start(launch, prelude, entry.log.folder))
            try:
                await running.wait(running.started)
                return self._promote(entry, running)
            finally:
                if not entry.info:
                    running.stop()

    async def run(self, call: Call, launch: Launch) -> ForegroundResult:
        """Runs a command in the foreground. If cancelled, kills its tree and leaves its output in `call.partial`."""
        prelude = await self._launcher.prelude(launch)
        with self._new_entry(launch, call.id) as entry:
            running = self._watch(entry, self._launcher.start(launch, prelude, entry.log.folder))
            self._calls[call.id] = entry
            try:
                await running.wait(running.started)
                await running.wait(entry.wait_over)
                if entry.move_requested and not entry.ending:
                    with suppress(UserError):  # with no room for its record, it stays in the foreground
                        self._save(entry)
                        task = self._promote(entry, running, wire.LIFT_TIMEOUT)
                        return ForegroundResult(await self.unread(task.id), task)
                await running.wait(running.ended)
                assert entry.ending
                return ForegroundResult(await self._unread(entry), entry.ending)
            except asyncio.CancelledError:
                call.partial = self._with_notes(
                    entry, *excerpt.excerpt(entry.log, 0, entry.log.size(), find_errors=False)
                )
                raise
            finally:
                self._calls.pop(call.id, None)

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
        matcher = self._launcher.spawn(python_argv("matcher"), python_env(), timeout=seconds, stdin=request, cwd="/")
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
        return await self._launcher.capture(command, stdin, timeout, env, cwd)

    def tail(self, key: str, characters: int) -> str:
        entry = self._tasks.get(key) or self._calls.get(key)
        return entry.log.tail(characters) if entry else ""

    def unread_tail(self, task_id: str, characters: int) -> str:
        entry = self._task(task_id)
        return entry.log.tail(characters, after=entry.read_position)

    def orphaned_output(self, call_id: str, command: str) -> str:
        return Log(self._call_folder(call_id, command)).tail(excerpt.WHOLE_CHARACTERS)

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

    async def unread(self, task_id: str) -> str:
        """The task's output since this was last called, bounded for the model."""
        entry = self._task(task_id)
        text = await self._unread(entry)
        records.save_position(entry.folder, entry.read_position)
        return text

    def move_to_background(self) -> bool:
        movable = [call for call in self._calls.values() if call.command and not (call.command.stopping or call.ending)]
        for entry in movable:
            entry.move_requested = True
            entry.wait_over.set()
        return bool(movable)

    def kill_foreground(self) -> None:
        for running in self._launcher.foreground:
            if running.stopping:
                running.send_order(wire.KILL)

    def kill_stopping(self) -> None:
        self.kill_foreground()
        for entry in self._tasks.values():
            if entry.command and entry.command.stopping:
                entry.command.send_order(wire.KILL)

    async def close(self, keep: bool, keep_services: bool = False) -> None:
        if self._user_shell:
            self._user_shell.close()
        self._launcher.supervisors.close()
        to_stop = list(self._launcher.foreground)
        for entry in self._tasks.values():
            if not entry.command or entry.ending:
                continue
            if keep or (keep_services and entry.record.keep_running):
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

    @contextmanager
    def _new_entry(self, launch: Launch, call_id: str = "") -> Iterator[_TaskEntry]:
        """Its folder stays only if it becomes a task, or if a result points to its log."""
        folder = self._call_folder(call_id, launch.command)
        if not call_id or folder.exists():
            folder = self._folder / f"fg_{os.urandom(4).hex()}"
        record = TaskRecord(
            launch.command,
            str(self._project),
            time.time(),
            launch.confined,
            launch.name,
            launch.keep_running,
            launch.folder,
        )
        entry = _TaskEntry(record, Log(folder))
        with suppress(OSError):  # the supervisor then holds the output in memory
            make_private(folder)
        try:
            yield entry
        finally:
            if not entry.info and not entry.log_referenced:
                shutil.rmtree(folder, ignore_errors=True)

    def _watch(self, entry: _TaskEntry, running: SupervisedCommand) -> SupervisedCommand:
        def on_end(ending: Ending) -> None:
            self._launcher.foreground.discard(running)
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
        self._launcher.foreground.discard(running)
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

    async def _unread(self, entry: _TaskEntry) -> str:
        log, start = entry.log, entry.read_position
        end = log.size() if entry.ending else log.size_in_whole_characters()
        if excerpt.is_quick(start, end):
            text, clipped = excerpt.excerpt(log, start, end)
        else:
            text, clipped = await asyncio.to_thread(excerpt.excerpt, log, start, end)
        entry.read_position = end
        return self._with_notes(entry, text, clipped)

    def _with_notes(self, entry: _TaskEntry, text: str, clipped: bool) -> str:
        notes = []
        if clipped and entry.log.unsaved:
            notes.append(f"The rest could not be saved: {self._folder} is full or cannot be written.")
        elif clipped:
            entry.log_referenced = True
            notes.append(f"The log is in {entry.log.path}")
        if failed := bool(entry.ending and entry.ending.status == "failed"):
            notes.append(shell.non_interactive_hint(text))
        if entry.record.confined and self._explain_block:
            notes.append(self._explain_block(text, failed))
        if self._user_shell and self._user_shell.problem and "command not found" in text:
            notes.append(f"The functions of the user's shell are missing here: {self._user_shell.problem}.")
        return "\n".join(filter(None, [text.rstrip("\n"), *(f"[{note}]" for note in notes if note)]))
