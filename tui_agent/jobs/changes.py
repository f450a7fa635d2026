"""A job's changes as one archive, and their three-way merge into the project."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from tui_agent.errors import UserError
from tui_agent.system.gitignore import is_ignored
from tui_agent.system.text import counted, one_line

FILE, EXECUTABLE, LINK, OTHER = "100644", "100755", "120000", "other"
_PATCHES = "branches.patch"


class Conflict(UserError):
    """Some changes were not merged cleanly. The rest were applied."""


class Version(NamedTuple):
    mode: str
    content: bytes


class Rest(NamedTuple):
    """What a job made beside its files."""

    generated: Sequence[str] = ()
    branches: Sequence[str] = ()
    patches: bytes = b""  # of those


def write_archive(path: Path, rows: Sequence[Sequence[str]], diff: IO[bytes], blobs: IO[bytes], rest: Rest) -> None:
    """A row is a path, its modes before and after, and its blob ids likewise. `blobs` is from `cat-file --batch`."""
    draft = path.with_name(f".{os.urandom(4).hex()}.zip")
    diff.seek(0)
    blobs.seek(0)
    with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("files.json", json.dumps(rows))
        archive.writestr("rest.json", json.dumps({"generated": rest.generated, "branches": rest.branches}))
        archive.writestr(_PATCHES, rest.patches)
        with archive.open("diff", "w", force_zip64=True) as member:
            shutil.copyfileobj(diff, member)
        while header := blobs.readline().decode().split():
            if len(header) != 3:
                raise UserError(f"git no longer has the job's starting point; its work is in {path.parent}/copy.")
            archive.writestr(f"blobs/{header[0]}", blobs.read(int(header[2])))
            blobs.read(1)
    draft.replace(path)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}); try `git apply` on changes.diff beside it.") from None


def extract_diff(path: Path, target: Path) -> None:
    with _opened(path) as archive, archive.open("diff") as diff, target.open("wb") as file:
        shutil.copyfileobj(diff, file)


def apply(path: Path, root: Path, job_id: str, merged: dict[str, str]) -> str:
    """Merges each file that the job changed with the same file under `root`. Doing it again changes nothing.

    `merged` is kept from one call to the next. It has each file that was merged, with a digest of what it held before.
    """
    if not root.is_dir():
        raise UserError(f"The project {root} no longer exists; use `git apply` on the job's diff where it is now.")
    changed, conflicts = 0, []
    with _opened(path) as archive:
        rows = json.loads(archive.read("files.json"))
        for name, *_ in rows:  # the archive may come from another machine
            if any(part.lower() in ("", ".", "..", ".git") for part in name.split("/")):
                raise UserError(f"{job_id} changes {name!r}, which is no file of the project. Nothing was applied.")

        def version(mode: str, blob: str) -> Version | None:
            return Version(mode, archive.read(f"blobs/{blob}")) if mode.strip("0") else None

        # Asked before the job's own .gitignore arrives. The job never saw these files, so nothing of it may enter them.
        private = {name for name, old_mode, *_ in rows if not old_mode.strip("0") and _is_private(root, name)}
        # Deletions go first, as a folder may take a file's place or give way to one.
        for name, old_mode, new_mode, old, new in sorted(rows, key=lambda row: bool(row[2].strip("0"))):
            try:
                base, theirs = version(old_mode, old), version(new_mode, new)
                changed += _merge(root, name, base, theirs, job_id, merged, name not in private)
            except Conflict as conflict:
                conflicts.append(f"{one_line(name)} ({conflict})")
            except OSError as error:
                merged.pop(name, None)
                conflicts.append(f"{one_line(name)} ({error.strerror}; apply again once that is mended)")
        remark, rest = _left_behind(archive), _rest(archive)
        if rest.branches:
            (patches := path.with_name(_PATCHES)).write_bytes(archive.read(_PATCHES))
            remark += (
                f" It also has commits on {one_line(', '.join(rest.branches), 300)}. `git am {patches}` brings them."
            )
    if conflicts:
        summary = f"Applied {counted(changed, 'file')} from {job_id}, with {counted(len(conflicts), 'conflict')}"
        raise Conflict(f"{summary}: {'; '.join(conflicts)}{remark and '.'}{remark}")
    if remark:
        raise Conflict(f"Applied {counted(changed, 'file')} from {job_id}.{remark}")
    left = f" Left out, as build output or caches: {one_line(', '.join(rest.generated), 300)}" * bool(rest.generated)
    if changed or (left and not rows):
        return f"Applied {counted(changed, 'file')} from {job_id}.{left}"
    return f"The project already has the changes of {job_id}.{left}" if rows else f"{job_id} changed nothing."


def names_in(path: Path) -> list[str]:
    with _opened(path) as archive:
        names = [name for name, *_ in json.loads(archive.read("files.json"))]
        names += [f"commits on {branch}" for branch in _rest(archive).branches]
        return names + ["files that git ignores"] * bool(_left_behind(archive))


def _rest(archive: zipfile.ZipFile) -> Rest:
    return Rest(**json.loads(archive.read("rest.json"))) if "rest.json" in archive.namelist() else Rest()


def _is_private(root: Path, name: str) -> bool:
    return os.path.lexists(root / name) and is_ignored(root, name)


def _left_behind(archive: zipfile.ZipFile) -> str:
    """Archives of version 1 may name ignored files that they do not hold."""
    ignored = json.loads(archive.read("ignored.json")) if "ignored.json" in archive.namelist() else {}
    if not (count := ignored.get("count")):
        return ""
    names = ", ".join([*map(one_line, ignored["first"]), *["…"] * (count > len(ignored["first"]))])
    return f" It also made {counted(count, 'file')} that git ignores, which no diff holds: {names}"


def _merge(
    root: Path, name: str, base: Version | None, theirs: Version | None, job_id: str, before: dict[str, str], mix: bool
) -> bool:
    path = root / name
    obstacle = _obstacle(root, path)
    ours = None if obstacle else _read(path)
    digest = hashlib.sha256(ours.content).hexdigest()[:32] if ours else ""
    reworked = before.setdefault(name, digest) != digest
    if ours == theirs:
        return False
    if ours == base and not obstacle:
        _write(root, path, theirs)
        return True
    if theirs is None:
        if ours and ours.mode == OTHER:  # the file is gone from here as well
            return False
        raise Conflict("the job deleted it and you changed it; yours stays")
    if ours and f"\n>>>>>>> {job_id}".encode() in ours.content:
        raise Conflict("it still has conflict markers")
    merged = _combine(base or Version(ours.mode, b""), ours, theirs, job_id) if ours and mix else None
    if reworked and not (merged and merged[1]):
        raise Conflict("you have changed it since it was applied; yours stays")
    if merged:
        result, clean = merged
        if result != ours:
            _write(root, path, result)
        if not clean:
            raise Conflict("both versions are in it, between conflict markers")
        return result != ours
    blocked = obstacle or path
    beside = blocked.with_name(f"{blocked.name}.{job_id}") / path.relative_to(blocked)
    beside = beside if mix else beside / path.name  # in a folder that git ignores, as it does the user's own
    if not _obstacle(root, beside) and not os.path.lexists(beside):
        if not mix:
            _write(root, beside.with_name(".gitignore"), Version(FILE, b"*\n"))
        _write(root, beside, theirs)
    raise Conflict(f"yours stays, and the job's is {one_line(str(beside.relative_to(root)))}")


def _obstacle(root: Path, path: Path) -> Path | None:
    """A link or a file where `path` needs a folder. Writing through a link could leave the project."""
    for folder in (root / parent for parent in reversed(path.relative_to(root).parents[:-1])):
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            return folder
    return None


def _combine(base: Version, ours: Version, theirs: Version, job_id: str) -> tuple[Version, bool] | None:
    """The merged file and whether it is free of conflicts; None for what has no lines to merge."""
    if not {base.mode, ours.mode, theirs.mode} <= {FILE, EXECUTABLE}:
        return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if theirs.content in (base.content, ours.content):
        return Version(mode, ours.content), True
    if ours.content == base.content:
        return Version(mode, theirs.content), True
    with tempfile.TemporaryDirectory() as scratch:
        for name, version in (("yours", ours), ("base", base), (job_id, theirs)):
            Path(scratch, name).write_bytes(version.content)
        merge = subprocess.run(["git", "merge-file", "-p", "yours", "base", job_id], cwd=scratch, capture_output=True)
    return (Version(mode, merge.stdout), merge.returncode == 0) if 0 <= merge.returncode < 128 else None


def _read(path: Path) -> Version | None:
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(mode):
        return Version(LINK, os.fsencode(os.readlink(path)))
    if not stat.S_ISREG(mode):
        return Version(OTHER, b"")
    return Version(EXECUTABLE if mode & stat.S_IXUSR else FILE, path.read_bytes())


def _write(root: Path, path: Path, version: Version | None) -> None:
    if version is None:
        path.unlink()
        with suppress(OSError):
            for parent in path.relative_to(root).parents[:-1]:
                (root / parent).rmdir()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".tui-agent-{os.urandom(4).hex()}")
    try:
        if version.mode == LINK:
            draft.symlink_to(os.fsdecode(version.content))
        else:
            draft.touch()
            mode = stat.S_IMODE((path if path.is_file() else draft).stat().st_mode)
            draft.write_bytes(version.content)
            if bool(mode & stat.S_IXUSR) != (version.mode == EXECUTABLE):
                mode = mode | (mode & 0o444) >> 2 if version.mode == EXECUTABLE else mode & ~0o111
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
