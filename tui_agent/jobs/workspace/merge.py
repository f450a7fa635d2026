"""Merges a job's changes into the project, three ways."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Container
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from tui_agent.errors import UserError
from tui_agent.jobs.workspace.archive import (
    APPLIED,
    EXECUTABLE,
    FILE,
    LINK,
    PATCHES,
    Archive,
    FileChange,
    FileVersion,
    open_archive,
)
from tui_agent.system import atomic
from tui_agent.system.git import Git
from tui_agent.system.gitignore import is_ignored
from tui_agent.system.text import counted, one_line

_NOT_A_FILE = "other"  # the mode of a folder, a pipe or the like


class MergeConflict(UserError):
    """Some changes were not merged cleanly. The rest were applied."""


def apply_changes(archive_path: Path, root: Path, job_id: str, merged: dict[str, str]) -> str:
    """Merges each file that the job changed into `root`, and returns a summary. Doing it again changes nothing.

    `merged` is kept from one call to the next. It maps each merged file to a digest of what it held before.
    The archive is kept too, so that what a resumed job does next is merged on top of it.
    """
    if not root.is_dir():
        raise UserError(f"The project {root} no longer exists; use `git apply` on the job's diff where it is now.")
    merger, applied, conflicts = _Merger(root, job_id, merged), 0, []
    with open_archive(archive_path) as archive, _last_applied(archive_path) as last:
        revised = _revised(archive, last)
        changes, generated = archive.changes(), archive.extras().generated
        undone = revised.keys() - {change.path for change in changes}
        changes += [revised[name].reverse() for name in sorted(undone)]
        for name in (change.path for change in changes):  # the archive may come from another machine
            if any(part.lower() in ("", ".", "..", ".git") for part in name.split("/")):
                raise UserError(f"{job_id} changes {name!r}, which is no file of the project. Nothing was applied.")
        if unresolved := [name for name in revised if merger.has_markers(_read_if_possible(root / name))]:
            names = one_line(", ".join(unresolved), 300)
            raise MergeConflict(f"Resolve the conflict markers in {names} first. Nothing was applied.")
        # Checked before the job's own .gitignore arrives. The job never saw these files, so it must not change them.
        added = [change.path for change in changes if change.is_addition]
        ignored = {name for name in added if os.path.lexists(root / name) and is_ignored(root, name)}
        # Deletions go first, since a folder may replace a file, or a file a folder.
        for change in sorted(changes, key=lambda change: not change.is_deletion):
            name = change.path
            try:
                base, theirs = (last if name in undone else archive).versions(change)
                if earlier := revised.get(name):
                    applied += merger.revise(name, base, last.versions(earlier)[1], theirs, ignored=name in ignored)
                else:
                    applied += merger.merge(name, base, theirs, ignored=name in ignored)
            except MergeConflict as conflict:
                conflicts.append(f"{one_line(change.path)} ({conflict})")
            except OSError as error:
                merged.pop(change.path, None)
                conflicts.append(f"{one_line(change.path)} ({error.strerror}; fix that and apply again)")
        leftovers = _report_leftovers(archive, archive_path.with_name(PATCHES))
    keep_as_applied(archive_path)
    summary = f"Applied {counted(applied, 'file')} from {job_id}"
    if conflicts:
        summary += f", with {counted(len(conflicts), 'conflict')}: {'; '.join(conflicts)}"
    if conflicts or leftovers:
        raise MergeConflict(f"{summary}. {leftovers}" if leftovers else summary)
    if not (changes or generated):
        return f"{job_id} changed nothing."
    if changes and not applied:
        summary = f"The project already has the changes of {job_id}"
    if generated:
        return f"{summary}. Left out, as build output or caches: {one_line(', '.join(generated), 300)}"
    return f"{summary}."


def keep_as_applied(archive_path: Path) -> None:
    with atomic.replacing(archive_path.with_name(APPLIED)) as temporary:
        shutil.copyfile(archive_path, temporary)


def _last_applied(archive_path: Path) -> AbstractContextManager[Archive]:
    applied = archive_path.with_name(APPLIED)
    return open_archive(applied if applied.exists() else archive_path)


def _revised(archive: Archive, last: Archive) -> dict[str, FileChange]:
    """The applied changes that the job has since replaced or undone."""
    current = set(archive.changes())
    return {change.path: change for change in last.changes() if change not in current}


def unapplied_work(archive_path: Path, merged: Container[str]) -> list[str]:
    """For display: the files that were never merged, and the work that no merge brings."""
    with open_archive(archive_path) as archive, _last_applied(archive_path) as last:
        work = [*_revised(archive, last), *(change.path for change in archive.changes() if change.path not in merged)]
        work += [f"commits on {branch}" for branch in archive.extras().branches]
        if archive.omitted_ignored_files()[0]:
            work.append("files that git ignores")
        return work


def _report_leftovers(archive: Archive, patch_file: Path) -> str:
    """Describes the work that a merge does not bring, and saves its commits to `patch_file`."""
    sentences = []
    count, first = archive.omitted_ignored_files()
    if count:
        names = ", ".join(map(one_line, first)) + (", …" if count > len(first) else "")
        sentences.append(f"It also made {counted(count, 'file')} that git ignores, which no diff holds: {names}")
    if (extras := archive.extras()).branches:
        patch_file.write_bytes(extras.patches)
        branches = one_line(", ".join(extras.branches), 300)
        sentences.append(f"It also has commits on {branches}. `git am {patch_file}` applies them.")
    return " ".join(sentences)


@dataclass
class _Merger:
    """As in git, "ours" is the user's version of a file, "theirs" the job's, and "base" the snapshot's."""

    root: Path
    job_id: str
    merged: dict[str, str]

    def merge(self, name: str, base: FileVersion | None, theirs: FileVersion | None, *, ignored: bool) -> bool:
        """Returns whether the file changed. Raises MergeConflict."""
        path = self.root / name
        blocker = self._blocking_parent(path)
        ours = None if blocker else _read(path)
        digest = hashlib.sha256(ours.content).hexdigest()[:32] if ours else ""
        changed_since_apply = self.merged.setdefault(name, digest) != digest
        if ours == theirs:
            return False
        if ours == base and not blocker:
            self._write(path, theirs)
            return True
        if theirs is None:
            if ours and ours.mode == _NOT_A_FILE:  # the file is gone from here as well
                return False
            raise MergeConflict("the job deleted it and you changed it; yours stays")
        if self.has_markers(ours):
            raise MergeConflict("it still has conflict markers")
        result, clean = None, False
        if ours and not ignored:
            result, clean = self._merge_content(base or FileVersion(ours.mode, b""), ours, theirs)
        if changed_since_apply and not clean:
            raise MergeConflict("you have changed it since it was applied; yours stays")
        if result is None:
            saved = self._save_beside(path, blocker or path, base, theirs, ignored=ignored)
            raise MergeConflict(f"yours stays, and the job's is {one_line(str(saved.relative_to(self.root)))}")
        if result != ours:
            self._write(path, result)
        if not clean:
            raise MergeConflict("both versions are in it, between conflict markers")
        return result != ours

    def revise(
        self,
        name: str,
        base: FileVersion | None,
        last: FileVersion | None,
        theirs: FileVersion | None,
        *,
        ignored: bool,
    ) -> bool:
        """Like `merge`, for a file that the job has changed again since its version `last` was applied."""
        path = self.root / name
        ours = _read(path)
        is_the_jobs_own = self.merged.pop(name, None) == "" or ours == last
        ignored = ignored and not is_the_jobs_own
        has_changed = self.merge(name, base if ours == base else last, theirs, ignored=ignored)
        if base and theirs and not ignored and (now := _read(path)) and not _has_changes(now, base, theirs):
            saved = self._save_beside(path, path, last, theirs, ignored=False).relative_to(self.root)
            problem = "it has the job's later changes, but not the earlier ones as they were"
            raise MergeConflict(f"{problem}; the job's is {one_line(str(saved))}")
        return has_changed

    def has_markers(self, version: FileVersion | None) -> bool:
        return version is not None and f"\n>>>>>>> {self.job_id}".encode() in version.content

    def _merge_content(
        self, base: FileVersion, ours: FileVersion, theirs: FileVersion
    ) -> tuple[FileVersion | None, bool]:
        """The merged file, or None if it has no lines to merge; and whether it is free of conflicts."""
        if not {base.mode, ours.mode, theirs.mode} <= {FILE, EXECUTABLE}:
            return None, False
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        if theirs.content in (base.content, ours.content):
            return FileVersion(mode, ours.content), True
        if ours.content == base.content:
            return FileVersion(mode, theirs.content), True
        with tempfile.TemporaryDirectory() as scratch:
            versions = {"yours": ours, "base": base, self.job_id: theirs}  # the names label the conflict markers
            for name, version in versions.items():
                Path(scratch, name).write_bytes(version.content)
            result = Git(scratch).run("merge-file", "-p", *versions, check=False)
        if not 0 <= result.returncode < 128:  # below that, it counts conflicts
            return None, False
        return FileVersion(mode, result.stdout), result.returncode == 0

    def _save_beside(
        self, path: Path, occupied: Path, base: FileVersion | None, theirs: FileVersion, *, ignored: bool
    ) -> Path:
        """`occupied` is `path`, or the parent that blocks it. The copy of an ignored file is ignored too."""
        target = occupied.with_name(f"{occupied.name}.{self.job_id}") / path.relative_to(occupied)
        if ignored:
            target /= path.name
        if not self._blocking_parent(target) and _read(target) in (None, base):  # free, or the job's earlier version
            if ignored:
                self._write(target.with_name(".gitignore"), FileVersion(FILE, b"*\n"))
            self._write(target, theirs)
        return target

    def _blocking_parent(self, path: Path) -> Path | None:
        """A link or a file where `path` needs a folder. Writing through a link could leave the project."""
        for folder in reversed(self._parents(path)):
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                return folder
        return None

    def _parents(self, path: Path) -> list[Path]:
        """Innermost first, without the root."""
        return [self.root / parent for parent in path.relative_to(self.root).parents[:-1]]

    def _write(self, path: Path, version: FileVersion | None) -> None:
        if version is None:
            path.unlink()
            with suppress(OSError):
                for folder in self._parents(path):
                    folder.rmdir()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic.replacing(path) as temporary:
            if version.mode == LINK:
                temporary.symlink_to(os.fsdecode(version.content))
            else:
                temporary.write_bytes(version.content)
                permissions = stat.S_IMODE((path if path.is_file() else temporary).stat().st_mode)
                temporary.chmod(_with_executable_bit(permissions, version.mode == EXECUTABLE))


def _has_changes(ours: FileVersion, base: FileVersion, theirs: FileVersion) -> bool:
    """Whether it has gained and lost the lines that `theirs` has, wherever they stand."""
    now, before, wanted = (Counter(each.content.splitlines()) for each in (ours, base, theirs))
    return wanted - before <= now - before and before - wanted <= before - now


def _with_executable_bit(permissions: int, executable: bool) -> int:
    if bool(permissions & stat.S_IXUSR) == executable:
        return permissions
    return permissions | (permissions & 0o444) >> 2 if executable else permissions & ~0o111


def _read_if_possible(path: Path) -> FileVersion | None:
    with suppress(OSError):
        return _read(path)
    return None


def _read(path: Path) -> FileVersion | None:
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(mode):
        return FileVersion(LINK, os.fsencode(os.readlink(path)))
    if not stat.S_ISREG(mode):
        return FileVersion(_NOT_A_FILE, b"")
    return FileVersion(EXECUTABLE if mode & stat.S_IXUSR else FILE, path.read_bytes())
