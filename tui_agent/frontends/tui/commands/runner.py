"""Finds and runs slash commands. Their code loads on first use, which keeps it out of the start-up."""

from __future__ import annotations

import contextlib

from tui_agent.errors import Disconnected, UserError
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.protocol.requests import HasCommand
from tui_agent.protocol.values import BUILT_IN_COMMANDS
from tui_agent.system.text import one_line

_ALIASES = {"exit": "quit"}
_AS_MESSAGE = "To send it as a message, put a space before it."


def _split(line: str) -> tuple[str, str]:
    name, arguments = [*line[1:].split(maxsplit=1), "", ""][:2]
    return name, arguments.strip()


class SlashCommands:
    def __init__(self, context: Context) -> None:
        self._context = context

    def described(self) -> list[tuple[str, str]]:
        """Every command's name and description."""
        from tui_agent.frontends.tui.commands.table import described

        return described(self._context)

    def is_command(self, line: str) -> bool:
        from tui_agent.frontends.tui.commands.table import COMMANDS

        name, _ = _split(line)
        is_listed = name in _ALIASES or name in COMMANDS or name in dict(self.described())
        return is_listed or self._context.session.lookups.get(HasCommand(name), False)

    async def run_typed(self, line: str) -> bool:
        """False if the line is for the model: a custom command, or a message that begins with a path."""
        name, _ = _split(line)
        with contextlib.suppress(Disconnected):  # /sessions and /new need no host
            if name not in BUILT_IN_COMMANDS and await self._context.client.request(HasCommand(name)):
                return False
        return self.run(line)

    def run(self, line: str) -> bool:
        """Starts a built-in command. False if the line begins with a path instead."""
        from tui_agent.frontends.tui.commands.table import COMMANDS

        name, arguments = _split(line)
        if command := COMMANDS.get(_ALIASES.get(name, name)):
            if not command.takes(arguments):
                takes = f"only {command.arguments}" if command.arguments else "no words"
                quoting = (
                    " Quote a name that has spaces." if command.arguments.strip("[]") in ("FILE", "FOLDER") else ""
                )
                raise UserError(f"/{name} takes {takes}, so nothing was done.{quoting} {_AS_MESSAGE}")
            self._context.ui.spawn(self._run(_ALIASES.get(name, name), line))
            return True
        if "/" in name or "." in name:
            return False
        import difflib

        nearest = "".join(
            f" Did you mean /{near}?" for near in difflib.get_close_matches(name, dict(self.described()), 1)
        )
        raise UserError(f"There is no command /{one_line(name, 40)}.{nearest} /help lists them. {_AS_MESSAGE}")

    async def _run(self, name: str, line: str) -> None:
        from tui_agent.frontends.tui.commands.table import COMMANDS

        _, arguments = _split(line)
        try:
            await COMMANDS[name].run(self._context, arguments)
        except UserError as error:
            if not arguments:
                raise
            self._context.draft.give_back(line)
            raise UserError(f"{error} {_AS_MESSAGE}") from error

    async def show_palette(self) -> None:
        from tui_agent.frontends.tui.commands.table import COMMANDS
        from tui_agent.frontends.tui.views.picker import Choice, CommandPalette

        choices = [Choice(name, f"/{name}", about) for name, about in self.described()]
        if name := await self._context.views.show(CommandPalette("Commands", choices)):
            if name in COMMANDS and COMMANDS[name].arguments[:1] in ("", "["):
                self.run(f"/{name}")
            else:
                self._context.draft.prompt.set_draft(f"/{name} {self._context.draft.text}")
