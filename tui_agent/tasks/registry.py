"""The supervised commands of one session."""

from __future__ import annotations

import asyncio
import functools
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tui_agent.engine.ports import CommandOutput, TaskReport
from tui_agent.engine.tool import Call, ToolResult
from tui_agent.errors import UserError
from tui_agent.protocol.values import TaskInfo
from tui_agent.system.paths import make_private, write_private
from tui_agent.tasks import excerpt, matching, records, wire
from tui_agent.tasks.agent_task import AgentTask
from tui_agent.tasks.client import SupervisedCommand, SupervisorConnection
from tui_agent.tasks.entry import TaskEntry
from tui_agent.tasks.launcher import Confine, Launcher
from tui_agent.tasks.log_reader import Log
from tui_agent.tasks.records import Ending, TaskRecord
from tui_agent.tasks.results import Results
from tui_agent.tasks.shell import Launch
from tui_agent.tasks.user_shell import UserShell

LOG_END_BYTES = 4_000_000


class ForegroundResult(NamedTuple):
    """A foreground command, which has either ended or become a task."""

    output: str
    result: Ending | TaskInfo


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
        self.on_update: Callable[[], None] = lambda: None
        self.on_take_over: Callable[[], None] = lambda: None
        self._folder = records.session_dir(session_id)
        self._project = project
        self._launcher = Launcher(project, env, confine, user_shell)
        self._results = Results(explain_block, user_shell)
        self._user_shell = user_shell
        self._tasks: dict[str, TaskEntry] = {}
        self._calls: dict[str, TaskEntry] = {}
        self._agents: dict[str, AgentTask] = {}
        self._watches: dict[str, matching.LineWatch] = {}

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

    def take_over(self, session_id: str) -> list[str]:
        moved = []
        for folder in records.task_folders(records.session_dir(session_id)):
            with suppress(UserError, OSError):  # it then stays with that session, where `tui-agent tasks` finds it
                if records.is_supervised(folder):
                    records.move(folder, self._folder)
                    moved.append(folder.name)
        if moved:
            self.on_take_over()
        return moved

    def change_environment(self, changes: Mapping[str, str | None]) -> None:
        """For the commands that start from now on. None removes a variable."""
        self._launcher.change_environment(changes)

    def warm_up(self) -> None:
        self._launcher.supervisors.warm_up()

    def background(self) -> list[TaskInfo]:
        return [entry.info for entry in self._tasks.values() if entry.info]

    def runs_unconfined(self) -> bool:
        return any(entry.is_alive and not entry.record.confined for entry in list(self._tasks.values()))

    def info(self, task_id: str) -> TaskInfo:
        return self.entry(task_id).describe()

    async def start(self, launch: Launch) -> TaskInfo:
        prelude = await self._launcher.prelude(launch)
        with self._new_entry(launch) as entry:
            self._save(entry)  # first, so that a task which cannot be recorded never runs
            running = self._watch(entry, self._launcher.start(launch, prelude, entry.log.folder, is_task=True))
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
                return ForegroundResult(await self._results.unread(entry), entry.ending)
            except asyncio.CancelledError:
                call.partial = self._results.so_far(entry)
                raise
            finally:
                self._calls.pop(call.id, None)

    def add_agent(self, name: str, prompt: str, work: asyncio.Task[ToolResult]) -> tuple[TaskInfo, TaskReport]:
        record = TaskRecord(prompt, str(self._project), time.time(), name=name, is_agent=True)
        entry = TaskEntry(record, Log(records.next_task_folder(self._folder)))
        try:
            self._agents[entry.folder.name] = agent = AgentTask(entry, work, lambda: self._publish(entry))
        except OSError as error:
            raise self._cannot_record(error.strerror) from error
        entry.info = started = entry.describe()
        self._add(entry)
        self.on_change(started)
        return started, agent.write

    async def stop(self, task_id: str, by_user: bool = False) -> TaskInfo:
        entry = self.entry(task_id)
        if task_id in self._agents:
            await self._agents[task_id].stop(by_user)
        if running := entry.command:
            records.wake_supervisor(*records.process_identity(entry.folder))
            if running.stopping and by_user:
                running.send_order(wire.KILL)
            running.stop(by_user)
            await running.ended.wait()
        return entry.describe()

    def remove(self, task_id: str) -> None:
        if (entry := self._tasks.get(task_id)) and entry.ending and not entry.is_alive:
            del self._tasks[task_id]
            shutil.rmtree(entry.folder, ignore_errors=True)

    async def matches(self, task_id: str, pattern: str, typed: Sequence[str], follows: bool) -> bool:
        return await matching.matches(self._launcher, self.entry(task_id), pattern, follows, typed)

    def has_question(self, task_id: str) -> bool:
        entry = self.entry(task_id)
        return entry.awaits_prompt and entry.describe().waiting == "input" and entry.log.size() > entry.read_position

    def note_question_told(self, task_id: str) -> None:
        self.entry(task_id).awaits_prompt = False

    def has_matching_lines(self, task_id: str) -> bool:
        return task_id in self._watches and self._watches[task_id].has_news

    async def take_matching_lines(self, task_id: str) -> str:
        return await self._watches[task_id].take() if task_id in self._watches else ""

    async def capture(
        self, command: str, stdin: bytes, timeout: float, env: dict[str, str], cwd: str = ""
    ) -> CommandOutput:
        return await self._launcher.capture(command, stdin, timeout, env, cwd)

    def tail(self, key: str, characters: int) -> str:
        entry = self._tasks.get(key) or self._calls.get(key)
        return entry.log.last_lines(characters) if entry else ""

    def error_lines(self, task_id: str) -> str:
        return excerpt.why_it_failed(self.entry(task_id).log)

    def address(self, task_id: str) -> str:
        return self.entry(task_id).address()

    def unread_tail(self, task_id: str, characters: int) -> str:
        entry = self.entry(task_id)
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
        return self.entry(task_id).log.head_and_tail(LOG_END_BYTES)

    async def unread(self, task_id: str) -> str:
        """The task's output since this was last called, bounded for the model."""
        entry = self.entry(task_id)
        text = await self._results.unread(entry)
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
        for agent in self._agents.values():  # none outlives this process
            await agent.stop(by_user=False)
        if self._user_shell:
            self._user_shell.close()
        self._launcher.supervisors.close()
        for watch in self._watches.values():
            watch.following.cancel()
        to_stop = list(self._launcher.foreground)
        for entry in self._tasks.values():
            if not (entry.command and entry.is_alive):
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

    def entry(self, task_id: str) -> TaskEntry:
        if entry := self._tasks.get(task_id):
            return entry
        known = f"The latest are {', '.join(list(self._tasks)[-10:])}." if self._tasks else "None has been started."
        raise UserError(f"There is no task {task_id[:40]!r} in this session. {known}")

    @contextmanager
    def _new_entry(self, launch: Launch, call_id: str = "") -> Iterator[TaskEntry]:
        """Its folder stays only if it becomes a task, or if a result points to its log."""
        folder = self._call_folder(call_id, launch.command)
        if not call_id or folder.exists():
            folder = self._folder / f"fg_{os.urandom(4).hex()}"
        shared = {name: value for name, value in launch._asdict().items() if name in TaskRecord._fields}
        record = TaskRecord(project=str(self._project), started=time.time(), **shared)
        entry = TaskEntry(record, Log(folder))
        with suppress(OSError):  # the supervisor then holds the output in memory
            make_private(folder)
        try:
            yield entry
        finally:
            if not entry.info and not entry.log_referenced:
                shutil.rmtree(folder, ignore_errors=True)

    def _watch(self, entry: TaskEntry, running: SupervisedCommand) -> SupervisedCommand:
        def on_change() -> None:
            if running.ending:
                self._launcher.foreground.discard(running)
                entry.log.unsaved = running.stdout
                if watch := self._watches.get(entry.folder.name):
                    watch.following.cancel()
            entry.ending = entry.ending or running.early_ending or running.ending
            if entry.ending:
                entry.wait_over.set()
            if entry.info:
                self._publish(entry)

        entry.command, running.on_change = running, on_change
        return running

    def _save(self, entry: TaskEntry) -> None:
        try:
            records.write_record(entry.folder, entry.record)
        except OSError as error:
            raise self._cannot_record(error.strerror) from error

    def _cannot_record(self, cause: str | None) -> UserError:
        return UserError(
            f"A background task cannot be recorded in {self._folder}: {cause}. Fix that, or run it in the foreground."
        )

    def _promote(self, entry: TaskEntry, running: SupervisedCommand, orders: bytes = b"") -> TaskInfo:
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
        running.find_ending = functools.partial(records.finalize, folder)
        self._add(entry)
        entry.info = started = records.describe(folder, entry.record, None)
        self.on_change(started)
        self._publish(entry)
        self.warm_up()
        return started

    def _publish(self, entry: TaskEntry) -> None:
        before, entry.info = entry.info, entry.describe()
        if before and before.status != entry.info.status:
            self.on_change(entry.info)
        elif before != entry.info:
            self.on_update()

    def _adopt(self, folder: Path) -> None:
        entry = TaskEntry(records.read_record(folder), Log(folder), read_position=records.read_position(folder))
        if connection := records.connect(folder):
            running = SupervisedCommand(SupervisorConnection(connection), functools.partial(records.finalize, folder))
            self._watch(entry, running).send_order(wire.ATTACH)
        entry.ending = records.recorded_ending(folder) if connection else records.finalize(folder)
        entry.info = entry.describe()
        self._add(entry)

    def _add(self, entry: TaskEntry) -> None:
        self._tasks[entry.folder.name] = entry
        if entry.record.notify_on and (entry.is_alive or not entry.info):
            self._watches[entry.folder.name] = matching.LineWatch(self._launcher, entry, lambda: self.on_update())
