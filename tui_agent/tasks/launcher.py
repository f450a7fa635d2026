"""Hands commands to supervisors, with their shell, environment and sandbox."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from tui_agent.engine.ports import CommandOutput
from tui_agent.errors import UserError
from tui_agent.tasks import shell
from tui_agent.tasks.client import SupervisedCommand, SupervisorPool
from tui_agent.tasks.shell import Launch
from tui_agent.tasks.user_shell import UserShell

UNATTENDED_SECONDS = 12 * 3600.0
_PIECE_CHARACTERS = 30_000

Confine = Callable[[list[str], Launch], list[str]]


def _import_path() -> list[str]:
    """Where a supervisor finds the emulator. Not all of ours, which may begin with the project's folder."""
    found = (importlib.util.find_spec(name) for name in ("bittty", "wcwidth"))
    return [str(Path(spec.origin).parents[1]) for spec in found if spec and spec.origin]


class Launcher:
    def __init__(self, project: Path, env: Mapping[str, str], confine: Confine | None, user_shell: UserShell | None):
        self.supervisors = SupervisorPool()
        self.foreground: set[SupervisedCommand] = set()  # helpers too, and tasks that are still starting
        self._project = project
        self._base: dict[str, str] = {}
        self.change_environment(env)
        self._confine = confine
        self._user_shell = user_shell

    def change_environment(self, changes: Mapping[str, str | None]) -> None:
        self._base = {name: value for name, value in {**self._base, **changes}.items() if value is not None}
        self._env = shell.environment(self._base, self._project)
        self._terminal_env = shell.terminal_environment(self._base, self._project)

    async def prelude(self, launch: Launch) -> str:
        """The user's own functions that the command needs. Reading them takes a while, once."""
        return await self._user_shell.prelude(launch, self.capture) if self._user_shell else ""

    def start(self, launch: Launch, prelude: str, log_folder: str, is_task: bool = False) -> SupervisedCommand:
        # In variables, since it may be longer than one argument can be, and other users can read those.
        places = range(0, len(prelude), _PIECE_CHARACTERS)
        pieces = {f"TUI_AGENT_SHELL_{place}": prelude[place : place + _PIECE_CHARACTERS] for place in places}
        loader = f'eval "unset {" ".join(pieces)}; {"".join(f"${name}" for name in pieces)}"' if pieces else ""
        if loader:  # an alias holds only from the next line on
            loader += "\n" if launch.by_user else "; "
        env = {**(self._terminal_env if launch.tty else shell.environment_for(launch.command, self._env)), **pieces}
        more = {"task": is_task, "confined": launch.confined, "tty": _import_path() if launch.tty else None}
        argv = self._argv(launch, loader)
        return self.spawn(argv, env, timeout=launch.timeout, folder=log_folder, cwd=launch.folder, more=more)

    async def capture(
        self, command: str, stdin: bytes, timeout: float, env: dict[str, str], cwd: str = ""
    ) -> CommandOutput:
        """`env` adds to the environment of commands."""
        running = self.spawn(self._argv(Launch(command)), {**self._env, **env}, timeout=timeout, stdin=stdin, cwd=cwd)
        await running.wait(running.ended)
        assert running.ending
        if running.ending.cause == "lost":
            raise UserError("The command's supervisor died, so its result is unknown.")
        code = None if running.ending.cause == "timeout" else running.ending.exit_code
        return CommandOutput(code, running.stdout.decode(errors="replace"), running.stderr.decode(errors="replace"))

    def spawn(
        self,
        argv: list[str],
        env: Mapping[str, str],
        *,
        timeout: float | None,
        stdin: bytes | None = None,
        folder: str | None = None,
        cwd: str | None = None,
        more: Mapping[str, object] = {},
    ) -> SupervisedCommand:
        request: dict[str, object] = {
            "argv": [shell.encode(argument) for argument in argv],
            "env": {shell.encode(name): shell.encode(value) for name, value in env.items()},
            "cwd": os.fsencode(cwd or self._project),
            "folder": folder and os.fsencode(folder),
            "stdin": stdin,
            "timeout": timeout,
            "unattended": UNATTENDED_SECONDS,
            **more,
        }
        running = SupervisedCommand.launch(self.supervisors, request)
        self.foreground.add(running)
        running.on_change = lambda: self.foreground.discard(running)
        return running

    @cached_property
    def _bash(self) -> str:
        return shell.find_program("bash", self._env)

    def _argv(self, launch: Launch, loader: str = "") -> list[str]:
        shell.check_command(launch.command)
        argv = [self._bash, "--norc", "-c", "--", loader + launch.command]  # over SSH, some builds would read ~/.bashrc
        if not launch.confined:
            return argv
        if not self._confine:
            raise UserError("The command must run in the sandbox, and this session has none. Start with --sandbox.")
        if launch.tty:  # a debugger takes the terminal back by its group's id, which it must have in the sandbox
            argv = [self._bash, "--norc", "-ic", 'exec "$@"', "bash", *argv]
        program, *arguments = self._confine(argv, launch)
        return [shell.find_program(program, self._env), *arguments]
