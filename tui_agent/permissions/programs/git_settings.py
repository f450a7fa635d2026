"""Whether a repository's own settings make git run a program when it only reads.

A clone brings no settings, but a folder that was copied or unpacked with its `.git` does.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from tui_agent.permissions.programs.git_index import gitlinks

MAX_REPOSITORIES = 200  # the project's and those inside it
_MAX_CHARACTERS = 1_000_000
_QUOTED = r'"(?:[^"\\\n]|\\.)*+"?'
_TOKEN = re.compile(
    rf'[#;][^\n]*|\[([\w.-]*+)(?:\s++{_QUOTED})?|([\w-]++)(?:[^\S\n]*+=((?:{_QUOTED}|\\.|[^"\\\n#;])*+))?', re.A | re.S
)
# By section and key, without the subsection between them.
_RUNS = (
    *("core.fsmonitor", "diff.external", "diff.command", "diff.textconv", "hook.command"),
    *("filter.clean", "filter.smudge", "filter.process", "include.path", "includeif.path"),
)
_RUNS_TO_FETCH = (  # as a partial clone does for what it lacks
    *("core.sshcommand", "core.gitproxy", "core.askpass", "credential.helper"),
    *("remote.uploadpack", "remote.vcs", "protocol.allow"),
)
_PARTIAL_CLONE = re.compile("promisor|partialclone", re.I)
_CHECKS_SIGNATURES = re.compile(r"%[-+ ]?G|(?i:show-?signature|signature[:)]|=-?signature)")
_NO_PROGRAM = re.compile(r"true|false|git-lfs (?:(?:clean|smudge)(?: --skip)?(?: --)? %f|filter-process(?: --skip)?)|")
_STATUS_HOOK = "post-index-change"
# These enter any repository that a past commit records, and only a walk of the whole history could list those.
_ENTERING_SETTINGS = {"diff.submodule": "short", "status.submodulesummary": "false"}  # with the value that does not
_ENTERING_OPTION = re.compile(r"(?<!\S)--(?:subm\w*+(?!=short)|recurse)")
_ENTERS = "may run programs of past submodules"


def reason_to_ask(top: str, options: str) -> str:
    """Why the repository at `top`, or one inside it, may run one. Empty if none can."""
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
        own = os.path.join(folder, _read(f"{folder}/.git").removeprefix("gitdir: ").rstrip("\r\n") or ".git")
        shared = os.path.join(own, _read(f"{own}/commondir").rstrip("\r\n"))
        texts = [_read(f"{shared}/config"), _read(f"{own}/config.worktree")]
        if max(map(len, texts)) > _MAX_CHARACTERS:
            return f"cannot check an oversized git config{where}"
        settings = [setting for text in texts for setting in _settings(text)]
        if found := _in_repository(folder, shared, settings, asked_for):
            return f"may run git's {found}{where}"
        for key, value in settings:
            if _ENTERING_SETTINGS.get(key, value) != value:
                return f"{_ENTERS} ({key}{where})"
        if (nested := gitlinks(own)) is None:
            return f"cannot check git's index{where}"
        nested += [path for key, path in _settings(_read(f"{folder}/.gitmodules")) if key == "submodule.path"]
        trees = [folder, *(os.path.join(own, value) for key, value in settings if key == "core.worktree")]
        places = (os.path.join(tree, path) for tree in trees for path in nested)
        waiting += [place for place in places if os.path.lexists(f"{place}/.git")]
    return ""


def enters_submodules() -> bool:
    """By the user's own settings."""
    return any(_ENTERING_SETTINGS.get(key, value) != value for key, value in _users_settings())


def _in_repository(top: str, shared: str, settings: list[tuple[str, str]], asked_for: str) -> str:
    said = f"{asked_for}\n{_as_text(settings)}"
    runs = _RUNS + _RUNS_TO_FETCH * bool(_PARTIAL_CLONE.search(said))
    runs += ("gpg.program",) * bool(_CHECKS_SIGNATURES.search(said))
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
    return [setting for path in paths for setting in _settings(_read(os.path.expanduser(path)))]


def _settings(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for token in _TOKEN.finditer(text.replace("\r\n", "\n")):
        if token[1] is not None:
            section = token[1].partition(".")[0]
        elif token[2]:
            yield f"{section}.{token[2]}".lower(), re.sub(r'"|\\(.)', _unescaped, (token[3] or "").strip(), flags=re.S)


def _unescaped(found: re.Match[str]) -> str:
    return {"n": "\n", "t": "\t", "b": "\b", "\n": ""}.get(found[1], found[1] or "")


def _read(path: str) -> str:
    if os.path.isfile(path):  # a pipe would never open
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            return file.read(_MAX_CHARACTERS + 1).replace("\0", "\1")
    return ""
