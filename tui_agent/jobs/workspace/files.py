"""Lists the files of a work tree, and writes them to the store as a git tree."""

from __future__ import annotations

import asyncio
import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.jobs.workspace.repository import Repository
from tui_agent.system import generated

MAX_FILES = 500_000
MAX_BYTES = 4 << 30
LIST_NOT_IGNORED = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")

FileSizes = dict[Path, int]


async def list_files(root: Path, store: Path, generated_folders: set[str] | None = None) -> FileSizes:
    """Everything that is tracked or not ignored, in submodules and nested repositories too.

    With `generated_folders`, ignored files are listed too, as filtered by `without_generated`.
    """
    repository = Repository(root)
    if await repository.query("rev-parse", "--show-toplevel") == str(root):
        listing = await repository.run(*LIST_NOT_IGNORED)
        if generated_folders is not None:
            listing += without_generated(root, await repository.run(*LIST_IGNORED), generated_folders)
    else:
        plain_folder = Repository(root, GIT_DIR=store, GIT_WORK_TREE=root, GIT_INDEX_FILE=store / "empty-index")
        listing = await plain_folder.run(*LIST_NOT_IGNORED)
    return await expand_listing(root, listing, store, generated_folders)


async def expand_listing(root: Path, listing: bytes, store: Path, generated_folders: set[str] | None) -> FileSizes:
    """The files in the output of `git ls-files -z` that exist, and those of the nested repositories that it names."""
    files, folders = await asyncio.to_thread(_stat_listing, root, listing)
    for folder in folders:
        if folder != root and (folder / ".git").exists():
            files |= await list_files(folder, store, generated_folders)
    return files


def _stat_listing(root: Path, listing: bytes) -> tuple[FileSizes, list[Path]]:
    has_no_links = cache(lambda folder: os.path.realpath(folder) == str(folder))
    files, folders = {}, []
    for name in filter(None, set(listing.split(b"\0"))):
        path = root / os.fsdecode(name)
        with suppress(FileNotFoundError, NotADirectoryError):
            status = path.lstat()
            if not has_no_links(path.parent):
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                files[path] = status.st_size
    return files, folders


def without_generated(root: Path, ignored: bytes, generated_folders: set[str]) -> bytes:
    """Drops dependencies, caches and build output from a listing of ignored files.

    The dropped folders that the user might have wanted, such as `dist`, are added to `generated_folders`.
    """

    @cache
    def is_generated(folder: Path) -> bool:
        if not folder.name:
            return False
        if is_generated(folder.parent) or any((root / folder / mark).exists() for mark in generated.MARKS):
            return True
        by_name = generated.is_generated_folder(folder.name, ignored=True)
        if by_name and folder.name not in generated.ALWAYS:
            generated_folders.add(str(root / folder))
        return by_name

    def is_kept(name: str) -> bool:
        return not (is_generated(Path(os.path.dirname(name))) or generated.is_generated_file(name, ignored=True))

    return b"".join(name + b"\0" for name in ignored.split(b"\0") if name and is_kept(os.fsdecode(name)))


async def write_tree(root: Path, store: Path, files: FileSizes, excluded: Collection[Path] = ()) -> str:
    """Returns the id of the tree."""

    def relative_names() -> bytes:
        prefixes = tuple(f"{path}/" for path in excluded)
        kept = {str(path): size for path, size in files.items() if not f"{path}/".startswith(prefixes)}
        if len(kept) > MAX_FILES or sum(kept.values()) > MAX_BYTES:
            raise UserError(
                f"{root} is over a job's limit of {MAX_FILES:,} files and {MAX_BYTES >> 30} GB. "
                "List what the job does not need in .gitignore."
            )
        return b"".join(os.fsencode(path[len(str(root)) :].lstrip("/")) + b"\0" for path in sorted(kept))

    with tempfile.TemporaryDirectory(dir=store) as scratch:
        repository = Repository(root, GIT_DIR=store, GIT_WORK_TREE=root, GIT_INDEX_FILE=Path(scratch, "index"))
        names = await asyncio.to_thread(relative_names)
        await repository.run("update-index", "--add", "--remove", "-z", "--stdin", input=names)
        return (await repository.run("write-tree")).decode().strip()


def delete_tree(folder: Path) -> None:
    for parent, names, _ in os.walk(folder):  # some tools make their folders read-only
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o700)
    shutil.rmtree(folder)
