"""Git worktrees for sessions: making one, seeing what is in it, merging it back and removing it. All of this blocks."""

from __future__ import annotations

import os
import time
from pathlib import Path

from tui_agent.attach.worktree_checks import in_the_way, unlisted_work
from tui_agent.errors import UserError
from tui_agent.protocol.screen_requests import Worktree
from tui_agent.settings.files import repository_root
from tui_agent.settings.projects import in_main_checkout
from tui_agent.storage import hosts
from tui_agent.storage.journal_files import journals
from tui_agent.system.git import Git, GitError
from tui_agent.system.paths import data_dir, make_private, worktrees_dir
from tui_agent.system.text import counted, one_line


def _git(folder: str | Path, *arguments: str | Path) -> str:
    return os.fsdecode(Git(folder, allow_fetch=True, config=["core.quotePath=false"]).run(*arguments).stdout).rstrip(
        "\n"
    )


def _succeeds(folder: str | Path, *arguments: str) -> bool:
    return Git(folder).run(*arguments, check=False).returncode == 0


def main_folder(project: Path) -> Path:
    return in_main_checkout(project) or project


def create(project: Path, name: str) -> Path:
    """Returns the project's folder in it. One that has this name already is used again."""
    name = name or time.strftime("work-%m%d-%H%M%S")
    if not _succeeds(project, "rev-parse", "--verify", "-q", "HEAD"):
        raise UserError(f"A worktree needs a git repository with a commit, and {project} is in none.")
    if name.startswith("-") or name == "HEAD" or not _succeeds(project, "check-ref-format", f"refs/heads/{name}"):
        raise UserError(f"{one_line(name, 60)!r} cannot name a branch. Use a word such as fix-cart.")
    root = repository_root(project)
    if Path(_git(root, "rev-parse", "--git-common-dir")).name != ".git":
        raise UserError(f"{root} keeps its history elsewhere, as a submodule does. Use `git worktree add` yourself.")
    path = worktrees_dir(repository_root(main_folder(project))) / name.replace("/", "+")
    if not (path / ".git").exists():
        if _succeeds(project, "show-ref", "--verify", "-q", f"refs/heads/{name}"):
            raise UserError(f"There is a branch {name} already. Give the worktree another name.")
        make_private(path.parent)
        _git(project, "worktree", "add", "-q", "-b", name, path, "HEAD")
    (folder := path / project.relative_to(root)).mkdir(parents=True, exist_ok=True)
    return folder


def was_worktree_of(folder: str, main: Path) -> bool:
    return Path(folder).is_relative_to(worktrees_dir(repository_root(main)))


def may_be_ours(project: Path) -> bool:
    return project.is_relative_to(os.path.realpath(data_dir()))


def describe(project: Path) -> Worktree | None:
    root, main = repository_root(project), in_main_checkout(project)
    if not main or root.parent != worktrees_dir(repository_root(main)):
        return None
    top = repository_root(main)
    status = _git(root, "status", "--porcelain", "--ignored=matching", "-uall", "--ignore-submodules=none").splitlines()
    return Worktree(
        path=str(root),
        branch=_git(root, "branch", "--show-current"),
        main=str(main if main.is_dir() else top),
        target=_git(top, "branch", "--show-current"),
        commits=tuple(
            _git(root, "log", "--format=%h %s", f"{_git(top, 'rev-parse', 'HEAD')}..HEAD", "--").splitlines()
        ),
        changes=tuple(line for line in status if not line.startswith("!!")),
        ignored=tuple(line[3:] for line in status if line.startswith("!!")),
    )


def make_ready(seen: Worktree, merge: bool, own_session: str = "") -> Worktree:
    """All that can fail before it is removed. Returns it as it then is. Nothing goes that the user was not shown."""
    path, kept = Path(seen.path), f"The worktree is kept, in {seen.path}"
    live = (host.session for host in hosts.running() if host.session.id != own_session)
    if any(Path(session.project).is_relative_to(path) for session in live):
        raise UserError(f"Another session is open there. {kept}")
    if busy := _still_at_work(path, own_session):
        raise UserError(f"Session {busy[:8]} has a headless run or tasks there. {kept}")
    if work := next(unlisted_work(path, merge), ""):
        raise UserError(f"{work}. {kept}")
    if describe(path) != seen._replace(main=str(repository_root(Path(seen.main)))):
        raise UserError(f"It has changed since you looked. {kept}")
    if not merge:
        return seen
    try:
        _merge(seen)
    except UserError as error:
        is_committed = seen.changes and not _git(path, "status", "--porcelain")
        raise UserError(
            f"{str(error).rstrip('.')}. {kept}{', with its changes committed' if is_committed else ''}"
        ) from error
    return seen._replace(commits=(), changes=())


def _still_at_work(path: Path, own_session: str) -> str:
    """The id of a session that works there with no host."""
    from tui_agent.storage import journal, sessions
    from tui_agent.tasks.records import live_task_folders

    for saved in journals(None):
        is_busy = saved.stem != own_session and (journal.is_open(saved) or live_task_folders(saved.stem))
        if is_busy and Path(sessions.project_of(saved)).is_relative_to(path):
            return saved.stem
    return ""


def finish(seen: Worktree, merge: bool) -> str:
    path, seen = Path(seen.path), make_ready(seen, merge)
    _git(seen.main, "worktree", "remove", "--force", path)
    if merge or not (seen.commits and seen.branch):
        if seen.branch == path.name.replace("+", "/"):  # any other is the user's own
            _git(seen.main, "branch", "-D", "--", seen.branch)
        return (
            f"Merged {seen.branch} into {seen.target}, and removed its worktree." if merge else "Removed the worktree."
        )
    return f"Removed the worktree. The branch {seen.branch} stays, with its {counted(len(seen.commits), 'commit')}."


def _merge(seen: Worktree) -> None:
    if not (seen.branch and seen.target):
        raise UserError("Both checkouts must be on a branch.")
    if _succeeds(seen.main, "rev-parse", "--verify", "-q", "MERGE_HEAD"):
        raise UserError(f"Another merge is under way in {seen.main}.")
    if _git(seen.path, "ls-files", "--unmerged"):
        raise UserError("It has conflicts that are not resolved.")
    if seen.changes:
        _git(seen.path, "add", "--all")
        _git(seen.path, "commit", "-q", "-m", f"Work on {seen.branch}")
    if files := in_the_way(repository_root(Path(seen.main)), f"refs/heads/{seen.branch}"):
        raise UserError(f"A merge would write over your untracked {one_line(', '.join(files))}. Move that away first.")
    try:
        _git(
            seen.main,
            "merge",
            "-q",
            "--no-edit",
            "--no-squash",
            "--commit",
            "--no-autostash",
            f"refs/heads/{seen.branch}",
        )
    except GitError:
        if not _succeeds(seen.main, "rev-parse", "--verify", "-q", "MERGE_HEAD"):
            raise
        conflicts = _git(seen.main, "diff", "--name-only", "--diff-filter=U").splitlines()
        _git(seen.main, "merge", "--abort")
        if not conflicts:
            raise
        names = one_line(", ".join(conflicts))
        raise UserError(
            f"Nothing was merged, because of conflicts in {names}. Run `git merge {seen.branch}` yourself."
        ) from None
