"""Running git in a project, a store or a copy."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import IO

from tui_agent.system.git import Git

_CONFIG = ("core.splitIndex=false", "core.quotePath=false")
_NO_CONVERSION = "* -text -filter -ident -working-tree-encoding !eol !diff\n"


class Repository:
    """git in the folder `path`. `env` holds variables such as GIT_DIR."""

    def __init__(self, path: Path, **env: str | Path) -> None:
        self.path = path
        self.git = Git(path, env=env, config=_CONFIG)

    async def run(self, *arguments: str | Path, input: bytes = b"", stdout: IO[bytes] | None = None) -> bytes:
        return (await self.git.run_async(*arguments, input=input, stdout=stdout)).stdout

    async def query(self, *arguments: str) -> str:
        """The output as text; empty if git exits with an error."""
        result = await self.git.run_async(*arguments, check=False)
        return "" if result.returncode else os.fsdecode(result.stdout).removesuffix("\n")


def open_store(folder: Path, **env: str | Path) -> Repository:
    return Repository(folder / "store", GIT_DIR=".", **env)


async def create_store(folder: Path, sample_id: str) -> Repository:
    """The store keeps files byte for byte, whatever the project's attributes say."""
    await init(folder / "store", sample_id, "--bare")
    (folder / "store/info").mkdir(exist_ok=True)
    (folder / "store/info/attributes").write_text(_NO_CONVERSION)
    return open_store(folder)


async def init(path: Path, sample_id: str, *options: str) -> None:
    """Creates a repository with the hash function that made the object id `sample_id`."""
    algorithm = "sha256" if len(sample_id) == 64 else "sha1"
    parent = Repository(path.parent, GIT_DEFAULT_HASH=algorithm, GIT_DEFAULT_REF_FORMAT="files")
    await parent.run("init", "-q", "--template=", *options, path)


def copy_shallow_file(source: Path, target: Path) -> None:
    """Tells the git folder `target` where the history of a shallow clone ends."""
    if (source / "shallow").is_file():
        shutil.copy(source / "shallow", target / "shallow")
