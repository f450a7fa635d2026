"""A short picture of the project for the model: its top folder, its git state and the programs at hand."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tui_agent.permissions.files import repository
from tui_agent.permissions.policy import RulePolicy
from tui_agent.storage import hosts
from tui_agent.system.git import Git, GitError, current_branch
from tui_agent.system.gitignore import HISTORY_FOLDERS
from tui_agent.system.spawn import spawn
from tui_agent.system.text import one_line

_LIST_CHARACTERS = 350
_STATUS_SECONDS = 1.0  # the first request waits for it
_COUNT_EVERY = 0.1  # seconds; quick steps would read every host's record again and again
_PROGRAMS = (
    *("python", "python3", "uv", "poetry", "pytest", "node", "npm", "pnpm", "yarn", "bun", "cargo", "go", "java"),
    *("mvn", "gradle", "ruby", "php", "dotnet", "gcc", "make", "cmake", "docker", "gh"),
)


class ProjectSurroundings:
    def __init__(
        self, policy: RulePolicy, env: Mapping[str, str], describe_sandbox: Callable[[], str], session_id: str
    ) -> None:
        self._session_id = session_id
        self.describe_sandbox = describe_sandbox
        self._policy, self._env = policy, env
        self._project = Path(policy.places.project)
        self._head_files: list[Path] = []
        self._head_times: list[int] | None = None
        self._branch = ""
        self._first_branch: asyncio.Task[str] | None = None
        self._others, self._counted_at = 0, -math.inf

    def extra_folders(self) -> list[str]:
        return self._policy.places.extra_folders

    def other_sessions(self) -> int:
        if time.monotonic() > self._counted_at + _COUNT_EVERY:
            here = (host.session for host in hosts.running() if host.session.project == str(self._project))
            self._others = sum(session.id != self._session_id and bool(session.title) for session in here)
            self._counted_at = time.monotonic()
        return self._others

    async def branch(self) -> str:
        if self._first_branch:
            await asyncio.shield(self._first_branch)
        return await self._read_branch()

    async def _read_branch(self) -> str:
        """Asked before every request, so git runs only once one of the files that name the branch has changed."""
        if (times := self._times()) != self._head_times:
            self._head_files = _head_files(self._project)
            times = self._times()
            self._branch = await asyncio.to_thread(current_branch, self._project) if self._head_files else ""
            self._head_times = times
        return one_line(self._branch, 100)

    def _times(self) -> list[int]:
        times = []
        for path in self._head_files or [self._project / ".git/HEAD"]:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                times += [status.st_ino, status.st_ctime_ns]
        return times

    def look_ahead(self) -> None:
        """Not the status itself: one that is a second old may call a changed tree clean."""
        self._first_branch = self._first_branch or spawn(self._read_branch())
        if top := repository(str(self._project)):
            asyncio.get_running_loop().run_in_executor(None, _is_safe_to_ask, top)

    def overview(self) -> list[str]:
        path = self._env.get("PATH", os.defpath)
        programs = [name for name in _PROGRAMS if shutil.which(name, path=path)]
        lines = (
            []
            if self._policy.forbids("glob")
            else [f"Top folder at the start: {self._top_folder()}", self._git_state()]
        )
        return [*filter(None, lines), f"On PATH: {', '.join(programs) or 'no usual toolchain'}"]

    def _top_folder(self) -> str:
        names = []
        with contextlib.suppress(OSError), os.scandir(self._project) as entries:
            for entry in entries:
                if entry.name not in HISTORY_FOLDERS:
                    is_venv = os.path.exists(os.path.join(entry, "pyvenv.cfg"))
                    names.append((entry.name, "/ (virtualenv)" if is_venv else "/" if os.path.isdir(entry) else ""))
        names.sort(key=lambda each: (each[0].startswith("."), not each[1], each[0]))
        shown = [name + mark for name, mark in names[:100] if not self._policy.hidden(self._project / name)]
        return _listed(shown, len(names[100:])) or "empty"

    def _git_state(self) -> str:
        if not (top := repository(str(self._project))):
            return "Git: not a repository"
        if not _is_safe_to_ask(top):
            return ""
        try:
            git = Git(self._project, timeout=_STATUS_SECONDS)
            status = git.run("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules", ".").stdout
        except GitError:
            return ""
        *rows, rest = status.split(b"\0", 100)
        changes = [(row[:2].strip(), Path(top, row[3:])) for row in map(os.fsdecode, rows)]
        shown = [
            f"{code} {os.path.relpath(path, self._project)}" for code, path in changes if not self._policy.hidden(path)
        ]
        return f"Uncommitted at the start: {_listed(shown, rest.count(0)) or 'nothing'}"


def _is_safe_to_ask(top: str) -> bool:
    """`git status` could run a program that came with the project. What this reads of its settings is cached."""
    from tui_agent.permissions.programs.git_settings import reason_to_ask

    return not reason_to_ask(top, "")


def _head_files(project: Path) -> list[Path]:
    if not (top := repository(str(project))):
        return []
    folder = Path(top, ".git")
    with contextlib.suppress(OSError, ValueError):  # a linked worktree
        folder = Path(top, folder.read_text().removeprefix("gitdir:").strip())
    return [folder / "HEAD", folder / "reftable/tables.list"]


def _listed(names: Sequence[str], more: int) -> str:
    shown: list[str] = []
    for name in names:
        if sum(map(len, shown)) + 2 * len(shown) < _LIST_CHARACTERS:
            shown.append(one_line(name, 80))
    more += len(names) - len(shown)
    return ", ".join(shown) + (f", and {more:,} more" if more else "")
