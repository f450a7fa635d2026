"""Changes as the user reviews them: each file as it is now, against a base to which any hunk of it can go back."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import UserError
from tui_agent.protocol.values import FileDiff, FileStat, Hunk, Review, Span
from tui_agent.storage.checkpoints import worktree
from tui_agent.storage.checkpoints.changes import Changes, PathChange, summarize_paths
from tui_agent.storage.checkpoints.layout import ABSENT, EMPTY_BLOB, LINK, MAX_FILE_BYTES, PathState, ancestors
from tui_agent.storage.checkpoints.repository import Repository
from tui_agent.storage.checkpoints.reverting import partial_tree
from tui_agent.storage.checkpoints.store import Store, TreeEdit, blob_id
from tui_agent.system.line_diff import merge
from tui_agent.system.regex import regex
from tui_agent.system.text import visible_name

MAX_UNCOMMITTED_FILES = 2000
MAX_FILE_DIFF_BYTES = 1_000_000
MAX_REVIEW_BYTES = 16_000_000
_HUNK_HEADER = regex(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", re.M)
_PERHAPS_YOURS = "Perhaps not the agent's change."
_MIXED = "You changed the same places since, so check that a hunk holds nothing of yours before you revert it."


class Comparison(NamedTuple):
    base: PathState | None  # None if it cannot be had
    current: PathState
    note: str = ""


def agent_changes(store: Store, project: Path, changes: Changes) -> dict[str, Comparison]:
    """The base is the file as it is now without the agent's changes, so what the user changed is in no hunk."""
    comparisons: dict[str, Comparison] = {}
    contents: dict[str, bytes] = {}  # that the store may lack, by blob
    with store.blobs() as read_stored:

        def read(blob: str) -> bytes:
            if (content := contents[blob] if blob in contents else read_stored(blob)) is None:
                raise UserError(f"A checkpoint is damaged. Delete {store.folder}.")
            return content

        for path, history in changes.by_path.items():
            current, content = worktree.read(project / path)
            if not current.is_covered:
                changes.left_out[path] = current.kind
                continue
            if current != history[-1].after:
                contents[current.blob] = content
            base, note = current, "" if all(change.certain for change in history) else _PERHAPS_YOURS
            for change in reversed(history):
                if base in (change.after, change.before):
                    base = change.before
                    continue
                base, merged, clean = _without(change, base, read)
                if merged is not None:
                    contents[base.blob] = merged
                note = note if clean else _MIXED
            comparisons[path] = Comparison(base, current, note)
    store.write_tree(TreeEdit(blob, content) for blob, content in contents.items())
    return comparisons


def _without(change: PathChange, now: PathState, read: Callable[[str], bytes]) -> tuple[PathState, bytes | None, bool]:
    """Takes a change out of a file that was changed again: the result, its content if new, and whether it was clean."""
    versions = (change.after, change.before, now)
    contents = [read(version.blob) for version in versions if version.kind.isdigit()]
    if len(contents) < len(versions) or any(b"\0" in content for content in contents):
        return change.before, None, False
    lines, clean = merge(*([line.decode("latin-1") for line in io.BytesIO(content)] for content in contents))
    merged = "".join(lines).encode("latin-1")
    return PathState(change.before.kind if now.kind == change.after.kind else now.kind, blob_id(merged)), merged, clean


def uncommitted_changes(store: Store, project: Path) -> tuple[dict[str, Comparison], list[str]]:
    """Against HEAD, with notes on what is left out."""
    repository, comparisons, notes = Repository(project), {}, []
    entries = sorted(repository.uncommitted().items(), key=lambda item: (not item[1].blob, item[0]))
    if len(entries) > MAX_UNCOMMITTED_FILES:
        notes.append(f"Only {MAX_UNCOMMITTED_FILES:,} of {len(entries):,} files are listed, tracked ones first.")
    if (project / ".gitmodules").is_file():
        notes.append("Changes inside submodules are not shown.")

    def contents() -> Iterator[bytes]:
        for path, committed in entries[:MAX_UNCOMMITTED_FILES]:
            current, content = worktree.read(project / path)
            old = repository.content(path, committed.blob, checked_out=True) if committed.blob else b""
            if not current.is_covered:
                note = f"Not shown: it is over {MAX_FILE_BYTES // 10**6} MB, or cannot be read."
                comparisons[path] = Comparison(None, current, note)
            elif old is None:
                comparisons[path] = Comparison(None, current, "Not shown: git filters it, or it was very large.")
            else:
                base = PathState(_kind(committed.mode, current), blob_id(old)) if committed.blob else ABSENT
                comparisons[path] = Comparison(base, current)
                yield from (old, content)

    store.write_tree((TreeEdit(str(number), each) for number, each in enumerate(contents())), reserve_space=True)
    return comparisons, notes


def describe_staged(project: Path, comparisons: Mapping[str, Comparison]) -> str:
    """A revert leaves the index alone, so the next commit could bring it back."""
    staged = Repository(project).staged()
    now = {path: each.current.blob if each.current.has_content else "" for path, each in comparisons.items()}
    stale = [path for path, entry in staged.items() if path in now and (entry.blob != now[path] or entry.conflicted)]
    return f"Git's index holds another version of {summarize_paths(stale, 10)}. `git add` updates it." if stale else ""


def _kind(git_mode: str, current: PathState) -> str:
    """Git keeps only whether a file is executable, so the rest of its mode stays as it is."""
    if git_mode == "120000":
        return LINK
    mode = current.mode if current.kind.isdigit() else 0o644
    if bool(mode & 0o100) == (git_mode == "100755"):
        return f"{mode:o}"
    return f"{mode & ~0o111 if mode & 0o100 else mode | (mode & 0o444) >> 2:o}"


def _trees(store: Store, pairs: list[tuple[PathState, PathState]]) -> list[str]:
    """Each file is named by its place in the list, so no name has to be read back from git's output."""

    def edits(side: int) -> Iterator[TreeEdit]:
        for place, pair in enumerate(pairs):
            if pair[side].has_content:
                yield TreeEdit(f"{place:07}", pair[side].blob)

    return [store.write_tree(edits(side)).tree for side in (0, 1)]


def _line_counts(store: Store, trees: list[str]) -> dict[int, tuple[int, int] | None]:
    """Added and removed, by place; None for a binary file."""
    rows = (row.split(b"\t") for row in store.run("diff-tree", "--numstat", "--no-renames", *trees).splitlines())
    return {int(place): None if added == b"-" else (int(added), int(removed)) for added, removed, place in rows}


def _moves(files: Sequence[tuple[str, PathState | None, PathState]]) -> dict[str, str]:
    """Both ways, the names of files that went from one to the other unchanged."""
    gone = {old.blob: path for path, old, new in files if old and old.has_content and new == ABSENT}
    gone.pop(EMPTY_BLOB, None)
    moves = {path: gone.pop(new.blob) for path, old, new in files if old == ABSENT and new.blob in gone}
    return moves | {old: new for new, old in moves.items()}


def stats(store: Store, changes: Changes) -> list[FileStat]:
    """The lines that are surely the agent's, then the files that may be."""
    every = [
        (path, change)
        for path, history in sorted(changes.by_path.items())
        for change in history
        if change.before != change.after and (change.before.has_content or change.after.has_content)
    ]
    steps = [(path, change) for path, change in every if change.certain]
    counts = _line_counts(store, _trees(store, [change[:2] for _, change in steps])) if steps else {}
    moves = _moves([(path, change.before, change.after) for path, change in steps])
    totals: dict[str, FileStat] = {}
    for place, (path, _) in enumerate(steps):
        added, removed = (0, 0) if path in moves else counts.get(place) or (0, 0)
        earlier = totals.get(path, FileStat(path, 0, 0))
        totals[path] = FileStat(path, earlier.added + added, earlier.removed + removed)
    doubtful = {path: FileStat(path, 0, 0, certain=False) for path, _ in every if path not in totals}
    return [*totals.values(), *doubtful.values()]


def build(store: Store, comparisons: Mapping[str, Comparison], notes: list[str]) -> Review:
    changed = [
        (path, each)
        for path, each in sorted(comparisons.items())
        if each.base is None or (each.base != each.current and (each.base.has_content or each.current.has_content))
    ]
    trees = _trees(store, [(each.base, each.current) if each.base else (ABSENT, ABSENT) for _, each in changed])
    counts = _line_counts(store, trees)
    patch = store.run("diff-tree", "-p", "--no-renames", *trees, limit=MAX_REVIEW_BYTES)
    _, *parts = re.split(rb"(?m)^diff --git a/(\d+) ", patch)
    patches = {int(place): text for place, text in zip(parts[::2], parts[1::2], strict=True)}
    if len(patch) == MAX_REVIEW_BYTES:
        patches.popitem()  # it is cut
    moves, files = _moves([(path, each.base, each.current) for path, each in changed]), []
    for place, (path, each) in enumerate(changed):
        if path in moves:
            moved = (
                f"Moved {'from' if each.base == ABSENT else 'to'} {visible_name(moves[path])}, unchanged. {each.note}"
            )
            files.append(_file_diff(path, each._replace(note=moved.strip()), (0, 0), None))
        else:
            files.append(_file_diff(path, each, counts.get(place, (0, 0)), patches.get(place)))
    return Review(tuple(files), tuple(filter(None, notes)))


def _file_diff(path: str, comparison: Comparison, counts: tuple[int, int] | None, patch: bytes | None) -> FileDiff:
    base, current, note = comparison
    if base is None:
        return FileDiff(path, "changed", note=note)
    notes, hunks = [note], []
    if LINK in (base.kind, current.kind):
        notes.append("A symbolic link.")
    elif base.has_content and current.has_content and base.kind != current.kind:
        notes.append(f"Its mode went from {base.kind} to {current.kind}.")
    if counts is None:
        notes.append("A binary file.")
    elif any(counts) and (patch is None or len(patch) > MAX_FILE_DIFF_BYTES):
        notes.append("Too large to show.")
    elif patch:
        hunks = list(_hunks(patch.decode(errors="replace")))
    return FileDiff(
        path,
        "added" if not base.has_content else "changed" if current.has_content else "deleted",
        *(counts or (0, 0)),
        hunks=tuple(hunks),
        note=" ".join(filter(None, notes)),
        versions=(*base, *current),
    )


def _hunks(patch: str) -> Iterator[Hunk]:
    headers = list(_HUNK_HEADER.finditer(patch))
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        old_start, old_lines, new_start, new_lines = (int(number or 1) for number in header.groups())
        text = patch[header.end() : following.start() if following else None]
        yield Hunk(old_start, old_lines, new_start, new_lines, text=text)


def prepare_revert(store: Store, project: Path, file: FileDiff, hunk: Hunk | None) -> Span:
    """Changes no file. Returns the span that takes the file, or one hunk of it, back to its base."""
    if not file.versions:
        raise UserError(f"{file.path} cannot be reverted here. Use git.")
    base, current = PathState(*file.versions[:2]), PathState(*file.versions[2:])
    if worktree.read(project / file.path)[0] != current:
        raise UserError(f"{file.path} has changed since it was shown, so nothing was reverted. Look at it again.")
    if hunk and base.kind.isdigit() and current.kind.isdigit():
        with store.blobs() as read:
            old, new = (io.BytesIO(read(state.blob) or b"").readlines() for state in (base, current))
        new[_lines(hunk.new_start, hunk.new_lines)] = old[_lines(hunk.old_start, hunk.old_lines)]
        base = PathState(current.kind, blob_id(content := b"".join(new)))
        store.write_tree([TreeEdit(base.blob, content)])
    if any(worktree.read(project / folder)[0].has_content for folder in ancestors(file.path)):
        raise UserError(f"A file now stands where the folder of {file.path} was. Revert that file first.")
    return Span(partial_tree(store, [(file.path, current)]), partial_tree(store, [(file.path, base)]))


def _lines(start: int, count: int) -> slice:
    """A diff counts from 1, and names an empty range by the line before it."""
    return slice(start - 1, start - 1 + count) if count else slice(start, start)
