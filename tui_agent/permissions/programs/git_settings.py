"""Whether a repository's own settings make git run a program when it only reads.

A clone brings no settings, but a folder that was copied or unpacked with its `.git` does.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache

from tui_agent.permissions.programs.git_index import gitlinks
from tui_agent.system.git import Git, GitError
from tui_agent.system.reading import read_regular
from tui_agent.system.regex import regex

MAX_REPOSITORIES = 200  # the project's and those inside it
_MAX_BYTES = 1_000_000
_SECONDS = 3
# By section and key, without the subsection between them.
_RUNS = (
    *("core.fsmonitor", "diff.external", "diff.command", "diff.textconv", "hook.command"),
    *("filter.clean", "filter.smudge", "filter.process", "include.path", "includeif.path"),
)
_RUNS_TO_FETCH = (  # as a partial clone does for what it lacks
    *("core.sshcommand", "core.gitproxy", "core.askpass", "credential.helper"),
    *("remote.uploadpack", "remote.vcs", "protocol.allow"),
)
_PARTIAL_CLONE = regex("promisor|partialclone", re.I)
_CHECKS_SIGNATURES = regex(r"%[-+ ]?G|(?i:show-?signature|signature[:)]|=-?signature)")
_NO_PROGRAM = regex(r"true|false|git-lfs (?:(?:clean|smudge)(?: --skip)?(?: --)? %f|filter-process(?: --skip)?)|")
_STATUS_HOOK = "post-index-change"
# These enter any repository that a past commit records, and only a walk of the whole history could list those.
_ENTERING_SETTINGS = {"diff.submodule": "short", "status.submodulesummary": "false"}  # with the value that does not
_ENTERING_OPTION = regex(r"(?<!\S)--(?:subm\w*+(?!=short)|recurse)")
_ENTERS = "may run programs of past submodules"


def reason_to_ask(top: str, options: str) -> str:
    """Why the repository at `top`, or one inside it, may run one. Empty if none can."""
    try:
        return _check_repositories(top, options)
    except GitError:
        return "cannot check git's config"


def _check_repositories(top: str, options: str) -> str:
    if _ENTERING_OPTION.search(options):
        return _ENTERS
    waiting, seen = [top], set()
    asked_for = f"{options}\n{_as_text(_users_settings())}"
    while waiting:
        if (folder := os.path.realpath(waiting.pop())) in seen:
            continue
        seen.add(folder)
        if len(seen) > MAX_REPOSITORIES:
            return "has too many submodules to check"
        where = f" in {os.path.relpath(folder, top)}" if len(seen) > 1 else ""
        own = os.path.join(folder, _read_pointer(f"{folder}/.git") or ".git")
        shared = os.path.join(own, _read_pointer(f"{own}/commondir"))
        settings = [*_settings(f"{shared}/config"), *_settings(f"{own}/config.worktree")]
        if found := _in_repository(folder, shared, settings, asked_for):
            return f"may run git's {found}{where}"
        for key, value in settings:
            if _ENTERING_SETTINGS.get(key, value) != value:
                return f"{_ENTERS} ({key}{where})"
        if (nested := gitlinks(own)) is None:
            return f"cannot check git's index{where}"
        nested += [path for key, path in _settings(f"{folder}/.gitmodules") if key == "submodule.path"]
        trees = [folder, *(os.path.join(own, value) for key, value in settings if key == "core.worktree")]
        places = (os.path.join(tree, path) for tree in trees for path in nested)
        waiting += [place for place in places if os.path.lexists(f"{place}/.git")]
    return ""


def enters_submodules() -> bool:
    """By the user's own settings."""
    try:
        return any(_ENTERING_SETTINGS.get(key, value) != value for key, value in _users_settings())
    except GitError:
        return True


def _in_repository(top: str, shared: str, settings: list[tuple[str, str]], asked_for: str) -> str:
    said = f"{asked_for}\n{_as_text(settings)}"
    runs = list(_RUNS)
    if _PARTIAL_CLONE.search(said):
        runs += _RUNS_TO_FETCH
    if _CHECKS_SIGNATURES.search(said):
        runs.append("gpg.program")
    hook_folders = [f"{shared}/hooks"]
    for key, value in settings:
        if (key in runs and not _NO_PROGRAM.fullmatch(value)) or (key == "core.hookspath" and "%" in value):
            return key
        if key == "core.hookspath":
            hook_folders.append(os.path.join(top, os.path.expanduser(value)))
    return _STATUS_HOOK if any(os.path.lexists(f"{folder}/{_STATUS_HOOK}") for folder in hook_folders) else ""


def _as_text(settings: list[tuple[str, str]]) -> str:
    return "\n".join(f"{key} {value}" for key, value in settings if not key.startswith("alias."))


def _users_settings() -> list[tuple[str, str]]:
    """They name no program of the repository's, but can make git run one."""
    paths = ("/etc/gitconfig", "~/.gitconfig", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/config")
    return [setting for path in paths for setting in _settings(os.path.expanduser(path))]


def _settings(path: str) -> tuple[tuple[str, str], ...]:
    """The keys and values of one config file, without those of the files that it includes."""
    if not os.path.isfile(path):  # a pipe would never open
        return ()
    try:
        status = os.stat(path)
    except OSError:
        return ()
    if status.st_size > _MAX_BYTES:
        raise GitError(f"{path} is too large to check.")
    return _list_settings(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=4 * MAX_REPOSITORIES)
def _list_settings(path: str, version: tuple[int, ...]) -> tuple[tuple[str, str], ...]:
    """`version` only renews the cache. A file that git cannot parse stops the command too, so that is no error."""
    git = Git("/", timeout=_SECONDS, isolated=True)
    listing = git.run("config", "--file", path, "--no-includes", "--list", "-z", check=False).stdout
    entries = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry)
    return tuple((f"{key.partition('.')[0]}.{key.rpartition('.')[2]}", value) for key, _, value in entries)


def _read_pointer(path: str) -> str:
    """The path that a file such as `.git` or `commondir` holds."""
    text = os.fsdecode(read_regular(os.path.realpath(path), _MAX_BYTES) or b"")
    return text.replace("\0", "\1").removeprefix("gitdir: ").rstrip("\r\n")
