"""Which files are secret, which are the agent's own, and which lie outside the project."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from glob import escape
from pathlib import Path

from tui_agent.permissions import credentials
from tui_agent.permissions.effects import Scan
from tui_agent.system import gitignore
from tui_agent.system.paths import config_dir, state_dir, tokens_dir
from tui_agent.system.regex import regex

MAX_SCANNED_FILES = 50_000  # for one command
_MAX_IGNORE_CHARACTERS = 200_000

# Under the home folder. The sandbox hides these too.
CREDENTIAL_STORES = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".password-store", ".vault-token"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".gem/credentials"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".terraform.d/credentials.tfrc.json", ".e2b"),
    *(".config/gcloud", ".config/gh", ".config/git/credentials", ".config/op", ".config/anthropic"),
    *(".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".cache/huggingface/token"),
    *(".local/share/keyrings", "Library/Keychains", ".bash_history", ".zsh_history"),
)
SETTINGS = (".tui-agent", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".claude/hooks")

_SECRET_NAME = regex(
    r"\.env(?:[._-].*|~|rc)?|.*\.(?:env|key|p12|pfx|jks|keystore|ppk)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|\.(?:netrc|pypirc|pgpass|git-credentials|htpasswd)|credentials\.json"
    r"|(?:.*(?:key|priv).*|(?!.*(?:cert|chain|bundle|pub|roots|\bca\b)).*)\.pem",
    re.DOTALL,
)
_TEMPLATE = regex(r"\b(?:example|sample|template|dist|defaults)\b")
_FIXTURE = regex(r"(?:.*/)?(?:tests?|testdata|fixtures?|spec|__tests__)/.*\.(?:pem|key|p12|pfx|jks|keystore)")
_SECRET_PLACE = regex(r"/\.(?:ssh|gnupg|aws)/|^/proc/.*/environ/|^/etc/g?shadow/")
_SETTINGS_PLACE = regex(r"/(?:\.tui-agent|\.mcp\.json|\.claude/(?:settings[^/]*\.json|hooks))/|/\.claude/$")


class Budget:
    def __init__(self, amount: int) -> None:
        self._left = amount

    def spend(self, amount: int = 1) -> bool:
        self._left -= amount
        return self._left >= 0


class ScanError(Exception):
    """The message says why the files that a command reaches cannot be told."""


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def resolve(path: str) -> str:
    """The real path. One that has none is judged as it reads."""
    plain = "/" + os.path.normpath(path).lstrip("/")
    if plain.startswith(("/proc/", "/dev/fd/", "/dev/std")) or len(path) > 4096:
        return plain  # links here would lead to our own process's files, not the command's
    try:
        return os.path.realpath(path)
    except (OSError, ValueError, RecursionError):
        return plain


def secret_name(name: str) -> bool:
    name = name[-255:].lower()
    return bool(_SECRET_NAME.fullmatch(name)) and not ("env" in name and _TEMPLATE.search(name))


def is_env_file(path: str) -> bool:
    return secret_name(name := path.rpartition("/")[2].lower()) and (name.startswith(".env") or name.endswith(".env"))


def may_hold_credential(path: str) -> bool:
    name = path.rpartition("/")[2][-255:].lower()
    return path.endswith("/.git/config") or bool(
        credentials.MAY_HOLD_CREDENTIAL.fullmatch(name) and not _TEMPLATE.search(name)
    )


def is_fixture(path: str) -> bool:
    """A key that a project keeps for its tests, which need to read it. `path` starts at the project."""
    return bool(_FIXTURE.fullmatch(path.lower()))


def repository(folder: str) -> str | None:
    """The folder in which git would find its repository."""
    for parent in (Path(folder), *Path(folder).parents):
        if any(
            os.path.isfile(parent / name) or os.path.islink(parent / name) for name in (".git/HEAD", ".git", "HEAD")
        ):
            return str(parent)
    return None


class ProjectPaths:
    """Judges real paths. Names are compared in lower case, as macOS's usual file system does."""

    def __init__(
        self, project: Path, readable: Sequence[Path], scripts: Sequence[Path] = (), originals: Sequence[str] = ()
    ) -> None:
        """`scripts` are those that hooks run. `originals` are the checkouts that it is a worktree or a copy of."""
        self._scripts = scripts
        self.originals = [resolve(folder) for folder in originals]
        self.project = resolve(str(project))
        self.home = resolve(str(Path.home()))
        self.extra_folders: list[str] = []  # where the agent works as in the project
        self._readable = [resolve(str(folder)) for folder in readable]

    @cached_property
    def root(self) -> str:
        """The top of the project's repository. A dotfiles repository in the home folder does not count."""
        top = repository(self.project)
        return top if top and not within(self.home, top) else self.project

    @cached_property
    def _stores(self) -> tuple[str, ...]:
        named = [f"{self.home}/{store}" for store in CREDENTIAL_STORES] + [
            str(config_dir() / name) for name in (".env", "keys.json")
        ]
        named.append(str(tokens_dir()))
        if os.path.isfile(dotenv := f"{self.project}/.env"):
            named.append(dotenv)
        real = [path for path in map(resolve, named) if not within(self.project, path)]
        return tuple(f"{path.lower()}/" for path in real)

    def inside(self, path: str) -> bool:
        return within(path, self.project)

    def twins(self, path: str) -> Iterator[tuple[str, str]]:
        """The other checkouts of the project, each with the same file there."""
        roots = [self.root, *self.originals] if self.originals else []
        if own := max((root for root in roots if within(path, root)), key=len, default=""):
            yield from ((root, root + path.removeprefix(own)) for root in roots if root != own)

    def workable(self, path: str) -> bool:
        return self.inside(path) or any(within(path, folder) for folder in self.extra_folders)

    def readable(self, path: str) -> bool:
        return self.workable(path) or any(within(path, folder) for folder in self._readable)

    def display_path(self, path: str) -> str:
        return os.path.relpath(path, self.project) if self.inside(path) else path

    def _below_project(self, path: str) -> str:
        """Leaves out the folders above the project: where it lies says nothing about its files."""
        return (path.removeprefix(self.project.rstrip("/")) if self.inside(path) else path).lower() + "/"

    def secret(self, path: str) -> bool:
        if secret_name(path.rpartition("/")[2]) and not os.path.isdir(path):  # a virtualenv may be called .env
            return True
        if may_hold_credential(path) and credentials.values_in_file(path):
            return True
        return f"{path.lower()}/".startswith(self._stores) or bool(_SECRET_PLACE.search(self._below_project(path)))

    def write_protection(self, path: str) -> str:
        """Why a write here must be approved every time, or an empty string."""

        def under(*names: str | Path) -> bool:
            folders = [resolve(os.path.join(self.project, name)) for name in names]
            return any(
                within(path.lower(), folder.lower()) and not (self.inside(path) and within(self.project, folder))
                for folder in folders
            )

        if "/.git/" in self._below_project(path) or under(".git", ".git/hooks", ".git/config"):
            return "changes git's own files"
        dotenv = () if os.path.isdir(f"{self.project}/.env") else (".env",)
        if _SETTINGS_PLACE.search(self._below_project(path)) or under(
            *SETTINGS, *dotenv, ".tui-agent/config.toml", config_dir(), config_dir() / "config.toml", state_dir()
        ):
            return "changes the agent's settings"
        if under(*self._scripts):
            return "changes a script that a hook runs"
        return ""

    def files_under(self, root: str, scan: Scan, budget: Budget) -> Iterator[str]:
        """The real paths of the files that a recursive program would open under `root`."""
        ignored = (lambda path: False) if scan.ignored else self._ignore_test(root)
        pending, seen = [root], {root}
        negated = [] if scan.hidden else [glob for parent in Path(root).parents for glob in _negated_globs(str(parent))]
        while pending:
            negated += [] if scan.hidden else _negated_globs(pending[-1])
            for entry in _entries(pending.pop(), budget):
                name, link, folder = (
                    entry.name,
                    entry.is_symlink(),
                    os.path.isdir(entry) if entry.is_symlink() else entry.is_dir(),
                )
                included = any(fnmatchcase(name.lower(), glob.lower()) for glob in scan.include)
                marked = f"{entry.path}/" if folder else entry.path
                skipped = not included and ((name[0] == "." and not scan.hidden) or ignored(marked))
                if skipped and not (_matches(entry.path, negated) or _matches(marked, negated)):
                    continue
                if skipped and folder:
                    negated.append(f"{escape(entry.path)}/*")
                if scan.as_words and _unsafe_for_xargs(name):
                    raise ScanError("passes odd file names to xargs")
                if link and not (scan.folder_links if folder else scan.file_links):
                    continue
                path = resolve(entry.path) if link else entry.path
                if not folder:
                    if (included or not scan.include) and not _matches(name, scan.exclude):
                        yield from {entry.path, path}
                elif name != ".git" and path not in seen and not _matches(name, scan.skip_folders):
                    seen.add(path)
                    if link and not self.readable(path):
                        yield path
                    else:
                        pending.append(path)

    def _ignore_test(self, root: str) -> Callable[[str], bool]:
        """By the project's top .gitignore alone: to miss another only makes a scan wider."""
        if not (self.inside(root) and repository(self.project)):
            return lambda path: False
        if root != self.project and gitignore.is_ignored(Path(self.project), f"{self.display_path(root)}/_"):
            return lambda path: False  # a folder that is named outright is searched all the same
        ignores = gitignore.Ignores().enter(os.path.join(self.project, ""), [".gitignore"])

        def ignored(path: str) -> bool:
            folder, _, name = path.removesuffix("/").rpartition("/")
            is_folder = path.endswith("/")
            # Plain files are many, and counting them only makes a scan wider.
            matters = is_folder or secret_name(name) or may_hold_credential(path)
            return matters and ignores.covers(f"{folder}/", name, is_folder)

        return ignored


def _entries(folder: str, budget: Budget) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not budget.spend():
                    raise ScanError("reads too many files to check for secrets")
                yield entry
    except (OSError, ValueError):
        return


def _negated_globs(folder: str) -> Iterator[str]:
    """Globs for the paths that the folder's ignore files bring back with `!`: rg searches those, even if hidden."""
    for name in (".gitignore", ".ignore", ".rgignore"):
        if not os.path.isfile(path := os.path.join(folder, name)):
            continue
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_IGNORE_CHARACTERS + 1)
            globs = [line[1:].rstrip() for line in text.split("\n") if line.startswith("!")]
            if len(text) > _MAX_IGNORE_CHARACTERS or len(globs) > 200 or re.search(r"[{\\]|\[\^", "".join(globs)):
                globs = ["*"]
            for glob in globs:
                for start in ("/",) if "/" in glob.rstrip("/") else ("/", "/*/"):
                    yield escape(folder.rstrip("/")) + start + glob.lstrip("/").replace("**/", "*")


def _matches(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _unsafe_for_xargs(name: str) -> bool:
    words = name.split()
    unusual = len(words) > 1 and any(secret_name(word) or word.startswith(("-", "..")) for word in words if word != "-")
    return unusual or name[0] == "-" or name != name.strip() or bool(re.search(r"""["'\\]""", name))
