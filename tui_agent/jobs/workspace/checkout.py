"""Makes the job's copy from a snapshot."""

from __future__ import annotations

import asyncio
import os
import shutil
from pathlib import Path

from tui_agent.jobs.workspace.repository import Repository, copy_shallow_file, create_store, init

# Files in the job's folder
PACK = "project.pack"
SPARSE_LIST = "absent"  # the files that a sparse checkout leaves out

_AUTHOR = ("-c", "user.name=tui-agent", "-c", "user.email=tui-agent@localhost")


async def unpack(folder: Path, tree: str, head: str) -> None:
    """On a remote, creates the store from the pack that was sent."""
    store = await create_store(folder, tree)
    await store.run("index-pack", (folder / PACK).replace(store.path / "objects/pack/pack-project.pack"))
    if head:
        (store.path / "shallow").write_text(f"{head}\n")


async def check_out(folder: Path, tree: str, head: str) -> None:
    """Makes the copy, in which `git status` and `git diff` show the user's uncommitted work."""
    store, copy = folder / "store", Repository(folder / "copy")
    await init(copy.path, tree)
    from_store = Repository(copy.path, GIT_DIR=store, GIT_WORK_TREE=copy.path)
    await from_store.run("read-tree", "--reset", "-u", "--no-sparse-checkout", tree)
    # Copied, not borrowed: commands under --sandbox cannot see the store.
    await asyncio.to_thread(shutil.copytree, store / "objects", copy.path / ".git/objects", dirs_exist_ok=True)
    copy_shallow_file(store, copy.path / ".git")
    if not head:
        head = (await copy.run(*_AUTHOR, "commit-tree", "-m", "The project as the job found it", tree)).decode().strip()
    await copy.run("update-ref", "--no-deref", "HEAD", head)
    await copy.run("read-tree", head)
    if sparse := set((folder / SPARSE_LIST).read_bytes().split(b"\0")) - {b""}:
        sparse &= set((await copy.run("ls-files", "-z")).split(b"\0"))
        await copy.run("update-index", "--skip-worktree", "-z", "--stdin", input=b"\0".join([*sparse, b""]))


async def copy_refs_and_config(root: Path, folder: Path) -> None:
    """Gives a local copy what a linked worktree would see: branches, tags, the author and the private ignore list."""
    source, copy = Repository(root), Repository(folder / "copy")
    namespaces = ("refs/heads", "refs/remotes", "refs/tags")
    if refs := await source.query("for-each-ref", "--format=%(objectname) %(refname)", *namespaces):
        (copy.path / ".git/packed-refs").write_bytes(os.fsencode(f"{refs}\n"))
    if branch := await source.query("symbolic-ref", "-q", "HEAD"):
        await copy.run("update-ref", branch, "HEAD")  # the user may have committed since the snapshot
        await copy.run("symbolic-ref", "HEAD", branch)
    for key in ("user.name", "user.email"):
        if value := await source.query("config", key):
            await copy.run("config", "--", key, value)
    if (exclude_file := root / await source.query("rev-parse", "--git-path", "info/exclude")).is_file():
        for git_folder in (folder / "store", copy.path / ".git"):
            (git_folder / "info").mkdir(exist_ok=True)
            shutil.copyfile(exclude_file, git_folder / "info/exclude")
