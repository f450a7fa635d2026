"""Planning a revert, and carrying it out."""

from __future__ import annotations

import contextlib
import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tui_agent.protocol.values import FileChange, RevertPlan, Span
from tui_agent.storage.checkpoints import worktree
from tui_agent.storage.checkpoints.blame import files_in_use
from tui_agent.storage.checkpoints.changes import (
    Changes,
    describe_left_out,
    describe_unrestorable,
    patch,
    summarize_paths,
    trace,
)
from tui_agent.storage.checkpoints.layout import ABSENT, INODE, PathState, ancestors, tree_path
from tui_agent.storage.checkpoints.repository import Head, Repository
from tui_agent.storage.checkpoints.store import Store, TreeEdit, blob_id


class _Step(NamedTuple):
    current: PathState
    wanted: PathState
    changed_since: bool

    @property
    def folder_only(self) -> bool:
        return not self.current.has_content and not self.wanted.has_content


def _plan_steps(store: Store, project: Path, changes: Changes) -> dict[str, _Step]:
    """The step that reverts each changed path. It also stores the current content, so that redo can restore it."""
    steps: dict[str, _Step] = {}
    aliases = _case_aliases(project, changes)

    def edits() -> Iterator[TreeEdit]:
        for path, history in sorted(changes.by_path.items()):
            current, content = (ABSENT, b"") if path in aliases else worktree.read(project / path)
            if not current.is_covered:
                changes.left_out[path] = current.kind
            elif current != history[0].before and any(change.before != change.after for change in history):
                only_agent = len(history) == 1 and history[0].certain and history[0].after == current
                steps[path] = _Step(current, history[0].before, not only_agent)
                if current != ABSENT:
                    yield TreeEdit(tree_path(current.kind, path), content)

    store.write_tree(edits())
    for path in files_in_use(project, steps):
        steps[path] = steps[path]._replace(changed_since=True)
    return steps


def _blob(state: PathState) -> str:
    return state.blob if state.has_content else ""


def _reconcile_with_git(store: Store, project: Path, changes: Changes, steps: dict[str, _Step]) -> list[str]:
    """Removes the steps that would contradict a commit or an unfinished merge, and returns warnings."""
    return [_keep_commits(store, project, changes, steps), _keep_merge(Repository(project), steps)]


def _keep_merge(repository: Repository, steps: dict[str, _Step]) -> str:
    """With HEAD's version back in the files, the next commit would record a merge that drops the other side."""
    if not (steps and (operation := repository.operation())):
        return ""
    staged = repository.staged()
    merged = [path for path in staged.keys() & steps.keys() if _blob(steps[path].wanted) == staged[path].committed]
    for path in merged:
        del steps[path]
    if not merged:
        return ""
    advice = f"`git {operation} --abort` takes it back."
    return f"A {operation} is under way, so its files stay: {summarize_paths(merged, 10)}. {advice}"


def _keep_commits(store: Store, project: Path, changes: Changes, steps: dict[str, _Step]) -> str:
    """If the spans moved HEAD, the files must not go back past where it is now."""
    repository, fetched = Repository(project), []
    if not changes.heads or (old := changes.heads[0]) == changes.heads[1] or old == (new := repository.refresh()):
        return ""
    committed = repository.committed(old, new)
    for path in committed.keys() & steps.keys():
        (old_blob, new_blob), (current, wanted, _) = committed[path], steps[path]
        if _blob(wanted) not in (old_blob, new_blob):
            steps[path] = steps[path]._replace(changed_since=True)  # it held uncommitted work, which git may have lost
            continue
        content = repository.content(path, new_blob) if new_blob and current.blob != new_blob else None
        if not new_blob and current.has_content:
            steps[path] = steps[path]._replace(wanted=ABSENT)
        elif content is None or content == worktree.read(project / path)[1].replace(b"\r\n", b"\n"):
            del steps[path]
        else:  # changed again after the commit
            kind = next((state.kind for state in (current, wanted) if state.has_content), "644")
            steps[path] = steps[path]._replace(wanted=PathState(kind, blob_id(content)))
            fetched.append(TreeEdit(tree_path(kind, path), content))
    for folder in {folder for path in committed for folder in ancestors(path)} & steps.keys():
        if steps[folder].folder_only:
            del steps[folder]
    store.write_tree(fetched)
    return _describe_head_move(repository, changes.heads, new, committed)


def _describe_head_move(repository: Repository, moved: tuple[Head, Head], new: Head, committed: Collection[str]) -> str:
    """`moved` is what the spans did to HEAD, and `new` is where it is now."""
    old, after_spans = moved
    message = f"HEAD moved from {old} to {new}, and stays there."
    if committed:
        message += f" What is committed stays: {summarize_paths(committed, 10)}."
    if old.branch != new.branch and old.commit:
        return f"{message} `git switch {old.branch or '--detach ' + old.commit[:12]}` goes back."
    if new != after_spans or not old.commit:  # a reset would drop what was committed since
        return message
    if repository.is_on_a_remote(new):
        return f"{message} A remote has that commit too."
    return f"{message} To take it back as well, press Esc, run `git reset {old.commit[:12]}`, and come here again."


def _case_aliases(project: Path, changes: Changes) -> set[str]:
    """Names that are gone but still open a file, as `A` does after a rename to `a` where case is ignored."""

    def folded(path: str) -> str:
        return unicodedata.normalize("NFD", path).casefold()

    present = {folded(path): path for path, history in changes.by_path.items() if history[-1].after != ABSENT}
    aliases = set()
    for path in changes.by_path:
        with contextlib.suppress(OSError):
            twin = present.get(folded(path), path)
            if twin != path and os.path.samestat(os.lstat(project / path), os.lstat(project / twin)):
                aliases.add(path)
    return aliases


def _file_changes(steps: dict[str, _Step]) -> dict[str, FileChange]:
    """What the preview lists, by path. A folder is named only if nothing inside it is."""
    parents = {folder for path in steps for folder in ancestors(path)}
    return {
        path: FileChange(
            path + "/" if step.folder_only else path,
            "delete" if step.wanted == ABSENT else "recreate" if step.current == ABSENT else "restore",
            step.changed_since,
        )
        for path, step in steps.items()
        if not (step.folder_only and path in parents)
    }


def plan(store: Store, project: Path, spans: Sequence[Span], changes: Changes) -> RevertPlan:
    steps = _plan_steps(store, project, changes)
    git_warnings = _reconcile_with_git(store, project, changes, steps)
    groups = ([item for item in steps.items() if item[1].changed_since == marked] for marked in (False, True))
    diff = patch(store, ({path: (step.current, step.wanted) for path, step in group} for group in groups if group))
    left_out = describe_left_out(store, spans[-1].after or spans[-1].before) if spans else ""
    yours = changes.yours - steps.keys() - {folder for path in (*changes.yours, *steps) for folder in ancestors(path)}
    if yours:
        left_out += f" What you changed meanwhile stays: {summarize_paths(yours)}."
    warnings = tuple(filter(None, (*git_warnings, describe_unrestorable(changes))))
    files = tuple(_file_changes(steps).values())
    return RevertPlan(tuple(spans), files, diff, left_out.strip(), warnings)


def prepare(
    store: Store, project: Path, shown: RevertPlan, changes: Changes, *, overwrite: bool
) -> tuple[Span, list[str]]:
    steps = _plan_steps(store, project, changes)
    _reconcile_with_git(store, project, changes, steps)
    previewed = {file.path.removesuffix("/"): file for file in shown.files}
    # Consent to overwrite covers only the files for which the preview asked it.
    chosen = {
        path: steps[path]
        for path, file in previewed.items()
        if path in steps and (not steps[path].changed_since or (overwrite and file.changed_since))
    }
    folders = {folder for path in chosen for folder in ancestors(path)} - previewed.keys()
    chosen |= {path: steps[path] for path in folders if path in steps and steps[path].folder_only}
    relinked = [(path, PathState(INODE)) for path in changes.relinked & chosen.keys()]
    span = Span(
        partial_tree(store, [*((path, step.current) for path, step in chosen.items()), *relinked]),
        partial_tree(store, ((path, step.wanted) for path, step in chosen.items())),
    )
    skipped = (steps.keys() | changes.left_out.keys()) - chosen.keys()
    return span, [file.path for path, file in previewed.items() if path in skipped]


def restore(store: Store, project: Path, span: Span, *, unstage: bool) -> list[str]:
    changes = trace(store, [span], "")
    steps = {
        path: _Step(history[0].before, history[0].after, changed_since=False)
        for path, history in changes.by_path.items()
    }
    done = _apply(store, project, steps, changes.relinked)
    if unstage:
        Repository(project).unstage({path: _blob(steps[path].current) for path in done})
    return [file.path for path, file in _file_changes(steps).items() if path not in done]


def partial_tree(store: Store, states: Iterable[tuple[str, PathState]]) -> str:
    edits = (
        TreeEdit(tree_path(state.kind, path), state.blob if state.has_content else b"")
        for path, state in states
        if state.kind
    )
    return store.write_tree(edits).tree


def _apply(store: Store, project: Path, steps: dict[str, _Step], relinked: set[str]) -> set[str]:
    """Clears the way from the deepest path up, then fills it from the top down. Returns the paths that were done."""
    removed = set()
    for path, (current, wanted, _) in sorted(steps.items(), reverse=True):
        in_the_way = current != ABSENT and (wanted == ABSENT or wanted.is_folder != current.is_folder)
        if in_the_way and worktree.remove(project / path, current):
            removed.add(path)
    done = {path for path in removed if steps[path].wanted == ABSENT}
    with store.blobs() as read:
        for path, (current, wanted, _) in sorted(steps.items()):
            content = None if wanted == ABSENT else read(wanted.blob)
            expected = ABSENT if path in removed else current
            if content is None:
                continue
            if worktree.write(project / path, expected, wanted, content, unlink=path in relinked):
                done.add(path)
    for path in sorted(done, reverse=True):
        if steps[path].wanted.is_folder:  # last, because a read-only folder could not have been filled
            with contextlib.suppress(OSError):
                (project / path).chmod(steps[path].wanted.mode)
    return done
