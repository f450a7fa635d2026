"""`tui-agent acp`: serve the Agent Client Protocol on stdin and stdout."""

from __future__ import annotations

import asyncio
import importlib.util
import json
import os
import stat
from pathlib import Path
from typing import NamedTuple

from tui_agent.cli.arguments import current_project
from tui_agent.errors import MissingCredential, UserError
from tui_agent.host.local import connect
from tui_agent.protocol.client import SessionClient
from tui_agent.protocol.values import RunOptions, SessionInfo
from tui_agent.settings.endpoint import missing_key
from tui_agent.settings.flags import Parser, add_setting_options, settings_flags
from tui_agent.settings.load import load_settings
from tui_agent.settings.values import Flags
from tui_agent.storage import sessions, summaries
from tui_agent.system.text import Json


class Projects(NamedTuple):
    flags: Flags
    options: RunOptions

    def connect(self, project: Path, servers: dict[str, Json], session_id: str | None) -> SessionClient:
        mcp_config = (*self.flags.mcp_config, json.dumps({"mcpServers": servers}))
        return connect(project, self.flags._replace(mcp_config=mcp_config), self.options, session_id)

    def check_credential(self) -> None:
        if problem := missing_key(load_settings(current_project(), self.flags).endpoint):
            raise MissingCredential(problem)

    def saved(self, project: Path | None) -> list[SessionInfo]:
        return [summaries.describe(path) for path in sessions.journals(project)]


def _log_in(flags: Flags) -> int:
    from tui_agent.cli import app
    from tui_agent.frontends.tui.launch import Start
    from tui_agent.host.spec import HostSpec

    if not (os.isatty(0) and os.isatty(1) and os.isatty(2)):
        raise UserError("--login shows the set-up screen, so it needs a terminal.")
    here = str(current_project())
    return app.run(HostSpec(here, here, flags, RunOptions(), opens=False), Start("", None, False, only_set_up=True))


def main(argv: list[str]) -> int:
    parser = Parser(prog="tui-agent acp", description="Serve the Agent Client Protocol to the editor that starts it.")
    add_setting_options(parser)
    parser.add_argument("--login", action="store_true", help="only show the set-up screen, in a terminal")
    options = parser.parse_args(argv)
    if options.login:
        return _log_in(settings_flags(options))
    if importlib.util.find_spec("acp") is None:
        raise UserError(
            "Editors need the acp extra. Install tui-agent again from its clone as '.[acp]', "
            "or add the package to its environment: pip install 'agent-client-protocol>=1.1,<2'"
        )
    if os.path.samestat(os.fstat(0), os.stat(os.devnull)):
        return 0
    if not all(stat.S_IFMT(os.fstat(stream).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for stream in (0, 1)):
        raise UserError("`tui-agent acp` needs pipes for stdin and stdout. Have your editor start it as an agent.")
    from tui_agent.frontends.acp.server import serve

    run_options = RunOptions(
        system_prompt=options.system_prompt, append_system_prompt=options.append_system_prompt, starts_turns=False
    )
    return asyncio.run(serve(Projects(settings_flags(options), run_options)))
