"""Records the project as it is on disk, and packs that for a remote."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.jobs.workspace.checkout import PACK, SPARSE_LIST
from tui_agent.jobs.workspace.files import list_files, write_tree
from tui_agent.jobs.workspace.repository import Repository, copy_shallow_file, create_store, open_store
from tui_agent.jobs.workspace.secret_files import SecretFiles
from tui_agent.system.text import one_line


class Snapshot(NamedTuple):
    root: Path  # the top of the project's repository, or the project itself
    tree: str
    head: str  # empty without a commit


async def take_snapshot(
    project: Path, folder: Path, excluded: Collection[Path] = (), secrets: SecretFiles | None = None
) -> Snapshot:
    """Creates the store in `folder`. Leaves out `secrets`, and the last commit too if it holds one."""
    repository_root = await find_repository(project)
    root = repository_root or project
    source = Repository(root)
    head = await source.query("rev-parse", "-q", "--verify", "HEAD^{commit}") if repository_root else ""
    store = await create_store(folder, head)
    if head:
        git_folder = root / await source.query("rev-parse", "--git-common-dir")
        (store.path / "objects/info/alternates").write_bytes(os.fsencode(git_folder / "objects") + b"\n")
        copy_shallow_file(git_folder, store.path)
    files = await list_files(root, store.path)
    if secrets:
        files = await asyncio.to_thread(lambda: {path: files[path] for path in files if not secrets.on_disk(path)})
    tree = await write_tree(root, store.path, files, [path for path in excluded if not root.is_relative_to(path)])
    if head:  # objects that were only staged are borrowed too, and the user's git may prune those
        options = ("-q", "--revs", "--non-empty", "--window=0")
        await store.run("pack-objects", *options, "objects/pack/pack", input=f"{tree}\n^{head}^{{tree}}\n".encode())
    if head and secrets and await secrets.in_commit(store, head, root):
        head = ""
    (folder / SPARSE_LIST).write_bytes(b"\0".join(await _sparse_files(source)) if head else b"")
    return Snapshot(root, tree, head)


async def write_pack(folder: Path, snapshot: Snapshot) -> Path:
    """What a remote needs: the snapshot and the last commit, without its history."""
    store, path = open_store(folder), folder / PACK
    wanted = filter(None, (snapshot.tree, snapshot.head))
    objects = await store.run("rev-list", "--objects", "--max-count=1", "--missing=allow-any", *wanted)
    with path.open("wb") as file:
        await store.run("pack-objects", "-q", "--stdout", input=objects, stdout=file)
    return path


async def find_repository(project: Path) -> Path | None:
    """The top of the repository that the project belongs to."""
    repository = Repository(project)
    result = await repository.git.run_async("rev-parse", "--show-toplevel", check=False)
    if result.returncode:
        reason = one_line(os.fsdecode(result.stderr), 400)
        if b"safe.directory" in result.stderr:
            raise UserError(
                "git refuses this repository, so a job would lack its history. If you trust its owner, run "
                f"`git config --global --add safe.directory` with its path. git says: {reason}"
            )
        if os.path.lexists(project / ".git"):
            raise UserError(f"git cannot read the repository in {project}: {reason}")
        return None
    root = Path(os.fsdecode(result.stdout).removesuffix("\n"))
    if root != project and not await repository.query("ls-files"):
        return None  # it only lies under a repository, such as one of dotfiles
    return root


async def _sparse_files(repository: Repository) -> list[bytes]:
    """The tracked files that a sparse checkout leaves out."""
    entries = (await repository.run("ls-files", "-z", "-t")).split(b"\0")
    skipped = [entry[2:] for entry in entries if entry.startswith(b"S")]
    return [name for name in skipped if not os.path.lexists(repository.path / os.fsdecode(name))]
