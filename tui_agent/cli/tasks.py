"""`tui-agent tasks`: see, join and stop background tasks from any terminal."""

from __future__ import annotations

import json
import os
import select
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tui_agent.cli.arguments import current_project
from tui_agent.errors import UserError
from tui_agent.protocol.task_names import name_of
from tui_agent.protocol.values import TaskInfo
from tui_agent.settings.flags import Parser
from tui_agent.system.text import one_line
from tui_agent.tasks import records, wire
from tui_agent.tasks.log_reader import Log, to_text
from tui_agent.tasks.wording import state_of

FOLLOW_SECONDS = 0.1
CHUNK_BYTES = 1_000_000


class _ListedTask(NamedTuple):
    folder: Path
    project: str
    info: TaskInfo

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.info.id}"

    @property
    def in_this_project(self) -> bool:
        return bool(self.project) and current_project().is_relative_to(os.path.realpath(self.project))


def _parser() -> Parser:
    parser = Parser(prog="tui-agent tasks", description="See and stop background tasks.")
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="this project's tasks, and running tasks of every project")
    listing.add_argument("--json", action="store_true", help="print a JSON array")
    listing.add_argument("--all", action="store_true", help="include the ended tasks of other projects")
    logs = actions.add_parser("logs", help="print a task's output")
    logs.add_argument("-f", "--follow", action="store_true", help="follow until the task ends")
    stop = actions.add_parser("stop", help="stop a task and every process that it started")
    attach = actions.add_parser("attach", help="see a task's terminal and type into it; Ctrl-] leaves")
    for action in (logs, stop, attach):
        action.add_argument("id", metavar="ID", help="bg_0001, or SESSION/bg_0001")
    for action in (listing, logs, stop, attach):
        action.add_argument("--session", help="a session's id, or the start of it")
    return parser


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(["list", *argv] if argv in ([], ["--json"]) else argv)
    try:
        if arguments.action == "logs":
            _print_log(_find_task(arguments.id, arguments.session), arguments.follow)
        elif arguments.action == "stop":
            stop_task(_find_task(arguments.id, arguments.session, needs_it_alive=True).folder)
        elif arguments.action == "attach":
            _attach(_find_task(arguments.id, arguments.session, needs_it_alive=True))
        else:
            _list(arguments.session, arguments.all, arguments.json)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`; the interpreter's last flush must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _print(text: str, end: str = "\n") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), end=end, flush=True)


def _folders(session: str | None) -> list[Path]:
    sessions = records.subfolders(records.tasks_dir())
    exact = [folder for folder in sessions if folder.name == session]
    chosen = exact or [folder for folder in sessions if folder.name.startswith(session or "")]
    return [folder for parent in chosen for folder in records.task_folders(parent)]


def _read_task(folder: Path) -> _ListedTask:
    return _ListedTask(folder, records.read_record(folder).project, records.read_task(folder))


def _read_tasks(folders: list[Path]) -> list[_ListedTask]:
    """Oldest first."""
    found = []
    for folder in folders:
        try:
            found.append(_read_task(folder))
        except UserError as error:
            print(error, file=sys.stderr)
    return sorted(found, key=lambda task: task.info.started)


def _find_task(name: str, session: str | None, needs_it_alive: bool = False) -> _ListedTask:
    prefix, _, task_id = name.rpartition("/")
    session = prefix or session
    folders = [folder for folder in _folders(session) if folder.name == task_id]
    found = [_read_task(folders[0])] if len(folders) == 1 else _read_tasks(folders)
    if not session:
        here, alive = [task for task in found if task.in_this_project], [task for task in found if task.info.is_alive]
        alive_here = [task for task in here if task in alive]
        found = (alive_here if needs_it_alive else alive_here[-1:]) or here[-1:] or alive or found
    if not found:
        raise UserError(f"There is no task {one_line(name, 80)!r}; `tui-agent tasks list --all` shows every task.")
    if len(found) > 1:
        raise UserError(
            f"Several sessions have a {task_id}; name one of {', '.join(task.name for task in found[-5:])}."
        )
    return found[0]


def _list(session: str | None, everything: bool, as_json: bool) -> None:
    found = _read_tasks(_folders(session))
    found = [task for task in found if not records.has_moved(task.folder)]
    shown = [task for task in found if everything or session or task.in_this_project or task.info.is_alive]
    if as_json:
        fields = [
            {**task.info._asdict(), "session": task.folder.parent.name, "project": task.project} for task in shown
        ]
        _print(json.dumps(fields, indent=2))
    elif not shown:
        _print("No tasks.")
    else:
        rows = [("ID", "STATUS", "STARTED", "SESSION", "PROJECT", "COMMAND"), *map(_row, shown)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            _print("  ".join(map(str.ljust, row, widths)).rstrip())


def _row(task: _ListedTask) -> tuple[str, ...]:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(task.info.started))
    project = "." if task.in_this_project else one_line(task.project)
    session = one_line(task.folder.parent.name)
    return task.info.id, state_of(task.info), started, session, project, one_line(task.info.command, 80)


def _print_log(task: _ListedTask, follow: bool) -> None:
    log, position, unfinished = Log(task.folder), 0, b""
    while True:
        last = not (follow and records.is_supervised(task.folder))  # checked first, so that no output is missed
        size = log.size() if last else log.size_in_whole_characters()
        quiet = position == size
        while position < size:
            end = min(size, log.next_kept(position) + CHUNK_BYTES)
            lines, newline, unfinished = (unfinished + log.read(position, end)).rpartition(b"\n")
            _print(to_text(lines + newline), end="")
            position = end
        # A line may yet be redrawn, or end in half an escape code: it is shown once the task pauses.
        if last or (quiet and b"\r" not in unfinished):
            _print(to_text(unfinished), end="")
            unfinished = b""
        if last:
            return
        unfinished = unfinished[-CHUNK_BYTES:]
        time.sleep(FOLLOW_SECONDS)


def _attach(task: _ListedTask) -> None:
    from tui_agent.cli.attach import attach

    if attach(task.folder, name_of(task.info)):
        _print("\n".join(Log(task.folder).tail(4000).rstrip().split("\n")[-20:]))
    _print(f"{task.name}: {state_of(records.read_task(task.folder))}")


def stop_task(folder: Path) -> None:
    task = _read_task(folder)
    connection = records.connect(task.folder)
    if connection:
        with connection:
            with suppress(ConnectionError):  # it has just ended
                connection.send(wire.BY_USER + wire.STOP)
            records.wake_supervisor(*records.process_identity(task.folder))
            if not select.select([connection], [], [], records.STOP_SECONDS)[0]:
                raise UserError(f"The supervisor of {task.name} does not answer. Try again later.")
    info = records.describe(task.folder, records.read_record(task.folder), records.finalize(task.folder))
    if connection and task.info.left_running:
        _print(f"{task.name}: stopped what it left running")
    elif connection:
        _print(f"{task.name}: {info.status if info.status == 'stopped' else state_of(info)}")
    else:
        _print(f"{task.name} had already ended: {state_of(info)}")
