"""What a series of spans did to each path, and how that is shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from tui_agent.protocol.values import Span
from tui_agent.storage.checkpoints import layout
from tui_agent.storage.checkpoints.layout import ABSENT, HEAD, INODE, LINK, PathState, ancestors, split_tree_path
from tui_agent.storage.checkpoints.repository import Head
from tui_agent.storage.checkpoints.snapshots import parse_head_entry
from tui_agent.storage.checkpoints.store import Store, TreeEdit
from tui_agent.system.text import one_line

MAX_DIFF_BYTES = 2_000_000
_DELETED = "deleted"
_REASONS = {
    layout.LARGE: f"files over {layout.MAX_FILE_BYTES // 10**6} MB and huge folders",
    layout.IGNORED: "further ignored files",
    layout.GENERATED: "dependencies, caches and build output",
    layout.SECRET: "your credentials",
    layout.UNREADABLE: "special or unreadable files",
}


class PathChange(NamedTuple):
    """Consecutive changes to one path, merged. Someone else's change in between starts a new one."""

    before: PathState
    after: PathState
    certain: bool  # false if part of it may be someone else's


class Changes(Struct):
    by_path: dict[str, list[PathChange]] = field(default_factory=dict)  # oldest first
    left_out: dict[str, str] = field(default_factory=dict)  # path -> why, for those that changed and are not covered
    yours: set[str] = field(default_factory=set)
    relinked: set[str] = field(default_factory=set)  # hard-linked files whose inode changed
    heads: tuple[Head, Head] | None = None  # from where to where the spans moved HEAD


def changed_paths(store: Store, before: str, after: str) -> tuple[set[str], set[str]]:
    """The changed paths, and among them the new files that are not renames of another."""
    differences = store.compare([(before, after)])[0]
    old = _states((entry, blob) for entry, blob, _ in differences)
    new = _states((entry, blob) for entry, _, blob in differences)
    held = {state.blob for state in old.values()}
    arrived = {path for path, state in new.items() if path not in old and state.has_content and state.blob not in held}
    return old.keys() | new.keys(), arrived


def trace(store: Store, spans: Sequence[Span], now: str) -> Changes:
    """A span that never closed lasts until the next one begins, or until `now`."""
    ends = [span.after or later.before for span, later in zip(spans, [*spans[1:], Span(now, "")], strict=True)]
    pairs = [(span.before, end) for span, end in zip(spans, ends, strict=True)]
    store.require(tree for pair in pairs for tree in pair)
    changes = Changes()
    for span, differences in zip(spans, store.compare(pairs), strict=True):
        old = _states((entry, blob) for entry, blob, _ in differences)
        new = _states((entry, blob) for entry, _, blob in differences)
        yours, doubtful = set(span.yours), set(span.doubtful)
        changes.yours |= yours
        _record_links_and_head(changes, differences)
        for path in (old.keys() | new.keys()) - yours:
            if excluded := _left_out_at(path, old) or _left_out_at(path, new):
                deleted = excluded == (path, layout.GENERATED) and path not in new and not _inside(path, new)
                changes.left_out.update([(path, _DELETED) if deleted else excluded])
                continue
            if path.startswith("/") and path not in old and not span.after:
                continue  # a later session began to cover it
            certain = bool(span.after) and path not in doubtful
            change = PathChange(old.get(path, ABSENT), new.get(path, ABSENT), certain)
            history = changes.by_path.setdefault(path, [])
            if history and history[-1].after == change.before:
                history[-1] = PathChange(history[-1].before, change.after, history[-1].certain and certain)
            else:
                history.append(change)
    return changes


def _record_links_and_head(changes: Changes, differences: Iterable[tuple[str, str | None, str | None]]) -> None:
    old = new = Head()
    for entry, _, blob in differences:
        kind, path = split_tree_path(entry)
        if kind == INODE:
            changes.relinked.add(path)
        elif kind == HEAD and blob:
            new = parse_head_entry(path)
        elif kind == HEAD:
            old = parse_head_entry(path)
    if old.commit or new.commit:
        changes.heads = (changes.heads[0] if changes.heads else old, new)


def _states(entries: Iterable[tuple[str, str | None]]) -> dict[str, PathState]:
    split = ((split_tree_path(entry), blob) for entry, blob in entries)
    return {path: PathState(kind, blob) for (kind, path), blob in split if blob and kind not in (HEAD, INODE)}


def _inside(folder: str, paths: Iterable[str]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)


def _left_out_at(path: str, states: Mapping[str, PathState]) -> tuple[str, str] | None:
    for each in (path,) if path in states else ancestors(path):
        if each in states and not states[each].is_covered:
            return each, states[each].kind
    return None


def patch(store: Store, steps: Iterable[Mapping[str, tuple[PathState, PathState]]]) -> str:
    """A unified diff of the steps, each of which takes some paths from one state to another."""
    diff = b""
    for step in steps:
        old, new = (store.write_tree(_plain_tree(step, side)).tree for side in (0, 1))
        diff += store.run("diff-tree", "-p", "--no-renames", old, new, limit=MAX_DIFF_BYTES + 1 - len(diff))
        if len(diff) > MAX_DIFF_BYTES:
            diff = diff[: diff.rfind(b"\n") + 1] + f"[The diff is cut at {MAX_DIFF_BYTES // 10**6} MB.]\n".encode()
            break
    return diff.decode(errors="replace")


def _plain_tree(step: Mapping[str, tuple[PathState, PathState]], side: int) -> Iterable[TreeEdit]:
    for path, states in step.items():
        if (state := states[side]).has_content:
            yield TreeEdit(
                _name_in_a_diff(path),
                state.blob,
                "120000" if state.kind == LINK else "100755" if state.mode & 0o100 else "100644",
            )


def _name_in_a_diff(path: str) -> str:
    """Git takes no absolute path, and no `.git` in one."""
    if not path.startswith("/"):
        return path
    home = f"{Path.home().resolve()}/"
    return (f"~/{path.removeprefix(home)}" if path.startswith(home) else f"(outside){path}").replace("/.git", "/(.)git")


def summarize_paths(paths: Iterable[str], limit: int = 3) -> str:
    names = sorted(paths)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(one_line(name, 60) for name in names[:limit]) + more


def describe_unrestorable(changes: Changes) -> str:
    """A sentence on the changes that no checkpoint holds. Generated files count only if they were deleted."""
    paths = [path for path, kind in changes.left_out.items() if kind != layout.GENERATED]
    if not paths:
        return ""
    return f"Changed, but not held by checkpoints, so it cannot be restored: {summarize_paths(paths, 20)}."


def describe_left_out(store: Store, tree: str) -> str:
    """A sentence on what `tree` does not cover."""
    found = [split_tree_path(entry) for entry in store.entries(tree, layout.LEFT_OUT)]
    groups = {reason: [path for other, path in found if other == kind] for kind, reason in _REASONS.items()}
    parts = [f"{reason} ({summarize_paths(paths)})" for reason, paths in groups.items() if paths]
    return f"Left out of checkpoints, so not restored: {'; '.join(parts)}." if parts else ""
