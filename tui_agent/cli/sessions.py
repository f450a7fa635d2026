"""`tui-agent sessions`: list, prompt, stop, export and delete sessions."""

from __future__ import annotations

import asyncio
import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any

from tui_agent.cli.arguments import current_project
from tui_agent.errors import Disconnected, UserError
from tui_agent.protocol import requests as rq
from tui_agent.settings.flags import Parser
from tui_agent.storage import hosts, sessions
from tui_agent.system.text import one_line

_ID = "a session's id, or the start of it"
_JSON_FIELDS = ("id", "project", "updated", "title", "preview", "path", "name", "status", "branch", "step", "dollars")


def _parser() -> Parser:
    parser = Parser(prog="tui-agent sessions", description="List, prompt, stop, export and delete sessions.")
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="this project's sessions, latest first (the default)")
    listing.add_argument("--json", action="store_true", help="print a JSON array")
    listing.add_argument("--all", action="store_true", help="include other projects")
    send = actions.add_parser("send", help="queue a prompt in a live session")
    send.add_argument("id", metavar="ID", help=_ID)
    send.add_argument("text", metavar="TEXT", nargs="+", help="the prompt; - reads it from stdin")
    stop = actions.add_parser("stop", help="cancel a live session's turn, stop its tasks and close it")
    stop.add_argument("ids", metavar="ID", nargs="+", help=_ID)
    delete = actions.add_parser(
        "delete", aliases=["rm"], help="delete sessions, with their prompts, logs and checkpoints"
    )
    delete.add_argument("ids", metavar="ID", nargs="+", help=_ID)
    export = actions.add_parser("export", help="print a session as Markdown, or as a trajectory")
    export.add_argument("--format", choices=("markdown", "atif"), default="markdown", help="atif is Harbor's JSON")
    export.add_argument("id", metavar="ID", help=_ID)
    return parser


def main(argv: list[str]) -> int:
    implied = not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help"))
    options = _parser().parse_args(["list", *argv] if implied else argv)
    if options.action == "list":
        _list(options.all, options.json)
    elif options.action == "send":
        text = (
            sys.stdin.buffer.read().decode("utf-8-sig", "replace") if options.text == ["-"] else " ".join(options.text)
        )
        _send(options.id, rq.SendPrompt(text))
    elif options.action == "stop":
        _stop(options.ids)
    elif options.action == "export" and options.format == "atif":
        from tui_agent.engine.session.atif import as_atif

        print(json.dumps(as_atif((path := _find(options.id)).stem, sessions.read(path)), indent=2))
    elif options.action == "export":
        _export(_find(options.id))
    else:
        for path in dict.fromkeys([_find(session_id) for session_id in options.ids]):
            sessions.delete(path)
            print(f"Deleted {path.stem}")
    return 0


def _find(session_id: str) -> Path:
    if not session_id:  # an unset shell variable must not mean the latest
        raise UserError("The session's id is empty. `tui-agent sessions` lists them.")
    unsaved = [host.session for host in hosts.running() if not Path(host.session.path).exists()]
    matches = [each.path for each in unsaved if each.id.startswith(session_id)]
    if len(matches) == 1 and not any(path.stem.startswith(session_id) for path in sessions.journals(None)):
        return Path(matches[0])
    return sessions.find(None, session_id)


def _ask(host: hosts.HostRecord, request: rq.Request[Any], until_closed: bool = False) -> None:
    from tui_agent.attach import link
    from tui_agent.attach.remote import RemoteClient

    async def ask(remote: RemoteClient) -> None:
        await (await remote.connect()).request(request)
        await (remote.ended() if until_closed else remote.disconnect())

    asyncio.run(ask(RemoteClient(link.to_running(host))))


def _send(prefix: str, prompt: rq.SendPrompt) -> None:
    if not (host := hosts.of_session(session_id := _find(prefix).stem)):
        raise UserError(
            f"Session {session_id[:8]} is not live. Go on with it by `tui-agent -p --resume {session_id[:8]} TEXT`."
        )
    _ask(host, prompt)
    print(f"Sent to {session_id}")


def _stop(prefixes: list[str]) -> None:
    from tui_agent.attach import link
    from tui_agent.cli.tasks import stop_task
    from tui_agent.storage import journal
    from tui_agent.tasks.records import live_task_folders

    for path in dict.fromkeys([_find(prefix) for prefix in prefixes]):
        if host := hosts.of_session(path.stem):
            link.stop(host)
        elif journal.is_open(path):
            raise UserError(f"Session {path.stem[:8]} is open in a headless run or an editor. Stop it there.")
        for folder in (kept := live_task_folders(path.stem)):
            stop_task(folder)
        print(f"Stopped {path.stem}" if host or kept else f"{path.stem} is not live.")


def take_over(project: Path, prefix: str) -> bool:
    """Has an idle host with no screen close its session, so that a headless run can go on with it.

    Returns whether it has tasks, which the user left running.
    """
    if not (hosts.running() and (host := hosts.of_session(sessions.find(project, prefix).stem))):
        return False
    from tui_agent.host.wire import Release

    with contextlib.suppress(Disconnected):
        _ask(host, Release(), until_closed=True)
    return bool(host.session.tasks)


def _export(path: Path) -> None:
    from tui_agent.engine.session.export import as_markdown
    from tui_agent.permissions.policy import RulePolicy
    from tui_agent.settings.load import restrictions
    from tui_agent.tasks import records

    log, tasks = sessions.read(path).conversation.log, records.tasks_of(path.stem)
    project = Path(sessions.project_of(path))
    hidden = RulePolicy(project, restrictions(project)).hidden
    sys.stdout.buffer.write(as_markdown(path.stem, log, tasks, hidden).encode())


def _list(everywhere: bool, as_json: bool) -> None:
    from tui_agent.storage import summaries

    listed = summaries.listed(None if everywhere else current_project())
    if as_json:
        print(json.dumps([{name: getattr(each, name) for name in _JSON_FIELDS} for each in listed], indent=2))
    elif not listed:
        print("No sessions." if everywhere else "No sessions in this folder. Add --all for every project's.")
    else:
        rows = [["ID", "UPDATED", "STATUS", "PROJECT", "PROMPT"]]
        for session in listed:
            updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(session.updated))
            rows.append([session.id, updated, session.status, one_line(session.project), one_line(session.label, 60)])
        if not everywhere:
            rows = [[*row[:3], row[4]] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
