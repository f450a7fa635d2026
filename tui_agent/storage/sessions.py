"""Finds, describes and deletes saved sessions."""

from __future__ import annotations

import contextlib
import os
import re
import uuid
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tui_agent.engine import events as ev
from tui_agent.engine.history.log import Loader
from tui_agent.engine.history.messages import encode, text_of
from tui_agent.engine.state import SessionState
from tui_agent.errors import UserError
from tui_agent.protocol.values import SavedSession
from tui_agent.storage import journal
from tui_agent.storage.journal_upgrade import turns_before_prompts
from tui_agent.system.paths import project_key, state_dir, state_dirs, write_private
from tui_agent.system.text import clip, one_line, plain

_PREVIEW_BYTES = 64_000
_DAMAGE = (KeyError, TypeError, AttributeError, ValueError)  # what a record of the wrong shape causes


def _folder(project: Path) -> Path:
    return state_dir() / "sessions" / project_key(project)


def new_path(project: Path, session_id: str = "") -> Path:
    try:
        name = f"{uuid.UUID(session_id) if session_id else uuid.uuid4()}.jsonl"
    except ValueError:
        raise UserError(f"--session-id must be a UUID, such as {uuid.uuid4()}.") from None
    if session_id and any(path.name == name for path in journals(None)):
        raise UserError(f"Session {session_id} exists already. Go on with it by --resume, or give another id.")
    return _folder(project) / name


def fork(path: Path, target: Path) -> None:
    """Copies a journal, which may be in use. Its schedules and its queue stay with the original."""
    with path.open("rb") as file:
        header = journal.header_of(file.readline(), path)
        records = file.read().rpartition(b"\n")[0] + b"\n"
    write_private(target, encode({**header, "id": target.stem, "forked_from": path.stem}) + b"\n" + records)
    state = read(target)
    left = [*map(ev.PromptDequeued, state.queue), *map(ev.PanelDismissed, state.schedules)]
    with target.open("ab") as copy:
        copy.writelines(map(journal.to_line, left))


def journals(project: Path | None) -> list[Path]:
    """The project's, or every project's, latest first."""
    pattern = f"sessions/{project_key(project) if project else '*'}/*.jsonl"
    changed = {}
    for path in {path.name: path for folder in reversed(state_dirs()) for path in folder.glob(pattern)}.values():
        with contextlib.suppress(OSError):  # deleted meanwhile
            changed[path] = path.stat().st_mtime_ns
    return sorted(changed, key=changed.__getitem__, reverse=True)


def find(project: Path | None, session_id: str) -> Path:
    """The journal whose id begins with `session_id`; the latest if that is empty."""
    matches = [path for path in journals(project) if path.stem.startswith(session_id)]
    if not session_id and not matches:
        homeless = (each for each in map(describe, journals(None)[:20]) if _is_gone(each.project))
        hint = "".join(f" If it was {each.project}, use --resume {each.id}." for each in islice(homeless, 1))
        raise UserError(f"There is no session to continue in this folder. Start one without --continue.{hint}")
    if session_id and len(matches) > 1:
        raise UserError(f"{len(matches)} sessions begin with {session_id!r}. Give more of the id.")
    if matches:
        return matches[0]
    for path in journals(None):
        if path.stem.startswith(session_id):
            if _is_gone(home := describe(path).project):
                return path
            raise UserError(f"Session {path.stem} belongs to {home}. Run tui-agent there.")
    raise UserError(f"There is no session {session_id!r}. `tui-agent sessions` lists them.")


def _is_gone(project: str) -> bool:
    """Or it is only a link to where it went."""
    return bool(project) and not (os.path.isdir(project) and os.path.realpath(project) == project)


def bring_here(path: Path, project: Path) -> tuple[Path, Path | None]:
    """Moves a journal from a project that was renamed, or copies it from a read-only state folder.

    Returns where it is now, and the project's former folder, if any.
    """
    if (target := _folder(project) / path.name) == path:
        return path, None
    with path.open("rb") as file:
        journal.hold(file.fileno(), path)
        header = journal.header_of(file.readline(), path)
        write_private(target, encode({**header, "project": str(project)}) + b"\n" + file.read())
        with contextlib.suppress(OSError):
            path.unlink()
    former = Path(header.get("project") or project)
    return target, None if former == project else former


def describe(path: Path) -> SavedSession:
    """Reads only the journal's two ends. One bad file must not hide the other sessions, so this never raises."""
    try:
        return _describe(path)
    except OSError as error:
        return _with_problem(path, 0, "(unreadable)", f"Cannot read {path}: {error.strerror}.")
    except _DAMAGE:
        return _with_problem(path, path.stat().st_mtime, "(damaged)", "Resuming skips the damage.")


def _with_problem(path: Path, updated: float, title: str, problem: str) -> SavedSession:
    return SavedSession(id=path.stem, project="", updated=updated, title=title, preview=problem, path=str(path))


def _describe(path: Path) -> SavedSession:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        try:
            project = str(journal.header_of(file.readline(), path).get("project", ""))
        except UserError as error:
            return _with_problem(path, status.st_mtime, "(from a newer version)", str(error))
        first = (event.text for event in journal.events_in(file) if isinstance(event, ev.PromptQueued | ev.ScheduleSet))
        title = one_line(next(first, "(no prompt)"))
        file.seek(max(0, status.st_size - _PREVIEW_BYTES))
        said = filter(None, map(_spoken, journal.events_in(file)))
        preview = "\n\n".join(plain(clip(text, 600)) for text in list(said)[-4:])
    return SavedSession(
        id=path.stem, project=project, updated=status.st_mtime, title=title, preview=preview, path=str(path)
    )


def _spoken(event: ev.Event) -> str:
    if isinstance(event, ev.UserMessage):
        return f"> {event.text}"
    return text_of(event.message["content"]) if isinstance(event, ev.AssistantMessage) else ""


def replay(entries: Iterable[tuple[ev.Event, Loader | None]]) -> SessionState:
    state = SessionState()
    for event, loader in turns_before_prompts(entries):
        try:
            state.apply(event, loader)
        except _DAMAGE:
            state.apply(journal.DAMAGED)
    return state


def limits_of(path: Path) -> ev.LimitsSet | None:
    with path.open("rb") as file:
        found = list(journal.events_in(line for line in file if line.startswith(b'{"type":"limits"')))
    return found[-1] if found and isinstance(found[-1], ev.LimitsSet) else None


def read(path: Path) -> SessionState:
    """A session's state, without becoming its writer."""
    with path.open("rb") as file:
        header = journal.header_of(file.readline(), path)
    return replay(journal.FileJournal(path, Path(header.get("project", ""))).read())


def delete(path: Path) -> None:
    """With the session's prompts, logs and checkpoints. The journal stays locked, so no app is using them."""
    import shutil

    from tui_agent.storage import input_history
    from tui_agent.storage.checkpoints.pruning import keeping_only
    from tui_agent.tasks.pruning import forget

    with open(journal.lock(path), "rb") as file:
        project = journal.header_of(file.readline(), path).get("project")  # refuses a newer format
        others = (other for other in path.parent.glob("*.jsonl") if other != path)
        in_use = {tree.decode() for other in others for tree in re.findall(rb'"([0-9a-f]{40})"', other.read_bytes())}
        # A busy store or a running task refuses the deletion, before anything is removed.
        with keeping_only(state_dir() / "checkpoints" / path.parent.name, in_use):
            forget(path.stem)
        shutil.rmtree(state_dir() / "mcp" / path.stem, ignore_errors=True)
        if isinstance(project, str):
            input_history.forget(
                Path(project), {e.text for e in journal.events_in(file) if isinstance(e, ev.PromptQueued)}
            )
        path.unlink()
