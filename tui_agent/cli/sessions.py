"""`tui-agent sessions`: list, export and delete saved sessions."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

from tui_agent.cli.arguments import current_project
from tui_agent.engine.session.export import as_markdown
from tui_agent.errors import UserError
from tui_agent.permissions.policy import RulePolicy
from tui_agent.settings.flags import Parser
from tui_agent.settings.load import restrictions
from tui_agent.storage import sessions
from tui_agent.system.text import one_line
from tui_agent.tasks import records


def _parser() -> Parser:
    parser = Parser(prog="tui-agent sessions", description="List, export and delete saved sessions.")
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="this project's sessions, latest first (the default)")
    listing.add_argument("--json", action="store_true", help="print a JSON array")
    listing.add_argument("--all", action="store_true", help="include other projects")
    delete = actions.add_parser(
        "delete", aliases=["rm"], help="delete sessions, with their prompts, logs and checkpoints"
    )
    delete.add_argument("ids", metavar="ID", nargs="+", help="a session's id, or the start of it")
    export = actions.add_parser("export", help="print a session as Markdown")
    export.add_argument("id", metavar="ID", help="a session's id, or the start of it")
    return parser


def main(argv: list[str]) -> int:
    implied = not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help"))
    options = _parser().parse_args(["list", *argv] if implied else argv)
    if options.action == "list":
        _list(options.all, options.json)
    elif options.action == "export":
        path = _find(options.id)
        log, tasks = sessions.read(path).conversation.log, records.tasks_of(path.stem)
        project = Path(sessions.describe(path).project)
        hidden = RulePolicy(project, restrictions(project)).hidden
        sys.stdout.buffer.write(as_markdown(path.stem, log, tasks, hidden).encode())
    else:
        for path in dict.fromkeys([_find(session_id) for session_id in options.ids]):
            sessions.delete(path)
            print(f"Deleted {path.stem}")
    return 0


def _find(session_id: str) -> Path:
    if not session_id:  # an unset shell variable must not mean the latest
        raise UserError("The session's id is empty. `tui-agent sessions` lists them.")
    return sessions.find(None, session_id)


def _list(everywhere: bool, as_json: bool) -> None:
    saved = [sessions.describe(path) for path in sessions.journals(None if everywhere else current_project())]
    if as_json:
        print(json.dumps([session._asdict() for session in saved], indent=2))
    elif not saved:
        print("No sessions." if everywhere else "No sessions in this folder. Add --all for every project's.")
    else:
        rows = [["ID", "UPDATED", "PROJECT", "PROMPT"]]
        for session in saved:
            updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(session.updated))
            rows.append([session.id, updated, one_line(session.project), one_line(session.title, 60)])
        if not everywhere:
            rows = [[*row[:2], row[3]] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
