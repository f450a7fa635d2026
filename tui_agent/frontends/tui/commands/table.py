"""The one list of slash commands, for running, completion, the palette and /help."""

from __future__ import annotations

import re
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple

from tui_agent.errors import UserError
from tui_agent.frontends.tui.commands import changes, comforts, control, reports, sessions, setup
from tui_agent.frontends.tui.keymap import ACTIONS
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.frontends.tui.views import Choice, Palette, Reader
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.frontends.tui.app import AgentApp


class Command(NamedTuple):
    run: Callable[[AgentApp, str], Coroutine[Any, Any, None]]
    about: str
    arguments: str = ""

    def takes(self, words: str) -> bool:
        """A sentence that happens to begin with the command's name must not run it."""
        shape = self.arguments.strip("[]")
        if not words or shape in ("FOCUS", "WISHES", "PROMPT", "TEXT", "WHEN WHAT"):
            return True
        if shape.isupper():
            return bool(re.fullmatch(r"""\S+|"[^"]+"|'[^']+'""" if shape == "FILE" else r"\S+", words))
        return words in shape.split(", ")


async def _help(app: AgentApp, _: str) -> None:
    label = app.keyboard.keymap.label
    keys = "".join(f"| `{label(action)}` | {about} |\n" for action, (_, about) in ACTIONS.items() if about)
    usage = {name: f"{name} {command.arguments}".strip() for name, command in COMMANDS.items()}
    commands = "".join(
        f"| `/{usage.get(name, name)}` | {about.replace('|', '/')} |\n" for name, about in described(app)
    )
    text = f"{_HELP}\n| Key | Does |\n|---|---|\n{keys}\n| Command | Does |\n|---|---|\n{commands}"
    await app.show(Reader("Help", markdown_blocks(text)))


_HELP = """\
- **Cards:** `y` once, `a` always, `n` no, or `n REASON`, then Enter. Anything else is a message.
- **Input:** `@path` attaches a file or image. `!command` runs it and shares it.
- **Panels:** `↑↓` pick, `enter` log or diff; `s` stop, `r` rerun or `d` dismiss, then Enter.
- **Most used:** `/clear`, `/model`, `/diff`, `/undo`, `/quit`. All are listed below.
"""

COMMANDS = {
    "help": Command(_help, "Keys and commands"),
    "clear": Command(sessions.clear, "Start a new session; this one stays saved"),
    "resume": Command(sessions.resume, "Go back to an earlier session", "[ID]"),
    "model": Command(control.model, "Change the model", "[NAME]"),
    "effort": Command(control.effort, "Change how hard the model thinks", "[LEVEL]"),
    "diff": Command(changes.diff, "Show what the last turn, or the whole session, changed", "[turn, session]"),
    "undo": Command(changes.undo, "Take back the last turn: files, conversation or both"),
    "rewind": Command(changes.rewind, "Go back to before an earlier turn"),
    "redo": Command(changes.redo, "Take back the last undo or rewind"),
    "compact": Command(control.compact, "Summarise the conversation to free context", "[FOCUS]"),
    "context": Command(reports.context, "Show what fills the context window"),
    "cost": Command(reports.cost, "Show tokens, cache hits and money"),
    "permissions": Command(control.permissions, "See, revoke or save grants and rules"),
    "sandbox": Command(control.sandbox, "Confine commands, or stop confining them", "[on, off]"),
    "job": Command(control.job, "Hand a task to a detached agent, on a copy of the project", "PROMPT"),
    "every": Command(control.every, "Repeat a prompt or a !command: 5m, 2h or a cron expression", "WHEN WHAT"),
    "tasks": Command(comforts.tasks, "Focus the panels"),
    "mcp": Command(reports.mcp, "Show the MCP servers and their tools"),
    "init": Command(control.init, "Have the agent draft an AGENTS.md", "[WISHES]"),
    "find": Command(comforts.find, "Search the transcript", "[TEXT]"),
    "history": Command(comforts.history, "Search what you typed before"),
    "editor": Command(comforts.editor, "Write the message in your editor"),
    "copy": Command(comforts.copy, "Copy the last reply"),
    "export": Command(sessions.export, "Write the conversation as Markdown", "[FILE]"),
    "theme": Command(comforts.theme, "Choose the colours", "[auto, dark, light]"),
    "login": Command(setup.login, "Set the provider, key or local server"),
    "quit": Command(sessions.quit_app, "Quit, and print the command that resumes"),
}
_ALIASES = {"exit": "quit", "new": "clear"}
_AS_MESSAGE = "To send it as a message, put a space before it."


def described(app: AgentApp) -> list[tuple[str, str]]:
    custom = [command for command in app.session.parts.guidance.commands() if command.name not in COMMANDS]
    built_in = [(name, command.about) for name, command in COMMANDS.items()]
    return built_in + [(command.name, one_line(command.description)) for command in custom]


def _split(line: str) -> tuple[str, str]:
    name, arguments = [*line[1:].split(maxsplit=1), "", ""][:2]
    return name, arguments.strip()


def _is_custom(app: AgentApp, name: str) -> bool:
    return name not in COMMANDS and app.session.parts.guidance.expand(name, "") is not None


def is_command(app: AgentApp, line: str) -> bool:
    name, _ = _split(line)
    return _ALIASES.get(name, name) in COMMANDS or _is_custom(app, name)


def run_command(app: AgentApp, line: str) -> bool:
    """False if the line is for the model: a custom command, or a message that begins with a path."""
    name, arguments = _split(line)
    if _is_custom(app, name):
        return False
    if command := COMMANDS.get(_ALIASES.get(name, name)):
        if not command.takes(arguments):
            takes = f"only {command.arguments}" if command.arguments else "no words"
            raise UserError(f"/{name} takes {takes}, so nothing was done. {_AS_MESSAGE}")
        app.spawn(_run(app, command, line))
        return True
    if "/" in name or "." in name:
        return False
    import difflib

    names = [known for known, _ in described(app)]
    nearest = "".join(f" Did you mean /{near}?" for near in difflib.get_close_matches(name, names, 1))
    raise UserError(f"There is no command /{one_line(name, 40)}.{nearest} /help lists them. {_AS_MESSAGE}")


async def _run(app: AgentApp, command: Command, line: str) -> None:
    _, arguments = _split(line)
    try:
        await command.run(app, arguments)
    except UserError as error:
        if not arguments:
            raise
        app.give_back(line)
        raise UserError(f"{error} {_AS_MESSAGE}") from error


async def palette(app: AgentApp) -> None:
    if name := await app.show(Palette("Commands", [Choice(name, f"/{name}", about) for name, about in described(app)])):
        if name in COMMANDS and COMMANDS[name].arguments[:1] in ("", "["):
            run_command(app, f"/{name}")
        else:
            app.prompt.set_draft(f"/{name} {app.prompt.text}")
