"""Which files a reading git command would print. Git itself is asked, for their names alone."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from tui_agent.permissions import credentials
from tui_agent.permissions.effects import literal
from tui_agent.permissions.files import is_env_file, repository, resolve
from tui_agent.permissions.programs.options import read_options
from tui_agent.system.git import Git, GitError
from tui_agent.system.regex import regex

_SECONDS = 3
_PATCH = regex(
    r"-[a-zA-Z0-9]*[puU]\d*|-c|--(?:patch.*|cc|dd|unified.*|word-diff.*|color-words.*|binary|check|remerge-diff"
    r"|diff-merges.*|function-context)"
)
_NO_CONTENT = regex(
    r"-s|--(?:no-patch|quiet|name-only|name-status|(?:num|short|dir)?stat.*|raw|summary|compact-summary)"
)
_GREP_NO_CONTENT = ("-l", "-L", "-c", "-q", "--files-with-matches", "--name-only", "--count", "--quiet")
_COLOUR = regex(r"\x1b\[[0-9;]*m")
_DIFF_PLUMBING = ("diff-tree", "diff-index", "diff-files")
_NAMES = ("--name-only", "-z", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv")


def query_git(folder: str, *arguments: str, stdin: str = "") -> str | None:
    """Its output, whatever its exit status. None if it takes too long, or cannot run."""
    git = Git(folder, config=["diff.submodule=short"], timeout=_SECONDS)
    try:
        return os.fsdecode(git.run(*arguments, input=stdin.encode(errors="replace"), check=False).stdout)
    except GitError:
        return None


def prints_files(verb: str, words: Sequence[str]) -> bool:
    options = words[: words.index("--")] if "--" in words else words
    if verb == "grep":
        return not any(word in _GREP_NO_CONTENT for word in options)
    if verb == "status":
        return any(re.fullmatch(r"-[a-z]*v[a-z]*|--verb.*", word) for word in options)
    if verb == "cat-file":
        return not {"-t", "-s", "-e"} & set(options)
    if verb == "format-patch":
        return True
    patch = any(map(_PATCH.fullmatch, options))
    if verb in ("diff", "show", "range-diff"):
        return patch or not any(map(_NO_CONTENT.fullmatch, options)) or (verb == "show" and bool(_object_ids(words)))
    return patch and verb in ("log", "whatchanged", "reflog", "stash", *_DIFF_PLUMBING)


def printed_files(verb: str, words: Sequence[str], folder: str, top: str, runnable: bool) -> list[str]:
    """As absolute paths. If the command is not `runnable` without harm, or git is too slow: every tracked file."""
    listed = _listed(verb, words, folder) if runnable else None
    if listed is None:
        listed = query_git(top, "ls-files", "-z") or ""
    names = {name.lstrip("\n") for name in f"{listed}\0{_COLOUR.sub('', listed)}".split("\0")}
    if verb == "grep":  # after a revision, as in HEAD:file
        names |= {name.partition(":")[2] for name in names}
    return sorted(os.path.join(top, name) for name in names if name)


def tracked_files(folder: str) -> list[str]:
    return _list_files(folder, ":/")


def unignored_files(folder: str, paths: Sequence[str] = ()) -> list[str]:
    """The absolute paths of the repository's files that git tracks or would add."""
    return _list_files(folder, "--cached", "--others", "--exclude-standard", "--", *(paths or [":/"]))


def uncommitted_files(folder: str, paths: Sequence[str] = ()) -> list[str]:
    """Those that are new, changed or staged."""
    staged = query_git(folder, "diff", "--cached", *_NAMES, "--", *paths) or ""
    changed = _list_files(folder, "--modified", "--others", "--exclude-standard", "--", *(paths or [":/"]))
    return [*changed, *_absolute(folder, staged)]


def _list_files(folder: str, *arguments: str) -> list[str]:
    return _absolute(folder, query_git(folder, "ls-files", "-z", "--full-name", *arguments) or "")


def _absolute(folder: str, names: str) -> list[str]:
    top = repository(resolve(folder)) or folder
    return [os.path.join(top, name) for name in names.split("\0") if name]


def _patch_range(options: Sequence[str]) -> list[str]:
    """The commits that format-patch takes, as log would be told them: a lone revision means all since then."""
    given = read_options([literal(word) for word in options], "-o -v --output-directory --subject-prefix --base")
    counts = [word for word in options if re.fullmatch(r"-\d+", word)]
    revisions = [operand.text for operand in given.operands]
    if len(revisions) == 1 and not (counts or ".." in revisions[0] or given.has("--root")):
        return [f"{revisions[0]}.."]
    return [*counts, *revisions]


def _listed(verb: str, words: Sequence[str], folder: str) -> str | None:
    cut = words.index("--") if "--" in words else len(words)
    options, paths = [word for word in words[:cut] if not _NO_CONTENT.fullmatch(word)], words[cut:]
    if verb == "grep":
        return query_git(folder, "grep", "-lz", "--full-name", *words)
    if verb == "status":
        return "".join(query_git(folder, "diff", *staged, *_NAMES) or "" for staged in ([], ["--cached"]))
    if verb == "format-patch":
        return query_git(folder, "log", *_patch_range(options), "--format=", *_NAMES, *paths)
    if verb == "range-diff" or any(word.startswith("--batch") for word in options):
        return query_git(folder, "log", "--all", "--format=", *_NAMES)
    blobs = _paths_of_blobs(_object_ids(words), folder)
    whole_files = [word.partition(":")[2] for word in options if re.match(r"[^-:][^:]*:.", word)]
    if verb == "cat-file" or blobs is None:
        return blobs and "\0".join([blobs, *whole_files])
    options = [word for word in options if word not in ("--graph", "--check") and not word.startswith("-L")]
    layout = [] if verb in ("diff", "diff-index", "diff-files") or options[:1] == ["show"] else ["--format="]
    names = query_git(folder, verb, *options, *_NAMES, *layout, *paths)
    return None if names is None else "\0".join([names, blobs, *whole_files])


def _object_ids(words: Sequence[str]) -> list[str]:
    return [word for word in words if re.fullmatch(r"[0-9a-f]{4,64}", word)]


def _paths_of_blobs(ids: Sequence[str], folder: str) -> str | None:
    kinds = query_git(folder, "cat-file", "--batch-check", stdin="\n".join(ids)) if ids else ""
    if not (blobs := re.findall(r"(\w+) blob", kinds or "")):
        return ""
    staged = (query_git(folder, "ls-files", "-sz", "--full-name", ":/") or "").split("\0")
    past = query_git(folder, "log", "--all", "--format=", *_NAMES, *(f"--find-object={blob}" for blob in blobs))
    names = [row.partition("\t")[2] for row in staged if any(blob in row for blob in blobs)]
    return None if past is None else "\0".join([past, *names])


def ever_held_a_credential(path: str, top: str) -> bool:
    """In any commit or stash, in the index or on the disk."""
    patches = ("-p", "--no-color", "--no-ext-diff", "--no-textconv", "--text", "--", f":(literal){path}")
    history = query_git(top, "log", "--all", "--reflog", "--full-history", "-m", "--format=", *patches)
    staged = query_git(top, "diff", "--cached", *patches)
    if history is None or staged is None:
        return True
    if is_env_file(path):
        return credentials.env_text_holds_secret(history + staged) or credentials.env_file_holds_secret(path)
    return bool(credentials.values_in(history + staged, credentials.is_secrets_file(path)))


def ever_had_submodules(top: str) -> bool:
    changes = query_git(top, "log", "--all", "--format=", "--raw", "--no-renames")
    return changes is None or bool(re.search(r"^:(?:\d+ )?160000 ", changes, re.M))
