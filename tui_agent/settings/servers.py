"""Where the entries of MCP servers come from, and which of two with one name counts."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tui_agent.errors import UserError
from tui_agent.settings.config import Config, checked_servers, local_config, parse_json, read_config, read_json_flag
from tui_agent.settings.files import read_text, short
from tui_agent.settings.projects import in_main_checkout
from tui_agent.settings.schema import Validator
from tui_agent.settings.trust import Trust
from tui_agent.settings.values import TrustRequest
from tui_agent.system.text import Json

MAX_CLAUDE_JSON_BYTES = 200_000_000  # it holds histories too


class Server(NamedTuple):
    entry: Json
    where: str


def _entries(document: Any, where: str, notices: list[str], lenient: bool) -> dict[str, Server]:
    """Of a document like .mcp.json."""
    if not isinstance(document, dict) or (document and not {"mcpServers", "servers"} & set(document)):
        raise UserError(f'{where} has no "mcpServers". Write it as {{"mcpServers": {{"NAME": {{"command": "..."}}}}}}.')
    key = "servers" if "mcpServers" not in document else "mcpServers"
    entries = checked_servers(key, document.get(key, {}), Validator(where, notices), lenient)
    return {name: Server(entry, where) for name, entry in entries.items()}


def from_flags(values: Sequence[str], notices: list[str]) -> dict[str, Server]:
    servers: dict[str, Server] = {}
    for value in values:
        document, where, _ = read_json_flag("--mcp-config", value)
        servers |= _entries(document, where, notices, lenient=False)
    return servers


class ServerSources(NamedTuple):
    folders: Sequence[Path]
    user: Config
    projects: Sequence[Config]  # one for each folder
    claude_sources: Sequence[str]
    reads_shared: bool  # .mcp.json
    disabled_shared: Sequence[str]
    trust: Trust
    notices: list[str]

    def servers(self) -> dict[str, Server]:
        claude_user, claude_local, disabled = self._from_claude_code()
        own = {name: Server(entry, self.user.where) for name, entry in self.user.servers.items()}
        claude_local = {name: server for name, server in claude_local.items() if name not in own}
        servers = claude_user | own | claude_local
        for folder, config in zip(self.folders, self.projects, strict=True):
            shared = self._shared(folder / ".mcp.json") if self.reads_shared else {}
            left_out = {*claude_local, *disabled, *self.disabled_shared}
            offered = {name: server for name, server in shared.items() if name not in left_out}
            offered |= {name: Server(entry, config.where) for name, entry in config.servers.items()}
            for name, (entry, where) in offered.items():
                if entry.get("disabled") or self.trust.granted(TrustRequest("mcp_server", name, entry), config.folder):
                    runs_above = config.folder and "command" in entry
                    servers[name] = Server(
                        entry | {"cwd": str(folder / entry.get("cwd", ""))} if runs_above else entry, where
                    )
        for folder in self.folders:
            local = read_config(local_config(folder), self.notices)
            servers |= {name: Server(entry, local.where) for name, entry in local.servers.items()}
        return servers

    def _shared(self, path: Path) -> dict[str, Server]:
        try:
            return _entries(parse_json(read_text(path) or "", short(path)), short(path), self.notices, lenient=True)
        except UserError as error:  # the file is shared with other agents, which may accept more
            self.notices.append(f"{error} Its servers are not started.")
            return {}

    def _from_claude_code(self) -> tuple[dict[str, Server], dict[str, Server], list[str]]:
        """The user's servers for every project and for this one, and the names that are turned off here."""
        path = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
        if not {"user", "local"} & set(self.claude_sources):
            return {}, {}, []
        try:
            document = json.loads(read_text(path, limit=MAX_CLAUDE_JSON_BYTES) or "{}")
            folders = [each for folder in self.folders for each in (in_main_checkout(folder), folder) if each]
            projects = [document.get("projects", {}).get(str(folder), {}) for folder in folders]
            keys = ("disabledMcpServers", "disabledMcpjsonServers")
            disabled = [str(name) for project in projects for key in keys for name in project.get(key) or ()]

            def servers_in(tables: list[Json], source: str) -> dict[str, Server]:
                entries = {name: entry for table in tables for name, entry in (table.get("mcpServers") or {}).items()}
                wanted = {
                    name: entries[name] for name in entries if source in self.claude_sources and name not in disabled
                }
                return _entries({"mcpServers": wanted}, short(path), self.notices, lenient=True)

            return servers_in([document], "user"), servers_in(projects, "local"), disabled
        except (UserError, ValueError, AttributeError, TypeError, RecursionError) as error:
            self.notices.append(f"{short(path)} cannot be read, so its MCP servers are not started: {error}")
            return {}, {}, []
