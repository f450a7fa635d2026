"""Finds, reads and deletes saved sessions."""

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
from tui_agent.engine.history.messages import encode
from tui_agent.engine.state import SessionState
from tui_agent.errors import UserError
from tui_agent.storage import journal
from tui_agent.storage.journal_files import journals as journals
from tui_agent.storage.journal_upgrade import turns_before_prompts
from tui_agent.system.paths import project_key, state_dir, write_private

DAMAGE = (KeyError, TypeError, AttributeError, ValueError)  # what a record of the wrong shape causes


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
    left += [ev.Renamed(f"{state.name} (copy)")] if state.name else []
    with target.open("ab") as copy:
        copy.writelines(map(journal.to_line, left))


def find(project: Path | None, session_id: str) -> Path:
    """The journal whose id begins with `session_id`; the latest if that is empty."""
    matches = [path for path in journals(project) if path.stem.startswith(session_id)]
    if not session_id and not matches:
        homeless = (path for path in journals(None)[:20] if is_gone(project_of(path)))
        hint = "".join(f" If it was {project_of(path)}, use --resume {path.stem}." for path in islice(homeless, 1))
        raise UserError(f"There is no session to continue in this folder. Start one without --continue.{hint}")
    if session_id and len(matches) > 1:
        raise UserError(f"{len(matches)} sessions begin with {session_id!r}. Give more of the id.")
    if matches:
        return matches[0]
    for path in journals(None):
        if path.stem.startswith(session_id):
            if is_gone(home := project_of(path)):
                return path
            raise UserError(f"Session {path.stem} belongs to {home}. Run tui-agent there.")
    raise UserError(f"There is no session {session_id!r}. `tui-agent sessions` lists them.")


def is_gone(project: str) -> bool:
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


def project_of(path: Path) -> str:
    """Empty if the journal cannot be read."""
    with contextlib.suppress(OSError, UserError), path.open("rb") as file:
        return str(journal.header_of(file.readline(), path).get("project", ""))
    return ""


def replay(entries: Iterable[tuple[ev.Event, Loader | None]]) -> SessionState:
    state = SessionState()
    for event, loader in turns_before_prompts(entries):
        try:
            state.apply(event, loader)
        except DAMAGE:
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
        path.with_suffix(".unseen").unlink(missing_ok=True)
