"""What a list of sessions shows of each: from its journal, and from its host if it is live."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tui_agent.engine import events as ev
from tui_agent.engine.history.messages import text_of
from tui_agent.errors import UserError
from tui_agent.protocol.values import SessionInfo
from tui_agent.storage import hosts, journal, sessions
from tui_agent.storage.journal_files import with_worktrees
from tui_agent.system.regex import regex
from tui_agent.system.text import clip, one_line, plain

MAX_SEARCHED = 2_000_000  # characters of a session, half from each end
_CALLS_THAT_SPEAK = ("ask_user", "propose_plan")
# Other results than a user's answers are most of a journal, and are not even parsed.
_NEEDED = regex(
    rb'\{"type": ?"(?:queued|scheduled|turn_started|turn_ended|user|assistant|spent|rewound|reverted|redone|renamed'
    rb'|prepared|note)"|\{"type":"tool_finished","id":"[^"]*","name":"ask_user"'
)


def listed(project: Path | None) -> list[SessionInfo]:
    """The sessions of the project and its worktrees, or of every project, latest first."""
    live = {host.session.id: host.session for host in hosts.running()}
    folders = with_worktrees(project) if project else [None]
    paths = (path for folder in folders for path in sessions.journals(folder))
    saved = [with_live(describe(path), live.pop(path.stem, None)) for path in paths]
    unsaved = [each for each in live.values() if project is None or Path(each.project) in folders]
    return sorted([*saved, *unsaved], key=lambda each: -each.updated)


def with_live(saved: SessionInfo, live: SessionInfo | None) -> SessionInfo:
    return live._replace(title=saved.title, preview=saved.preview, updated=saved.updated) if live else saved


def describe(path: Path, searchable: bool = False) -> SessionInfo:
    """One bad file must not hide the other sessions, so this never raises."""
    try:
        return _describe(path, searchable)
    except OSError as error:
        return _with_problem(path, 0, "(unreadable)", f"Cannot read {path}: {error.strerror}.")
    except sessions.DAMAGE:
        return _with_problem(path, path.stat().st_mtime, "(damaged)", "Resuming skips the damage.")


def _with_problem(path: Path, updated: float, title: str, problem: str) -> SessionInfo:
    return SessionInfo(id=path.stem, project="", updated=updated, title=title, preview=problem, path=str(path))


def _describe(path: Path, searchable: bool) -> SessionInfo:
    found = {"title": "", "branch": ""}
    with path.open("rb") as file:
        updated = os.fstat(file.fileno()).st_mtime
        try:
            project = str(journal.header_of(file.readline(), path).get("project", ""))
        except UserError as error:
            return _with_problem(path, updated, "(from a newer version)", str(error))
        state = sessions.replay(
            (event, None) for event in _only_words(journal.events_in(filter(_NEEDED.match, file)), found)
        )
    said = [text for event in state.conversation.log if (text := _spoken(event))]
    prompts = (prompt.text for turn in state.conversation.turns for prompt in turn.prompts)
    return SessionInfo(
        id=path.stem,
        project=project,
        updated=updated,
        title=one_line(next(prompts, found["title"] or "(no prompt)")),
        preview="\n\n".join(plain(clip(text, 600)) for text in said[-4:]),
        path=str(path),
        name=state.name,
        branch=found["branch"],
        step=one_line(said[-1][:1000]) if said else "",
        dollars=state.usage.dollars,
        said=clip("\n".join(said), MAX_SEARCHED).lower() if searchable else "",
    )


def _only_words(events: Iterable[ev.Event], found: dict[str, str]) -> Iterator[ev.Event]:
    """Replaying these follows undos and redos as a resume does, at a fraction of the cost."""
    for event in events:
        match event:
            case ev.AssistantMessage(message):
                calls = (block["input"] for block in message["content"] if block.get("name") in _CALLS_THAT_SPEAK)
                asked = (str(call.get("question") or call.get("plan") or "") for call in calls)
                yield ev.Notice("\n".join([text_of(message["content"]), *asked]).strip())
            case ev.ToolFinished(text=answer):
                yield ev.Notice(f"> {answer}")
            case ev.UserMessage():
                yield event.replace(blocks=[])
            case ev.PromptQueued() | ev.ScheduleSet():
                found["title"] = found["title"] or event.text
            case ev.SystemPrepared() | ev.Note():
                found["branch"] = event.facts.get("Git branch", found["branch"])
            case _:
                yield event


def _spoken(event: ev.Event) -> str:
    if isinstance(event, ev.UserMessage):
        return f"> {event.text}"
    return event.text if isinstance(event, ev.Notice) else ""
