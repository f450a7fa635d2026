"""git: which of its subcommands only read, and which can lose work."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from tui_agent.permissions import credentials
from tui_agent.permissions.effects import EXACT_COMMAND, Access, Argument, Concern, Part, Scan, literal
from tui_agent.permissions.files import is_env_file, is_fixture, may_hold_credential, repository, resolve
from tui_agent.permissions.programs import git_output
from tui_agent.permissions.programs.git_settings import enters_submodules, reason_to_ask
from tui_agent.permissions.programs.options import ask_for_flags, ask_for_unknown, flagged, possible_paths, read_options
from tui_agent.system.regex import regex

_SHOW_CONTENT = {
    *("diff", "log", "show", "blame", "annotate", "whatchanged", "cat-file", "range-diff"),
    *("diff-tree", "diff-index", "diff-files"),
}
_SHOW_NAMES = {
    *("status", "ls-files", "ls-tree", "rev-parse", "rev-list", "shortlog", "describe", "merge-base", "name-rev"),
    *("check-ignore", "check-attr", "show-ref", "for-each-ref", "count-objects", "cherry", "show-branch", "version"),
}
_READING_VERBS = {
    "stash": ("list", "show"),
    "remote": ("", "-v", "--verbose", "get-url"),
    "worktree": ("list",),
    "submodule": ("", "status"),
    "notes": ("", "list", "show"),
}
_HARMLESS_GLOBALS = ("-C", "-P", "--no-pager", "--no-optional-locks", "--literal-pathspecs")
_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
_LISTING = f"{_FILTERS} -l --list --sort --format --color --no-color --column --no-column -i --ignore-case"
_LISTS = {"branch": f"{_LISTING} -a -r -v --all --remotes --verbose --show-current", "tag": f"{_LISTING} -n"}
_TEXT_OPTION = regex(r"--(?:grep|format|pretty|author|committer|date|since|until)=|-[SG].")
# It comes to a commit's id or to nothing, and so never to an option or a path.
_FORK_POINT = regex(
    r'("?)\$\(git merge-base (?P<commits>[\w@][\w/.@~^-]* [\w@][\w/.@~^-]*)\)\1(?P<rest>(?:\.\.\.?\w[\w~^-]*)?)'
)
_DESTRUCTIVE = {
    "push": "-f -d --force --force-with-lease --delete --mirror --prune",
    "reset": "--hard --merge",
    "checkout": "-f -B --force --ours --theirs",
    "switch": "-f -C --force --force-create --discard-changes",
    "branch": "-d -D -M -f --delete --force",
    "tag": "-d -f --delete --force",
    "gc": "--prune",
}
_DESTRUCTIVE_VERBS = {"clean", "restore", "rm", "prune", "filter-branch", "filter-repo", "update-ref"}
_FILES_ONLY = {"clean", "restore", "rm", "checkout", "switch"}  # the others destroy stashes, branches or history
_RUNS = "--exec --upload-pack --receive-pack --extcmd --config --template --output"
GRANTABLE_SUBCOMMANDS = {
    *("add", "commit", "push", "pull", "fetch", "checkout", "switch", "merge", "rebase", "cherry-pick", "revert"),
    *("stash", "branch", "tag", "reset", "mv", "init"),
}
# These change the repository, and neither print its files nor start other programs. Any other could be an alias.
_PLAIN_CHANGES = {
    *GRANTABLE_SUBCOMMANDS,
    "clean",
    "restore",
    "rm",
    "apply",
    "am",
    "remote",
    "worktree",
    "gc",
    "format-patch",
}
_EXPORTS = {"archive", "fast-export", "bundle", "checkout-index", "difftool", "merge-tree", "request-pull"}
_BRING_NO_FILES = {"add", "commit", "mv", "rm", "branch", "tag", "push", "init"}  # from other commits
_IGNORE_WORK_TREE = {
    *("log", "show", "cat-file", "ls-tree", "rev-parse", "rev-list", "shortlog", "merge-base", "branch", "tag"),
    *("remote", "config", "push", "fetch", "version", "reflog", "show-ref", "for-each-ref", "format-patch"),
}
_HARMLESS_SETTING = regex(
    r"(?:user|color|advice)\.|core\.(?:quotepath=|pager=cat$|editor=true$)|commit\.gpgsign=", re.I
)


def git(part: Part, arguments: Sequence[Argument]) -> None:
    options = read_options(arguments, "-C -c --git-dir --work-tree --namespace --config-env", in_order=True)
    before = arguments[: len(arguments) - len(options.operands)]
    ask_for_unknown(part, [*before, *options.operands[:1]])
    if not options.certain or any(name not in _HARMLESS_GLOBALS for name, _ in options.given):
        part.ask("changes how git behaves", *(argument.raw for argument in before))
    folders = part.folders
    for folder in options.values("-C"):
        part.record_access("list", [folder])
        part.folders = tuple(old and resolve(os.path.join(old, folder.text)) for old in part.folders)
    if options.operands:
        part.deny_spellings.append(" ".join(["git", *(argument.text for argument in options.operands)]))
        verb, rest = options.operands[0], options.operands[1:]
        part.uses_work_tree |= verb.text not in _IGNORE_WORK_TREE and not (
            verb.text == "ls-files" and not any(each.text.startswith("-") for each in rest)
        )
        only_reads = _only_reads(verb.text, rest)
        part.is_plain_git = (
            (only_reads or verb.text in _PLAIN_CHANGES)
            and all(_HARMLESS_SETTING.match(setting.text) for setting in options.values("-c"))
            and not any(flagged(rest, _options_that_run(verb.text)))
        )
        if only_reads:
            _read(part, verb.text, rest)
        else:
            _change(part, verb, rest)
    if part.folders != folders:
        part.folders, part.lists = folders, []


def _only_reads(verb: str, arguments: Sequence[Argument]) -> bool:
    words = [argument.text for argument in arguments]
    if verb in _READING_VERBS:
        first = words[0] if words else ""
        return first in _READING_VERBS[verb] and (not first.startswith("-") or len(words) == 1)
    if verb == "reflog":
        return not {"expire", "delete", "drop", "write"} & set(words)
    if verb in _LISTS:
        options = read_options(arguments, "--sort --format")
        known = all(name in _LISTS[verb].split() or name[1:].isdigit() for name, _ in options.given)
        return known and (not options.operands or options.has(f"-l --list {_FILTERS}"))
    if verb == "config":
        words = [word for word in words if word not in ("--local", "--global", "--show-origin", "--show-scope")]
        getter = words[:1] in (["--get"], ["--get-all"], ["--get-regexp"], ["--list"], ["-l"], ["get"], ["list"])
        return (getter and not any(word.startswith("-") for word in words[1:])) or (
            len(words) == 1 and bool(re.fullmatch(r"\w+\.[\w./-]+", words[0]))
        )
    return verb in _SHOW_CONTENT or verb in _SHOW_NAMES or verb == "grep"


def _read(part: Part, verb: str, arguments: Sequence[Argument]) -> None:
    as_given = arguments
    if verb in ("diff", "log", "show", "rev-list", "shortlog"):
        arguments = [literal("HEAD") if _FORK_POINT.fullmatch(each.raw) else each for each in arguments]
    ask_for_unknown(part, arguments)
    risky = "--output --ext-diff" + (" -O --open-files-in-pager" if verb == "grep" else "")
    ask_for_flags(part, arguments, risky, "has an option that writes or runs something", "-S -G -e")
    tops = [repository(resolve(folder)) for folder in part.folders if folder]
    if any(top and _may_be_bare(top) for top in tops):
        part.ask("would obey git settings that are not the project's own", verb)
    elif verb not in ("config", "remote", "version"):
        _ask_for_settings(part, verb, arguments, [top for top in tops if top])
    words = [argument.text for argument in arguments]
    for folder, top in zip(filter(None, part.folders), tops, strict=True):
        if top and verb in ("config", "remote"):
            _ask_for_credentials(part, verb, words, folder)
        elif top and git_output.prints_files(verb, words):
            _record_printed(part, verb, [_resolved(each, folder) for each in as_given], folder, top)
    if verb == "grep":
        _grep(part, arguments)
        return
    paths = list(possible_paths([argument for argument in arguments if not _TEXT_OPTION.match(argument.text)]))
    paths += [literal(path.text.rpartition(":")[2], path) for path in paths if ":" in path.text]  # HEAD:.env
    beyond = None in tops or any(path.text.startswith(("/", "../")) for path in paths)  # implies --no-index
    on_disk = verb == "diff" and (beyond or any(flagged(arguments, "--no-index")))
    part.record_access("list" if verb in _SHOW_NAMES else "read", paths, Scan() if on_disk else None)
    plain = all(re.fullmatch(r"-z|\w[\w./*-]*|\*[\w.]*", argument.text) for argument in arguments)
    if verb == "ls-files" and plain and not any(".." in argument.text for argument in arguments):
        part.lists = [Argument(".", ".", several=True, scan=Scan(ignored=False, file_links=True))]


def _resolved(argument: Argument, folder: str) -> str:
    if not (found := _FORK_POINT.fullmatch(argument.raw)):
        return argument.text
    commit = git_output.query_git(folder, "merge-base", *found["commits"].split()) or ""
    return commit.strip() + found["rest"]


def _record_shown(part: Part, paths: Iterable[str], top: str) -> None:
    for path in dict.fromkeys(paths):
        # Projects commit keys for their tests, and .env files with nothing but defaults.
        is_harmless = is_fixture(os.path.relpath(path, top)) or (
            is_env_file(path) and not git_output.ever_held_a_credential(path, top)
        )
        part.accesses.append(Access(path, "*", "show", is_harmless=is_harmless))
        if may_hold_credential(path) and git_output.ever_held_a_credential(path, top):
            _add_secret_concern(part, f"may show a credential ({os.path.basename(path)[:60]})")


def _record_printed(part: Part, verb: str, words: Sequence[str], folder: str, top: str) -> None:
    harmless, words = not part.concerns, [word for word in words if word]
    printed = git_output.printed_files(verb, words, folder, top, harmless)
    if part.git_changes:  # git was asked before those, so add what they could bring into view
        part.prints_after_change = True
        paths = words[words.index("--") + 1 :] if "--" in words else []
        if harmless and _BRING_NO_FILES.issuperset(part.git_changes):
            printed += git_output.uncommitted_files(folder, paths)
        else:
            printed += git_output.unignored_files(folder, paths)
    _record_shown(part, printed, top)
    if harmless and verb != "grep" and enters_submodules() and git_output.ever_had_submodules(top):
        part.ask("may run programs of past submodules (diff.submodule in your git settings)", changes=False)


def _ask_for_credentials(part: Part, verb: str, words: Sequence[str], folder: str) -> None:
    settings = git_output.query_git(folder, *([verb, *words] if not part.concerns else ["config", "--list"])) or ""
    named = " ".join(words[-1:]) + "=" if verb == "config" else ""
    if credentials.values_in(settings) or credentials.values_in(f"{named}{settings}"):
        _add_secret_concern(part, "would show a secret in git's settings")


def _add_secret_concern(part: Part, reason: str) -> None:
    part.concerns.append(Concern(reason, (EXACT_COMMAND,), changes=False, unconfined=True, secret=True))


def _ask_for_settings(part: Part, verb: str, arguments: Sequence[Argument], tops: Sequence[str]) -> None:
    options = " ".join(argument.text for argument in arguments)
    if reason := next(filter(None, (reason_to_ask(top, options) for top in tops)), ""):
        part.ask(reason, changes=False)
        # Other verbs, such as `submodule`, write or run things with other arguments.
        always_reads = verb in _SHOW_CONTENT or verb in _SHOW_NAMES
        as_typed = "".join(part.spellings[-1:]).startswith(f"git {verb}")
        part.prefix = f"git {verb}" if always_reads and as_typed else ""


def _may_be_bare(top: str) -> bool:
    """A bare repository can come with a clone or be written by edits, and its settings can name commands."""
    dot_git = os.path.join(top, ".git")
    return not os.path.isfile(dot_git) and (
        not os.path.exists(f"{dot_git}/HEAD") or os.path.lexists(f"{dot_git}/commondir")
    )


def _grep(part: Part, arguments: Sequence[Argument]) -> None:
    options = read_options(arguments, "-e -f -A -B -C -m --max-depth --max-count --threads --context")
    paths = options.operands if options.values("-e -f") else options.operands[1:]
    part.record_access(
        "read", [*options.values("-f"), *(literal(path.text.rpartition(":")[2], path) for path in paths)]
    )
    if options.has("--no-index --untracked --no-exclude-standard"):
        part.record_access("read", [literal("."), *paths], Scan())


def _change(part: Part, verb: Argument, arguments: Sequence[Argument]) -> None:
    name = verb.text
    part.record_access("mention", possible_paths(arguments))
    for folder in filter(None, part.folders):
        if top := repository(resolve(folder)):
            _record_printed_by_change(part, name, arguments, folder, top)
        if name == "reset" and _drops_commits(arguments, folder):
            part.concerns.append(Concern("can drop commits from the branch", unconfined=True))
    part.git_changes.append(name)
    if name == "config":
        part.concerns.append(Concern("may change git's own settings", always=True))
        return
    discarding = [
        *flagged(arguments, _DESTRUCTIVE.get(name, "")),
        *(a for a in arguments if _discards_work(part, name, a)),
    ]
    for argument in [verb] if name in _DESTRUCTIVE_VERBS else discarding:
        warning = "Can discard changes or history for good."
        beyond_undo = name not in _FILES_ONLY or argument.text.startswith(("-B", "-C", "--force-"))
        part.concerns.append(Concern("can lose work", (argument.raw,), warning=warning, unconfined=beyond_undo))
    ask_for_flags(part, arguments, _options_that_run(name), "has an option that writes or runs something")
    if name in _DESTRUCTIVE or name in _SHOW_CONTENT:
        ask_for_unknown(part, arguments)
    remote = name in ("push", "pull", "fetch", "clone", "ls-remote")
    part.ask("talks to another repository" if remote else "may change the repository")


def _options_that_run(verb: str) -> str:
    return _RUNS + {"rebase": " -x", "difftool": " -x", "clone": " -c -u", "grep": " -O"}.get(verb, "")


def _record_printed_by_change(part: Part, verb: str, arguments: Sequence[Argument], folder: str, top: str) -> None:
    shows_patches = verb in _PLAIN_CHANGES and read_options(arguments, "-m -F").has(
        "-p --patch -v --verbose" if verb == "commit" else "-p --patch"
    )
    if verb not in ("format-patch", *_EXPORTS) and not (shows_patches and verb not in ("fetch", "pull", "clean")):
        return
    is_safe = not (part.concerns or _may_be_bare(top) or reason_to_ask(top, ""))
    if verb == "format-patch" and is_safe and all(argument.known for argument in arguments):
        _record_printed(part, verb, [argument.text for argument in arguments], folder, top)
    elif verb in _BRING_NO_FILES and is_safe:
        _record_shown(part, git_output.uncommitted_files(folder), top)
    else:
        _record_shown(part, git_output.unignored_files(folder), top)


def _drops_commits(arguments: Sequence[Argument], folder: str) -> bool:
    """With --soft, all that the commits held stays in the index."""
    options = read_options(arguments, "")
    words = [argument.text for argument in options.operands]
    if options.has("--soft") or len(words) != 1 or words[0] in ("HEAD", "@") or words[0].startswith("-"):
        return False
    return bool(git_output.query_git(folder, "rev-parse", "--quiet", "--verify", f"{words[0]}^{{commit}}"))


def _discards_work(part: Part, verb: str, argument: Argument) -> bool:
    text = argument.text
    if verb == "push":
        return text.startswith(("+", ":"))
    if verb == "checkout":
        return text == "--" or any(folder and os.path.lexists(os.path.join(folder, text)) for folder in part.folders)
    return verb in ("stash", "reflog", "worktree") and text in ("drop", "clear", "expire", "delete", "remove")
