"""A job's copy of the project: snapshot, check-out and what changed. It runs on a remote too, as a program.

The job's folder holds `store`, a private git repository that reads the user's objects and writes none there,
and `copy`, a work tree with refs, index and stash of its own.
"""

from __future__ import annotations

import asyncio
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import PIPE
from typing import IO, TYPE_CHECKING, NamedTuple

from tui_agent.errors import UserError
from tui_agent.jobs.changes import Rest, write_archive
from tui_agent.system import generated
from tui_agent.system.text import one_line

if TYPE_CHECKING:
    from tui_agent.jobs.secret_files import SecretFiles

MAX_FILES = 500_000
MAX_BYTES = 4 << 30
_CONFIG = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.splitIndex=false", "core.quotePath=false")
_EXACT_BYTES = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
_OWN_REFS = ("refs/heads", "refs/stash")
ABSENT = "absent"  # lists the files that a sparse checkout leaves out


class Snapshot(NamedTuple):
    root: Path  # the top of the project's repository, or the project itself
    tree: str
    head: str  # empty without a commit


async def git(
    cwd: Path, *arguments: str | Path, stdin: bytes = b"", into: IO[bytes] | None = None, **variables: str | Path
) -> bytes:
    # GIT_DIR and its kin are set inside git hooks, and would aim every command at the user's repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name}
    env |= {"GIT_OPTIONAL_LOCKS": "0", **{name: str(value) for name, value in variables.items()}}
    command = ["git", *(word for setting in _CONFIG for word in ("-c", setting)), *arguments]
    try:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=cwd, env=env, stdin=PIPE, stdout=into or PIPE, stderr=PIPE, start_new_session=True
        )
    except FileNotFoundError:
        raise UserError("Jobs need git; install it." if cwd.is_dir() else f"{cwd} no longer exists.") from None
    try:
        output, complaint = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if process.returncode:
        raise UserError(f"git {arguments[0]} failed in {cwd}: {one_line(os.fsdecode(complaint), 400)}")
    return output


async def _answer(cwd: Path, *arguments: str) -> str:
    """What git says, or nothing if it cannot say."""
    try:
        return os.fsdecode(await git(cwd, *arguments)).removesuffix("\n")
    except UserError:
        return ""


async def _init(path: Path, like: str, *options: str) -> None:
    """Makes a repository that uses the hash function of the object id `like`."""
    algorithm = "sha256" if len(like) == 64 else "sha1"
    command = ("init", "-q", "--template=", *options, str(path))
    await git(path.parent, *command, into=None, GIT_DEFAULT_HASH=algorithm, GIT_DEFAULT_REF_FORMAT="files")


async def _make_store(folder: Path, like: str) -> Path:
    store = folder / "store"
    await _init(store, like, "--bare")
    (store / "info").mkdir(exist_ok=True)
    (store / "info/attributes").write_text(_EXACT_BYTES)
    return store


def _share_cut_off(source: Path, target: Path) -> None:
    """Tells `target` where the history of a shallow clone ends."""
    if (source / "shallow").is_file():
        shutil.copy(source / "shallow", target / "shallow")


def _sort(top: Path, listing: bytes) -> tuple[dict[Path, int], list[Path]]:
    """The files that exist, with their sizes, and the folders, which are repositories of their own."""
    is_real = cache(lambda folder: os.path.realpath(folder) == str(folder))
    files, folders = {}, []
    for name in filter(None, set(listing.split(b"\0"))):
        path = top / os.fsdecode(name)
        with suppress(FileNotFoundError, NotADirectoryError):
            status = path.lstat()
            if not is_real(path.parent):
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                files[path] = status.st_size
    return files, folders


async def _files(top: Path, store: Path, listing: bytes | None = None, made: set[str] | None = None) -> dict[Path, int]:
    """Everything that is tracked or not ignored, in submodules and nested repositories too.

    With `made`, also what those ignore, apart from the generated files that are noted there.
    """
    if listing is None and await _answer(top, "rev-parse", "--show-toplevel") == str(top):
        listing = await git(top, *_LIST)
        listing += b"" if made is None else _worth_keeping(top, await git(top, *_IGNORED), made)
    elif listing is None:
        listing = await git(top, *_LIST, GIT_DIR=store, GIT_WORK_TREE=top, GIT_INDEX_FILE=store / "empty-index")
    files, folders = await asyncio.to_thread(_sort, top, listing)
    for folder in folders:
        if folder != top and (folder / ".git").exists():
            files |= await _files(folder, store, made=made)
    return files


async def _write_tree(top: Path, store: Path, files: dict[Path, int], left_out: Collection[Path] = ()) -> str:
    def names() -> bytes:
        prefixes = tuple(f"{path}/" for path in left_out)
        kept = {str(path): size for path, size in files.items() if not f"{path}/".startswith(prefixes)}
        if len(kept) > MAX_FILES or sum(kept.values()) > MAX_BYTES:
            raise UserError(
                f"{top} holds more than a job takes ({MAX_FILES:,} files, {MAX_BYTES >> 30} GB). "
                "List what the job does not need in .gitignore."
            )
        return b"".join(os.fsencode(path[len(str(top)) :].lstrip("/")) + b"\0" for path in sorted(kept))

    with tempfile.TemporaryDirectory(dir=store) as scratch:
        place = {"GIT_DIR": store, "GIT_WORK_TREE": top, "GIT_INDEX_FILE": Path(scratch, "index")}
        listed = await asyncio.to_thread(names)
        await git(top, "update-index", "--add", "--remove", "-z", "--stdin", stdin=listed, into=None, **place)
        return (await git(top, "write-tree", stdin=b"", into=None, **place)).decode().strip()


async def snapshot(
    project: Path, folder: Path, left_out: Collection[Path], secrets: SecretFiles | None = None
) -> Snapshot:
    """Leaves out `secrets`, and the last commit too if it holds one."""
    try:
        top = os.fsdecode(await git(project, "rev-parse", "--show-toplevel")).removesuffix("\n")
    except UserError as error:
        if "safe.directory" in str(error) or "dubious" in str(error):
            cure = "If you trust its owner, run `git config --global --add safe.directory` with its path"
            raise UserError(f"git refuses this repository, so a job would lack its history. {cure}. {error}") from None
        if os.path.lexists(project / ".git"):
            raise
        top = ""
    if top and top != str(project) and not await _answer(project, "ls-files"):
        top = ""  # it merely lies under a repository, such as one of dotfiles
    root = Path(top or project)
    head = await _answer(root, "rev-parse", "-q", "--verify", "HEAD^{commit}") if top else ""
    store = await _make_store(folder, head)
    if head:
        repository = root / await _answer(root, "rev-parse", "--git-common-dir")
        (store / "objects/info/alternates").write_bytes(os.fsencode(repository / "objects") + b"\n")
        _share_cut_off(repository, store)
    outside = [path for path in left_out if not root.is_relative_to(path)]
    files = await _files(root, store)
    if secrets:
        files = await asyncio.to_thread(
            lambda: {path: size for path, size in files.items() if not secrets.on_disk(path)}
        )
    tree = await _write_tree(root, store, files, outside)
    if head:  # what was only staged is borrowed too, and the user's git may prune it
        packing = ("pack-objects", "-q", "--revs", "--non-empty", "--window=0", "objects/pack/pack")
        await git(store, "--git-dir=.", *packing, stdin=f"{tree}\n^{head}^{{tree}}\n".encode())
    if head and secrets and await secrets.in_commit(root, head):
        head = ""
    tagged = (await git(root, "ls-files", "-z", "-t")).split(b"\0") if head else []
    absent = [name[2:] for name in tagged if name[:1] == b"S" and not os.path.lexists(root / os.fsdecode(name[2:]))]
    (folder / ABSENT).write_bytes(b"\0".join(absent))
    return Snapshot(root, tree, head)


async def pack(folder: Path, tree: str, head: str) -> Path:
    """What a remote needs: the snapshot and the last commit, without its history."""
    store, path = folder / "store", folder / "project.pack"
    wanted = ("--max-count=1", "--missing=allow-any", tree, *filter(None, [head]))
    objects = await git(store, "--git-dir=.", "rev-list", "--objects", *wanted)
    with path.open("wb") as file:
        await git(store, "--git-dir=.", "pack-objects", "-q", "--stdout", stdin=objects, into=file)
    return path


async def _unpack(folder: Path, tree: str, head: str) -> None:
    store = await _make_store(folder, tree)
    arrived = (folder / "project.pack").replace(store / "objects/pack/pack-project.pack")
    await git(store, "--git-dir=.", "index-pack", arrived)
    if head:
        (store / "shallow").write_text(f"{head}\n")


async def check_out(folder: Path, tree: str, head: str) -> None:
    """Makes the copy, in which `git status` and `git diff` show the user's uncommitted work."""
    store, copy = folder / "store", folder / "copy"
    await _init(copy, tree)
    await git(copy, "read-tree", "--reset", "-u", "--no-sparse-checkout", tree, GIT_DIR=store, GIT_WORK_TREE=copy)
    # Copied, not borrowed: commands under --sandbox cannot see the store.
    await asyncio.to_thread(shutil.copytree, store / "objects", copy / ".git/objects", dirs_exist_ok=True)
    _share_cut_off(store, copy / ".git")
    if not head:
        nobody = ("-c", "user.name=tui-agent", "-c", "user.email=tui-agent@localhost")
        head = (await git(copy, *nobody, "commit-tree", "-m", "The project as the job found it", tree)).decode().strip()
    await git(copy, "update-ref", "--no-deref", "HEAD", head)
    await git(copy, "read-tree", head)
    if absent := set((folder / ABSENT).read_bytes().split(b"\0")) - {b""}:
        absent &= set((await git(copy, "ls-files", "-z")).split(b"\0"))
        await git(copy, "update-index", "--skip-worktree", "-z", "--stdin", stdin=b"\0".join([*absent, b""]))


async def share_names(root: Path, folder: Path) -> None:
    """Gives a local copy what a linked worktree would see: branches, tags, the author and the private ignore list."""
    copy = folder / "copy"
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    if refs := await _answer(root, "for-each-ref", "--format=%(objectname) %(refname)", *kinds):
        (copy / ".git/packed-refs").write_bytes(os.fsencode(f"{refs}\n"))
    if branch := await _answer(root, "symbolic-ref", "-q", "HEAD"):
        await git(copy, "update-ref", branch, "HEAD")  # the user may have committed since the snapshot
        await git(copy, "symbolic-ref", "HEAD", branch)
    for key in ("user.name", "user.email"):
        if value := await _answer(root, "config", key):
            await git(copy, "config", "--", key, value)
    if (ignored := root / await _answer(root, "rev-parse", "--git-path", "info/exclude")).is_file():
        for repository in (folder / "store", copy / ".git"):
            (repository / "info").mkdir(exist_ok=True)
            shutil.copyfile(ignored, repository / "info/exclude")


def _worth_keeping(top: Path, ignored: bytes, made: set[str]) -> bytes:
    """Of a listing of ignored files, those that are no dependencies, caches or build output. `made` gets the rest."""

    @cache
    def is_generated(folder: Path) -> bool:
        if not folder.name or is_generated(folder.parent):
            return bool(folder.name)
        marked = any((top / folder / mark).exists() for mark in generated.MARKS)
        if not marked and (named := generated.is_generated_folder(folder.name, ignored=True)):
            made.update({str(top / folder)} if folder.name not in generated.ALWAYS else ())
        return marked or named

    def is_work(name: str) -> bool:
        return not (is_generated(Path(os.path.dirname(name))) or generated.is_generated_file(name, ignored=True))

    return b"".join(name + b"\0" for name in ignored.split(b"\0") if name and is_work(os.fsdecode(name)))


async def _other_work(store: Path, copy: Path) -> tuple[list[str], bytes]:
    """The branches and the stash on which the job has commits that its files do not show, and those as patches."""
    listed = await _answer(
        copy, "--git-dir=.git", "for-each-ref", "--format=%(objectname) %(refname:short)", *_OWN_REFS
    )
    tips = {name: tip for tip, name in map(str.split, listed.splitlines())}
    if not (tips and (head := await _answer(copy, "--git-dir=.git", "rev-parse", "-q", "--verify", "HEAD"))):
        return [], b""
    found = await git(store, "--git-dir=.", "cat-file", "--batch-check", stdin="\n".join(tips.values()).encode())
    given = {line.split()[0] for line in found.decode().splitlines() if not line.endswith("missing")}
    known = "".join(f"^{tip}\n" for tip in (head, *given))
    log = ("--git-dir=.", "log", "--stdin", "--reverse", "--format=email", "--binary", "--diff-merges=first-parent")
    patches = {}
    for name, tip in tips.items():
        if tip not in given:  # read through the store, since the copy's settings could name programs
            lender = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": copy / ".git/objects"}
            patches[name] = await git(store, *log, stdin=f"{tip}\n{known}".encode(), into=None, **lender)
    return [name for name, patch in patches.items() if patch], b"".join(patches.values())


async def collect(folder: Path, tree: str) -> None:
    """Writes `changes.zip`, which holds all that is needed to show and to apply the job's work."""
    store, copy = folder / "store", (folder / "copy").resolve()
    if (link := store / "objects/info/alternates").exists():
        lender = Path(os.fsdecode(link.read_bytes()).removesuffix("\n"))
        if not lender.is_dir():
            raise UserError(f"The job's diff needs {lender.parent}. Put that back, or take the work from {copy}.")
    place = {"GIT_DIR": store, "GIT_WORK_TREE": copy}
    listing = await git(copy, *_LIST, stdin=b"", into=None, **place)
    with suppress(UserError):  # what the job added to git counts, even where it is ignored
        listing += await git(copy, "ls-files", "-z", stdin=b"", into=None, GIT_INDEX_FILE=copy / ".git/index", **place)
    ignored = await git(copy, *_IGNORED, stdin=b"", into=None, **place)
    made: set[str] = set()
    listing += await asyncio.to_thread(_worth_keeping, copy, ignored, made)
    result = await _write_tree(copy, store, await _files(copy, store, listing, made))
    rest = Rest(sorted(os.path.relpath(path, copy) for path in made), *await _other_work(store, copy))
    compare = ("--git-dir=.", "diff-tree", "-r", "--no-renames", tree, result)
    fields = (await git(store, *compare, "-z")).split(b"\0")
    rows = [
        (os.fsdecode(path), *row.decode()[1:].split()[:4]) for row, path in zip(fields[::2], fields[1::2], strict=False)
    ]
    wanted = "".join(f"{blob}\n" for blob in {blob for row in rows for blob in row[3:] if blob.strip("0")})
    with tempfile.TemporaryFile(dir=store) as diff, tempfile.TemporaryFile(dir=store) as blobs:
        await git(store, *compare, "--patch", "--binary", into=diff)
        await git(store, "--git-dir=.", "cat-file", "--batch", stdin=wanted.encode(), into=blobs)
        await asyncio.to_thread(write_archive, folder / "changes.zip", rows, diff, blobs, rest)


async def _main(action: str, place: str, tree: str, head: str = "") -> None:
    folder = Path(place)
    if action == "collect":
        await collect(folder, tree)
    else:
        await _unpack(folder, tree, head)
        await check_out(folder, tree, head)


if __name__ == "__main__":
    try:
        asyncio.run(_main(*sys.argv[1:]))
    except (UserError, OSError) as error:
        sys.exit(str(error))
