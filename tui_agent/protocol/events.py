"""What a session tells its front ends. These are made for display, and none is stored."""

from collections.abc import Callable
from typing import Literal

from tui_agent.protocol.message import Message
from tui_agent.protocol.status import Card, Status, Todo, Usage
from tui_agent.protocol.values import (
    Category,
    HookEvent,
    HookResult,
    Outcome,
    Preferences,
    SessionInfo,
    TaskInfo,
    TaskStatus,
    TurnOutcome,
    Verbs,
    Waiting,
)
from tui_agent.system.text import Json

Level = Literal["info", "warning", "error"]


class StatusChanged(Message):
    """It comes before the event that caused the change."""

    status: Status


class PreferencesChanged(Message):
    preferences: Preferences


class HistoryReplaced(Message):
    """A session was opened, an undo or redo changed its past, or events were missed. Read the history again."""


class OtherSessions(Message):
    """The live ones beside the one that is shown. The app's client sends it when they change."""

    sessions: tuple[SessionInfo, ...]


class TurnStarted(Message):
    id: str


class TurnEnded(Message):
    outcome: TurnOutcome
    detail: str = ""
    seconds: float | None = None  # None if the model took no part, or the turn was not timed
    dollars: float | None = None


class PromptSent(Message):
    text: str
    attached: tuple[str, ...] = ()  # names


class ReplyDelta(Message):
    """More of the reply that is streaming."""

    kind: Literal["text", "thinking", "call"]
    text: str
    tool: str = ""  # in the first delta of a call


class CallStreaming(Message):
    """The model is writing a long call, which is about this."""

    verbs: Verbs
    subject: str


class TextPart(Message):
    text: str
    thinking: bool = False


class ToolCall(Message):
    id: str
    name: str
    subject: str
    category: Category
    arguments: Json
    body: str = ""  # Markdown that is shown in full
    verbs: Verbs = Verbs()
    external: bool = False  # a server's tool, or an unknown one: its name and arguments say what it is
    typed: str = ""  # into a task: the text, then the keys


class Reply(Message):
    """It takes the place of the deltas before it."""

    parts: tuple[TextPart | ToolCall, ...]
    stop_reason: str | None = None
    interrupted: bool = False

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, TextPart) and not part.thinking)

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class CallStarted(Message):
    id: str
    name: str
    subject: str
    category: Category
    verbs: Verbs = Verbs()
    seconds: float = 0  # that it has run, for a screen that comes late


class CallFinished(Message):
    id: str
    name: str
    subject: str
    outcome: Outcome
    summary: str  # a few words; empty if the outcome says it all
    text: str  # what the model reads
    diff: str = ""
    denial: str = ""  # why it was denied, for the user
    needs_rule: bool = False  # it was denied only because nobody was there to approve it
    remark: str = ""  # the part of the text that tells the model how the call ended
    task: str = ""  # that it started
    category: Category = "other"
    verbs: Verbs = Verbs()

    @property
    def output(self) -> str:
        return without_remark(self.text, self.remark)


def without_remark(text: str, remark: str) -> str:
    before, _, after = text.rpartition(remark) if remark else ("", "", text)
    return before + after


class Retrying(Message):
    """The reply so far is void."""

    reason: str
    retry: int
    retries: int
    delay: float


class Notice(Message):
    text: str
    level: Level = "info"


class Compacted(Message):
    summary: str
    tokens_before: int
    manual: bool = False


class Restored(Message):
    """By an undo."""

    files: bool
    conversation: bool


class Reverted(Message):
    """By the user, in a review."""

    what: str


class TodosChanged(Message):
    todos: tuple[Todo, ...]


class UsageAdded(Message):
    model: str
    usage: Usage


class Activity(Message):
    """What the turn is waiting for."""

    text: str


class CardOpened(Message):
    card: Card


class CardClosed(Message):
    id: str


class DraftRestored(Message):
    """Text that goes back to the input."""

    text: str


class TaskChanged(Message):
    task: TaskInfo


class TaskEnded(Message):
    """A line in the transcript."""

    id: str
    name: str
    status: TaskStatus
    exit_code: int | None
    reason: str
    seconds: float
    left_running: bool = False


class TerminalFrame(Message):
    task_id: str
    rows: tuple[str, ...]  # with codes for their colours
    cursor: tuple[int, int] | None  # its column and row
    waiting: Waiting


class StructuredAnswer(Message):
    """The turn's answer, which fits the run's schema."""

    value: Json


class HookRan(Message):
    event: HookEvent
    tool: str
    result: HookResult


class WireEvent(Message):
    """A message or stream event in the Messages API's form. Only `stream-json`, which prints them, asks for these."""

    kind: Literal["user", "assistant", "stream"]
    payload: Json


class SubagentEvent(Message):
    """An event of the subagent that the call `parent` runs."""

    parent: str
    event: "Event"


Event = (
    StatusChanged
    | PreferencesChanged
    | HistoryReplaced
    | OtherSessions
    | TurnStarted
    | TurnEnded
    | PromptSent
    | ReplyDelta
    | CallStreaming
    | Reply
    | CallStarted
    | CallFinished
    | Retrying
    | Notice
    | Compacted
    | Restored
    | Reverted
    | TodosChanged
    | UsageAdded
    | Activity
    | CardOpened
    | CardClosed
    | DraftRestored
    | TaskChanged
    | TaskEnded
    | TerminalFrame
    | StructuredAnswer
    | HookRan
    | WireEvent
    | SubagentEvent
)
Listener = Callable[[Event], None]
