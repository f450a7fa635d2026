"""`tui-agent mcp`: add, list and remove MCP servers, and sign in to them."""

from __future__ import annotations

import argparse
import asyncio
import json
import shlex
from collections.abc import Awaitable, Callable

from tui_agent.cli.arguments import current_project
from tui_agent.errors import UserError
from tui_agent.extensions.mcp_servers import McpServers
from tui_agent.settings import saving
from tui_agent.settings.flags import Parser
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Flags, Settings
from tui_agent.system.paths import state_dir
from tui_agent.system.text import Json, counted, one_line

_SCOPES = ("local", "project", "user")


def _parser() -> Parser:
    parser = Parser(prog="tui-agent mcp", description="Add, list and remove MCP servers, and sign in to them.")
    actions = parser.add_subparsers(dest="action", required=True, parser_class=Parser)
    add = actions.add_parser(
        "add", usage="tui-agent mcp add [options] NAME (URL | -- COMMAND ...)", help="save a server"
    ).add_argument
    add("name", metavar="NAME")
    add("target", metavar="URL", nargs="*")
    add(
        "-s",
        "--scope",
        choices=_SCOPES,
        default="local",
        help="for you here (default), in .mcp.json, or for you everywhere",
    )
    add("-t", "--transport", choices=("stdio", "http", "sse"), help="by default http for a URL, and else stdio")
    add("-e", "--env", metavar="NAME=VALUE", action="append", default=[], help="a variable for the command")
    add("-H", "--header", metavar="'NAME: VALUE'", action="append", default=[], help="a header for the URL")
    actions.add_parser("list", help="start each, and show its state").add_argument("--json", action="store_true")
    add = actions.add_parser("remove", help="delete a server's entry").add_argument
    add("name", metavar="NAME")
    add("-s", "--scope", choices=_SCOPES, help="by default wherever it is")
    for action, about in (("login", "sign in to a remote server"), ("logout", "forget its tokens")):
        actions.add_parser(action, help=about).add_argument("name", metavar="NAME")
    return parser


def main(argv: list[str]) -> int:
    split = argv.index("--") if "--" in argv else len(argv)
    options, rest = _parser().parse_known_args(argv[:split])
    if rest and (options.action != "add" or rest[0].startswith("-")):
        raise UserError(
            f"{one_line(rest[0])} is not understood. Put a server's command after --. See `tui-agent mcp --help`."
        )
    project = current_project().resolve()
    if options.action == "add":
        words, command = [*options.target, *rest], argv[split + 1 :]
        options.env += words if command else []  # as in --env A=1 B=2 -- COMMAND
        entry = _entry(options, command or words)
        print(f"Added {options.name} to {saving.save_server(project, options.scope, options.name, entry)}.")
        return 0
    if options.action == "remove":
        where = saving.remove_server(project, [options.scope] if options.scope else _SCOPES, options.name)
        print(f"Removed {options.name} from {where or _missing(options.name)}.")
        return 0
    settings = load_settings(project, Flags())
    work: Callable[[McpServers], Awaitable[None]] = {
        "list": lambda servers: _list(servers, settings, options.json),
        "login": lambda servers: servers.sign_in(options.name, lambda text: print(text, flush=True)),
        "logout": lambda servers: servers.sign_out(options.name),
    }[options.action]
    asyncio.run(_with_servers(settings, work))
    if options.action != "list":
        print(f"Signed {'in to' if options.action == 'login' else 'out of'} {options.name}.")
    return 0


def _missing(name: str) -> str:
    where = load_settings(current_project().resolve(), Flags(trust=True)).server_sources.get(name)
    advice = (
        f"It comes from {where}: remove it there, or turn it off with disabled = true"
        if where
        else "See `tui-agent mcp list`"
    )
    raise UserError(f"There is no server {one_line(name)!r} to remove here. {advice}.")


def _entry(options: argparse.Namespace, target: list[str]) -> Json:
    def pairs(texts: list[str], separator: str, flag: str) -> Json:
        if any(separator not in text for text in texts):
            raise UserError(f"{flag} takes NAME{separator}VALUE.")
        return {name.strip(): value.strip() for name, _, value in (text.partition(separator) for text in texts)}

    if not target:
        raise UserError("Give the server's URL, or -- and its command.")
    is_url = target[0].startswith(("http://", "https://"))
    if (kind := options.transport or ("http" if is_url else "stdio")) == "stdio":
        entry, is_sound = (
            {"command": target[0], "args": target[1:], "env": pairs(options.env, "=", "--env")},
            not options.header,
        )
    else:
        entry = {"type": kind, "url": target[0], "headers": pairs(options.header, ":", "--header")}
        is_sound = is_url and not (options.env or target[1:])
    if not is_sound:
        raise UserError("Give either one http(s) URL, with any --header, or a command, with any --env.")
    return {name: value for name, value in entry.items() if value}


async def _with_servers(settings: Settings, work: Callable[[McpServers], Awaitable[None]]) -> None:
    servers = McpServers(settings, state_dir() / "mcp" / "doctor")
    try:
        await work(servers)
    finally:
        await servers.close()


async def _list(servers: McpServers, settings: Settings, as_json: bool) -> None:
    await servers.tools()
    rows = [
        state._asdict()
        | {"source": settings.server_sources[state.name], "target": _target(settings.mcp_servers[state.name])}
        for state in servers.states()
    ]
    waiting = {
        "status": "not trusted",
        "detail": "Start tui-agent here to trust it.",
        "tools": (),
        "source": "the project",
    }
    rows += [
        {"name": each.name, "target": _target(each.value), **waiting}
        for each in settings.trust_requests
        if each.kind == "mcp_server"
    ]
    if as_json:
        return print(json.dumps(rows, indent=2))
    for row in rows:
        state = counted(len(row["tools"]), "tool") if row["status"] == "connected" else row["status"]
        print(one_line(f"{row['name']}: {row['target']} ({row['source']}): {state}. {row['detail']}", 2000))
    return None if rows else print("There are no MCP servers. See `tui-agent mcp add --help`.")


def _target(entry: Json) -> str:
    return str(entry.get("url") or shlex.join(map(str, [entry["command"], *entry.get("args", ())])))
