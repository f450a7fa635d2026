"""One MCP server's entry in the settings, with its variables filled in."""

from __future__ import annotations

import os
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.settings.endpoint import HEADERS, KEY, TOKEN
from tui_agent.settings.values import Settings
from tui_agent.system.regex import regex
from tui_agent.system.text import Json

_VARIABLE = regex(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class McpEntry:
    """Each method raises UserError if its part cannot be used."""

    def __init__(self, fields: Json, settings: Settings) -> None:
        self.kind: str = fields.get("type", "http" if "url" in fields else "stdio")
        self.oauth: Json = fields.get("oauth", {})
        self.problems: dict[str, str] = {}
        self._fields, self._project = fields, settings.project
        self._env = {**settings.command_env, "CLAUDE_PROJECT_DIR": str(settings.project)}
        self._own_keys = list(filter(None, (settings.endpoint.api_key, settings.endpoint.auth_token)))

    def program(self) -> tuple[list[str], Path, dict[str, str]]:
        """Its command, folder and environment."""
        fields, expand = self._fields, self._expand
        command = [os.path.expanduser(expand(fields["command"])), *map(expand, fields.get("args", ()))]
        env = dict(self._env)
        for name, value in fields.get("env", {}).items():
            try:
                env[name] = expand(value)
            except UserError as error:  # it may well do without
                self.problems[name] = f"It was started without {name}. {error}"
        return command, self._project / os.path.expanduser(expand(fields.get("cwd", "."))), env

    def url(self) -> str:
        if not (url := self._expand(self._fields["url"])).lower().startswith(("http://", "https://")):
            raise UserError("Its url must begin with http:// or https://.")
        return url

    def headers(self) -> dict[str, str]:
        headers = {name: self._expand(value).strip() for name, value in self._fields.get("headers", {}).items()}
        if invalid := [name for name, value in headers.items() if not (value.isascii() and value.isprintable())]:
            raise UserError(
                f"Its header {invalid[0]} has a character that is not printable ASCII. Paste the value again."
            )
        return headers

    def _expand(self, raw: object) -> str:
        return _VARIABLE.sub(lambda found: self._value(*found.groups()), str(raw))

    def _value(self, name: str, default: str | None) -> str:
        """An entry may name what commands do not inherit, but for the key of the agent's own model."""
        value = self._env.get(name)
        if value is None and (exported := os.environ.get(name)) is not None:
            if name not in (KEY, TOKEN, HEADERS) and not any(key in exported for key in self._own_keys):
                value = exported
            elif default is None:
                raise UserError(
                    f"It asks for {name}, the agent's own key, which no server gets. Give it a key of its own."
                )
        if value is None and default is None:
            raise UserError(f"It needs the variable {name}. Export it, or write a default: ${{{name}:-value}}.")
        return value or default or ""
