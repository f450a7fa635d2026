"""What the full-screen app's client answers itself, so that it works whatever has become of a host."""

from typing import Literal, NamedTuple

from tui_agent.protocol.requests import R, Request
from tui_agent.protocol.status import Card, Status
from tui_agent.protocol.values import Answer, SessionInfo

# "close" ends the sessions, "finish" lets their turns finish, and "detach" lets wake-ups and schedules go on too.
# "drop" says nothing, as when the terminal is gone.
Leaving = Literal["close", "finish", "detach", "drop"]


class Worktree(NamedTuple):
    """One that tui-agent made, and what would go with it."""

    path: str
    branch: str
    main: str  # the project's folder in the main checkout
    target: str  # the branch that is checked out there; empty if none is
    commits: tuple[str, ...]  # that the target lacks, a line each
    changes: tuple[str, ...]  # that are not committed, as `git status --short` has them
    ignored: tuple[str, ...]


class ScreenRequest(Request[R]):
    pass


class Attach(ScreenRequest[None]):
    """Events begin, with the history."""


class SwitchSession(ScreenRequest[None]):
    """The session that was shown goes on, if it has work."""

    session_id: str | None = None  # or its start; None is a new one, with this one's settings
    worktree: str | None = None  # the new one is on the worktree of this name; "" makes a name up
    folder: str = ""  # or in this folder
    close: bool = False  # the session that was shown is closed, with its tasks
    with_flags: bool = False  # the command line's were given for this very session


class Leave(ScreenRequest[list[Status]]):
    """The session that is shown, and those that this screen has left running. Replies with those that go on."""

    how: Leaving
    keep_tasks: bool = True
    spare_shared: bool = True  # the one that is shown stays open if another screen shows it too


class ListOwnSessions(ScreenRequest[list[Status]]):
    """Those that closing would close."""


class ListSessions(ScreenRequest[list[SessionInfo]]):
    """Saved ones of every project, latest first, with what was said. Empty after the last."""

    start: int
    count: int


class ReadCard(ScreenRequest[Card | None]):
    session_id: str


class AnswerIn(ScreenRequest[bool]):
    """As AnswerCard, in another session."""

    session_id: str
    answer: Answer


class SendTo(ScreenRequest[None]):
    """A prompt for another session, which is opened if it is closed."""

    session_id: str
    text: str


class GetWorktree(ScreenRequest[Worktree | None]):
    """None if the session is on none of ours."""


class PrepareWorktree(ScreenRequest[Worktree]):
    """Does all of FinishWorktree but the removal, while the session is still open there."""

    worktree: Worktree
    merge: bool
    session_id: str


class FinishWorktree(ScreenRequest[str]):
    """Removes it, unless it has changed since it was looked at. Replies with what happened."""

    worktree: Worktree
    merge: bool


class SaveImage(ScreenRequest[str]):
    """Keeps an image from the clipboard beside the input history, and replies with its path."""

    png: str  # in base64


class ReadInputHistory(ScreenRequest[list[str]]):
    pass


class RememberInput(ScreenRequest[bool]):
    """False if it could not be saved."""

    text: str


class SaveDraft(ScreenRequest[None]):
    text: str


class RecoverDraft(ScreenRequest[bool]):
    """Moves the draft that a crash left into the input history. True if there was one."""
