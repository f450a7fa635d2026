"""Compares the job's copy with its snapshot, and writes the archive of changes."""

from __future__ import annotations

import asyncio
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.jobs.workspace.archive import ARCHIVE, Extras, FileChange, write_archive
from tui_agent.jobs.workspace.files import LIST_IGNORED, LIST_NOT_IGNORED, expand_listing, without_generated, write_tree
from tui_agent.jobs.workspace.repository import Repository, open_store
from tui_agent.system.git import GitError


async def collect_changes(folder: Path, tree: str) -> None:
    """Writes the archive, which holds all that is needed to show and to apply the job's work."""
    store, copy = open_store(folder), (folder / "copy").resolve()
    _check_borrowed_objects(store.path, copy)
    generated_folders: set[str] = set()
    final_tree = await write_tree_of_copy(copy, store.path, generated_folders)
    branches, patches = await _unmerged_commits(folder, copy)
    extras = Extras(sorted(os.path.relpath(path, copy) for path in generated_folders), branches, patches)
    diff_tree = ("diff-tree", "-r", "--no-renames", tree, final_tree)
    changes = _parse_raw_diff(await store.run(*diff_tree, "-z"))
    blob_ids = {blob for change in changes for blob in (change.old_blob, change.new_blob) if blob.strip("0")}
    with tempfile.TemporaryFile(dir=store.path) as diff, tempfile.TemporaryFile(dir=store.path) as blobs:
        await store.run(*diff_tree, "--patch", "--binary", stdout=diff)
        await store.run("cat-file", "--batch", input="".join(f"{blob}\n" for blob in blob_ids).encode(), stdout=blobs)
        await asyncio.to_thread(write_archive, folder / ARCHIVE, changes, diff=diff, blobs=blobs, extras=extras)


def _check_borrowed_objects(store: Path, copy: Path) -> None:
    if (alternates := store / "objects/info/alternates").exists():
        objects = Path(os.fsdecode(alternates.read_bytes()).removesuffix("\n"))
        if not objects.is_dir():
            raise UserError(f"The job's diff needs {objects.parent}. Put that back, or take the work from {copy}.")


async def write_tree_of_copy(copy: Path, store: Path, generated_folders: set[str]) -> str:
    repository = Repository(copy, GIT_DIR=store, GIT_WORK_TREE=copy)
    listing = await repository.run(*LIST_NOT_IGNORED)
    with suppress(GitError):  # what the job added to git counts, even where it is ignored
        with_jobs_index = Repository(copy, GIT_DIR=store, GIT_WORK_TREE=copy, GIT_INDEX_FILE=copy / ".git/index")
        listing += await with_jobs_index.run("ls-files", "-z")
    listing += await asyncio.to_thread(without_generated, copy, await repository.run(*LIST_IGNORED), generated_folders)
    return await write_tree(copy, store, await expand_listing(copy, listing, store, generated_folders))


def _parse_raw_diff(output: bytes) -> list[FileChange]:
    """Each entry is `:OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS`, and then the path."""
    fields = output.split(b"\0")
    entries = zip(fields[::2], fields[1::2], strict=False)
    return [FileChange(os.fsdecode(path), *header.decode()[1:].split()[:4]) for header, path in entries]


async def _unmerged_commits(folder: Path, copy: Path) -> tuple[list[str], bytes]:
    """The branches and the stash on which the job has commits that its files do not show, and those as patches."""
    repository = Repository(copy, GIT_DIR=".git")
    refs = await repository.query("for-each-ref", "--format=%(objectname) %(refname:short)", "refs/heads", "refs/stash")
    tips = {name: tip for tip, name in map(str.split, refs.splitlines())}
    if not (tips and (head := await repository.query("rev-parse", "-q", "--verify", "HEAD"))):
        return [], b""
    lookups = await open_store(folder).run("cat-file", "--batch-check", input="\n".join(tips.values()).encode())
    users_tips = {line.split()[0] for line in lookups.decode().splitlines() if not line.endswith("missing")}
    exclusions = "".join(f"^{tip}\n" for tip in (head, *users_tips))
    # Read through the store, since the copy's config could name programs to run.
    store = open_store(folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=copy / ".git/objects")
    log = ("log", "--stdin", "--reverse", "--format=email", "--binary", "--diff-merges=first-parent")
    patches = {
        name: await store.run(*log, input=f"{tip}\n{exclusions}".encode())
        for name, tip in tips.items()
        if tip not in users_tips
    }
    return [name for name, patch in patches.items() if patch], b"".join(patches.values())
