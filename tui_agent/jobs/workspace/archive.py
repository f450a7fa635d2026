"""`changes.zip`: a job's diff, and both versions of every file that it changed."""

from __future__ import annotations

import json
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from tui_agent.errors import UserError
from tui_agent.system import atomic

ARCHIVE = "changes.zip"
APPLIED = "applied.zip"  # the archive as it was at the last apply
PATCHES = "branches.patch"
FILE, EXECUTABLE, LINK = "100644", "100755", "120000"  # git's modes


class FileChange(NamedTuple):
    """As git reports it: a mode of zeros means that there is no file. Stored as an array, so keep the order."""

    path: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str

    @property
    def is_addition(self) -> bool:
        return not self.old_mode.strip("0")

    @property
    def is_deletion(self) -> bool:
        return not self.new_mode.strip("0")

    def reverse(self) -> FileChange:
        return FileChange(self.path, self.new_mode, self.old_mode, self.new_blob, self.old_blob)


class FileVersion(NamedTuple):
    mode: str
    content: bytes


class Extras(NamedTuple):
    """What a job made apart from its changed files."""

    generated: Sequence[str] = ()  # folders of build output that were left out
    branches: Sequence[str] = ()  # with commits that the files do not show
    patches: bytes = b""  # those commits


def write_archive(
    path: Path, changes: Sequence[FileChange], *, diff: IO[bytes], blobs: IO[bytes], extras: Extras
) -> None:
    """`blobs` is the output of `git cat-file --batch`."""
    diff.seek(0)
    blobs.seek(0)
    with (
        atomic.replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
    ):
        file.writestr("files.json", json.dumps(changes))
        file.writestr("rest.json", json.dumps({"generated": extras.generated, "branches": extras.branches}))
        file.writestr(PATCHES, extras.patches)
        with file.open("diff", "w", force_zip64=True) as member:
            shutil.copyfileobj(diff, member)
        while header := blobs.readline().decode().split():
            if len(header) != 3:
                raise UserError(f"git no longer has the job's starting point; its work is in {path.parent}/copy.")
            blob_id, _, size = header
            file.writestr(f"blobs/{blob_id}", blobs.read(int(size)))
            blobs.read(1)  # the newline after each blob


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file

    def changes(self) -> list[FileChange]:
        return [FileChange._make(row) for row in json.loads(self._file.read("files.json"))]

    def versions(self, change: FileChange) -> tuple[FileVersion | None, FileVersion | None]:
        """The file before and after the job."""
        old = None if change.is_addition else FileVersion(change.old_mode, self._file.read(f"blobs/{change.old_blob}"))
        new = None if change.is_deletion else FileVersion(change.new_mode, self._file.read(f"blobs/{change.new_blob}"))
        return old, new

    def extras(self) -> Extras:
        if "rest.json" not in self._file.namelist():
            return Extras()
        return Extras(**json.loads(self._file.read("rest.json")), patches=self._file.read(PATCHES))

    def omitted_ignored_files(self) -> tuple[int, list[str]]:
        """Archives of the first release name ignored files that they do not hold: their count, and the first few."""
        if "ignored.json" not in self._file.namelist():
            return 0, []
        ignored = json.loads(self._file.read("ignored.json"))
        return ignored.get("count", 0), ignored.get("first", [])

    def copy_diff(self, target: IO[bytes]) -> None:
        with self._file.open("diff") as diff:
            shutil.copyfileobj(diff, target)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    try:
        with zipfile.ZipFile(path) as file:
            yield Archive(file)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}); try `git apply` on changes.diff beside it.") from None


def extract_diff(path: Path, target: Path) -> None:
    with open_archive(path) as archive, target.open("wb") as file:
        archive.copy_diff(file)
