"""The one list of slash commands, for running, completion, the palette and /help."""

from __future__ import annotations

import re
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from tui_agent.frontends.tui.commands import changes, control, leaving, reports, screen, sessions, setup, worktree
from tui_agent.frontends.tui.commands.context import Context
from tui_agent.frontends.tui.keymap import ACTIONS
from tui_agent.frontends.tui.render.markdown import markdown_blocks
from tui_agent.frontends.tui.views.pager import Pager
from tui_agent.protocol import requests as rq
from tui_agent.protocol.values import BUILT_IN_COMMANDS
from tui_agent.system.text import one_line


class SlashCommand(NamedTuple):
    run: Callable[[Context, str], Coroutine[Any, Any, None]]
    about: str
    arguments: str = ""

    def takes(self, words: str) -> bool:
        """A sentence that happens to begin with the command's name must not run it."""
        shape = self.arguments.strip("[]")
        if not words or shape in ("FOCUS", "WISHES", "PROMPT", "TEXT", "WHEN WHAT", "TASK", "login SERVER", "TITLE"):
            return True
        if shape.isupper():
            return bool(re.fullmatch(r"""\S+|"[^"]+"|'[^']+'""" if shape in ("FILE", "FOLDER") else r"\S+", words))
        return words in shape.split(", ")


async def _every(context: Context, line: str) -> None:
    await control.every(context, line, reserved=COMMANDS)


async def _help(context: Context, _: str) -> None:
    label = context.keymap.label
    keys = "".join(f"| `{label(action)}` | {about} |\n" for action, (_, about) in ACTIONS.items() if about)
    usage = {name: f"{name} {command.arguments}".strip() for name, command in COMMANDS.items()}
    commands = "".join(
        f"| `/{usage.get(name, name)}` | {about.replace('|', '/')} |\n" for name, about in described(context)
    )
    text = f"{_HELP}\n| Key | Does |\n|---|---|\n{keys}\n| Command | Does |\n|---|---|\n{commands}"
    await context.views.show(Pager("Help", markdown_blocks(text)))


_HELP = """\
- **Cards:** `y` once, `a` always, `p` always in this project, `n` no, or `n REASON`, then Enter.
- **Input:** `@path` attaches a file or image. `!command` runs it and shares it.
- **Editing:** readline's keys, such as `ctrl-w`, `ctrl-y` and `alt-b`. `ctrl-_` undoes.
- **Panels:** `↑↓` pick, `enter` log or diff; `s` stop, `r` rerun or `d` dismiss, then Enter.
- **Most used:** `/clear`, `/model`, `/diff`, `/undo`, `/quit`. All are listed below.
"""

COMMANDS = {
    "help": SlashCommand(_help, "Keys and commands"),
    "clear": SlashCommand(sessions.clear, "Start a new session; this one stays saved"),
    "new": SlashCommand(sessions.new, "Start another session; this one goes on if it is working"),
    "sessions": SlashCommand(sessions.show_all, "List the sessions: switch, answer a card or reply"),
    "rename": SlashCommand(sessions.rename, "Name this session", "TITLE"),
    "worktree": SlashCommand(worktree.worktree, "Start a session on its own git worktree, or merge this one", "[NAME]"),
    "detach": SlashCommand(leaving.detach, "Quit the screen, and leave the session running"),
    "resume": SlashCommand(sessions.resume, "Go back to an earlier session", "[ID]"),
    "fork": SlashCommand(sessions.fork, "Go on in a copy of this session; the original stays saved"),
    "plan": SlashCommand(control.plan, "Plan mode: change nothing, and propose a plan", "[TASK]"),
    "model": SlashCommand(control.model, "Change the model", "[NAME]"),
    "effort": SlashCommand(control.effort, "Change how hard the model thinks", "[LEVEL]"),
    "diff": SlashCommand(changes.diff, "Review changes: revert hunks, comment on lines", "[turn, session, all]"),
    "undo": SlashCommand(changes.undo, "Take back the last turn: files, conversation or both"),
    "rewind": SlashCommand(changes.rewind, "Go back to before an earlier turn"),
    "redo": SlashCommand(changes.redo, "Take back the last undo, rewind or revert"),
    "compact": SlashCommand(control.compact, "Summarise the conversation to free context", "[FOCUS]"),
    "context": SlashCommand(reports.context_usage, "Show what fills the context window"),
    "cost": SlashCommand(reports.cost, "Show tokens, cache hits and money"),
    "permissions": SlashCommand(control.permissions, "See, revoke or save grants and rules"),
    "sandbox": SlashCommand(control.sandbox, "Confine commands, or stop confining them", "[on, off]"),
    "job": SlashCommand(control.job, "Hand a task to a detached agent, on a copy of the project", "PROMPT"),
    "every": SlashCommand(_every, "Repeat a prompt or a !command: 5m, 2h or a cron expression", "WHEN WHAT"),
    "tasks": SlashCommand(screen.tasks, "Focus the panels"),
    "mcp": SlashCommand(reports.mcp, "Show the MCP servers and their tools, or sign in to one", "[login SERVER]"),
    "skills": SlashCommand(reports.skills, "Show the skills"),
    "agents": SlashCommand(reports.agents, "Show the kinds of subagent"),
    "hooks": SlashCommand(reports.hooks, "Show the hooks"),
    "add-dir": SlashCommand(control.add_folder, "Work in another folder too", "FOLDER"),
    "doctor": SlashCommand(reports.doctor, "Check the set-up, and name the settings that have no effect"),
    "init": SlashCommand(control.init, "Have the agent draft an AGENTS.md", "[WISHES]"),
    "find": SlashCommand(screen.find, "Search the transcript", "[TEXT]"),
    "history": SlashCommand(screen.history, "Search what you typed before"),
    "editor": SlashCommand(screen.editor, "Write the message in your editor"),
    "copy": SlashCommand(screen.copy, "Copy the last reply"),
    "export": SlashCommand(leaving.export, "Write the conversation as Markdown", "[FILE]"),
    "theme": SlashCommand(screen.theme, "Choose the colours", "[auto, dark, light]"),
    "login": SlashCommand(setup.login, "Set the provider, key or local server"),
    "quit": SlashCommand(leaving.quit_app, "Quit, and print the command that resumes"),
}


def described(context: Context) -> list[tuple[str, str]]:
    """Every command's name and description, the project's own included."""
    custom = context.session.lookups.get(rq.ListCommands(), [])
    own = {each.name: one_line(each.description) for each in custom if each.name not in BUILT_IN_COMMANDS}
    return list(({name: command.about for name, command in COMMANDS.items()} | own).items())
